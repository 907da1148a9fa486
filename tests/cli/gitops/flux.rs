//! Flux's sources, kustomizations and releases.

use super::*;
use crate::git::peers::Source;

fn object(kind: &str, name: &str, spec: &str) -> String {
    let group = match kind {
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "ArtifactGenerator" => "source.extensions.fluxcd.io/v1beta1",
        "FluxInstance" => "fluxcd.controlplane.io/v1",
        _ => "source.toolkit.fluxcd.io/v1",
    };
    let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    format!("---\napiVersion: {group}\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n{spec}")
}

fn release(more: &str) -> String {
    let chart = "chart:\n  spec:\n    chart: shop\n    version: 1.x\n    sourceRef: {kind: HelmRepository, name: charts}\n";
    object("HelmRepository", "charts", "url: https://charts.example")
        + &object("HelmRelease", "shop", &format!("{chart}{more}"))
}

const OWN: &str = "sourceRef: {kind: GitRepository, name: flux-system}";

#[test]
fn a_bootstrapped_checkout_comes_out_pointing_at_the_site() {
    let sync =
        object("GitRepository", "flux-system", "url: ssh://git@git.example/team/fleet\nref: {branch: main}")
            + &object("Kustomization", "flux-system", &format!("path: ./cluster\n{OWN}"));
    let generator = "sources: [{alias: own, kind: GitRepository, name: flux-system}]\nartifacts:\n  - name: apps\n    copy: [{from: '@own/apps/**', to: '@artifact/'}]";
    let apps = "path: ./prod\nsourceRef: {kind: ExternalArtifact, name: apps}\npostBuild:\n  substitute: {TAG: 'v2'}";
    let site = Checkout::new(
        &["app:v2"],
        &[
            ("cluster/flux-system/kustomization.yaml", "resources: [sync.yaml]\n"),
            ("cluster/flux-system/sync.yaml", &sync),
            (
                "cluster/apps.yaml",
                &(object("ArtifactGenerator", "parts", generator) + &object("Kustomization", "apps", apps)),
            ),
            ("apps/base/kustomization.yaml", "resources: [shop.yaml]\n"),
            ("apps/base/shop.yaml", &release("")),
            ("apps/prod/kustomization.yaml", "resources: [../base]\npatches: [{path: tag.yaml}]\n"),
            ("apps/prod/tag.yaml", &object("HelmRelease", "shop", "values:\n  image:\n    tag: ${TAG}")),
        ],
    )
    .with_chart("");
    site.bundles()
        .says("1 chart rendered")
        .says("push it to https://mirror.example/git/git.example/team/fleet");
    assert!(
        site.build("out/cluster/flux-system")
            .contains("url: https://mirror.example/git/git.example/team/fleet")
    );
    site.home
        .ok("stowage rewrite out.tar.zst again -o moved --registry new.example --web https://new.example");
    assert!(
        site.build("moved/cluster/flux-system")
            .contains("url: https://new.example/git/git.example/team/fleet")
    );
    let built = site.build("out/apps/prod").replace("${TAG}", "v2");
    assert!(
        built.contains("url: https://mirror.example/charts/charts.example")
            && built.contains("version: 1.2.0"),
        "{built}"
    );
    assert_eq!(site.rendered(&built, "values:"), at_mirror(&["app:v2"]));
}

#[test]
fn values_come_from_a_generated_config_map_and_the_chart_from_a_registry() {
    let shop =
        object("OCIRepository", "shop", "url: oci://one.example/charts/shop\nref:\n  semver: '>=1.0.0'")
            + &object(
                "HelmRelease",
                "shop",
                "chartRef: {kind: OCIRepository, name: shop}\nvaluesFrom: [{kind: ConfigMap, name: own}]",
            );
    let site = Checkout::new(
        &["other:5"],
        &[
            (
                "kustomization.yaml",
                "resources: [shop.yaml]\nconfigMapGenerator: [{name: own, files: [values.yaml=own.yaml]}]\n",
            ),
            ("shop.yaml", &shop),
            ("own.yaml", "image: {repository: one.example/other, tag: '5'}\n"),
        ],
    )
    .with_chart("");
    site.home.sh(&format!(
        "helm push --plain-http web/shop-1.2.0.tgz oci://{}/one.example/charts",
        site.registry.host
    ));
    site.bundles();
    let written = site.home.read("out/shop.yaml");
    assert!(
        written.contains("url: oci://mirror.example/one.example/charts/shop")
            && written.contains("semver: '1.2.0'"),
        "{written}"
    );
    assert!(written.contains("repository: mirror.example/one.example/other"), "{written}");
}

