//! Layering, substitution, and what of a site a bundle carries.

use super::fixture::*;
use crate::plan::{Documents, Settings};

fn site(name: &str) -> Settings {
    Settings { site: Some(name.to_owned()), ..Settings::default() }
}

const PARENT: &str = "---
schema: pegleg/SoftwareVersions/v1
metadata: {name: versions, labels: {name: base}, layeringDefinition: {layer: global, abstract: true}}
data:
  charts:
    app:
      type: git
      location: https://git.example/a
      proxy_server: http://proxy.example
      reference: main
  images: {a: r.example/a:1, b: r.example/b:1}
";

fn child(actions: &str, data: &str) -> String {
    format!(
        "---\nschema: pegleg/SoftwareVersions/v1\nmetadata:\n  name: child\n  layeringDefinition:\n    layer: site\n    \
         parentSelector: {{name: base}}\n    actions: [{actions}]\ndata:\n  {data}\n"
    )
}

const MERGE: &str = "{method: merge, path: .}";
const PASSPHRASE: &str = "---\nschema: deckhand/Passphrase/v1\nmetadata: {name: pass}\ndata: hunter2\n...\n";

#[test]
fn only_effective_values_are_bundled_and_each_is_rewritten_where_it_stands() {
    let plan = load(&[example("site")], &site("harbour"));
    assert!(names(&plan).contains(&"https://git.example/platform/charts@v1.5.0".to_owned()));
    assert!(!names(&plan).concat().contains("1.4.0"));
    let out = through_the_bundle(&plan);
    assert!(
        out["global/versions.yaml"]
            .contains("location: http://localhost:5000/git/git.example/platform/charts")
    );
    assert!(out["global/versions.yaml"].contains("api: registry.example/platform/ledger:1.4.0"));
    assert!(
        out["site/harbour/versions.yaml"].contains(&commit("https://git.example/platform/charts", "v1.5.0"))
    );
    let carried = [
        "global/layering-policy.yaml",
        "global/ledger.yaml",
        "global/versions.yaml",
        "site/harbour/versions.yaml",
    ];
    assert_eq!(Vec::from_iter(plan.carried().documents.keys()), carried);
    let own = Documents::load_like(&[example("site")], &Settings::default(), &plan.carried()).unwrap().plan();
    assert_eq!(rewritten_as(&own, &plan), out);
}

#[test]
fn a_repository_of_several_sites_needs_one_named() {
    assert_refused(&load(&[example("site")], &Settings::default()), "several Airship sites");
    assert_refused(&load(&[example("site")], &site("moon")), "no site \"moon\"");
    assert!(names(&load(&[example("site")], &site("quarry"))).concat().contains("ledger:1.4.0"));
}

#[test]
fn replace_and_delete_act_at_their_paths() {
    let actions = "{method: replace, path: .images}, {method: delete, path: .charts.app}";
    let plan = plan(&(PARENT.to_owned() + &child(actions, "images: {c: r.example/c:1}")));
    assert_eq!(names(&plan), ["r.example/c:1"]);
    through_the_bundle(&plan);
}

#[test]
fn children_that_inherit_one_reference_each_get_their_own_commit() {
    let other = child(MERGE, "charts:\n    app:\n      location: https://git.example/b");
    let after = rewritten(&[PARENT, &child(MERGE, "images: {}"), &other].concat());
    let git: Vec<_> = names(&plan(&after)).into_iter().filter(|name| name.contains("/git/")).collect();
    let pinned = |name| {
        format!(
            "http://localhost:5000/git/git.example/{name}@{}",
            commit(&format!("https://git.example/{name}"), "main")
        )
    };
    assert_eq!(git, [pinned("a"), pinned("b")]);
    assert!(!after.contains("proxy_server"));
}

fn with_placeholder(source: &str) -> String {
    format!(
        "---\nschema: pegleg/SoftwareVersions/v1\nmetadata:\n  name: versions\n  substitutions:\n    - src: {source}\n      \
         dest: {{path: .images, pattern: HOST, recurse: {{depth: -1}}}}\ndata:\n  images:\n    app: {{api: HOST/api:1}}\n"
    )
}

