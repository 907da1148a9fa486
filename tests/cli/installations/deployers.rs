//! A chart's own folder, k3s's `HelmChart` and Helmfile.

use super::*;

const IMAGE: &str = "one.example/team/app:v8";
const VALUES: &str = "image: {repository: one.example/team/app, tag: v8}\n";
const TEMPLATE: &str = "{{ .Values.image.repository }}:{{ .Values.image.tag }}";

/// The chart, in a Helm repository and no longer in `shop/`.
fn published(values: &str) -> (Shop, Web) {
    let shop = Shop::new(&[IMAGE], values, &[TEMPLATE]);
    shop.home.sh("helm package shop -d www; helm repo index www; rm -r shop");
    let web = Web::folder(shop.home.path("www"));
    (shop, web)
}

/// Bundles, serves, rewrites from the bundle alone, and checks that `script` then renders just the mirror's image.
fn deploys_at_the_site(home: &Home, arguments: &str, script: &str) {
    home.ok(&format!("stowage bundle {arguments} --config stowage.toml -o out.tar.zst"))
        .says("1 image, all at the mirror");
    let served = home.serve("out.tar.zst");
    home.ok(&format!("stowage rewrite out.tar.zst -o there --registry {}", served.host));
    home.sh(&format!("cd there; ({script}) >../rendered.yaml"));
    assert_eq!(images_in(&home.read("rendered.yaml")), BTreeSet::from([format!("{}/{IMAGE}", served.host)]));
}

#[test]
fn a_charts_folder_comes_out_with_its_own_values_at_the_mirror() {
    let shop = Shop::new(&[IMAGE], VALUES, &[TEMPLATE]);
    let home = &shop.home;
    home.write("shop/.env", "TOKEN=private");
    home.write("shop/.helmignore", "*.bak\n");
    home.write("shop/notes.bak", "private");
    home.ok("stowage plan shop").says(IMAGE);
    deploys_at_the_site(home, "shop", "helm template shop .");
    assert!(!home.path("there/.env").exists() && !home.path("there/notes.bak").exists());
}

#[test]
fn a_chart_that_nothing_installs_and_that_needs_values_is_a_doubt() {
    let shop = Shop::new(&[IMAGE], "", &["{{ required `give an image` .Values.image }}"]);
    shop.home.write("repo/pod.yaml", pod("a", IMAGE));
    shop.home.sh("mv shop repo/");
    shop.home
        .ok("stowage bundle repo --config stowage.toml -o out.tar.zst")
        .says("chart/shop was not rendered")
        .says("1 doubt");
}

#[test]
fn an_umbrella_chart_takes_its_dependency_and_its_image_from_the_mirror() {
    let (shop, web) = published(VALUES);
    let dependency = format!("{{name: shop, version: ^1, repository: '{}'}}", web.url);
    shop.home.write(
        "all/Chart.yaml",
        format!("apiVersion: v2\nname: all\nversion: 1.0.0\ndependencies: [{dependency}]\n"),
    );
    shop.home.write("all/values.yaml", "# nothing yet\n");
    deploys_at_the_site(&shop.home, "all", "helm dependency update . >&2 && helm template all .");
    assert!(!shop.home.read("there/Chart.yaml").contains(&web.url));
}

#[test]
fn a_k3s_chart_gets_its_overrides_in_the_layer_that_wins() {
    let (shop, web) = published("image: {repository: gone.example/app, tag: old}\n");
    let head =
        |kind| format!("---\napiVersion: helm.cattle.io/v1\nkind: {kind}\nmetadata: {{name: shop}}\nspec:\n");
    let chart =
        format!("{}  repo: {}\n  chart: shop\n  set: {{image.tag: v8}}\n", head("HelmChart"), web.url);
    let config = "  valuesContent: |\n    image:\n      repository: one.example/team/app # ours\n";
    shop.home.write("k3s/chart.yaml", chart);
    shop.home.write("k3s/config.yaml", head("HelmChartConfig") + config);
    let script = "sed '1,/valuesContent/d' config.yaml | helm template shop shop --repo $(sed -n 's/ *repo: //p' chart.yaml) -f - --set image.tag=v8";
    deploys_at_the_site(&shop.home, "k3s", script);
    assert!(shop.home.read("there/config.yaml").contains("/team/app # ours\n"));
    assert!(!shop.home.read("there/chart.yaml").contains(&web.url));
}

#[test]
fn a_helmfile_is_run_only_when_the_command_line_allows_it() {
    let (shop, web) = published("image: {repository: one.example/team/app, tag: old}\n");
    let home = &shop.home;
    let release = "{name: shop, chart: own/shop, version: ^1, values: [values.yaml.gotmpl]}";
    let helmfile = format!("repositories: [{{name: own, url: '{}'}}]\nreleases: [{release}]\n", web.url);
    home.write("site/helmfile.yaml.gotmpl", helmfile);
    let ran = home.path("ran");
    let command = format!("{{{{ exec `touch` (list `{}`) }}}}", ran.display());
    home.write(
        "site/values.yaml.gotmpl",
        format!("image: {{tag: {{{{ requiredEnv `TAG` }}}} }}\n{command}\n"),
    );

    home.run("stowage plan site/helmfile.yaml.gotmpl --var TAG=v8").exits(2).says("--allow-exec");
    let settings = home.read("stowage.toml");
    home.write("stowage.toml", format!("allow-exec = true\n{settings}"));
    home.run("stowage plan site/helmfile.yaml.gotmpl --var TAG=v8 --config stowage.toml").exits(2);
    assert!(!ran.exists());

    home.write("stowage.toml", settings);
    let arguments = "site/helmfile.yaml.gotmpl --allow-exec --var TAG=v8";
    deploys_at_the_site(home, arguments, "helmfile --file helmfile.built.yaml template");
    assert!(ran.exists() && !home.read("there/helmfile.built.yaml").contains(&web.url));
}

#[test]
fn an_included_helmfile_is_built_in_a_scratch_copy() {
    let (shop, web) = published(VALUES);
    let home = &shop.home;
    let release = "{name: shop, chart: own/shop, version: ^1, values: [../values.yaml.gotmpl]}";
    let helmfile = format!("repositories: [{{name: own, url: '{}'}}]\nreleases: [{release}]\n", web.url);
    home.write("site/shop/helmfile.yaml", helmfile);
    home.write("site/values.yaml.gotmpl", "a: 1\n{{ exec `touch` (list `litter`) }}\n");
    home.write("site/stowage.yaml", "stowage: 1\ninclude: [shop/helmfile.yaml]\n");
    deploys_at_the_site(
        home,
        "site/stowage.yaml --allow-exec",
        "helmfile --file shop/helmfile.built.yaml template",
    );
    home.sh("test -z \"$(find site -name litter)\"");
}

#[test]
fn the_render_flag_beats_no_render_in_the_settings_file() {
    let home = Shop::new(&[IMAGE], VALUES, &[TEMPLATE]).home;
    home.write("stowage.toml", "no-render = true\n");
    home.ok("stowage plan stowage.yaml").says("was not rendered");
    assert!(!home.ok("stowage plan stowage.yaml --render").says(IMAGE).mentions("was not rendered"));
}