#[test]
fn a_post_renderer_moves_what_no_value_does_but_for_a_hook() {
    let fixed = pod("fixed", "one.example/fixed:1");
    let site =
        Checkout::new(&["app:1", "fixed:1", "hook:1"], &[("shop.yaml", &release(""))]).with_chart(&fixed);
    site.bundles().says("all at the mirror");
    let written = site.home.read("out/shop.yaml");
    site.rendered(&written, "values:");
    let images: Vec<_> =
        written.lines().skip_while(|line| line.trim() != "images:").take(4).map(|line| &line[8..]).collect();
    site.home.write("kustomization.yaml", format!("resources: [rendered.yaml]\n{}\n", images.join("\n")));
    assert_eq!(images_in(&site.build(".")), at_mirror(&["app:1", "fixed:1"]));

    let hook = pod("hook", "one.example/hook:1")
        .replace("metadata:", "metadata:\n  annotations: {helm.sh/hook: pre-install}");
    site.with_chart(&hook).bundle("--keep-going --force --cache other").exits(3).says("one.example/hook:1");
}

#[test]
fn an_image_that_the_users_post_renderer_replaces_stays_replaced() {
    let own = release(
        "postRenderers:\n  - kustomize:\n      images:\n        - {name: one.example/app, newTag: '9'}",
    );
    let site = Checkout::new(&["app:9"], &[("shop.yaml", &own)]).with_chart("");
    site.bundles();
    let written = site.home.read("out/shop.yaml");
    assert!(
        written.contains("mirror.example/one.example/app") && written.contains(" name: one.example/app"),
        "{written}"
    );
    assert!(!written.contains("values:"), "{written}");
}

#[test]
fn what_a_fetched_source_applies_is_moved_by_patches() {
    let source = Source::new();
    source.commit(&[
        ("deploy/pod.yaml", &pod("a", "one.example/side:1")),
        ("deploy/more/shop.yaml", &release("")),
    ]);
    source.git("tag v1.0.0");
    let apps = object("GitRepository", "up", &format!("url: {}\nref: {{semver: 1.x}}", source.url))
        + &object("Kustomization", "up", "path: ./deploy\nsourceRef: {kind: GitRepository, name: up}");
    let site = Checkout::new(&["app:1", "side:1"], &[("apps.yaml", &apps)]).with_chart("");
    site.bundles().says("1 chart rendered");

    let written = site.home.read("out/apps.yaml");
    let patches = written
        .lines()
        .skip_while(|line| line.trim() != "patches:")
        .take_while(|line| !line.starts_with("  path:"));
    let patches: String = patches.map(|line| format!("{}\n", &line[2..])).collect();
    site.home.sh(&format!("cp -r {}/deploy .", source.path().display()));
    site.home.write("deploy/kustomization.yaml", format!("resources: [pod.yaml, more/shop.yaml]\n{patches}"));
    let built = site.build("deploy");
    assert_eq!(images_in(&built), at_mirror(&["side:1"]));
    assert_eq!(site.rendered(&built, "values:"), at_mirror(&["app:1"]));
    assert!(built.contains("url: https://mirror.example/charts/charts.example"), "{built}");
}

