//! Overlays, patches, generators and remote bases.

use super::*;
use crate::git::peers::Source;

const BASE: (&str, &str) = ("base/kustomization.yaml", "resources: [pod.yaml]\n");

#[test]
fn an_overlay_keeps_its_tag_and_what_it_overrides_is_not_taken() {
    let overlay = "resources: [../base]\nimages:\n  - name: placeholder\n    newName: one.example/app\n    newTag: v1.10.0\n";
    let site = Checkout::new(
        &["app:v1.10.0"],
        &[BASE, ("base/pod.yaml", &pod("a", "placeholder")), ("prod/kustomization.yaml", overlay)],
    );
    site.bundles();
    assert_eq!(images_in(&site.build("out/prod")), at_mirror(&["app:v1.10.0"]));
}

#[test]
fn overlays_of_one_base_each_keep_their_own_image() {
    let tagged = |base: &str, tag: &str| {
        format!("resources: [../{base}]\nimages: [{{name: one.example/app, newTag: '{tag}'}}]\n")
    };
    let site = Checkout::new(
        &["app:1", "app:2", "app:3"],
        &[
            BASE,
            ("base/pod.yaml", &pod("a", "one.example/app:1")),
            ("plain/kustomization.yaml", "resources: [../base]\n"),
            ("middle/kustomization.yaml", &tagged("base", "2")),
            ("second/kustomization.yaml", "resources: [../middle]\nnamePrefix: x-\n"),
            ("third/kustomization.yaml", &tagged("middle, other.yaml", "3")),
            ("third/other.yaml", &pod("b", "one.example/app:never")),
        ],
    );
    site.bundles();
    for (folder, images) in
        [("plain", &["app:1"][..]), ("second", &["app:2"]), ("third", &["app:3", "app:3"])]
    {
        assert_eq!(images_in(&site.build(&format!("out/{folder}"))), at_mirror(images), "{folder}");
    }
}

#[test]
fn an_image_moves_in_the_patch_the_component_or_the_generator_that_gives_it() {
    let overlay = "resources: [../base]
components: [../part]
configMapGenerator:
  - {name: settings, envs: [params.env], literals: ['TOOL_IMAGE=one.example/tool:1']}
patches:
  - target: {kind: Pod, name: a}
    patch: |
      - op: replace
        path: /spec/containers/0/image
        value: one.example/inline:1
replacements:
  - source: {kind: ConfigMap, name: settings, fieldPath: data.IMAGE}
    targets: [{select: {name: c}, fieldPaths: ['spec.containers.[name=main].image']}]
";
    let site = Checkout::new(
        &["inline:1", "part:1", "param:1", "tool:1"],
        &[
            BASE,
            ("base/pod.yaml", &["a", "b", "c"].map(|name| pod(name, "one.example/never:1")).concat()),
            (
                "part/kustomization.yaml",
                "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches: [{path: b.yaml}]\n",
            ),
            ("part/b.yaml", &pod("b", "one.example/part:1")),
            ("prod/kustomization.yaml", overlay),
            ("prod/params.env", "# Images\r\nIMAGE=one.example/param:1\r\n"),
        ],
    );
    site.bundles();
    let built = site.build("out/prod");
    assert_eq!(images_in(&built), at_mirror(&["inline:1", "param:1", "part:1"]));
    assert!(built.contains("TOOL_IMAGE: mirror.example/one.example/tool:1"), "{built}");
}

#[test]
fn a_remote_base_is_served_unchanged_and_its_images_move_in_the_overlay() {
    let source = Source::new();
    let pods = pod("a", "one.example/app:1") + &pod("b", "one.example/side:1");
    let remote = "resources: [../pods]\nnamePrefix: up-\nimages: [{name: one.example/app, newTag: '2'}]\n";
    source.commit(&[
        ("deploy/kustomization.yaml", remote),
        ("pods/kustomization.yaml", BASE.1),
        ("pods/pod.yaml", &pods),
    ]);
    source.git("tag v1");
    let overlay = format!(
        "resources:\n- {}//deploy?ref=v1\npatches:\n- target: {{kind: Pod}}\n  patch: |\n    - {{op: add, path: /spec/hostname, value: h}}\n\n# Tags\nimages:\n- {{name: one.example/side, newTag: '3'}}\n",
        source.url
    );
    let site = Checkout::new(&["app:2", "side:3"], &[("kustomization.yaml", &overlay)]);
    site.bundles();
    drop(source);
    let served = site.home.serve("out.tar.zst");
    site.home
        .ok(&format!("stowage rewrite out.tar.zst -o there --registry mirror.example --web {}", served.url));
    assert_eq!(images_in(&site.build("there")), at_mirror(&["app:2", "side:3"]));
}

