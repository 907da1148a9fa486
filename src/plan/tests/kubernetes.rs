//! Manifests, Helm values, Compose files and lists of images.

use super::fixture::*;
use crate::{families::images_in_values, kinds::Target, plan::Settings, text::yaml::yaml_to_json};

#[test]
fn the_example_folder_mixes_four_kinds() {
    let plan = load(&[example("kubernetes")], &vars(&[("REDIS_VERSION", "7.4")]));
    let images = "kubernetes/pause:3.9 library/postgres:16.3 library/redis:7.4 platform/gateway:2.10 platform/ledger:1.4.0 platform/ledger-migrate:1.4.0";
    assert_eq!(names(&plan).join(" ").replace("registry.example/", ""), images);
    let out = through_the_bundle(&plan);
    assert!(out["values.yaml"].ends_with(
        "  registry: localhost:5000\n  repository: registry.example/platform/gateway\n  tag: \"2.10\"\n"
    ));
    assert!(
        out["node-images.txt"].ends_with("applied.\nlocalhost:5000/registry.example/kubernetes/pause:3.9\n")
    );
    assert!(out["compose.yaml"].ends_with("image: localhost:5000/registry.example/library/redis:7.4\n"));
}

#[test]
fn pods_are_found_inside_custom_resources_and_not_in_their_definitions() {
    let text = "apiVersion: ops.example/v1
kind: Cluster
spec:
  image: r.example/operand:1
  workers:
    - template: {spec: {containers: [{image: r.example/worker:1}], volumes: [{image: {reference: r.example/data:1}}]}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec: {default: {containers: [{image: r.example/sample:1}]}}
";
    let found: Vec<_> = names(&plan(text))
        .iter()
        .map(|name| name.parse::<crate::oci::ImageRef>().unwrap().repository)
        .collect();
    assert_eq!(found, ["data", "operand", "worker"]);
}

#[test]
fn values_name_images_in_every_usual_form() {
    let values = "
images: {tags: {api: r.example/api:1}, pull_policy: Always, local_registry: {exclude: [dep_check]}}
image: {repository: r.example/main, tag: v9}
search: {image: r.example/search, imageTag: 8.10}
driver: {repository: r.example/vendor, image: driver, tag: '5', helperImage: r.example/helper:2}
plain: {image: busybox}
source: {repository: 'https://git.example/a', tag: v1}
logo: {backgroundImage: /static/a.png}
templated: {image: '{{ .Values.other }}'}
";
    let found: Vec<_> =
        images_in_values(values.as_bytes()).unwrap().images.iter().map(ToString::to_string).collect();
    let expected = "docker.io/library/busybox:latest api:1 helper:2 main:v9 search:8.10 vendor/driver:5";
    assert_eq!(found.join(" ").replace("r.example/", ""), expected);
}

#[test]
fn an_unrelated_repository_key_is_not_rewritten() {
    let source = "source:\n  repository: https://git.example/a\n  tag: v1\nbackup:\n  repository: nightly\n";
    assert!(
        rewritten(&format!("image:\n  repository: r.example/a\n  tag: 1.10\n{source}"))
            .ends_with(&format!("tag: 1.10\n{source}"))
    );
}

#[test]
fn a_global_registry_overrides_each_groups_own() {
    let text = "global:\n  imageRegistry: proxy.example\nimage:\n  registry: docker.io\n  repository: a/b\n  tag: v1\n";
    assert_eq!(names(&plan(text)), ["proxy.example/a/b:v1"]);
    assert_eq!(names(&plan(&rewritten(text))), ["localhost:5000/proxy.example/a/b:v1"]);
}

#[test]
fn an_image_with_half_a_name_is_reported() {
    let plan =
        plan("image: {tag: v2}\nside: {image: {repository: r.example/side}}\nmain: {image: r.example/a:1}\n");
    assert_eq!(names(&plan), ["r.example/a:1"]);
    assert_eq!(warnings(&plan).matches("not carried").count(), 2);
}

#[test]
fn a_pin_goes_where_the_values_have_room_for_it() {
    for digest in ["", "  digest:\n", "  digest: ''\n"] {
        let plan = plan(&format!("image:\n  repository: r.example/a\n  tag: v1\n{digest}"));
        let lock = lock(&plan);
        let out = rewrite(&plan, &lock, None, &Target { pin: true, ..Target::default() });
        let text = str::from_utf8(&out.files["doc.yaml"]).unwrap();
        let pinned =
            format!("localhost:5000/r.example/a:v1@{}", lock.pins.images.values().next().unwrap().digest);
        assert_eq!(names(&super::fixture::plan(text)), [pinned]);
        assert_eq!(text.contains("v1@"), digest.is_empty());
    }
}

#[test]
fn compose_keeps_its_anchors_and_needs_its_variables() {
    let text = "x-base: &base\n  image: redis:7\nservices:\n  a:\n    <<: *base\n  b:\n    image: b:1\n    build: .\n";
    assert_eq!(rewritten(text), text.replace("redis:7", "localhost:5000/docker.io/library/redis:7"));
    assert_refused(&plan("services:\n  a:\n    image: a:${TAG}\n"), "no value is given for TAG");
    let nested = [("c.yaml", "services:\n  a:\n    image: ${A:-${B-r.example}/a}:1\n")];
    assert_eq!(names(&plan_files(&nested, &Settings::default())), ["r.example/a:1"]);
}

#[test]
fn a_bad_line_of_a_list_is_named() {
    assert_refused(&plan("r.example/a:1\n\nr.example/b:1 stray\n"), "3: \"r.example/b:1 stray\"");
}

#[test]
fn versions_keep_their_text_as_json() {
    let expected = serde_json::json!({"version": "1.10", "size": 3, "zip": "007", "on": true, "none": null});
    assert_eq!(yaml_to_json(b"version: 1.10\nsize: 3\nzip: 007\non: true\nnone:\n").unwrap(), expected);
    assert_eq!(yaml_to_json(b"a: &a {v: 1.10}\nb: {<<: *a}\n").unwrap()["b"]["v"], "1.10");
}

#[test]
fn compose_reads_its_env_file_below_the_variables_and_takes_an_override() {
    let files = [
        ("compose.yaml", "services:\n  a:\n    image: ${HOST}/a:${TAG:-1}\n"),
        ("compose.override.yaml", "services:\n  a: {ports: ['80:80']}\n"),
        (".env", "\u{feff}export TAG=2.5 # new\r\nPASSWORD=hunter2\r\nHOST=\"r.example\"\r\n"),
    ];
    let plan = plan_files(&files, &Settings::default());
    assert!(through_the_bundle(&plan)["compose.yaml"].contains("localhost:5000/r.example/a:2.5"));
    assert!(!carried_text(&plan).contains("hunter2"));
    assert_eq!(names(&plan_files(&files, &vars(&[("TAG", "3")]))), ["r.example/a:3"]);
}

#[test]
fn a_list_may_give_each_images_sources() {
    let text = "r.example/a:1 system,chart:1.0\nr.example/b:1 system\n";
    assert_eq!(rewritten(text), text.replace("r.example", "localhost:5000/r.example"));
}