#[test]
fn manifests_in_an_oci_artifact_are_followed() {
    let apps = object("OCIRepository", "up", "url: oci://one.example/bundle\nref: {tag: v1}")
        + &object("Kustomization", "up", "sourceRef: {kind: OCIRepository, name: up}");
    let site = Checkout::new(&["side:1"], &[("apps.yaml", &apps)]);
    let layer = tar(&[("pod.yaml", pod("a", "one.example/side:1").as_bytes())]);
    site.registry.put("one.example/bundle:v1", &Image::of_tars(&[layer]));
    site.bundles();
    let written = site.home.read("out/apps.yaml");
    assert!(written.contains("oci://mirror.example/one.example/bundle"), "{written}");
    assert!(written.contains("value: \"mirror.example/one.example/side:1\""), "{written}");
}

#[test]
fn what_cannot_be_followed_is_a_doubt() {
    let home = Home::new();
    let lost = object("Kustomization", "lost", &format!("path: ./elsewhere\n{OWN}"));
    home.write("repo/a.yaml", lost + &release("valuesFrom: [{kind: Secret, name: hidden}]"));
    home.ok("stowage plan repo")
        .says("elsewhere of the source flux-system")
        .says("without the values in the Secret hidden");
}

#[test]
fn two_clusters_keep_their_own_values_of_a_variable() {
    let cluster = |tag| {
        object(
            "Kustomization",
            "app",
            &format!("path: ./app\n{OWN}\npostBuild:\n  substitute: {{TAG: '{tag}'}}"),
        )
    };
    let manifest = pod("a", "\"one.example/app:${TAG}\"")
        + "      args:\n        - |\n          echo $${HOME}\n          run --image=one.example/side:1 ${TAG}\n";
    let files = [("a/apps.yaml", &cluster(1)[..]), ("b/apps.yaml", &cluster(2)), ("app/pod.yaml", &manifest)];
    let site = Checkout::new(&["app:1", "app:2", "side:1"], &files);
    site.bundles().says("3 images");
    assert_eq!(
        site.home.read("out/app/pod.yaml"),
        manifest.replace("one.example", "mirror.example/one.example")
    );
}

#[test]
fn a_default_that_a_secret_may_override_is_a_doubt() {
    let home = Home::new();
    let spec = format!("path: ./app\n{OWN}\npostBuild:\n  substituteFrom: [{{kind: Secret, name: site}}]");
    home.write("repo/apps.yaml", object("Kustomization", "app", &spec));
    home.write("repo/app/pod.yaml", pod("a", "one.example/app:${TAG:=1}"));
    home.ok("stowage plan repo").says("one.example/app:1 has a variable's default");
}

#[test]
fn the_flux_operator_is_pointed_at_the_sites_git_server() {
    let sync = "sync: {kind: GitRepository, url: 'https://git.example/team/fleet', path: cluster}";
    let site = Checkout::new(
        &["app:1"],
        &[
            ("cluster/instance.yaml", &object("FluxInstance", "flux", sync)),
            ("cluster/shop.yaml", &release(&format!("values:\n  instance:\n    {sync}"))),
        ],
    )
    .with_chart("---\napiVersion: v1\nkind: ConfigMap\ndata: {url: '{{ .Values.instance.sync.url }}'}\n");
    assert!(!site.bundle("").exits(0).mentions("at run time"));
    for file in ["out/cluster/instance.yaml", "out/cluster/shop.yaml"] {
        assert!(site.home.read(file).contains("'https://mirror.example/git/git.example/team/fleet"));
    }
}

#[test]
fn with_no_remote_only_the_bootstrapped_repository_is_the_checkout() {
    let home = Home::new();
    let objects = object("GitRepository", "flux-system", "url: https://git.example/team/fleet")
        + &object("GitRepository", "up", "url: https://git.example/up/operator")
        + &object("Kustomization", "up", "path: ./deploy\nsourceRef: {kind: GitRepository, name: up}");
    home.write("repo/cluster.yaml", objects);
    home.write("repo/deploy/pod.yaml", pod("a", "one.example/app:1"));
    home.ok("stowage plan repo").says("https://git.example/up/operator@refs:master");
}

