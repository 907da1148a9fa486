//! Real documents, which are not part of the project. `STOWAGE_CORPUS` names their folder.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::fixture::*;
use crate::{
    kinds::{Group, Want, file, helm},
    plan::{Plan, Settings},
    text::{kwalify::Schema, yaml::yaml_to_json},
};

fn corpus(path: &str) -> PathBuf {
    Path::new(&std::env::var("STOWAGE_CORPUS").expect("STOWAGE_CORPUS names the corpus")).join(path)
}

fn plan_of(paths: &[&str]) -> Plan {
    load(&paths.iter().map(|path| corpus(path)).collect::<Vec<_>>(), &Settings::default())
}

/// Each set of documents, with what another program found in it.
fn airship() -> Vec<(Vec<PathBuf>, Value)> {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(corpus("airship/expected.json")).unwrap()).unwrap();
    let paths = |names: &str| names.split(" + ").map(|name| corpus("airship").join(name)).collect();
    expected.as_object().unwrap().iter().map(|(names, found)| (paths(names), found.clone())).collect()
}

#[test]
#[ignore = "needs STOWAGE_CORPUS"]
fn plans_agree_with_an_independent_reading() {
    let mut differences = Vec::new();
    for (paths, expected) in airship() {
        let plan = load(&paths, &Settings::default());
        let mut wanted = BTreeSet::new();
        for kind in ["images", "git", "tar", "files", "packages", "helm_charts", "apt_repos"] {
            for entry in expected[kind].as_array().into_iter().flatten() {
                let name = entry.as_str().map_or_else(
                    || format!("{}@{}", entry[0].as_str().unwrap(), entry[1].as_str().unwrap()),
                    str::to_owned,
                );
                let name = if kind == "images" {
                    name.parse::<crate::oci::ImageRef>().unwrap().to_string()
                } else {
                    name
                };
                wanted.insert(format!("{kind} {name}"));
            }
        }
        let needs = plan.needs.iter().map(|need| match &need.want {
            Want::Git(_) => format!("git {}", need.want),
            Want::Helm(helm::Want { name, version, .. }) => format!("helm_charts {name}@{version}"),
            Want::File(file::Want { url }) if need.group() == Group::Charts => format!("tar {url}"),
            want => format!("{}s {want}", want.label()),
        });
        let found: BTreeSet<_> = needs
            .chain(plan.declared.apt.archives.iter().map(|it| format!("apt_repos {}", it.name)))
            .collect();
        differences.extend(wanted.difference(&found).map(|name| format!("{paths:?} lacks {name}")));
        differences.extend(found.difference(&wanted).map(|name| format!("{paths:?} adds {name}")));
        let unresolved = expected["unresolved"].as_array().map_or(0, Vec::len);
        assert!(plan.problems.len() + plan.gaps.len() >= unresolved, "{paths:?}: {:#?}", plan.problems);
        assert!(unresolved > 0 || errors(&plan).is_empty(), "{paths:?}: {:#?}", errors(&plan));
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
#[ignore = "needs STOWAGE_CORPUS"]
fn broken_documents_are_refused_with_their_cause() {
    assert_eq!(
        errors(&plan_of(&["airship/2018-att-invalid-yaml.yaml"])),
        ["39: not valid YAML: this line is a marker of a merge conflict"]
    );
    for name in ["versions", "schema", "exampleservice"] {
        let found = errors(&plan_of(&[&format!("as-pasted/{name}.txt")]));
        assert!(matches!(&found[..], [only] if only.contains("lost its indentation")), "{name}: {found:?}");
    }
}

/// The keys that only a reference's rewriting may touch.
fn assert_only_references_differ(key: &str, before: &Value, after: &Value) {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let [old, new] = [before, after].map(|map| map.get(key).unwrap_or(&Value::Null));
                assert_only_references_differ(key, old, new);
            }
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).for_each(|(old, new)| assert_only_references_differ(key, old, new));
        }
        _ if before == after
            || ["reference", "gpgkey", "keys", "name", "proxy_server", "auth_method"].contains(&key) => {}
        _ => assert!(
            after.as_str().is_some_and(|new| new.contains("localhost:5000")),
            "{key}: {before} became {after}"
        ),
    }
}

#[test]
#[ignore = "needs STOWAGE_CORPUS"]
fn rewriting_changes_only_references_and_the_bundle_gives_the_same_edits() {
    let mut inputs: Vec<_> = airship().into_iter().map(|(paths, _)| (paths, None)).collect();
    inputs.push((vec![corpus("airship/seed-versions.yaml"), corpus("airship/seed-consumers")], None));
    inputs.extend(
        ["airskiff", "seaworthy"].map(|site| (vec![corpus("airship/site-slice")], Some(site.to_owned()))),
    );
    let mut checked = 0;
    for (paths, site) in inputs {
        let documents =
            crate::plan::Documents::load(&paths, &Settings { site, ..Settings::default() }).unwrap();
        let mut plan = documents.plan();
        // What cannot be resolved is left out, and the rest must still come right.
        plan.problems.clear();
        let out = rewritten_as(&plan, &plan);
        for (_, path, bytes) in documents.files() {
            let (before, after) = (str::from_utf8(bytes).unwrap(), &out[path]);
            assert_only_references_differ(
                "",
                &yaml_to_json(bytes).unwrap(),
                &yaml_to_json(after.as_bytes()).unwrap(),
            );
            let is_key = |line: &str| {
                !line.trim().contains(' ') && !line.ends_with(':')
                    || line.contains("PGP")
                    || line.contains("Version:")
            };
            let old: BTreeSet<_> = before.lines().collect();
            for line in after.lines().filter(|line| !old.contains(line) && !is_key(line)) {
                assert!(
                    ["localhost:5000", "reference:", "gpgkey:", "name:"].iter().any(|it| line.contains(it)),
                    "{path}: {line}"
                );
            }
            let comments = |text: &'_ str| {
                text.lines()
                    .filter(|line| line.trim().starts_with('#'))
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            };
            assert_eq!(comments(before), comments(after), "{path}");
            checked += 1;
        }
        let mut carried = crate::plan::Documents::from_carried(&plan.carried()).unwrap().plan();
        carried.problems.clear();
        assert_eq!(names(&carried), names(&plan), "{paths:?}");
        for (path, text) in rewritten_as(&carried, &plan) {
            assert_eq!(text.lines().count(), out[&path].lines().count(), "{path}");
            for (inside, own) in text.lines().zip(out[&path].lines()) {
                assert!(inside == own || inside.contains(crate::text::secrets::STAND_IN), "{path}: {inside}");
            }
        }
    }
    assert!(checked > 30);
}

