//! Argo CD's Applications and ApplicationSets.

use super::*;
use crate::git::peers::Source;

fn object(kind: &str, spec: &str) -> String {
    let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    format!("---\napiVersion: argoproj.io/v1alpha1\nkind: {kind}\nmetadata:\n  name: shop\nspec:\n{spec}")
}

const CHART: &str = "repoURL: https://charts.example\n    chart: shop\n    targetRevision: 1.2.0";
const OWN: &str = "repoURL: https://git.example/team/fleet.git";

#[test]
fn a_chart_takes_its_values_from_another_source() {
    let sources = format!(
        "sources:\n  - {CHART}\n    helm:\n      valueFiles: [$own/values/shop.yaml]\n  - {OWN}\n    ref: own"
    );
    let files =
        [("app.yaml", &object("Application", &sources)[..]), ("values/shop.yaml", "image: {tag: '2'}\n")];
    let site = Checkout::new(&["app:2"], &files).with_chart("");
    site.bundles().says("1 chart rendered");
    let written = site.home.read("out/app.yaml");
    assert!(written.contains("repoURL: https://mirror.example/git/git.example/team/fleet.git"), "{written}");
    assert_eq!(site.rendered(&written, "valuesObject:"), at_mirror(&["app:1"]));
}

#[test]
fn overrides_go_into_the_text_or_the_parameter_that_wins() {
    let text =
        format!("sources:\n  - {CHART}\n    helm:\n      values: |\n        image:\n          tag: '2'");
    let parameter = format!(
        "sources:\n  - {CHART}\n    helm:\n      parameters: [{{name: image.repository, value: one.example/other}}]"
    );
    let files = [
        ("a/app.yaml", &object("Application", &text)[..]),
        ("b/app.yaml", &object("Application", &parameter)),
    ];
    let site = Checkout::new(&["app:2", "other:1"], &files).with_chart("");
    site.bundles().says("2 charts rendered");
    assert_eq!(site.rendered(&site.home.read("out/a/app.yaml"), "values:"), at_mirror(&["app:2"]));
    assert!(site.home.read("out/b/app.yaml").contains("value: mirror.example/one.example/other}"));
}

#[test]
fn a_set_makes_an_application_of_each_folder() {
    let set = format!(
        "generators:\n  - git:\n      {OWN}\n      directories: [{{path: 'apps/*'}}]\ntemplate:\n  metadata: {{name: '{{{{.path.basename}}}}'}}\n  spec:\n    source:\n      {OWN}\n      path: '{{{{.path.path}}}}'\n      kustomize:\n        images: ['one.example/app:2']"
    );
    let site = Checkout::new(
        &["app:2", "side:1"],
        &[
            ("set.yaml", &object("ApplicationSet", &set)),
            ("apps/a/kustomization.yaml", "resources: [pod.yaml]\n"),
            ("apps/a/pod.yaml", &pod("a", "one.example/app:never")),
            ("apps/b/pod.yaml", &pod("b", "one.example/side:1")),
        ],
    );
    site.bundles();
    let written = site.home.read("out/set.yaml");
    assert!(written.contains("'one.example/app=mirror.example/one.example/app:2'"), "{written}");
    assert!(!written.contains("https://git.example"), "{written}");
    assert_eq!(images_in(&site.home.read("out/apps/b/pod.yaml")), at_mirror(&["side:1"]));
}

#[test]
fn a_fetched_folder_is_patched_if_it_is_a_kustomization_and_is_otherwise_a_gap() {
    let source = Source::new();
    let manifest = pod("a", "one.example/app:1");
    source.commit(&[
        ("built/kustomization.yaml", "resources: [pod.yaml]\n"),
        ("built/pod.yaml", &manifest),
        ("plain/pod.yaml", &manifest),
    ]);
    let application =
        |path| object("Application", &format!("source:\n  repoURL: {}\n  path: {path}", source.url));
    let site = Checkout::new(&["app:1"], &[("app.yaml", &application("built"))]);
    site.bundles();
    assert!(site.home.read("out/app.yaml").contains("value: \"mirror.example/one.example/app:1\""));

    site.home.write("repo/app.yaml", application("plain"));
    site.bundle("--force --node-mirrors --strict").exits(0).says("complete");
    site.home.ok("stowage inspect out.tar.zst").says("1 image");
    site.bundle("--force --keep-going").exits(3).says("no patch can reach it");
}

