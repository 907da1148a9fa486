//! A folder is a checkout, which holds much besides the documents.

use super::fixture::*;
use crate::plan::{Documents, Plan, Settings};

const IMAGE: &str = "r.example/a:1";

fn beside_a_pod(files: &[(&str, &str)]) -> Plan {
    plan_files(&[&[("pod.yaml", &pod(IMAGE)[..])], files].concat(), &Settings::default())
}

#[test]
fn what_plainly_deploys_nothing_is_silent() {
    let plan = beside_a_pod(&[
        ("settings.yaml", "log_level: info\nhome: https://app.example/\n"),
        ("tools/play.yaml", "- hosts: all\n  tasks: []\n"),
        ("empty.yaml", ""),
        ("broken.yaml", "a: [\n"),
        ("azure-pipelines.yml", "pool: {vmImage: ubuntu-latest}\ncontainer: {image: $(BUILDER)}\n"),
    ]);
    assert_eq!((names(&plan), plan.problems.clone()), (vec![IMAGE.to_owned()], vec![]));
}

#[test]
fn a_file_that_may_name_something_is_a_doubt_in_a_folder_and_an_error_by_name() {
    for text in ["tool: https://h.example/tool.tar.gz\n", "image: [\n", "image: $BUILDER\n"] {
        let found = beside_a_pod(&[("other.yaml", text)]);
        assert_eq!((errors(&found), found.doubts(&found.problems).len()), (vec![], 1), "{text}");
        assert_ne!(errors(&plan(text)), [""; 0], "{text}");
    }
}

#[test]
fn a_link_to_nothing_or_to_a_folder_above_stops_nothing() {
    let folder = folder(&[("a/pod.yaml", &pod(IMAGE))]);
    std::os::unix::fs::symlink("gone", folder.path().join("result")).unwrap();
    std::os::unix::fs::symlink("..", folder.path().join("a/up")).unwrap();
    assert_eq!(names(&load(&[folder.path().into()], &Settings::default())), [IMAGE]);
}

#[test]
fn wants_beside_the_images_of_helm_values_are_doubts() {
    let plan = plan(
        "image: r.example/a:1\ngit: {url: 'https://g.example/r'}\npackages: [socat]\nfiles: {a.txt: hello}\n",
    );
    assert_eq!((names(&plan).len(), plan.doubts(&plan.problems).len()), (1, 2));
}

#[test]
fn kubesprays_lists_are_found_in_a_folder() {
    let plan = beside_a_pod(&[
        ("temp/images.list", "r.example/b:1\n"),
        ("temp/files.list", "https://h.example/v1/tool\n"),
    ]);
    assert_eq!(names(&plan), [IMAGE, "r.example/b:1", "https://h.example/v1/tool"]);
    assert!(through_the_bundle(&plan)["temp/files.list"].starts_with("http://localhost:5000/files/"));
}

#[test]
fn a_site_is_what_pegleg_reads_and_a_broken_layer_is_an_error() {
    let definition = "schema: pegleg/SiteDefinition/v1\nmetadata: {name: north}\ndata: {site_type: small}\n";
    let (own, other) =
        (versions("  images: {a: r.example/a:1}\n"), versions("  images: {a: r.example/b:1}\n"));
    let mut files = vec![
        ("global/versions.yaml", &own[..]),
        ("site/north/site-definition.yaml", definition),
        ("extra/versions.yaml", &other),
        ("tools/values.yaml", "image: r.example/c:1\n"),
    ];
    let settings = Settings { site: Some("north".to_owned()), ..Settings::default() };
    let plan = plan_files(&files, &settings);
    assert_eq!((names(&plan), errors(&plan)), (vec![IMAGE.to_owned()], vec![]));
    assert!(warnings(&plan).contains("are no part of the Airship site"));

    files.push(("site/north/layer.yaml", "metadata:\n  schema: metadata/Document/v1\ndata: [\n"));
    assert_refused(&plan_files(&files, &settings), "not valid YAML");
}

#[test]
fn a_layering_action_may_start_at_data() {
    let parent = versions("  images: {a: r.example/a:1}\n")
        .replace("name: versions", "name: v, labels: {n: v}, layeringDefinition: {layer: global}");
    let layer = "layeringDefinition: {layer: site, parentSelector: {n: v}, actions: [{method: merge, path: .data.images}]}";
    let child = versions("  images: {a: r.example/b:1}\n")
        .replace("name: versions", &format!("name: v, replacement: true, {layer}"));
    assert_eq!(names(&plan(&format!("{parent}---\n{child}"))), ["r.example/b:1"]);
}

#[test]
fn a_catalogues_file_of_checksums_is_carried_and_checked_against() {
    let plan = plan(
        "kind: VersionsCatalogue\nspec:\n  files:\n    a: {url: 'http://h.example/a', checksum: 'http://h.example/a.md5'}\n",
    );
    assert_eq!(names(&plan), ["http://h.example/a", "http://h.example/a.md5"]);
    assert!(plan.needs[0].checksum_lists.contains("http://h.example/a.md5"));
    assert!(!through_the_bundle(&plan)["doc.yaml"].contains("http://h.example"));
}

#[test]
fn a_variable_that_is_an_expression_is_left_alone_outside_a_reference() {
    let plan = plan_with(
        "image: r.example/a:1\npassword: {{ secret }}\n",
        "secret: \"{{ lookup('a', 'b: c') }}\"\n",
    );
    assert!(through_the_bundle(&plan)["p.yaml.j2"].contains("password: {{ secret }}"));
}

#[test]
fn an_umbrella_charts_dependencies_are_wanted_at_their_pinned_versions() {
    let text = "apiVersion: v2\nname: u\nversion: 1.0.0\ndependencies:\n  - {name: a, version: 1.x.x, repository: 'https://c.example'}\n";
    let folder = folder(&[("Chart.yaml", text), ("unrelated.txt", "private")]);
    let plan = Documents::load(&[folder.path().join("Chart.yaml")], &Settings::default()).unwrap().plan();
    let out = through_the_bundle(&plan);
    assert_eq!(out.len(), 1);
    assert!(
        out["Chart.yaml"].contains("version: 1.9.9, repository: 'http://localhost:5000/charts/c.example'"),
        "{out:?}"
    );
}

#[test]
fn a_helm_expression_in_values_is_a_doubt_and_no_jinja() {
    let values = "image: r.example/b:1\nsidecar:\n  image: \"{{ .Values.image }}\"\n";
    let plan = plan_files(&[("values.yaml", values)], &Settings::default());
    assert_eq!((names(&plan), errors(&plan)), (vec!["r.example/b:1".to_owned()], vec![]));
    assert!(warnings(&plan).contains("only a rendering shows the image"));
}
