//! What stays out of a bundle, and what the site is told about it.

use stowage::document::{Documents, Plan};

use crate::fixture::*;

const SECRET: &str = "apiVersion: v1\nkind: Secret\nstringData: {p: hunter2}\n";

/// The plan at the site, which must name the same things without the password.
#[track_caller]
fn inside(plan: &Plan) -> Plan {
    assert!(!carried_text(plan).contains("hunter2"), "{}", carried_text(plan));
    let inside = Documents::from_carried(&plan.carried()).unwrap().plan();
    assert_eq!((names(&inside), errors(&inside)), (names(plan), vec![]));
    inside
}

#[test]
fn a_loops_items_keep_only_the_fields_that_the_carried_template_uses() {
    let (a, b) = (
        "{image: r.example/a:1, password: hunter2, n: first}",
        "{image: r.example/b:1, db: {key: hunter2}, password: x}",
    );
    let body = format!(
        "---\n{}---\n{}      name: {{{{ c.n | default('none') }}}}\n",
        SECRET.replace("hunter2", "'{{ c.password }}'"),
        pod("{{ c.image }}")
    );
    for (head, apps) in
        [("c in apps", format!("[{a}, {b}]")), ("k, c in apps.items()", format!("{{x: {a}, y: {b}}}"))]
    {
        let plan =
            plan_with(&format!("{{% for {head} %}}\n{body}{{% endfor %}}\n"), &format!("apps: {apps}"));
        assert!(rewritten_as(&inside(&plan), &plan)["p.yaml.j2"].contains("name: first"));
    }
}

#[test]
fn a_secret_in_a_list_is_cut_alone_however_it_is_written() {
    for item in [
        format!("|\n    {}", SECRET.replace('\n', "\n    ")),
        r#"'{"data": {"p": "hunter2"}, "kind": "Secret"}'"#.to_owned(),
        "data: {p: hunter2}\n    kind: Secret\n    metadata:\n      name: {{ .Release.Name }}".to_owned(),
    ] {
        let plan = plan(&format!("extraObjects:\n  - {item}\n  - kind: Service\nimage: r.example/a:1\n"));
        assert!(rewritten_as(&inside(&plan), &plan)["doc.yaml"].contains("kind: Service"));
    }
}

#[test]
fn the_source_of_a_substitution_keeps_only_what_was_taken() {
    let document = |schema: &str, from: &str, path: &str, data: &str| {
        format!(
            "---\nschema: {schema}\nmetadata:\n  name: n\n  substitutions:\n  - src: {{schema: {from}, name: n, path: .host}}\n    \
             dest: {{path: {path}, pattern: HOST}}\ndata: {data}\n"
        )
    };
    let text = document("pegleg/SoftwareVersions/v1", "ops/Near/v1", ".images.a", "{images: {a: HOST/a:1}}")
        + &document("ops/Near/v1", "ops/Far/v1", ".host", "{host: r.HOST, ipmi: [hunter2]}")
        + "---\nschema: ops/Far/v1\nmetadata: {name: n}\ndata: {a: &a example, host: *a, b: hunter2, b: x}\n";
    assert_eq!(names(&inside(&plan(&text))), ["r.example/a:1"]);
}

#[test]
fn a_tosca_credential_loses_its_keys() {
    inside(&plan(
        "tosca_definitions_version: tosca_simple_yaml_1_3
repositories:
  f: {url: 'https://f.example/', credential: {user: u, keys: {password: hunter2}}}
topology_template:
  node_templates:
    a: {type: T, artifacts: {x: {file: a.img, repository: f, type: tosca.artifacts.File}}}
",
    ));
}

#[test]
fn the_site_is_told_of_each_file_that_is_not_whole() {
    let whole = pod("r.example/a:1");
    assert_eq!(warnings(&inside(&plan(&whole))), "");
    for other in [SECRET, "apiVersion: v1\nkind: Service\n"] {
        assert!(warnings(&inside(&plan(&format!("{other}---\n{whole}")))).contains("not the whole file"));
    }
    let tangled = format!("{whole}a: {{kind: Secret, data: &d {{p: hunter2}}}}\nb: *d\n");
    let error = Documents::from_carried(&plan(&tangled).carried()).unwrap_err();
    assert!(error.message.contains("carries no document"));
    let both = plan_files(&[("a.yaml", &whole), ("b.yaml", &tangled)], &Default::default());
    assert!(warnings(&inside(&both)).contains("could not travel"));
}

#[test]
fn a_templates_secret_is_known_with_its_keys_sorted() {
    let text = "image: r.example/a:1\nextra:\n  data: {p: hunter2}\n  kind: Secret\n  metadata:\n    name: {{ n }}\n";
    assert!(!carried_text(&plan(text)).contains("hunter2"));
}