#[test]
fn a_generator_that_needs_a_cluster_is_a_doubt() {
    let home = Home::new();
    let set = "generators:\n  - clusters: {}\n  - list: {elements: [{version: 1.2.0}]}\ntemplate:\n  spec:\n    source: {repoURL: 'https://charts.example', chart: shop, targetRevision: '{{version}}'}";
    home.write("set.yaml", object("ApplicationSet", set));
    home.ok("stowage plan set.yaml").says("https://charts.example/shop:1.2.0").says("`clusters` generator");
}

#[test]
fn another_repository_with_the_same_folder_is_not_taken_for_the_checkout() {
    let home = Home::new();
    let other = object("Application", "source: {repoURL: 'https://git.example/up/operator', path: deploy}");
    home.write("repo/app.yaml", other);
    home.write("repo/deploy/pod.yaml", pod("a", "one.example/app:1"));
    home.sh("git init -q repo; git -C repo remote add origin git@git.example:team/fleet.git");
    home.ok("stowage plan repo").says("https://git.example/up/operator@refs:HEAD");
    home.sh("git -C repo remote set-url origin git@git.example:team/operator.git");
    assert!(!home.ok("stowage plan repo").mentions("up/operator"));
}

#[test]
fn with_no_remote_the_documents_tell_which_repository_the_checkout_is() {
    let home = Home::new();
    let application = |repository: &str, path: &str| {
        object(
            "Application",
            &format!("source: {{repoURL: 'https://git.example/{repository}', path: {path}}}"),
        )
    };
    home.write("repo/other.yaml", application("up/operator", "deploy"));
    for folder in ["deploy", "a", "b"] {
        home.write(&format!("repo/{folder}/pod.yaml"), pod(folder, "one.example/app:1"));
    }
    home.ok("stowage plan repo").says("only a path shows that https://git.example/up/operator");

    home.write("repo/own.yaml", application("team/fleet", "a") + &application("team/fleet", "b"));
    let run = home.ok("stowage plan repo").says("https://git.example/up/operator@refs:HEAD");
    assert!(!run.mentions("team/fleet") && !run.mentions("only a path"));
}

#[test]
fn the_tag_that_the_image_updater_wrote_is_the_one_that_travels() {
    let site = Checkout::new(
        &["app:2"],
        &[
            ("app.yaml", &object("Application", &format!("source:\n  {OWN}\n  path: shop"))),
            ("shop/kustomization.yaml", "resources: [pod.yaml]\n"),
            ("shop/pod.yaml", &pod("a", "one.example/app:never")),
            ("shop/.argocd-source-shop.yaml", "kustomize:\n  images:\n    - one.example/app:2\n"),
        ],
    );
    site.bundles();
    let written = site.home.read("out/shop/.argocd-source-shop.yaml");
    assert!(written.contains("one.example/app=mirror.example/one.example/app:2"), "{written}");
}

#[test]
fn a_project_gains_the_mirrors_copy_of_what_it_allows() {
    let project = object("AppProject", "sourceRepos:\n  - https://git.example/team/*");
    let sources = format!("sources:\n  - {CHART}\n  - {OWN}\n    ref: own\n  - {OWN}\n    path: shop");
    let files = [
        ("app.yaml", &object("Application", &sources)[..]),
        ("project.yaml", &project),
        ("shop/pod.yaml", &pod("a", "one.example/app:1")),
    ];
    let site = Checkout::new(&["app:1"], &files).with_chart("");
    site.bundles();
    let written = site.home.read("out/project.yaml").replace('"', "");
    assert_eq!(written, project + "    - https://mirror.example/git/git.example/team/fleet.git\n");
}

