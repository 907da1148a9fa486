//! `--update`, and pins that upstream has lost.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use crate::{apt::archive::Archive, helm::catalogue, support::*};

const COMMIT: &str = "git add .; git -c user.name=a -c user.email=a@site.example commit -qm next";

/// Publishes this night's file, chart and commit, all under the same names as before.
fn publish(home: &Home, night: u64) {
    home.write("www/file.bin", noise(night, 100));
    home.write("repo/web/Chart.yaml", format!("apiVersion: v2\nname: web\nversion: 1.{night}.0\n"));
    home.sh(&format!(
        "helm package repo/web -d www; helm repo index www; cd repo; git init -qb main; {COMMIT}"
    ));
}

fn name_all(home: &Home, images: &[String], web: &Web) {
    let location = format!("file://{}", home.path("repo").display());
    let chart = "  charts:\n    c: {type: git, location: 'https://git.example/repo', subpath: web, reference: main}\n";
    home.write("in/v.yaml", naming(images, &[&format!("{}/file.bin", web.url)]) + chart);
    home.write("in/charts.yaml", catalogue(&web.url, &[("web", "^1")]));
    home.write("in/stowage.toml", format!("[remap]\n'https://git.example/repo' = '{location}'"));
}

#[test]
fn an_update_keeps_the_pins_adds_new_names_and_refreshes_those_that_match() {
    let (home, source) = (Home::new(), Registry::start());
    let web = Web::folder(home.path("www"));
    publish(&home, 1);
    name_all(&home, &[source.put("old:1", &Image::new(&[1]))], &web);
    home.ok("stowage lock in");
    publish(&home, 2);
    name_all(&home, &[source.put("old:1", &Image::new(&[2])), source.put("new:1", &Image::new(&[3]))], &web);
    home.run("stowage lock in --lock stowage.lock -o other.lock").exits(2).says("--update");
    home.run("stowage lock in --update").exits(2).says("goes with --lock");

    let changes = |flags: &str| {
        home.sh(&format!("cp stowage.lock before.lock; $STOWAGE lock in --lock stowage.lock {flags}"));
        home.ok("stowage diff before.lock stowage.lock")
    };
    changes("--update").says("1 added, 0 removed, 0 moved");
    for pattern in ["*/old", "*.bin", "*/repo"] {
        changes(&format!("--update '{pattern}'")).says("0 added, 0 removed, 1 moved");
    }
    changes("--update '*/web'").says("0 added, 0 removed, 1 upgraded, 0 moved");
    home.sh("$STOWAGE lock in -o fresh.lock; cmp fresh.lock stowage.lock");
}

