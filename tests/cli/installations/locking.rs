//! What the lock keeps of a rendering, and when helm runs.

use super::*;

#[test]
fn helm_runs_a_few_times_and_then_not_at_all() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    assert_eq!(shop.helm_runs("bundle stowage.yaml -o a.tar.zst"), 3);
    assert_eq!(shop.helm_runs("bundle stowage.yaml -o b.tar.zst"), 0);
    assert_eq!(shop.helm_runs("lock stowage.yaml"), 0);
    assert_eq!(shop.helm_runs("bundle stowage.yaml --lock stowage.lock --cache cold -o c.tar.zst"), 0);
    shop.home.sh("cmp a.tar.zst b.tar.zst; cmp a.tar.zst c.tar.zst");
}

#[test]
fn rewrite_needs_no_helm_for_another_address() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    shop.deploys("", &[APP]);
    shop.home.sh("PATH=/nowhere $STOWAGE rewrite out.tar.zst -o there --registry inside.example:8443/team");
    assert_eq!(shop.rendered("there"), BTreeSet::from([format!("inside.example:8443/team/{APP}")]));
    assert!(!shop.home.lock_in("out.tar.zst").to_string().contains("mirror.example"));
}

#[test]
fn values_that_have_changed_since_the_rendering_are_not_passed_over() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    home.sh("$STOWAGE lock stowage.yaml; $STOWAGE bundle stowage.yaml -o out.tar.zst");
    home.write("site.yaml", "replicas: 2\n");
    home.run("stowage bundle stowage.yaml --lock stowage.lock")
        .exits(2)
        .says("have changed since the lock was made");
    home.ok("stowage rewrite out.tar.zst stowage.yaml -o there")
        .says("the values of shop have changed")
        .says("; 1 doubt");
    home.write("site.yaml", "image: {tag: '8'}\n");
    home.run("stowage rewrite out.tar.zst stowage.yaml -o there")
        .exits(2)
        .says("the images in the values of shop");
}

#[test]
fn a_secret_beside_an_image_reaches_neither_the_lock_nor_the_cache() {
    let shop =
        Shop::new(&["two.example/side:1"], "sidecars: []\n", &["{{ (first .Values.sidecars).image }}"]);
    let home = &shop.home;
    let values = |password| format!("sidecars: [{{image: 'two.example/side:1', password: {password}}}]\n");
    home.write("site.yaml", values("Xk29fjQ81mZp"));
    home.sh("chmod 600 site.yaml");
    assert!(!shop.deploys("-vv --cache cache", &["two.example/side:1"]).mentions("Xk29fjQ81mZp"));
    home.sh("[ $(stat -c %a out/values/shop.yaml) = 600 ]; if grep -r Xk29fjQ81mZp cache || zstd -dc out.tar.zst | grep -a Xk29fjQ81mZp; then exit 1; fi");
    home.run("stowage rewrite out.tar.zst -o there").exits(3);
    assert!(home.path("there/values/shop.yaml.incomplete").exists());

    // The lock cannot be used to test a guess.
    let before = home.lock_in("out.tar.zst");
    home.write("site.yaml", values("Another7Secret"));
    shop.bundle("").exits(0);
    assert_eq!(home.lock_in("out.tar.zst")["renderings"], before["renderings"]);
}

#[test]
fn a_missing_helm_is_an_error_and_a_doubt_where_no_rendering_is_asked_for() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    let without_helm =
        |line: &str| Run::of(shop.home.command(&format!("stowage {line}")).env("PATH", "/nowhere"));
    without_helm("bundle stowage.yaml").exits(2).says("helm is not on PATH").says("--no-render");
    without_helm("plan stowage.yaml").exits(0).says("shop was not rendered");
    shop.home.ok("stowage plan stowage.yaml").says(APP);
    without_helm("bundle stowage.yaml --no-render").exits(0).says("shop was not rendered").says("1 doubt");
}

#[test]
fn only_images_renders_the_chart_and_leaves_it_behind() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    home.sh("git init -q -b main; git add shop; git -c user.name=a -c user.email=a@a.example commit -qm a");
    home.write(
        "stowage.yaml",
        "stowage: 1\ncharts: [{git: 'https://code.example/charts', ref: main, path: shop}]\n",
    );
    let remap = format!("--remap https://code.example/charts=file://{}", home.path("").display());
    shop.deploys(&format!("--only images {remap}"), &[APP]);
    assert!(home.lock_in("out.tar.zst")["git"].is_null());
    home.ok(&format!(
        "stowage mirror stowage.yaml --only images --shard 0/1 --registry {}/copy {remap}",
        shop.registry.host
    ));
    assert_eq!(home.pull(&format!("{}/copy/{APP}", shop.registry.host)), Image::new(&[1]).digest());
}

#[test]
fn a_changed_image_is_seen_beside_words_that_suggest_a_secret_and_in_rewritten_documents() {
    let shop = Shop::new(
        &[APP, "two.example/proxy:1"],
        APP_VALUES,
        &[JOINED, "{{ (first .Values.auth.sidecars).image }}"],
    );
    let home = &shop.home;
    home.write("site.yaml", "auth: {sidecars: [{name: oauth2-proxy, image: 'two.example/proxy:1'}]}\n");
    home.sh("helm package shop -d www; helm repo index www");
    let web = Web::folder(home.path("www"));
    home.write(
        "stowage.yaml",
        format!("stowage: 1\ncharts: [{{repository: '{}', name: shop, values: [site.yaml]}}]\n", web.url),
    );
    home.sh("$STOWAGE lock stowage.yaml; $STOWAGE bundle stowage.yaml -o out.tar.zst");
    home.ok("stowage rewrite out.tar.zst out/stowage.yaml -o same --registry localhost:7000")
        .says("complete: 1 chart");
    home.sh("sed -i s/proxy:1/proxy:2/ site.yaml out/site.yaml");
    home.run("stowage bundle stowage.yaml --lock stowage.lock")
        .exits(2)
        .says("have changed since the lock was made");
    home.run("stowage rewrite out.tar.zst out/stowage.yaml -o there")
        .exits(2)
        .says("the images in the values of shop");
}