#[test]
fn an_artifacts_range_becomes_its_newest_tag_and_a_lock_keeps_that() {
    let apps = object("OCIRepository", "up", "url: oci://one.example/bundle\nref:\n  semver: 1.x")
        + &object("Kustomization", "up", "sourceRef: {kind: OCIRepository, name: up}");
    let site = Checkout::new(&["side:v1.1.0"], &[("apps.yaml", &apps)]);
    let publish = |tag: &str| {
        let layer = tar(&[("pod.yaml", pod("a", &format!("one.example/side:{tag}")).as_bytes())]);
        site.registry.put(&format!("one.example/bundle:{tag}"), &Image::of_tars(&[layer]));
    };
    ["v1.0.0", "v1.1.0", "v2.0.0"].into_iter().for_each(publish);
    site.home.ok("stowage plan repo").says("newest tag in 1.x");
    site.bundles();
    let written = site.home.read("out/apps.yaml");
    assert!(written.contains("tag: v1.1.0") && !written.contains("semver"), "{written}");
    assert!(written.contains("mirror.example/one.example/side:v1.1.0"), "{written}");

    site.home.ok("stowage lock repo -o site.lock");
    publish("v1.2.0");
    site.bundle("--force --lock site.lock").exits(0);
    assert_eq!(site.home.read("out/apps.yaml"), written);
}

#[test]
fn a_chart_by_digest_is_rendered_from_that_digest_whatever_its_tag_says() {
    let site = Checkout::new(&["app:1"], &[]).with_chart("");
    let push = format!("helm push --plain-http web/shop-1.2.0.tgz oci://{}/one.example", site.registry.host);
    site.home.sh(&format!("{push} 2>&1 | grep -o 'sha256:[0-9a-f]*' >digest"));
    site.home.sh(&format!("sed -i 's/app/other/' shop/values.yaml; helm package shop -d web; {push}"));
    site.home.sh("sed -i 's/other/app/' shop/values.yaml");
    for tag in ["", "\n  tag: 1.2.0"] {
        let digest = site.home.read("digest");
        let source = format!("url: oci://one.example/shop\nref:\n  digest: {}{tag}", digest.trim());
        let release = object("HelmRelease", "shop", "chartRef: {kind: OCIRepository, name: shop}");
        site.home.write("repo/shop.yaml", object("OCIRepository", "shop", &source) + &release);
        site.bundle("--force --strict").exits(0).says("1 chart rendered");
        assert_eq!(site.rendered(&site.home.read("out/shop.yaml"), "values:"), at_mirror(&["app:1"]));
        let served = site.home.serve("out.tar.zst");
        site.home.sh(&format!(
            "helm pull --plain-http oci://{}/one.example/shop@{}",
            served.host,
            digest.trim()
        ));
    }
}

#[test]
fn a_repository_that_moves_loses_its_clouds_login() {
    let spec = "url: https://git.example/team/fleet\nprovider: github\nsecretRef:\n  name: app";
    let objects = object("GitRepository", "flux-system", spec) + &pod("a", "one.example/app:1");
    let site = Checkout::new(&["app:1"], &[("sync.yaml", &objects)]);
    site.bundles().says("the Secret app holds a cloud's login");
    assert!(site.home.read("out/sync.yaml").contains("provider: generic"));
}

#[test]
fn a_range_in_a_fetched_source_is_patched_out() {
    let inner = object("OCIRepository", "inner", "url: oci://one.example/inner\nref: {semver: 1.x}");
    let apps = object("OCIRepository", "up", "url: oci://one.example/bundle\nref: {tag: v1}")
        + &object("Kustomization", "up", "sourceRef: {kind: OCIRepository, name: up}");
    let site = Checkout::new(&["inner:1.2.0"], &[("apps.yaml", &apps)]);
    site.registry.put("one.example/bundle:v1", &Image::of_tars(&[tar(&[("a.yaml", inner.as_bytes())])]));
    site.bundles();
    let written = site.home.read("out/apps.yaml");
    assert!(written.contains("op: remove") && written.contains("value: \"1.2.0\""), "{written}");
}

