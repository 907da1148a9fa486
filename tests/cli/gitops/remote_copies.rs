//! A fetched object that a build holds more than once, or whose image a fetched entry changes.

use super::*;
use crate::git::peers::Source;

const IMAGES: [&str; 6] = ["app:1", "app:2", "app:3", "side:1", "side:2", "own:1"];

/// A kustomization that takes `base`, and gives `app` a tag.
fn copy(setting: &str, tag: &str) -> String {
    format!("resources: [../base]\n{setting}\nimages: [{{name: one.example/app, newTag: '{tag}'}}]\n")
}

/// In `local`, `REMOTE` stands for a repository that has the `remote` files, and `pods` in its folder `base`.
fn checkout(pods: &str, remote: &[(&str, &str)], local: &[(&str, &str)]) -> (Checkout, Source) {
    let source = Source::new();
    let base = [("base/kustomization.yaml", "resources: [pod.yaml]\n"), ("base/pod.yaml", pods)];
    source.commit(&[&base, remote].concat());
    source.git("tag v1");
    let site = Checkout::new(&IMAGES, &[]);
    for (path, text) in local {
        site.home.write(&format!("repo/{path}"), text.replace("REMOTE", &source.url));
    }
    (site, source)
}

/// kustomize must build the rewritten `folder` as it built the original, but with each image at the mirror.
fn builds_alike(site: &Checkout, folder: &str) {
    let before = site.build(&format!("repo/{folder}"));
    site.bundles();
    let served = site.home.serve("out.tar.zst");
    let to = format!("--registry mirror.example --web {}", served.url);
    site.home.ok(&format!("stowage rewrite out.tar.zst -o there {to}"));
    let after = site.build(&format!("there/{folder}"));
    assert_eq!(after, before.replace("one.example/", "mirror.example/one.example/"));
}

#[test]
fn each_copy_keeps_its_own_image() {
    let aliased = pod("web", "&same one.example/app:1") + "    - name: twin\n      image: *same\n";
    let with_canary = pod("web-canary", "one.example/side:1") + &pod("web", "one.example/app:1");
    let of_two_groups = pod("web", "one.example/app:1")
        .replace("v1\nkind: Pod", "x.example/v1\nkind: Service")
        + "---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\n";
    for (pods, left, right, resources) in [
        (&aliased, "namePrefix: left-", "namePrefix: right-", "../left, ../base, ../right"),
        (&aliased, "namespace: left", "namespace: right", "../left, ../base, ../right"),
        (&aliased, "nameSuffix: -v1", "nameSuffix: .v1", "../left, ../right"),
        (&with_canary, "nameSuffix: -canary", "nameSuffix: -stable", "../left, ../right"),
        (&of_two_groups, "", "", "../left"),
    ] {
        let top = format!("resources: [{resources}]\n");
        let remote = [
            ("left/kustomization.yaml", &copy(left, "2")[..]),
            ("right/kustomization.yaml", &copy(right, "3")),
            ("top/kustomization.yaml", &top),
        ];
        let (site, _source) =
            checkout(pods, &remote, &[("kustomization.yaml", "resources: ['REMOTE//top?ref=v1']\n")]);
        builds_alike(&site, "");
    }
}

#[test]
fn an_entry_changes_every_copy() {
    let top = "resources: [../left, ../base]\nimages: [{name: one.example/app, newTag: '3'}]\n";
    let remote = [
        ("left/kustomization.yaml", "resources: [../base]\nnamePrefix: left-\n"),
        ("top/kustomization.yaml", top),
    ];
    let local = [("kustomization.yaml", "resources: ['REMOTE//top?ref=v1']\n")];
    let (site, _source) = checkout(&pod("web", "one.example/app:1"), &remote, &local);
    builds_alike(&site, "");
}

#[test]
fn a_remote_component_overrides_a_local_entry() {
    let component = "kind: Component\nimages: [{name: one.example/app, newTag: '3'}]\n";
    let local = [
        ("base/kustomization.yaml", "resources: ['REMOTE//base?ref=v1']\n"),
        ("middle/kustomization.yaml", &copy("", "2")),
        ("top/kustomization.yaml", "resources: [../middle]\ncomponents: ['REMOTE//part?ref=v1']\n"),
    ];
    let (site, _source) =
        checkout(&pod("web", "one.example/app:1"), &[("part/kustomization.yaml", component)], &local);
    builds_alike(&site, "top");
}

#[test]
fn a_deployer_patches_in_the_image_that_a_fetched_entry_gives() {
    let apps = "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec:
  source: {repoURL: 'REMOTE', targetRevision: v1, path: top}
";
    let remote = [("top/kustomization.yaml", &copy("", "2")[..])];
    let (site, _source) = checkout(&pod("web", "one.example/app:1"), &remote, &[("apps.yaml", apps)]);
    site.bundles().says("1 image");
    let written = site.home.read("out/apps.yaml");
    assert!(written.contains("mirror.example/one.example/app:2"), "{written}");
}

#[test]
fn a_canary_beside_its_remote_base_keeps_its_own_image() {
    let remote = "'REMOTE//base?ref=v1'";
    for (resource, tag) in [(remote, 1), (remote, 2), ("pod.yaml", 1), ("pod.yaml", 2)] {
        let images = format!("images: [{{name: one.example/app, newTag: '{tag}'}}]");
        let canary = format!("resources: [{resource}]\nnameSuffix: -canary\n{images}\n");
        let local = [
            ("top/kustomization.yaml", "resources: ['REMOTE//base?ref=v1', ../canary]\n"),
            ("canary/kustomization.yaml", &canary),
            ("canary/pod.yaml", &pod("web", "one.example/app:1")),
        ];
        let (site, _source) = checkout(&pod("web", "one.example/app:1"), &[], &local);
        builds_alike(&site, "top");
    }
}

#[test]
fn a_patch_that_would_harm_another_object_is_refused() {
    let local = [
        ("top/kustomization.yaml", "resources: [../both]\n"),
        ("both/kustomization.yaml", "resources: ['REMOTE//base?ref=v1', ../own]\n"),
        ("own/kustomization.yaml", "resources: [pod.yaml]\nnamePrefix: own-\n"),
        ("own/pod.yaml", &pod("web", "one.example/own:1")),
    ];
    let longer = pod("web", "one.example/app:1") + "    - name: side\n      image: one.example/side:1\n";
    let (site, source) = checkout(&longer, &[], &local);
    let refused = site.bundle("").exits(1).says("the fetched Pod web would also change another");
    assert!(!refused.mentions("--node-mirrors"));
    site.bundle("--no-render").exits(2).says("the fetched Pod web would also change another");

    site.home.write("repo/both/kustomization.yaml", "resources: [../alone, ../own]\n");
    site.home.write("repo/alone/kustomization.yaml", format!("resources: ['{}//base?ref=v1']\n", source.url));
    builds_alike(&site, "top");
}

#[test]
fn no_repair_repeats_a_password() {
    let with_variable = |name, value| {
        pod("web", "one.example/app:1") + &format!("      env: [{{name: {name}, value: '{value}'}}]\n")
    };
    let local = [
        ("top/kustomization.yaml", "resources: ['REMOTE//base?ref=v1', ../canary]\n"),
        ("canary/kustomization.yaml", "resources: [pod.yaml]\nnameSuffix: -canary\n"),
        ("canary/pod.yaml", &with_variable("DB_PASSWORD", "hunter2hunter2")),
    ];
    let (site, _source) = checkout(&with_variable("HELPER_IMAGE", "one.example/side:1"), &[], &local);
    site.bundle("").exits(1).says("the fetched Pod web would also change another");
}
