//! The ways in which charts put an image's name together.

use super::*;

fn by_parts(group: &str) -> String {
    let registry = format!("coalesce .Values.global.imageRegistry .Values.{group}.registry `docker.io`");
    format!("{{{{ {registry} }}}}/{{{{ .Values.{group}.repository }}}}:1")
}

#[test]
fn only_the_rendered_image_travels_and_the_printed_command_names_the_mirror() {
    let shop = Shop::new(&["one.example/team/app:v8"], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    home.sh("helm package shop -d www; helm repo index www");
    let web = Web::folder(home.path("www"));
    home.write("site.yaml", "image: {tag: old}\n");
    let chart = format!(
        "{{repository: '{}', name: shop, version: ^1, namespace: shops, values: [site.yaml, {{image: {{tag: v8}}}}]}}",
        web.url
    );
    home.write("stowage.yaml", format!("stowage: 1\ncharts: [{chart}]\n"));
    shop.bundle("--web https://mirror.example")
        .exits(0)
        .says("complete: 1 chart rendered, 1 image, all at the mirror");

    let served = home.serve("out.tar.zst");
    let report =
        home.ok(&format!("stowage rewrite out.tar.zst -o there --registry {} --json", served.host)).json();
    let command = report["commands"][0].as_str().unwrap().replace("helm install", "helm template");
    home.sh(&format!("cd there; {command} >../rendered.yaml"));
    let image = format!("{}/one.example/team/app:v8", served.host);
    assert_eq!(images_in(&home.read("rendered.yaml")), BTreeSet::from([image.clone()]));
    assert_eq!(home.pull(&image), Image::new(&[1]).digest());
}

#[test]
fn one_global_registry_is_preferred_and_two_hosts_get_a_registry_each() {
    let values = "global: {imageRegistry: ''}\na: {registry: one.example, repository: team/a}\nb: {registry: one.example, repository: team/b}\n";
    let images = ["one.example/team/a:1", "one.example/team/b:1", "docker.io/team/b:1"];
    let shop = Shop::new(&images, values, &[&by_parts("a"), &by_parts("b")]);
    shop.deploys("", &images[..2]);
    assert_eq!(
        shop.home.read("out/values/shop.yaml"),
        "global:\n  imageRegistry: mirror.example/one.example\n"
    );

    shop.home.write("site.yaml", "b: {registry: ''}\n");
    shop.deploys("", &[images[0], images[2]]);
}

#[test]
fn a_shared_registry_serves_an_official_image_and_another_in_every_naming() {
    let values = "global: {imageRegistry: docker.io}\na: {image: busybox}\nb: {image: team/b}\n";
    let templates = ["a", "b"]
        .map(|group| format!("{{{{ .Values.global.imageRegistry }}}}/{{{{ .Values.{group}.image }}}}:1"));
    let images = ["docker.io/library/busybox:1", "docker.io/team/b:1"];
    let shop = Shop::new(&images, values, &[&templates[0], &templates[1]]);
    shop.deploys("", &images);
    shop.deploys("--naming strip", &["library/busybox:1", "team/b:1"]);
    shop.deploys("--naming flat", &["busybox:1", "b:1"]);
}

#[test]
fn a_suffix_a_list_a_text_and_a_value_that_only_a_template_knows_are_moved() {
    let values = "operator: {repository: one.example/team/op}\nsidecars: [{name: s, image: 'two.example/side:1', port: 1}]\n\
                  extra: |\n  - name: e\n    image: two.example/extra:1\n";
    let images = [
        "one.example/team/op-generic:1",
        "two.example/side:1",
        "two.example/extra:1",
        "two.example/helper:1",
    ];
    let templates = [
        "{{ .Values.operator.repository }}-generic:1",
        "{{ (first .Values.sidecars).image }}",
        "{{ .Values.helperImage | default `two.example/helper:1` }}",
    ];
    let shop = Shop::new(&images, values, &templates);
    shop.home.write("shop/templates/extra.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: e}\nspec:\n  containers:\n{{ .Values.extra | indent 4 }}\n");
    shop.deploys("", &images);
    assert!(
        shop.home
            .read("out/values/shop.yaml")
            .contains("  - image: mirror.example/two.example/side:1\n    name: s\n    port: 1\n")
    );
}

#[test]
fn a_subchart_counts_under_its_alias_and_not_when_it_is_switched_off() {
    let shop = Shop::new(&[APP, "two.example/db:2"], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    home.write("db/Chart.yaml", "apiVersion: v2\nname: db\nversion: 2.0.0\nappVersion: '2'\n");
    home.write("db/values.yaml", "image: {repository: two.example/db, tag: ''}\n");
    home.write("db/templates/pod.yaml", pod("db", JOINED));
    let dependency =
        "{name: db, alias: store, version: 2.x, repository: 'file://../db', condition: store.enabled}";
    home.sh(&format!("echo \"dependencies: [{dependency}]\" >>shop/Chart.yaml"));
    shop.bundle("").exits(0).says("2 images");
    assert!(
        home.read("out/values/shop.yaml")
            .contains("store:\n  image:\n    repository: mirror.example/two.example/db\n")
    );
    home.write("site.yaml", "store: {enabled: no}\n");
    shop.bundle("").exits(0).says("1 chart rendered, 1 image,");
}

#[test]
fn a_guard_is_set_and_random_values_and_checksums_are_no_difference() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    shop.home.write("shop/templates/more.yaml", r#"{{- if and (ne .Values.image.repository "one.example/team/app") (not ((.Values.global).security).allowInsecureImages) }}
{{- fail "set 'global.security.allowInsecureImages' to true" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: s, annotations: {checksum/values: {{ toJson .Values | sha256sum | quote }} }}
data: {password: {{ randAlphaNum 20 | b64enc | quote }} }
"#);
    shop.deploys("", &[APP]).says("the output sets global.security.allowInsecureImages to true");
}

#[test]
fn an_image_that_no_value_moves_is_a_gap_unless_the_nodes_use_the_mirror() {
    let shop = Shop::new(&[APP, "two.example/fixed:1"], APP_VALUES, &[JOINED, "two.example/fixed:1"]);
    shop.bundle("")
        .exits(1)
        .says("two.example/fixed:1 in shop: it still points upstream")
        .says("stowage.yaml:3");
    shop.bundle("--keep-going").exits(3);
    shop.home.run("stowage verify out.tar.zst").exits(3).says("two.example/fixed:1 in shop");
    shop.bundle("--node-mirrors").exits(0).says("2 images, of which 1 still named upstream");
    assert_eq!(
        shop.rendered("out"),
        BTreeSet::from([format!("mirror.example/{APP}"), "two.example/fixed:1".to_owned()])
    );
}

#[test]
fn a_value_that_also_names_an_object_is_left_alone() {
    let shop = Shop::new(&["docker.io/library/redis:7"], "image: {repository: redis, tag: ''}\n", &[JOINED]);
    shop.home.write(
        "shop/templates/service.yaml",
        "apiVersion: v1\nkind: Service\nmetadata: {name: {{ .Values.image.repository | quote }} }\n",
    );
    shop.bundle("").exits(1).says("docker.io/library/redis:7 in shop: it still points upstream");
    shop.bundle("--node-mirrors").exits(0);
    assert_eq!(shop.home.read("out/values/shop.yaml"), "{}\n");
}

#[test]
fn test_hooks_upgrade_jobs_and_listed_images_travel_and_are_never_a_gap() {
    let shop = Shop::new(&[APP, "two.example/migrate:1", "two.example/operand:1"], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    let hook = pod("t", "two.example/gone:1")
        .replace("metadata:\n", "metadata:\n  annotations: {helm.sh/hook: test}\n");
    home.write("shop/templates/test.yaml", hook);
    home.write(
        "shop/templates/job.yaml",
        format!("{{{{ if .Release.IsUpgrade }}}}\n{}{{{{ end }}}}\n", pod("m", "two.example/migrate:1")),
    );
    home.sh(r"printf 'annotations:\n  images: |\n    - image: two.example/operand:1\n    - image: one.example/team/app:6\n' >>shop/Chart.yaml");
    shop.bundle("")
        .exits(0)
        .says("two.example/gone:1, which upstream does not give")
        .says("shop may use two.example/migrate:1");
    let lock = home.lock_in("out.tar.zst");
    assert_eq!(
        Vec::from_iter(lock["images"].as_object().unwrap().keys()),
        [APP, "two.example/migrate:1", "two.example/operand:1"]
    );
}

#[test]
fn the_clusters_version_and_apis_reach_the_chart() {
    let gated = "{{ if .Capabilities.APIVersions.Has `x.example/v1` }}{{ .Values.other }}{{ else }}{{ .Values.image.repository }}:7{{ end }}";
    let shop = Shop::new(
        &[APP, "two.example/other:1"],
        &format!("{APP_VALUES}other: two.example/other:1\n"),
        &[gated],
    );
    shop.home.sh("echo 'kubeVersion: ~1.21.0' >>shop/Chart.yaml");
    let rendering = |flags| {
        shop.bundle(flags).exits(0);
        shop.home.lock_in("out.tar.zst")["renderings"]["installations"]["shop"].clone()
    };
    assert_eq!(rendering("")["kubernetes"], "v1.21.0");
    let chosen = rendering("--kube-version 1.21.5 --api-versions x.example/v1");
    assert_eq!(
        (&chosen["kubernetes"], &chosen["images"]["two.example/other:1"]),
        (&"v1.21.5".into(), &"deployed".into())
    );
    shop.bundle("--kube-version 1.30.0")
        .exits(1)
        .says("shop: it cannot be rendered")
        .says("requires kubeVersion");
}

#[test]
fn a_chart_cannot_read_a_file_outside_its_archive() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    home.write("outside.txt", "two.example/outside:1");
    home.write(
        "shop/templates/leak.yaml",
        format!("{{{{ with .Files.Get `link` }}}}\n{}{{{{ end }}}}\n", pod("l", "{{ . }}")),
    );
    home.sh("ln -s $PWD/outside.txt shop/link; mkdir www; tar czf www/shop-1.0.0.tgz shop; rm shop/link");
    home.write(
        "www/index.yaml",
        "entries:\n  shop: [{name: shop, version: 1.0.0, urls: [shop-1.0.0.tgz]}]\n",
    );
    let web = Web::folder(home.path("www"));
    home.write("stowage.yaml", format!("stowage: 1\ncharts: [{{repository: '{}', name: shop}}]\n", web.url));
    assert!(!shop.bundle("--web https://mirror.example").exits(0).mentions("outside:1"));
}

#[test]
fn an_image_in_a_secrets_file_an_empty_image_name_and_a_bare_name_in_a_text_are_moved() {
    let values = "user: {image: {name: two.example/notebook, tag: '1'}, password: a/b:1}\nimageName: ''\nextra: '- image: alpine'\n";
    let images = ["two.example/notebook:1", APP, "docker.io/library/alpine:latest"];
    let templates = [
        "{{ .Values.imageName | default `one.example/team/app:7` }}",
        "{{ (first (fromYamlArray .Values.extra)).image }}",
    ];
    let shop = Shop::new(&images, values, &templates);
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata: {values.yaml: {{ pick .Values `user` | toYaml | b64enc }} }\n";
    shop.home.write("shop/templates/secret.yaml", secret);
    shop.deploys("", &[APP, "docker.io/library/alpine"]).says("complete: 1 chart rendered, 3 images");
    assert!(shop.home.read("out/values/shop.yaml").contains("name: mirror.example/two.example/notebook\n"));
}

#[test]
fn an_unlabelled_word_with_the_shape_of_an_image_stops_nothing_and_a_password_is_never_asked_for() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    let more = "      args: [-u, 'corp/svc:Hunter2Sekr3t', '10.0.0.0/8:443', 'two.example/team/model:Q4_K_M', 'team/absent:1']\n      \
                env: [{name: INIT_IMAGE, value: busybox}]\n";
    shop.home.write("shop/templates/pods.yaml", pod("p", JOINED) + more);
    let run = shop
        .deploys("-vv", &[APP])
        .says("two.example/team/model may be an image")
        .says("busybox may be an image")
        .says("team/absent:1, which upstream does not give");
    assert!(!run.mentions("Hunter2") && !run.mentions("10.0.0.0"));
}

#[test]
fn a_vendored_dependency_and_a_values_file_named_for_the_release_are_no_obstacle() {
    let shop = Shop::new(&[APP], APP_VALUES, &[JOINED]);
    let home = &shop.home;
    home.write("shop/charts/kit/Chart.yaml", "apiVersion: v2\nname: kit\nversion: 1.0.0\ntype: library\n");
    home.sh(
        "echo 'dependencies: [{name: kit, version: 1.0.0, repository: \"file://../kit\"}]' >>shop/Chart.yaml",
    );
    home.write("values/shop.yaml", "replicas: 2\n");
    home.write("stowage.yaml", "stowage: 1\ncharts: [{path: shop, values: [values/shop.yaml]}]\n");
    shop.bundle("").exits(0).says("-f values/shop.yaml -f values/shop-mirror.yaml");
}

#[test]
fn values_that_were_saved_as_utf16_are_read() {
    let shop = Shop::new(&["one.example/team/app:v8"], APP_VALUES, &[JOINED]);
    shop.home.write("site.yaml", utf16("image:\n  tag: v8\n"));
    shop.bundle("").exits(0);
    // Helm refuses UTF-16, so only the rewritten copy installs.
    shop.home.sh("cp out/site.yaml site.yaml");
    let image = "mirror.example/one.example/team/app:v8".to_owned();
    assert_eq!(shop.rendered("out"), BTreeSet::from([image]));
    shop.home.ok("stowage verify out.tar.zst");
}

#[test]
fn a_utf16_file_that_is_both_embedded_and_read_is_refused() {
    let home = Home::new();
    home.write(
        "app/kustomization.yaml",
        "resources: [a.yaml]\nconfigMapGenerator: [{name: a, files: [a.yaml]}]\n",
    );
    home.write("app/a.yaml", utf16(&pod("a", APP)));
    home.write("stowage.yaml", "stowage: 1\ncharts: [{path: shop, values: [app/a.yaml]}]\n");
    home.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    for given in ["app", "."] {
        home.run(&format!("stowage plan {given} --no-render")).exits(2).says("save it as UTF-8");
    }
}
