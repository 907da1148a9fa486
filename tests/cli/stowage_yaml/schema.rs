//! The JSON Schema and the reader agree, with Python's jsonschema as the judge of the schema.

use serde_json::{Value, json};

use crate::support::Home;

const VALIDATE: &str = "
import json, jsonschema
schema = json.load(open('schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
print(json.dumps([jsonschema.Draft7Validator(schema).is_valid(it) for it in json.load(open('cases.json'))]))
";

/// Values that take every path through the schema, with one of each type and an unknown key at each step.
fn values(schema: &Value) -> Vec<Value> {
    let mut all = vec![json!(null), json!("x"), json!([]), json!([[]])];
    for alternative in schema["anyOf"].as_array().into_iter().flatten() {
        all.extend(values(alternative));
    }
    if schema["items"].is_object() {
        all.extend(values(&schema["items"]).into_iter().map(|item| json!([item])));
    }
    if let Some(properties) = schema["properties"].as_object() {
        let required = schema["required"].as_array().unwrap().iter().map(|key| key.as_str().unwrap());
        let least: Value =
            required.map(|key| (key, json!(if key == "stowage" { "1" } else { "x" }))).collect();
        let with = |key: &str, value| {
            let mut map = least.clone();
            map[key] = value;
            map
        };
        all.extend([json!({}), least.clone(), with("unknown", json!("x"))]);
        for (key, inner) in properties.iter().filter(|(key, _)| *key != "stowage") {
            all.extend(values(inner).into_iter().map(|value| with(key, value)));
        }
    }
    all
}

#[test]
fn the_schema_refuses_exactly_the_shapes_that_the_reader_does() {
    let home = Home::new();
    let schema = home.ok("stowage generate schema");
    let mut cases = values(&schema.json());
    cases.retain(|case| case.get("stowage").is_some());
    home.write("schema.json", &schema.stdout);
    home.write("cases.json", json!(cases).to_string());
    home.write("validate.py", VALIDATE);
    let verdicts = home.ok("/usr/bin/python3 validate.py").json();
    for (number, case) in cases.iter().enumerate() {
        home.write(&format!("cases/{number}.yaml"), case.to_string());
    }

    let report = home.run("stowage plan cases --json").exits(2).json();
    let is_about_shape = |problem: &&Value| {
        let message = problem["message"].as_str().unwrap();
        ["is expected here", "is not known here", "` is missing"].iter().any(|text| message.contains(text))
    };
    let refused: Vec<_> =
        report["problems"].as_array().unwrap().iter().filter(is_about_shape).map(|it| &it["file"]).collect();
    for (number, case) in cases.iter().enumerate() {
        assert_eq!(verdicts[number], !refused.contains(&&json!(format!("cases/{number}.yaml"))), "{case}");
    }
    assert!(refused.len() > 20 && cases.len() - refused.len() > 20);
}
