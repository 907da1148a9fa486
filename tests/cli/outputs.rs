//! Other people's files are never replaced or deleted, and a run leaves nothing worse than it found.

mod kills;

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// A web server with two files. `v.yaml` names both.
struct Desk {
    home: Home,
    web: Web,
}

impl Desk {
    fn new() -> Self {
        let home = Home::new();
        let web = Web::folder(home.path("www"));
        home.write("www/large", noise(1, 150_000));
        home.write("www/small", noise(2, 70_000));
        let desk = Self { home, web };
        desk.name("v.yaml", &["large", "small"]);
        desk.home.sh("ssh-keygen -q -t ed25519 -N '' -f key; echo \"me $(cat key.pub)\" > trusted");
        desk
    }

    fn name(&self, document: &str, files: &[&str]) {
        let urls: Vec<_> = files.iter().map(|file| format!("{}/{file}", self.web.url)).collect();
        let urls: Vec<_> = urls.iter().map(String::as_str).collect();
        self.home.write(document, naming(&[""; 0], &urls));
    }

    fn mode(&self, path: &str) -> u32 {
        self.home.path(path).metadata().unwrap().permissions().mode() & 0o777
    }

    /// The names and contents of everything under `folder`.
    fn snapshot(&self, folder: &str) -> String {
        self.home
            .sh(&format!("cd {folder}; find . | sort; find . -type f -exec sha256sum {{}} + | sort"))
            .stdout
    }
}