#[test]
fn a_chart_in_a_kustomization_is_an_installation() {
    let charts = "helmCharts:\n  - {name: shop, repo: 'https://charts.example', version: 1.2.0, valuesFile: values.yaml}\n";
    let site =
        Checkout::new(&["app:2"], &[("kustomization.yaml", charts), ("values.yaml", "image:\n  tag: '2'\n")])
            .with_chart("");
    site.bundles().says("1 chart rendered");
    site.home.sh("helm template shop shop -f out/values.yaml >rendered.yaml");
    assert_eq!(images_in(&site.home.read("rendered.yaml")), at_mirror(&["app:2"]));
}

#[test]
fn a_build_that_fails_is_a_gap_and_a_lock_remembers_it() {
    let files = [
        ("kustomization.yaml", "resources: [a.yaml, b.yaml]\n"),
        ("a.yaml", &pod("a", "one.example/app:1")[..]),
    ];
    let site = Checkout::new(&["app:1"], &files);
    site.bundle("").exits(0).says("b.yaml is missing");
    site.home.write("repo/b.yaml", files[1].1);
    site.bundle("--keep-going --force").exits(3).says("already registered id");
    site.home.run("stowage lock repo --keep-going").exits(3);
    site.bundle("--keep-going --force --lock stowage.lock").exits(3).says("a gap when the lock was made");
}

#[test]
fn a_missing_kustomize_is_an_error_unless_the_proof_is_waived() {
    let site = Checkout::new(&["app:1"], &[BASE, ("base/pod.yaml", &pod("a", "one.example/app:1"))]);
    let run = |line: &str| Run::of(site.home.command(line).env("PATH", "/nowhere"));
    run("stowage bundle repo -o out.tar.zst").exits(2).says("install kustomize");
    run("stowage bundle repo -o out.tar.zst --no-render").exits(0).says("kustomize has not confirmed it");
    run("stowage plan repo").exits(0).says("one.example/app:1");
}

#[test]
fn a_generated_secret_does_not_travel() {
    let kustomization = "resources: [pod.yaml]\nsecretGenerator:\n  - {name: s, envs: [s.env], literals: [word=Xk29fjQ81mZp]}\n";
    let site = Checkout::new(
        &["app:1"],
        &[
            ("kustomization.yaml", kustomization),
            ("pod.yaml", &pod("a", "one.example/app:1")),
            ("s.env", "A=Xk29fjQ81mZp\n"),
        ],
    );
    site.bundle("--cache cache").exits(0);
    site.home
        .sh("if grep -r Xk29fjQ81mZp cache || zstd -dc out.tar.zst | grep -a Xk29fjQ81mZp; then exit 1; fi");
}

#[test]
fn bases_that_name_each_other_are_refused() {
    let home = Home::new();
    home.write("repo/a/kustomization.yaml", "resources: [../b]\n");
    home.write("repo/b/kustomization.yaml", "resources: [../a]\n");
    home.run("stowage plan repo").exits(2).says("round in a circle");
}

#[test]
fn a_file_and_a_patch_on_the_web_are_served_and_their_images_move() {
    let site = Checkout::new(&["app:1", "side:2"], &[]);
    site.home.write("web/install.yaml", pod("a", "one.example/app:1") + &pod("b", "one.example/side:1"));
    site.home.write("web/patch.yaml", pod("b", "one.example/side:2"));
    let kustomization = "resources: ['https://charts.example/install.yaml']\npatches:\n  - path: https://charts.example/patch.yaml\n";
    site.home.write("repo/kustomization.yaml", kustomization);
    site.bundles();
    let served = site.home.serve("out.tar.zst");
    site.home
        .ok(&format!("stowage rewrite out.tar.zst -o there --registry mirror.example --web {}", served.url));
    assert_eq!(images_in(&site.build("there")), at_mirror(&["app:1", "side:2"]));
}

#[test]
fn a_patch_that_is_switched_off_stops_nothing() {
    let home = Home::new();
    home.write("repo/kustomization.yaml", BASE.1);
    home.write("repo/pod.yaml", pod("a", "one.example/app:1"));
    home.write("repo/unused.yaml", pod("a", "IMAGE_URL"));
    home.ok("stowage plan repo").says("one.example/app:1").says("unused.yaml:9");
}