#[test]
fn hidden_manifests_in_a_path_with_no_kustomization_are_applied() {
    let never = pod("never", "one.example/never:1");
    let site = Checkout::new(
        &["app:1", "hidden:1", "deep:1", "built:1"],
        &[
            ("cluster/apps.yaml", &object("Kustomization", "apps", &format!("path: ./apps\n{OWN}"))),
            ("apps/pod.yaml", &pod("a", "one.example/app:1")),
            ("apps/.pod.yaml", &pod("b", "one.example/hidden:1")),
            ("apps/.more/pod.yaml", &pod("c", "one.example/deep:1")),
            ("apps/.built/kustomization.yaml", "resources: [pod.yaml]\n"),
            ("apps/.built/pod.yaml", &pod("d", "one.example/built:1")),
            ("apps/.built/.unlisted.yaml", &never),
            ("apps/.github/pod.yaml", &never),
            ("apps/.decrypted~pod.yaml", &never),
            ("apps/.local/deep/pod.yaml", &never),
            (".gitignore", ".decrypted~*\n.local/\n"),
            ("apps/.sops.yaml", "creation_rules: []\n"),
            ("cluster/.old.yaml", &never),
        ],
    );
    site.bundles();
    for (path, image) in
        [(".pod.yaml", "hidden:1"), (".more/pod.yaml", "deep:1"), (".built/pod.yaml", "built:1")]
    {
        assert_eq!(images_in(&site.home.read(&format!("out/apps/{path}"))), at_mirror(&[image]));
    }
    site.bundle("--force --ignore apps/.pod.yaml").exits(0).says("3 images");
}

#[test]
fn a_path_that_is_hidden_itself_is_applied_and_no_other_is_taken_for_it() {
    let apply = |name, path| object("Kustomization", name, &format!("path: {path}\n{OWN}"));
    let site = Checkout::new(
        &["real:1", "built:2", "other:1"],
        &[
            ("clusters/c/apps.yaml", &(apply("apps", "./.deploy/apps") + &apply("built", "./.built"))),
            (".deploy/apps/pod.yaml", &pod("a", "one.example/real:1")),
            (
                ".built/kustomization.yaml",
                "resources: [pod.yaml]\nimages: [{name: one.example/built, newTag: '2'}]\n",
            ),
            (".built/pod.yaml", &pod("b", "one.example/built:1")),
            ("apps/pod.yaml", &pod("c", "one.example/other:1")),
        ],
    );
    site.bundles().says("3 images");
    assert_eq!(images_in(&site.home.read("out/.deploy/apps/pod.yaml")), at_mirror(&["real:1"]));
}

#[test]
fn a_release_with_an_empty_value_from_a_config_map_is_still_rendered() {
    let map = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: own}\ndata:\n  note:\n";
    let from = "valuesFrom: [{kind: ConfigMap, name: own, valuesKey: note, targetPath: note}]";
    let site = Checkout::new(&["app:1"], &[("shop.yaml", &(release(from) + map))]).with_chart("");
    site.bundles().says("1 chart rendered");
}

#[test]
fn generated_values_that_are_not_utf8_are_refused() {
    let home = Home::new();
    home.write(
        "app/kustomization.yaml",
        "resources: [shop.yaml]\nconfigMapGenerator: [{name: own, files: [values.yaml]}]\n",
    );
    for more in ["", ", targetPath: image"] {
        home.write("app/shop.yaml", release(&format!("valuesFrom: [{{kind: ConfigMap, name: own{more}}}]")));
        for values in [utf16("image: one.example/late:1\n"), b"image: one.example/late:1 # \xe9\n".to_vec()] {
            home.write("app/values.yaml", values);
            home.run("stowage plan app --no-render").exits(2).says("values.yaml").says("UTF-8");
        }
    }
    home.write("app/kustomization.yaml", "configMapGenerator: [{name: own, envs: [a.env]}]\n");
    home.write("app/a.env", utf16("IMAGE=one.example/late:1\n"));
    home.run("stowage plan app --no-render").exits(2).says("a.env").says("UTF-8");
}