#[test]
#[ignore = "needs STOWAGE_CORPUS"]
fn the_kwalify_suite_gets_its_verdicts() {
    let (mut right, mut refused, mut wrong) = (0, 0, Vec::new());
    let mut judge = |name: String, schemas: &[PathBuf], data: &[u8], valid: bool| match Schema::load(schemas)
    {
        Err(error) if error.message.contains("`assert` runs Python") => refused += 1,
        Ok(schema) if schema.validate("data", data).is_empty() == valid => right += 1,
        other => wrong.push(format!("{name}: {:?}", other.map(|schema| schema.validate("data", data)))),
    };
    for (group, valid) in [("success", true), ("fail", false)] {
        for file in
            std::fs::read_dir(corpus("kwalify-suite").join(group)).unwrap().map(|entry| entry.unwrap().path())
        {
            let text = format!("\n{}", std::fs::read_to_string(&file).unwrap());
            for case in text.split("\n---").filter(|case| case.contains("\nschema:")) {
                // A top-level key's value, cut out as text so that its scalars keep their types.
                let part = |key: &str| {
                    let mut lines = case.split_once(&format!("\n{key}:")).unwrap().1.lines();
                    let first = lines.next().unwrap_or_default();
                    let rest = lines.take_while(|line| !line.starts_with(char::is_alphabetic));
                    [first].into_iter().chain(rest).collect::<Vec<_>>().join("\n")
                };
                let schema = folder(&[("schema.yaml", &part("schema"))]);
                judge(
                    format!("{file:?} {case}"),
                    &[schema.path().join("schema.yaml")],
                    part("data").as_bytes(),
                    valid,
                );
            }
        }
    }
    for case in ["1s", "2s", "7s", "1f", "2f", "3f", "4f", "5f", "6f"] {
        let file = |part: &str| corpus(&format!("kwalify-suite/partial_schemas/{case}-{part}.yaml"));
        let schemas: Vec<_> =
            ["schema", "partials"].map(file).into_iter().filter(|path| path.exists()).collect();
        judge(case.to_owned(), &schemas, &std::fs::read(file("data")).unwrap(), case.ends_with('s'));
    }
    assert_eq!((right, refused, wrong), (213, 2, vec![]));
}

#[test]
#[ignore = "needs STOWAGE_CORPUS"]
fn only_the_2024_fleet_fails_its_schema() {
    for (year, undefined) in [("seed-2023-08-28", 0), ("seed-2024-03-13", 25), ("later-2026-02-23", 0)] {
        let schema = Schema::load(&[corpus(&format!("vgcn/{year}/schema.yaml"))]).unwrap();
        let problems =
            schema.validate("fleet", &std::fs::read(corpus(&format!("vgcn/{year}/resources.yaml"))).unwrap());
        assert_eq!(problems.len(), undefined, "{problems:#?}");
        assert!(problems.iter().all(|problem| problem.message.contains("is not defined")));
        let settings =
            Settings { image_url: Some("https://disks.example/{name}.raw".into()), ..Settings::default() };
        let plan = load(&[corpus(&format!("vgcn/{year}"))], &settings);
        assert!(errors(&plan).is_empty() && plan.needs.len() >= 3, "{:#?}", plan.problems);
    }
}

#[test]
#[ignore = "needs STOWAGE_CORPUS"]
fn the_reference_service_lists_its_imports_its_image_and_its_keys() {
    let settings = Settings {
        vars_files: vec![corpus("tosca/cord/profile_manifests/rcord.yml")],
        ..Settings::default()
    };
    let plan = load(&[corpus("tosca/cord/test-exampleservice.yaml.j2")], &settings);
    assert_eq!(
        Vec::from_iter(plan.attached.keys()),
        ["custom_types/exampleservice.yaml", "custom_types/xos.yaml"]
    );
    let [image] = &plan.needs[..] else { panic!("{:#?}", plan.needs) };
    assert!(image.want.to_string().contains("trusty-server"));
    assert!(image.checksums.first().unwrap().to_string().starts_with("sha256:ebf007ba"));
    let messages: Vec<_> = plan.problems.iter().map(|problem| &problem.message).collect();
    assert!(
        matches!(messages[..], [a, b] if a.contains("exampleservice_rsa ") && b.contains("_rsa.pub ")),
        "{messages:?}"
    );
    assert!(
        through_the_bundle(&plan)["profile_manifests/rcord.yml"]
            .contains("url: \"http://localhost:5000/files/")
    );
}
