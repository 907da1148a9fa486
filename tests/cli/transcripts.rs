//! What users see, compared with the files in `snapshots/`. `docs/contributing.md` says how to update them.

use crate::{
    contract::{Fixture, apt::Packages, file::Files, git::Git, helm::Charts, image::Images},
    support::*,
};

/// What differs from run to run, or with the versions of the peers that make the artifacts.
const MASKS: [(&str, &str); 9] = [
    (r"SHA256:[\w+/]{43}", "SHA256:[KEY]"),
    (r"(?m)^.* of .*B/s\n", ""),
    (r"(127\.0\.0\.1[:-])\d+", "$1[PORT]"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*Z?", "[TIME]"),
    (r"\b([0-9a-f]{12,}|[0-9A-F]{40})\b", "[HEX]"),
    (r" {2,}\d+(\.\d)? [kMG]?B\b", "  [SIZE]"),
    (r"\b\d+(\.\d)? [kMG]?B\b", "[SIZE]"),
    (r#""(size|\w*bytes|content|stored|downloaded|uploaded|requests|retries)": \d+"#, r#""$1": [NUMBER]"#),
    (r#""seconds": [\d.]+"#, r#""seconds": [NUMBER]"#),
];

/// Commands, each with what it printed and its exit code.
struct Transcript<'a> {
    home: &'a Home,
    text: String,
}

impl<'a> Transcript<'a> {
    fn new(home: &'a Home) -> Self {
        Self { home, text: String::new() }
    }

    fn run(&mut self, line: &str) {
        let Run { code, stdout, stderr } = self.home.run(line);
        self.text += &format!("$ {line}\n{stdout}");
        if !mask(&stderr, &MASKS).is_empty() {
            self.text += &format!("--- stderr\n{stderr}");
        }
        self.text += &format!("--- exit {code}\n\n");
    }

    #[track_caller]
    fn assert_matches(self, name: &str) {
        let text = mask(&self.text.replace(self.home.path("").to_str().unwrap(), "[HOME]/"), &MASKS);
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, text);
        });
    }
}

const DOCUMENTS: &str = "images.yaml git.yaml charts.yaml files.yaml packages.yaml";

/// Writes [`DOCUMENTS`], and gives what publishes a release of every artifact in them.
fn upstream(home: &Home) -> impl Fn(u64) {
    let (images, git, charts) = (Images::start(home), Git::start(home), Charts::start(home));
    let (files, packages) = (Files::start(home), Packages::start(home));
    move |release| {
        images.publish(release, &noise(release + 50, 20_000));
        git.publish(release, &noise(release + 40, 20_000));
        charts.publish(release, &noise(release + 30, 20_000));
        files.publish(release, &noise(release + 20, 20_000));
        packages.publish(release, &noise(release + 10, 20_000));
    }
}

/// Runs every command that ends by itself, each with `flags`.
fn two_releases(name: &str, flags: &str) {
    let (home, target) = (Home::new(), Registry::start());
    let publish = upstream(&home);
    home.sh("ssh-keygen -q -t ed25519 -N '' -f key; echo \"builder $(cat key.pub)\" > trusted");
    home.write("schema.yaml", "type: map\nallowempty: true\nmapping: {schema: {type: str}}\n");
    let mut transcript = Transcript::new(&home);
    let mut run = |line: &str| transcript.run(&format!("stowage {line}{flags}"));

    publish(1);
    run("validate images.yaml --schema schema.yaml");
    run(&format!("plan {DOCUMENTS}"));
    run(&format!("lock {DOCUMENTS}"));
    run(&format!("bundle {DOCUMENTS} --lock stowage.lock -o 1.tar.zst"));
    run("inspect 1.tar.zst");
    run("sign 1.tar.zst --key key");
    run("verify 1.tar.zst --trust trusted");
    run("rewrite 1.tar.zst -o out --registry registry.site.example --web https://files.site.example");
    run(&format!("push 1.tar.zst --registry {} --dry-run", target.host));
    run(&format!("push 1.tar.zst --registry {}", target.host));
    run("load 1.tar.zst --into site");
    run("inventory site -o site.inventory");
    let first = home.ok("stowage releases site --json").json()["active"].as_str().unwrap().to_owned();

    publish(2);
    run(&format!("bundle {DOCUMENTS} --since site.inventory -o 2.tar.zst"));
    run("verify 2.tar.zst");
    run("diff site 2.tar.zst");
    run("load 2.tar.zst --into site");
    run("releases site");
    run("prune site --keep 1");
    run(&format!("releases site --activate {first}"));
    run(&format!("mirror {DOCUMENTS} --registry {} --into mirrored", target.host));
    transcript.assert_matches(name);
}

