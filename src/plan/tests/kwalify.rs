use super::fixture::folder;
use crate::{base::Result, text::kwalify::Schema};

fn schema(text: &str) -> Result<Schema> {
    Schema::load(&[folder(&[("schema.yaml", text)]).path().join("schema.yaml")])
}

#[test]
fn each_rule_accepts_and_refuses() {
    for (rule, good, bad) in [
        ("{type: int}", "0x1f", "true"),
        ("{type: str}", "yes", "1.5"),
        ("{type: int}", "", "'1'"),
        ("{type: int, nullable: false}", "1", ""),
        ("{type: str, pattern: b+}", "bbc", "abb"),
        ("{type: str, range: {max: 2}}", "éé", "abc"),
        ("{type: float, range: {min-ex: 0}}", "1e-3", "0"),
        ("{enum: [a, b]}", "b", "c"),
        ("{type: date, format: '%d/%m/%Y'}", "29/02/2024", "30/02/2024"),
        ("{type: timestamp}", "'2024-01-02T03:04:05 +0100'", "soon"),
        ("{type: ipv4_cidr}", "10.0.0.0/8", "10.0.0.1/8"),
        ("{seq: [{type: int, unique: true}]}", "[1, 2]", "[1, 1]"),
        ("{seq: [{type: int}, {type: bool}], range: {min: 1}}", "[1, true]", "[]"),
        ("{map: {a: {type: int}, =: {type: bool}, 're;(b)': {type: int}}}", "{a: 1, b: true}", "{b: 1}"),
        ("{map: {'re;(^a)': {}, 're;(z$)': {}}, matching-rule: all}", "{az: x}", "{a: x}"),
        ("{map: {a: {required: true}}, allowempty: true}", "{a: x, b: 1}", "{b: 1}"),
    ] {
        let schema = schema(&format!("map:\n  key: {rule}\n")).unwrap();
        assert_eq!(schema.validate("d", format!("key: {good}").as_bytes()), [], "{rule}");
        assert_eq!(schema.validate("d", format!("key: {bad}").as_bytes()).len(), 1, "{rule}");
    }
}

#[test]
fn a_fault_has_its_file_line_and_path() {
    let schema =
        schema("include: node\nschema;node:\n  map:\n    children: {seq: [{include: node}]}\n").unwrap();
    let problems = schema.validate("tree.yaml", b"children:\n  - children: []\n  - colour:\n      red\n");
    assert_eq!(problems[0].place.as_ref().unwrap().to_string(), "tree.yaml:3  children[1].colour");
    assert_eq!(problems[0].message, "the key 'colour' is not defined in the schema");
}

#[test]
fn a_faulty_schema_is_refused_and_python_by_name() {
    for (text, cause) in [
        ("assert: val > 1", "`assert` runs Python"),
        ("func: check", "`func` runs Python"),
        ("extensions: [a.py]", "`extensions` runs Python"),
        ("map:\n  a: {requierd: true}", "schema.yaml:2  map.a.requierd: `requierd` is not a keyword"),
        ("pattern: '('", "not a valid pattern"),
        ("{type: int, range: {min: 2, max: 1}}", "contradicts"),
    ] {
        let error = schema(text).err().unwrap();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn includes_that_circle_or_branch_come_to_an_end() {
    assert!(
        schema("include: a\nschema;a: {include: a}\n").unwrap().validate("d", b"1")[0]
            .message
            .contains("circle")
    );
    let branching = schema("include: a\nschema;a: {seq: [{include: a}, {include: a}]}\n").unwrap();
    assert_eq!(branching.validate("d", format!("{}1{}", "[".repeat(60), "]".repeat(60)).as_bytes()).len(), 1);
}