#[test]
fn jsonnet_in_an_applied_folder_is_a_doubt() {
    let site = Checkout::new(
        &["app:1"],
        &[
            ("app.yaml", &object("Application", &format!("source:\n  {OWN}\n  path: shop"))),
            ("shop/pod.yaml", &pod("a", "one.example/app:1")),
            ("shop/more.jsonnet", "import 'lib.libsonnet'\n"),
        ],
    );
    site.bundle("").exits(0).says("shop holds Jsonnet").says("1 doubt");
    site.home
        .ok("stowage rewrite out.tar.zst -o inside --registry mirror.example --web https://mirror.example");
    assert_eq!(site.home.read("inside/shop/more.jsonnet"), "import 'lib.libsonnet'\n");
}

#[test]
fn an_umbrella_chart_of_the_checkout_builds_from_the_mirror() {
    let application = object("Application", &format!("source:\n  {OWN}\n  path: all"));
    let site = Checkout::new(&["app:2"], &[("app.yaml", &application)]).with_chart("");
    let (home, charts) = (&site.home, &site.charts.url);
    let dependency =
        format!("{{name: shop, version: '>=1', repository: '{charts}', condition: shop.enabled}}");
    home.write(
        "repo/all/Chart.yaml",
        format!("apiVersion: v2\nname: all\nversion: 1.0.0\ndependencies: [{dependency}]\n"),
    );
    home.write("repo/all/values.yaml", "shop:\n  image: {repository: one.example/app, tag: '2'}\n");
    home.sh("helm dependency update repo/all; rm -r repo/all/charts");
    home.sh("helm package shop --version 1.3.0 -d web; helm repo index web");
    home.ok("stowage plan repo").says("one.example/app:2").says("1 chart to render");
    assert!(!site.bundles().mentions("1.3.0"));

    let served = home.serve("out.tar.zst");
    home.ok(&format!("stowage rewrite out.tar.zst -o there --registry {}", served.host));
    home.sh("cd there/all; grep -q 'version: \"*1.2.0' Chart.lock
        helm repo add site $(sed -n 's/.*repository: //p' Chart.lock | tr -d '\"'); helm dependency build");
    assert!(!home.read("there/all/Chart.lock").contains(charts.as_str()));
    home.ok("stowage inspect out.tar.zst").says("1 Helm chart");
}

#[test]
fn hidden_manifests_in_a_folder_are_applied() {
    let site = Checkout::new(
        &["app:1", "hidden:1"],
        &[
            ("app.yaml", &object("Application", &format!("source:\n  {OWN}\n  path: shop"))),
            ("shop/pod.yaml", &pod("a", "one.example/app:1")),
            ("shop/.pod.yaml", &pod("b", "one.example/hidden:1")),
            ("shop/.old/pod.yaml", &pod("c", "one.example/never:1")),
        ],
    );
    site.bundles();
    assert_eq!(images_in(&site.home.read("out/shop/.pod.yaml")), at_mirror(&["hidden:1"]));
}

#[test]
fn each_version_that_a_set_installs_under_one_name_is_rendered() {
    let set = "generators:
  - list:
      elements: [{cluster: a, version: 1.2.0}, {cluster: b, version: 1.3.0}]
template:
  metadata: {name: 'shop-{{cluster}}'}
  spec:
    source: {repoURL: 'https://charts.example', chart: shop, targetRevision: '{{version}}', helm: {releaseName: shop}}";
    let site =
        Checkout::new(&["app:1", "app:2"], &[("set.yaml", &object("ApplicationSet", set))]).with_chart("");
    site.home.sh("sed -i s/1.2.0/1.3.0/ shop/Chart.yaml; sed -i \"s/'1'/'2'/\" shop/values.yaml
        helm package shop -d web; helm repo index web");
    site.bundles().says("2 charts rendered, 2 images");
}
