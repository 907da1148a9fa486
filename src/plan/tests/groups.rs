//! The many ways in which values and custom resources spell an image.

use super::fixture::*;
use crate::{base::LeftOut, kinds::Target};

/// The text names `image` and no other, and the same image at the mirror once it is rewritten.
#[track_caller]
fn assert_moves(text: &str, image: &str) -> String {
    let before = plan(text);
    assert_eq!((names(&before), warnings(&before)), (vec![image.to_owned()], String::new()), "{text}");
    let after = rewritten(text);
    assert_eq!(names(&plan(&after)), [format!("localhost:5000/{image}")], "{after}");
    after
}

fn resource(spec: &str) -> String {
    format!("apiVersion: ops.example/v1\nkind: Thing\nspec: {spec}\n")
}

#[test]
fn each_spelling_of_a_group_gives_the_same_image() {
    for text in [
        "a: {image: r.example/team/app, version: v1}",
        "a: {registry: r.example, image: team/app, version: v1}",
        "a: {registry: r.example, image: 'team/app:v1'}",
        "a: {repository: r.example/team, image: app, version: v1}",
        "image: {name: r.example/team/app, version: v1}",
        "image: {repository: r.example/team/app, version: v1}",
        "image: {repository: r.example/team, name: app, tag: v1}",
        "image: {override: 'r.example/team/app:v1', repository: r.example/other, tag: v2}",
        "a: {defaultAppRepository: r.example/team/app, defaultAppTag: v1}",
        "a: {imageName: 'r.example/team/app:v1'}",
        "a: {imageRepository: r.example/team, imageName: app, imageTag: v1}",
        "images: [{name: r.example/team/app, newTag: v1}]",
        "images: [{name: app, newName: r.example/team/app, newTag: v1}]",
    ] {
        assert_moves(text, "r.example/team/app:v1");
    }
    assert_moves("images: [r.example/app]", "r.example/app:latest");
}

#[test]
fn a_name_that_the_chart_needs_bare_stays_bare() {
    for text in [
        "a: {hub: r.example/team, image: app, tag: v1}",
        "global: {hub: r.example/team, tag: v1}\na: {image: app}",
        "image: {registry: r.example, repository: team, name: app, tag: v1}",
    ] {
        assert!(assert_moves(text, "r.example/team/app:v1").contains(": app"));
    }
}

#[test]
fn a_sha_is_a_digest_and_keeps_its_spelling() {
    let hex = "a".repeat(64);
    let text = format!("image: {{repository: r.example/a, tag: v1, sha: {hex}}}");
    assert!(assert_moves(&text, &format!("r.example/a:v1@sha256:{hex}")).contains(&format!("sha: {hex}")));
}

#[test]
fn a_global_registry_is_joined_once_to_a_repository_without_a_host() {
    for global in ["{imageRegistry: r.example}", "{image: {registry: r.example}}"] {
        let text = format!("global: {global}\nimage: {{repository: team/app, tag: v1}}\n");
        let after = assert_moves(&text, "r.example/team/app:v1");
        assert_eq!(after, text.replace("r.example", "\"localhost:5000/r.example\""));
    }
}

#[test]
fn a_global_registry_cannot_move_for_only_some_of_its_images() {
    let plan = plan(
        "global: {imageRegistry: r.example}\na: {image: {repository: a, tag: v1}}\nb: {image: {repository: b, tag: v1}}",
    );
    let mut lock = lock(&plan);
    let left = serde_json::json!({"kind": "image", "name": "r.example/b:v1", "reason": "skipped"});
    lock.left_out.extend([serde_json::from_value::<LeftOut>(left).unwrap()]);
    assert!(rewrite(&plan, &lock, None, &Target::default()).problems[0].message.contains("is shared"));
}

#[test]
fn what_cannot_be_read_rightly_is_a_warning() {
    let values = [
        "a: {registry: r.example, image: app}",
        "image: {repository: r.example/a, tag: v1, tagSuffix: -alpine}",
        "image: {path: r.example/a}",
        "helperImage: team/app",
    ];
    let resources = [
        "{image: 'Canonical:UbuntuServer:18.04'}",
        "{disk: {image: ubuntu}}",
        "{args: ['--image=r.example/team/a']}",
    ];

    for text in values.map(str::to_owned).into_iter().chain(resources.map(resource)) {
        let plan = plan(&format!("{text}\n---\n{}", pod("r.example/ok:1")));
        assert_eq!((names(&plan), errors(&plan)), (vec!["r.example/ok:1".to_owned()], vec![]), "{text}");
        assert_eq!(warnings(&plan).lines().count(), 1, "{text}");
    }
    assert_moves("image: r.example/a:1\nbackgroundImage: assets/logo.png\n", "r.example/a:1");
}

#[test]
fn a_resource_names_images_at_any_depth_and_in_what_its_programs_are_given() {
    for spec in [
        "{thanos: {image: 'r.example/a:v1'}}",
        "{imageName: 'r.example/a:v1'}",
        "{steps: [{script: {helperImage: 'r.example/a:v1'}}]}",
        "{image: r.example/a, version: v1}",
        "{image: {repository: r.example/a, tag: v1}}",
        "{volumes: [{image: {reference: 'r.example/a:v1', pullPolicy: Always}}]}",
        "{containers: [{env: [{name: RELATED_IMAGE_A, value: 'r.example/a:v1'}, {name: IMAGE_POLICY, value: Always}]}]}",
        "{containers: [{args: ['--solver-image=r.example/a:v1']}]}",
        "{containers: [{command: [run, --image, 'r.example/a:v1']}]}",
    ] {
        assert_moves(&resource(spec), "r.example/a:v1");
    }
}

#[test]
fn an_empty_registry_takes_the_mirror() {
    for empty in [" ''", "", " null"] {
        let text = format!("image:\n  registry:{empty}\n  repository: shop/till\n  tag: v1\n");
        let after = assert_moves(&text, "docker.io/shop/till:v1");
        assert!(after.contains("  repository: docker.io/shop/till\n"), "{after}");
    }
}

#[test]
fn a_guard_against_moved_images_is_set_and_the_run_says_so() {
    let text = "global:\n  security:\n    allowInsecureImages: false\nimage: r.example/a:1\n";
    assert!(assert_moves(text, "r.example/a:1").contains("allowInsecureImages: true\n"));
    let plan = plan(text);
    let problems = rewrite(&plan, &lock(&plan), None, &Target::default()).problems;
    assert_eq!(problems.len(), 1);
    assert!(problems[0].message.starts_with("allowInsecureImages is set to true"));
    assert!(through_the_bundle(&plan)["doc.yaml"].contains(": true"));
}

#[test]
fn a_setting_whose_key_ends_in_image_is_no_image() {
    let rules = "{add_image: 'role:admin', get_image: 'rule:a or role:b', copy_image: '@', own_image: 'tenant:%(owner)s',
        default_image: cirros, boot_image: {format: raw}}";
    assert_moves(&format!("conf: {rules}\nhelper_image: busybox:1.36\n"), "docker.io/library/busybox:1.36");
}