#[test]
fn an_image_that_only_kustomize_finds_travels_and_is_found_again_by_an_update() {
    let prefix = "apiVersion: builtin\nkind: PrefixTransformer\nmetadata: {name: a}\nprefix: x-\nfieldSpecs: [{path: metadata/name}]\n";
    let patch = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: b}\ntarget: {name: x-a}\npatch: |\n  - {op: replace, path: /spec/containers/0/image, value: 'one.example/side:1'}\n";
    let site = Checkout::new(
        &["app:1", "side:1"],
        &[
            ("kustomization.yaml", "resources: [pod.yaml]\n"),
            ("pod.yaml", &pod("a", "one.example/app:1")),
            ("prefix.yaml", prefix),
        ],
    );
    site.home.ok("stowage lock repo -o old.lock");
    site.home.write("repo/patch.yaml", patch);
    site.home
        .write("repo/kustomization.yaml", "resources: [pod.yaml]\ntransformers: [prefix.yaml, patch.yaml]\n");
    site.bundle("--keep-going").exits(3).says("one.example/side:1").says("still points upstream");
    site.home.ok("stowage lock repo --node-mirrors -o site.lock");
    for flags in ["", "--lock site.lock", "--lock old.lock --update"] {
        site.bundle(&format!("--force --node-mirrors {flags}")).exits(0).says("2 images");
    }
    site.bundle("--force --lock site.lock").exits(1).says("still points upstream").says("--node-mirrors");
    site.home.run("stowage lock repo --keep-going -o gap.lock").exits(3);
    site.bundle("--force --node-mirrors --lock gap.lock").exits(0);
}

#[test]
fn a_placeholder_for_an_image_is_a_doubt_and_a_gap_where_it_is_applied() {
    let settings = "apiVersion: v1alpha1\nkind: KubeletConfig\nimage: one.example/kubelet:{{ version }}\nsidecarImage: one.example/app:1\n";
    let manifests = pod("a", "one.example/app:1") + &pod("b", "<YOUR-IMAGE>");
    let site = Checkout::new(&["app:1"], &[("app/pods.yaml", &manifests), ("node.yaml.j2", settings)]);
    site.bundle("").exits(0).says("<YOUR-IMAGE> is a placeholder");
    site.home.ok("stowage rewrite out.tar.zst -o inside --registry mirror.example");
    site.home.run("stowage plan repo/app/pods.yaml").exits(2);
    site.home.write("repo/app/kustomization.yaml", "resources: [pods.yaml]\n");
    site.home.run("stowage plan repo").exits(3).says("<YOUR-IMAGE> is a gap");
}

#[test]
fn a_k3s_chart_in_a_kustomization_is_installed() {
    let chart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: shop\nspec:\n  repo: https://charts.example\n  chart: shop\n";
    let files = [("kustomization.yaml", "resources: [shop.yaml]\n"), ("shop.yaml", chart)];
    let site = Checkout::new(&["app:1"], &files).with_chart("");
    site.bundles().says("1 chart rendered");
    assert_eq!(site.rendered(&site.build("out"), "valuesContent:"), at_mirror(&["app:1"]));
}

#[test]
fn a_remote_file_that_is_gone_can_be_skipped() {
    let gone = "https://charts.example/gone.yaml";
    let kustomization = format!("resources: [pod.yaml, '{gone}']\n");
    let files = [("kustomization.yaml", &kustomization[..]), ("pod.yaml", &pod("a", "one.example/app:1"))];
    let site = Checkout::new(&["app:1"], &files);
    site.bundle("").exits(1);
    site.bundle(&format!("--skip {gone}")).exits(0).says("1 left out on purpose");
    site.home.ok("stowage rewrite out.tar.zst -o inside --registry mirror.example");
    assert_eq!(site.home.read("inside/kustomization.yaml"), kustomization);
}

#[test]
fn a_remote_file_that_cannot_be_fetched_is_a_gap_even_if_it_comes_back() {
    let kustomization = "resources: [pod.yaml, 'https://charts.example/more.yaml']\n";
    let files = [("kustomization.yaml", kustomization), ("pod.yaml", &pod("a", "one.example/app:1"))];
    let site = Checkout::new(&["app:1", "side:1"], &files);
    site.bundle("--keep-going").exits(3).says("https://charts.example/more.yaml");
    assert_eq!(site.home.read("out/kustomization.yaml"), kustomization);
    assert_eq!(images_in(&site.home.read("out/pod.yaml")), at_mirror(&["app:1"]));
    site.home.run("stowage verify out.tar.zst").exits(3);

    site.home.run("stowage lock repo --keep-going").exits(3);
    site.home.write("web/more.yaml", pod("b", "one.example/side:1"));
    site.bundle("--keep-going --force --lock stowage.lock").exits(3).says("when the lock was made");
}