#[test]
fn a_placeholder_is_filled_from_another_document_which_travels_too() {
    let config = "---\nschema: ops/Config/v1\nmetadata: {name: config}\ndata: {hosts: [r.example]}\n";
    let unrelated = "---\nschema: ops/Config/v1\nmetadata: {name: other}\ndata: unrelated\n";
    let versions = with_placeholder("{schema: ops/Config/v1, name: config, path: '.hosts[0]'}");
    let whole = plan(&[config, unrelated, &versions].concat());
    assert_eq!(names(&whole), ["r.example/api:1"]);
    assert!(through_the_bundle(&whole)["doc.yaml"].contains("localhost:5000/r.example/api:1"));
    assert!(!carried_text(&whole).contains("unrelated"));
    assert_refused(&plan(&versions), "filled from .hosts[0] of ops/Config/v1 config");
}

#[test]
fn a_secret_is_never_substituted_into_a_reference() {
    let plan = plan(
        &(PASSPHRASE.to_owned() + &with_placeholder("{schema: deckhand/Passphrase/v1, name: pass, path: .}")),
    );
    assert_refused(&plan, "is a secret");
    assert!(!format!("{:?}{:?}{}", plan.problems, plan.needs, carried_text(&plan)).contains("hunter2"));
}

#[test]
fn secrets_in_a_stream_stay_in_the_output_and_out_of_the_bundle() {
    let secret = "apiVersion: v1\nkind: Secret\nstringData: {password: hunter2}\n";
    let item = "  - apiVersion: v1\n    kind: Secret\n    data:\n      password: hunter2\n";
    let workload = "  - {apiVersion: v1, kind: Pod, spec: {containers: [{image: r.example/b:1}]}}\n";
    let (first, second) = (pod("r.example/a:1"), versions("  images: {b: r.example/b:1}\n"));
    for text in [
        format!("{PASSPHRASE}{second}"),
        format!("{first}{PASSPHRASE}{second}"),
        format!("{first}---\n{secret}---\n{second}").replace('\n', "\r\n"),
        format!("\u{feff}{secret}---\n{first}--- # last\n{secret}"),
        format!("apiVersion: v1\nkind: List\nitems:\n{item}{workload}{item}{item}metadata: {{}}\n"),
        format!("image: r.example/a:1\nextraObjects:\n{item}"),
        format!("{first}{{% if false %}}\n---\n{secret}{{% endif %}}\n---\n{second}"),
        format!(
            "{first}---\nschema: ops/Accounts/v1\nmetadata: {{storagePolicy: encrypted}}\ndata: hunter2\n"
        ),
    ] {
        let plan = plan(&text);
        assert!(!carried_text(&plan).contains("hunter2"), "{text}");
        assert_eq!(
            names(&Documents::from_carried(&plan.carried()).unwrap().plan()),
            names(&plan),
            "{}",
            carried_text(&plan)
        );
        assert_eq!(rewritten(&text).matches("hunter2").count(), text.matches("hunter2").count());
    }
}

#[test]
fn an_image_that_a_chart_splits_is_read_once_where_it_is_whole() {
    let part = |group, key| {
        format!(
            "    - src: {{schema: pegleg/SoftwareVersions/v1, name: versions, path: .images.a, pattern: '^(.*):(.*)$', \
             match_group: {group}}}\n      dest: {{path: .values.image.{key}}}\n"
        )
    };
    let chart = format!(
        "---\nschema: armada/Chart/v1\nmetadata:\n  substitutions:\n{}{}data:\n  source: {{type: tar, location: \
         'https://h.example/c.tgz'}}\n  values: {{image: {{repository: LATER, tag: LATER}}}}\n",
        part(1, "repository"),
        part(2, "tag")
    );
    let plan = plan(&(versions("  images: {a: r.example/a:1}\n") + &chart));
    assert_eq!(names(&plan), ["r.example/a:1", "https://h.example/c.tgz"]);
    assert!(through_the_bundle(&plan)["doc.yaml"].contains("{repository: LATER, tag: LATER}"));
}

#[test]
fn substitutions_that_circle_or_explode_are_refused() {
    let document = |name: usize, from: usize, schema: &str| {
        format!(
            "---\nschema: {schema}\nmetadata:\n  name: d{name}\n  substitutions:\n    - src: {{schema: ops/Part/v1, name: d{from}, \
             path: .}}\n      dest: [{{path: .a}}, {{path: .b}}, {{path: .c}}, {{path: .d}}]\ndata: {{text: {}}}\n",
            "x".repeat(10_000)
        )
    };
    let top = document(0, 1, "pegleg/SoftwareVersions/v1");
    assert_refused(&plan(&[top.clone(), document(1, 1, "ops/Part/v1")].concat()), "lead back to itself");
    let chain: String = (1..30).map(|name| document(name, name + 1, "ops/Part/v1")).collect();
    assert_refused(&plan(&(top + &chain)), "copy more than the limit");
}