#[test]
fn every_output_refuses_a_strangers_file_before_any_request_and_takes_it_when_forced_or_empty() {
    let Desk { home, web } = Desk::new();
    home.sh("$STOWAGE bundle v.yaml -o b.tar.zst; $STOWAGE load b.tar.zst --into site");
    for (file, line) in [
        ("1.tar.zst", "bundle v.yaml -o 1.tar.zst"),
        ("2.tar.zst", "bundle v.yaml -o 2.tar.zst --split 64kB"),
        ("3.tar.zst.001", "bundle v.yaml -o 3.tar.zst --split 64kB"),
        ("4.tar.zst.sig", "bundle v.yaml -o 4.tar.zst --sign key"),
        ("5/v.yaml", "bundle v.yaml -o 5.tar.zst"),
        ("6/.stowage-output", "bundle v.yaml -o 6.tar.zst"),
        ("7/v.yaml", "rewrite b.tar.zst -o 7"),
        ("b.tar.zst.sig", "sign b.tar.zst --key key"),
        ("pins", "lock v.yaml -o pins"),
        ("m.prom", "lock v.yaml --metrics m.prom"),
        ("stock", "inventory site -o stock"),
    ] {
        home.write(file, "mine");
        web.take_log();
        home.run(&format!("stowage {line}")).exits(2).says(file).says("--force");
        assert!(web.take_log().is_empty(), "{line}");
        assert_eq!(home.read(file), "mine");
        home.ok(&format!("stowage {line} --force"));
        assert!(!home.path(file).exists() || home.bytes(file) != b"mine", "{line}");
        home.ok(&format!("stowage {line}"));
    }
    home.sh("for line in 'bundle v.yaml -o' 'lock v.yaml -o' 'lock v.yaml --metrics' 'inventory site -o'; do
        file=$(mktemp -p .); $STOWAGE $line $file; test -s $file; done");
    home.run("stowage lock v.yaml -o v.yaml --force").exits(2).says("is an input");
    home.run("stowage lock v.yaml -o stock").exits(2).says("is not a lock");
}

#[test]
fn numbered_copies_and_other_signatures_are_not_taken_for_parts_of_a_bundle() {
    let Desk { home, web: _web } = Desk::new();
    home.sh("$STOWAGE bundle v.yaml -o b.tar.zst; cp b.tar.zst b.tar.zst.101; cp b.tar.zst copy; echo gpg > b.tar.zst.sig");
    home.sh("for flags in '--serial 1' '--split 64kB' '--split 100kB' ''; do
          $STOWAGE bundle v.yaml -o b.tar.zst $flags; $STOWAGE verify b.tar.zst; $STOWAGE verify b.tar.zst.101
          cmp copy b.tar.zst.101; grep gpg b.tar.zst.sig
        done");
    home.sh("cp copy b.tar.zst.003; $STOWAGE bundle v.yaml -o b.tar.zst --force");
    home.run("stowage bundle v.yaml -o b.tar.zst --split 64kB").exits(2).says("b.tar.zst.003");
    home.sh("cmp copy b.tar.zst.003; cmp copy b.tar.zst");
    assert_eq!(home.sh("echo b.tar.zst*").stdout, "b.tar.zst b.tar.zst.003 b.tar.zst.101 b.tar.zst.sig\n");
}

#[test]
fn an_edited_output_is_neither_replaced_nor_removed() {
    let Desk { home, web } = Desk::new();
    let registry = Registry::start();
    home.write("images.txt", registry.put("a:1", &Image::new(&[1])));
    let night = "stowage bundle v.yaml images.txt -o b.tar.zst --metrics m.prom";
    home.ok(night);
    let node_file = home.sh("find b/node -type f | head -1").stdout;
    for file in ["b/v.yaml", node_file.trim(), "m.prom", "b.tar.zst"] {
        home.sh(&format!("cp {file} saved; echo '# mine' >> {file}"));
        web.take_log();
        home.run(night).exits(2).says(file);
        assert!(web.take_log().is_empty() && home.bytes(file).ends_with(b"# mine\n"), "{file}");
        home.sh(&format!("cp saved {file}"));
    }
    home.sh("echo '# mine' >> b/images.txt");
    home.run("stowage rewrite b.tar.zst -o b").exits(2).says("has been changed since Stowage wrote it");
    home.ok("stowage bundle v.yaml -o b.tar.zst --force");
    assert!(home.read("b/images.txt").ends_with("# mine\n"));
}

#[test]
fn the_outputs_of_the_first_release_are_replaced_without_a_flag() {
    let Desk { home, web: _web } = Desk::new();
    home.sh(&format!("cp {}/tests/fixtures/format-1/* .", env!("CARGO_MANIFEST_DIR")));
    home.write("plain/v.yaml", "old");
    home.write("plain/gone.yaml", "old");
    home.write("plain/.stowage-output", format!(r#"{{"v.yaml":"{0}","gone.yaml":"{0}"}}"#, sha256(b"old")));
    home.sh("$STOWAGE bundle v.yaml -o plain.tar.zst --sign key; $STOWAGE bundle v.yaml -o split.tar.zst; $STOWAGE lock v.yaml
        $STOWAGE load plain.tar.zst --into site; $STOWAGE inventory site -o site.inventory");
    assert_eq!(home.sh("echo split.* plain/*.yaml").stdout, "split.tar.zst plain/v.yaml\n");
}

#[test]
fn an_incomplete_result_goes_beside_a_complete_one_and_replaces_an_incomplete_one() {
    let desk = Desk::new();
    let (home, target) = (&desk.home, Registry::start());
    let mirror = format!(
        "mirror v.yaml --registry {} --into site --web http://w.example --manifests out/m",
        target.host
    );
    let nights = [
        ("bundle v.yaml -o out/b.tar.zst --sign key", "out/b-partial.tar.zst"),
        ("bundle v.yaml -o out/s.tar.zst --split 64kB --manifests out/d", "out/d-partial"),
        ("lock v.yaml -o out/pins.lock", "out/pins-partial.lock"),
        (&mirror, "out/m-partial"),
    ];
    for (line, _) in nights {
        home.ok(&format!("stowage {line} --keep-going"));
    }
    let good = desk.snapshot("out");
    desk.name("v.yaml", &["large", "absent"]);
    for flags in ["", "--force"] {
        for (line, beside) in nights {
            home.run(&format!("stowage {line} --keep-going {flags}"))
                .exits(3)
                .says(&format!("it is in {beside},"));
        }
    }
    home.run("stowage rewrite out/b-partial.tar.zst -o out/b").says("it is in out/b-partial,");
    home.run("stowage verify out/b-partial.tar.zst --trust trusted").exits(3);
    home.run("stowage verify out/s-partial.tar.zst").exits(3);
    home.sh("grep absent out/{b,d,m}-partial/v.yaml out/pins-partial.lock; test -z \"$(ls out | grep partial-partial)\"; rm -r out/*-partial*");
    assert_eq!(desk.snapshot("out"), good);
}

#[test]
fn a_document_keeps_its_mode_and_a_carried_copy_is_no_more_open_than_its_bundle() {
    let desk = Desk::new();
    let home = &desk.home;
    for mode in [0o644, 0o600, 0o640, 0o755, 0o400, 0o664] {
        home.sh(&format!("umask 022; chmod {mode:o} v.yaml; $STOWAGE bundle v.yaml -o b.tar.zst"));
        assert_eq!((desk.mode("b/v.yaml"), desk.mode("b.tar.zst")), (mode, 0o644));
    }
    let copies = "umask 022; rm -rf site; $STOWAGE rewrite b.tar.zst -o out; $STOWAGE load b.tar.zst --into site
        $STOWAGE rewrite site -o again; stat -c %a out/v.yaml again/v.yaml $(grep -l SoftwareVersions site/blobs/*)";
    assert!(home.sh(copies).stdout.ends_with("644\n644\n644\n"));
    home.sh("umask 022; $STOWAGE bundle v.yaml -o b.tar.zst --carry-secrets --split 100kB");
    assert_eq!(home.sh("stat -c %a b.tar.zst.*").stdout, "600\n600\n600\n");
    assert!(home.sh(copies).stdout.ends_with("600\n600\n600\n"));
    home.sh("umask 022; cat v.yaml | $STOWAGE bundle - -o piped.tar.zst");
    assert_eq!(desk.mode("piped/stdin.yaml"), 0o600);
}

#[test]
fn a_private_document_is_private_from_the_moment_that_it_is_made() {
    let Desk { home, web: _web } = Desk::new();
    // With every change of mode made to do nothing, a file ends as it began.
    let run = home.sh("umask 022; chmod 600 v.yaml
        strace -f -o /dev/null -e inject=/chmod:retval=0 $STOWAGE -q bundle v.yaml -o b.tar.zst; stat -c %a b/v.yaml");
    assert!(run.stdout.ends_with("\n600\n"), "{run:?}");
}

#[test]
fn a_site_refuses_to_replace_a_file_that_someone_else_has_published() {
    let desk = Desk::new();
    let home = &desk.home;
    desk.name("first.yaml", &["small"]);
    home.sh(
        "$STOWAGE bundle first.yaml; $STOWAGE bundle v.yaml; $STOWAGE load bundles/first.tar.zst --into site",
    );
    let own = format!("site/public/files/{}/large", &sha256(&home.bytes("www/large"))[7..]);
    home.write(&own, "mine");
    home.run("stowage load bundles/v.tar.zst --into site").exits(2).says(&own);
    assert_eq!(home.read(&own), "mine");
    home.sh(&format!("rm {own}; $STOWAGE load bundles/v.tar.zst --into site; cmp {own} www/large"));
}

#[test]
fn pruning_by_age_keeps_all_that_the_last_run_used_and_no_scratch() {
    let Desk { home, web: _web } = Desk::new();
    let registry = Registry::start();
    home.write("images.txt", registry.put("a:1", &Image::new(&[1])));
    home.sh("git init -q -b main repo; cd repo; touch Chart.yaml; git add .; git -c user.name=T -c user.email=t@mail.example commit -qm one");
    let repository = home.path("repo").display().to_string();
    let chart =
        "  charts:\n    c: {type: git, location: 'https://git.example/repo', reference: main, subpath: .}\n";
    home.write("git.yaml", versions(chart).replace("software-versions", "charts"));
    let night = format!(
        "stowage bundle v.yaml images.txt git.yaml --cache cache --remap https://git.example/repo={repository}"
    );
    home.ok(&night);
    for flags in ["", "--offline"] {
        home.sh("find cache -exec touch -d '31 days ago' {} +");
        home.ok(&format!("{night} {flags}"));
        home.ok("stowage prune --cache cache --older-than 30d --yes");
        home.ok(&format!("{night} --offline"));
    }
    for clear in ["prune --older-than 30d --yes", "lock v.yaml"] {
        home.sh("cd cache/scratch; mkdir parts-a1B2c3 stowage-a1B2c3; touch parts-a1B2c3/0 .tmpa1B2c3");
        home.ok(&format!("stowage {clear} --cache cache"));
        assert_eq!(home.ok("ls -A cache/scratch").stdout, "");
    }
}

#[test]
fn every_command_takes_paths_that_are_not_utf8() {
    let Desk { home, web: _web } = Desk::new();
    let (source, target) = (Registry::start(), Registry::start());
    home.write("images.txt", source.put("a:1", &Image::new(&[1])));
    let run = home.sh(&format!(
        r#"x=$'caf\xe9'; mkdir $x; cp v.yaml $x.yaml; mv v.yaml images.txt key trusted $x
        s() {{ $STOWAGE --json --cache $x/cache "$@"; }}
        b=$x/$x.tar.zst; to='--registry {} --web http://w.example'
        s plan $x; s lock $x -o $x/$x.lock --metrics $x/$x.prom
        s bundle $x.yaml; test -f bundles/$x.tar.zst
        for night in 1 2; do s bundle $x --lock $x/$x.lock -o $b --split 64kB --compact; done
        test -f $x/$x/v.yaml; s sign $b --key $x/key; s verify $b --trust $x/trusted; s inspect $b
        s load $b --into $x.site; s releases $x.site; s diff $x.site $b; s inventory $x.site -o $x/stock
        s rewrite $b -o $x.out; s rewrite $x.site $x/v.yaml -o $x.own; test -f $x.out/v.yaml -a -f $x.own/v.yaml
        s push $b $to; s mirror $x $to --into $x.mirror --manifests $x.docs; test -f $x.docs/v.yaml
        s prune $x.site --keep 1 --yes; s prune --max-size 0 --yes"#,
        target.host
    ));
    let reports = serde_json::Deserializer::from_str(&run.stdout).into_iter::<serde_json::Value>();
    let reports: Vec<_> = reports.map(Result::unwrap).collect();
    for key in ["lock", "bundle", "manifests", "signature", "pruned"] {
        let values: Vec<_> = reports.iter().filter_map(|report| report.get(key)).collect();
        assert!(values.iter().any(|value| value.to_string().contains("caf\u{fffd}")), "{key}");
        assert!(!values.iter().any(|value| value.is_null()), "{key}");
    }
}

#[test]
fn documents_with_names_that_are_not_utf8_stay_apart_and_find_their_neighbours() {
    let desk = Desk::new();
    let home = &desk.home;
    desk.name("other.yaml", &["small"]);
    home.sh(
        r"mkdir docs; cp v.yaml docs/$'\xe8.yaml'; cp other.yaml docs/$'\xe9.yaml'; $STOWAGE bundle docs",
    );
    assert_eq!(named_in(&home.read("bundles/docs/%E8.yaml")).len(), 2);
    assert_eq!(named_in(&home.read("bundles/docs/%E9.yaml")).len(), 1);
    home.write("app/compose.yaml", "services:\n  a:\n    image: registry.example/a:${TAG:-1}\n");
    home.write("app/.env", "TAG=2\n");
    home.sh(r"mv app $'\xe9'; $STOWAGE plan $'\xe9'/compose.yaml").says("registry.example/a:2");
}