#[test]
fn a_lock_answers_only_for_the_builds_that_it_has_seen() {
    let secret = |word: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\nstringData: {{word: {word}}}\n")
    };
    let own = "resources: [pod.yaml, secret.yaml]\n";
    let manifest = pod("a", "one.example/app:1");
    let site = Checkout::new(
        &["app:1"],
        &[("a/kustomization.yaml", own), ("a/pod.yaml", &manifest), ("a/secret.yaml", &secret("first"))],
    );
    site.home.ok("stowage lock repo");
    let locked = || {
        let line = format!("stowage bundle repo {FLAGS} --force --lock stowage.lock");
        Run::of(site.home.command(&line).env("PATH", "/nowhere"))
    };
    site.home.write("repo/a/secret.yaml", secret("second"));
    site.home.write("repo/a/pod.yaml", format!("# A comment\n{manifest}"));
    assert!(!locked().exits(0).mentions("doubt"));
    site.home.ok("stowage lock repo -o again.lock");
    assert_eq!(site.home.read("again.lock"), site.home.read("stowage.lock"));

    // It names no new image, and kustomize refuses it.
    site.home.write("repo/a/pod.yaml", manifest.repeat(2));
    locked().exits(2).says("its files have changed since the lock was made");
    site.home.write("repo/a/pod.yaml", &manifest);
    site.home.write("repo/b/kustomization.yaml", "resources: [../a]\n");
    locked().exits(2).says("the lock has no build of it");

    site.home.ok("stowage lock repo --no-render");
    locked().exits(0).says("kustomize has not confirmed it");
}

#[test]
fn a_lock_still_answers_for_a_remote_file_after_another_build_is_left_out() {
    let remote = "resources: ['https://charts.example/install.yaml']\n";
    let site =
        Checkout::new(&["app:1"], &[("a/kustomization.yaml", remote), ("b/kustomization.yaml", remote)]);
    site.home.write("web/install.yaml", pod("a", "one.example/app:1"));
    site.home.ok("stowage lock repo");
    site.bundle("--lock stowage.lock --ignore a --strict").exits(0);
}

#[test]
fn a_k3s_chart_is_rendered_with_a_list_that_only_its_set_makes() {
    let chart = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata:\n  name: shop\nspec:\n  repo: https://charts.example\n  chart: shop\n  set:\n    extra[0].image: one.example/side:1\n";
    let extra = format!("{{{{- range .Values.extra }}}}\n{}{{{{- end }}}}\n", pod("extra", "{{ .image }}"));
    let site = Checkout::new(&["app:1", "side:1"], &[("shop.yaml", chart)]).with_chart(&extra);
    site.bundles().says("1 chart rendered, 2 images");
    assert!(site.home.read("out/shop.yaml").contains("extra[0].image: mirror.example/one.example/side:1"));
}

#[test]
fn an_image_in_an_embedded_file_that_is_not_utf8_is_a_doubt() {
    let generator = "resources: [pod.yaml]\nconfigMapGenerator: [{name: own, files: [job.ini]}]\n";
    let site = Checkout::new(
        &["app:1"],
        &[("kustomization.yaml", generator), ("pod.yaml", &pod("a", "one.example/app:1"))],
    );
    for text in [
        utf16("image=one.example/late:1\n"),
        utf16("image=one.example/late:1\n")[2..].to_vec(),
        b"# caf\xe9\nimage=one.example/late:1\n".to_vec(),
        b"# caf\xe9\nimage: late:1\n".to_vec(),
        utf16(r#"{"image": "late:1"}"#),
        utf16("images: [one.example/late:1]\n"),
    ] {
        site.home.write("repo/job.ini", text);
        site.bundle("--strict").exits(1).says("job.ini seems to hold a reference");
    }
    site.home.write("repo/job.ini", utf16("# See the image: it shows the shop.\nuser=shop\n"));
    site.bundles();
}

#[test]
fn pin_adds_a_digest_under_an_entry_that_only_renames() {
    let entry = "resources: [pod.yaml]\nimages: [{name: shop, newName: one.example/app}]\n";
    let site = Checkout::new(
        &["app:1", "app:2"],
        &[("kustomization.yaml", entry), ("pod.yaml", &pod("a", "shop:1"))],
    );
    site.bundle("--pin --strict").exits(0);
    let built = site.build("out");
    assert!(built.contains("image: mirror.example/one.example/app:1@sha256:"), "{built}");

    site.home.write("repo/pod.yaml", pod("a", "shop:1") + &pod("b", "shop:2"));
    site.bundle("--pin").exits(0).says("--pin adds no digest to shop");
    assert_eq!(images_in(&site.build("out")), at_mirror(&["app:1", "app:2"]));
}