#[test]
fn each_command_prints_its_result_lines() {
    two_releases("results", "");
}

#[test]
fn each_command_prints_its_result_as_json() {
    two_releases("json", " --json");
}

#[test]
fn plan_lists_what_each_example_names() {
    let home = Home::new();
    home.ok(&format!("cp -r {}/bundles/examples/. .", env!("CARGO_MANIFEST_DIR")));
    let mut transcript = Transcript::new(&home);
    for arguments in [
        "demo/versions.yaml",
        "demo/versions.yaml --only images,files --skip *.txt",
        "site --site harbour",
        "kubernetes",
        "fleet/resources.yaml --image-url https://disks.example/{name}.raw",
        "tosca/service.yaml.j2 --vars tosca/profile.yaml",
    ] {
        transcript.run(&format!("stowage plan {arguments}"));
    }
    transcript.assert_matches("plan");
}

#[test]
fn a_bad_command_or_document_is_explained() {
    let home = Home::new();
    home.write("broken.yaml", "images: [a\n");
    home.write("unknown.yaml", "colour: blue\n");
    home.write("name.yaml", naming(&["registry.example/App::1"], &[]));
    home.write("packages.yaml", versions("  packages:\n    unnamed: [greeter]\n"));
    home.write(
        "values.yaml",
        "image: registry.example/app:1\nside:\n  image: {repository: registry.example/side}\n",
    );
    home.write("typo.toml", "[hosts.'registry.example']\nconections = 4\n");
    let mut transcript = Transcript::new(&home);
    for line in [
        "bundel values.yaml",
        "bundle",
        "plan absent.yaml",
        "plan broken.yaml",
        "plan unknown.yaml",
        "plan name.yaml",
        "plan name.yaml --json",
        "plan values.yaml --strict",
        "plan values.yaml --config typo.toml",
        "bundle packages.yaml --offline",
        "bundle values.yaml --offline --split 1kB",
        "bundle values.yaml --offline",
        "verify absent.tar.zst",
        "verify values.yaml",
    ] {
        transcript.run(&format!("stowage {line}"));
    }
    transcript.assert_matches("bad_input");
}

#[test]
fn what_upstream_or_a_bundle_lacks_is_explained() {
    let home = Home::new();
    let publish = upstream(&home);
    publish(1);
    home.ok(&format!("stowage lock {DOCUMENTS}"));
    home.ok(&format!("stowage bundle {DOCUMENTS} -o 1.tar.zst"));
    home.ok(&format!("stowage bundle {DOCUMENTS} -o delta.tar.zst --since 1.tar.zst"));
    home.sh("ssh-keygen -q -t ed25519 -N '' -f key; echo \"builder $(cat key.pub)\" > trusted");
    home.ok("cp 1.tar.zst damaged.tar.zst");
    let lock = home.lock_in("1.tar.zst");
    let file = home.blob_in("1.tar.zst", lock["files"].as_object().unwrap().values().next().unwrap());
    crate::bundle::damage(&home, "damaged.tar.zst", &file[..100]);
    home.ok("cp images.yaml good.yaml");
    home.sh(&format!("sed -i 's/:stable/:gone/; s/master/gone/; s/1.1.0/9.0.0/; s/tool.bin/gone.bin/; s/greeter/gone/' {DOCUMENTS}"));

    let mut transcript = Transcript::new(&home);
    for line in [
        &format!("bundle {DOCUMENTS}"),
        "bundle images.yaml --json",
        "bundle images.yaml --lock stowage.lock",
        "bundle good.yaml files.yaml --keep-going -o partial.tar.zst",
        "verify partial.tar.zst",
        "verify damaged.tar.zst",
        "verify 1.tar.zst --trust trusted",
        "load delta.tar.zst --into site",
        "serve delta.tar.zst --listen 127.0.0.1:0",
        "rewrite 1.tar.zst -o out --registry registry.site.example",
    ] {
        transcript.run(&format!("stowage {line}"));
    }
    transcript.assert_matches("failures");
}