#[test]
fn an_update_keeps_the_versions_of_a_set_of_packages() {
    let (home, archive) =
        (Home::new(), Archive::with(&["app 1 all; Depends: lib (= 1)", "lib 1 all", "tool 1 all"]));
    let lock = |packages: &str, flags: &str| {
        home.write("v.yaml", versions(&format!("  packages:\n    unnamed: [{packages}]\n")));
        let report =
            home.ok(&format!("stowage lock v.yaml --apt-sources upstream.list --json {flags}")).json();
        let artifacts = report["artifacts"].as_array().unwrap().iter();
        artifacts.map(|package| package["pin"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    home.write("upstream.list", archive.stable());
    assert_eq!(lock("app, tool", ""), ["1", "1", "1"]);
    archive.sh("rm -r pool");
    let newer = ["app 2 all; Depends: lib (= 2)", "lib 2 all", "tool 2 all", "wanted 2 all; Depends: lib"];
    archive.add("stable/main", &newer).publish("stable", "");
    assert_eq!(lock("app, tool, wanted", "--lock stowage.lock --update"), ["1", "1", "1", "2"]);
    assert_eq!(lock("app, tool, wanted", "--lock stowage.lock --update app"), ["2", "2", "1", "2"]);
}

#[test]
fn what_upstream_has_lost_comes_from_the_cache_the_base_the_site_or_the_target() {
    let (home, source, target, gone) =
        (Home::new(), Registry::start(), Registry::start(), Arc::new(AtomicBool::new(false)));
    let (web, is_gone) = (Web::folder(home.path("www")), gone.clone());
    let front =
        Web::before(
            &source.host,
            move |asked, pass| if is_gone.load(SeqCst) { Answer::new(404, "") } else { pass(asked) },
        );
    source.put(
        "app:1",
        &Image::index(&[("linux/amd64", &Image::new(&[1])), ("linux/arm64", &Image::new(&[2]))]),
    );
    publish(&home, 1);
    name_all(&home, &[format!("{}/app:1", front.host)], &web);
    let mirror = format!(
        "stowage mirror in --lock stowage.lock --into site --web http://site.example --registry {}",
        target.host
    );
    home.sh(
        "$STOWAGE lock in --platform arm64; $STOWAGE bundle in --lock stowage.lock --compact -o one.tar.zst",
    );
    home.ok(&mirror);

    gone.store(true, SeqCst);
    home.sh(&format!("rm -rf www/* repo; git init -qb main repo; cd repo; touch other; {COMMIT}"));
    home.run("stowage bundle in --lock stowage.lock --cache empty -o two.tar.zst").exits(1);
    home.ok("stowage bundle in --lock stowage.lock --update -o two.tar.zst").says("upstream no longer has");
    let delta =
        home.ok("stowage bundle in --lock stowage.lock --cache cold --since one.tar.zst -o two.tar.zst");
    assert_eq!(delta.stderr.matches("so it came from the base").count(), 4, "{}", delta.stderr);
    home.ok("stowage verify two.tar.zst --base one.tar.zst");
    home.ok(&format!("{mirror} --cache colder"))
        .says("came from the site")
        .says(&format!("came from {}", target.host));
    home.ok("stowage bundle in --only images --since one.tar.zst --cache coldest -o three.tar.zst")
        .says("keeps its pin");
}

#[test]
fn an_update_refuses_a_glob_that_matches_nothing_and_flags_that_would_drop_pins() {
    let (home, source) = (Home::new(), Registry::start());
    let web = Web::folder(home.path("www"));
    publish(&home, 1);
    home.write("images.txt", source.put("app:1", &Image::new(&[1])));
    home.write("charts.yaml", catalogue(&web.url, &[("web", "^1")]));
    home.ok("stowage lock images.txt charts.yaml");
    let before = home.read("stowage.lock");
    let lock = |rest: &str| home.run(&format!("stowage lock --lock stowage.lock images.txt {rest}"));
    lock("--update charts.yaml").exits(2).says("--update charts.yaml matches nothing");
    lock("charts.yaml --update */web --update app").exits(2).says("--update app matches nothing");
    lock("charts.yaml --update * --only images").exits(2).says("would take 1 pin out of stowage.lock");
    assert_eq!(home.read("stowage.lock"), before);
    lock("charts.yaml --update * --only images -o images.lock").exits(0);
}

#[test]
fn a_pinned_chart_is_held_to_the_policy_wherever_it_comes_from() {
    let (home, source) = (Home::new(), Registry::start());
    let web = Web::folder(home.path("www"));
    publish(&home, 1);
    home.write("v.yaml", catalogue(&web.url, &[("web", "^1")]));
    home.sh("$STOWAGE lock v.yaml; $STOWAGE bundle v.yaml -o base.tar.zst");
    let bundle =
        |flags: &str| home.run(&format!("stowage bundle v.yaml --lock stowage.lock -o b.tar.zst {flags}"));
    let demand = |checksum: &str| {
        home.write("stowage.toml", format!("[policy.checksums]\n'{}/web-1.1.0.tgz' = '{checksum}'", web.url));
    };
    let (right, wrong) = (sha256(&home.bytes("www/web-1.1.0.tgz")), sha256(b"other"));
    demand(&wrong);
    bundle("").exits(1).says(&wrong);
    bundle("--cache cold --since base.tar.zst").exits(1).says(&wrong);
    demand(&right);
    bundle("").exits(0);
    bundle("--offline").exits(0);

    home.sh("mv www/index.yaml listed.yaml");
    bundle("").exits(0);
    demand(&wrong);
    bundle("").exits(1).says(&wrong);

    home.sh(&format!(
        "helm push --plain-http www/web-1.1.0.tgz oci://{0}/team
        sed 's#- web-1.1.0.tgz#- oci://{0}/team/web:1.1.0#' listed.yaml > www/index.yaml
        COSIGN_PASSWORD= cosign generate-key-pair",
        source.host
    ));
    home.write("stowage.toml", format!("[policy.signatures]\n'{}/team' = 'cosign.pub'", source.host));
    bundle("").exits(1).says("the policy demands a signature");
}
