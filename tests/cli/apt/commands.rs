//! From a document to a host's apt, through the command line.

use super::{archive::Archive, client::Apt, connected::set};
use crate::support::{Home, Served, versions};

/// A home whose document asks for `packages` and names no archive, and the command that bundles it.
fn home_for(archive: &Archive, packages: &str) -> (Home, String) {
    let home = Home::new();
    home.write("versions.yaml", versions(&format!("  packages:\n    unnamed: [{packages}]\n")));
    home.write("upstream.list", archive.stable());
    let key = archive.gpg.secret_key();
    (home, format!("stowage bundle versions.yaml --apt-sources upstream.list --apt-key {}", key.display()))
}

/// The sources file that `rewrite` gives a host.
fn sources(home: &Home, source: &str, served: &Served) -> String {
    home.ok(&format!("stowage rewrite {source} --registry {} -o host", served.host));
    home.read("host/stowage.sources")
}

#[test]
fn apt_installs_from_a_served_bundle_with_the_upstream_gone() {
    let archive = Archive::with(&["g++ 1:4+b1~rc1 amd64; Depends: lib", "lib 1 all", "unwanted 1 all"]);
    let (home, bundle) = home_for(&archive, "g++");
    home.ok(&format!("{bundle} -o one.tar.zst"));
    home.ok(&format!("{bundle} -o two.tar.zst --cache cold"));
    assert_eq!(home.bytes("one.tar.zst"), home.bytes("two.tar.zst"));
    drop(archive);
    home.ok("stowage verify one.tar.zst");
    let served = home.serve("one.tar.zst");
    let apt = Apt::with(&sources(&home, "one.tar.zst", &served));
    assert_eq!(apt.fetches("g++"), set("g++ 1:4+b1~rc1 amd64, lib 1 all"));
}

#[test]
fn a_version_that_is_gone_fails_the_run_and_is_never_swapped() {
    let archive = Archive::with(&["app 2 all", "app 3 all"]);
    let (home, bundle) = home_for(&archive, "app=1");
    home.run(&format!("{bundle} -o site.tar.zst"))
        .exits(1)
        .says("the archives have 3, 2")
        .says("versions.yaml:8");
    assert!(!home.path("site.tar.zst").exists());
    home.run("stowage bundle versions.yaml -o site.tar.zst").exits(2).says("--apt-sources");
}

#[test]
fn apt_sees_the_current_archive_switch_forward_and_back() {
    let archive = Archive::with(&["app 1 all"]);
    let (home, bundle) = home_for(&archive, "app");
    home.ok(&format!("{bundle} -o one.tar.zst"));
    archive.add("stable/main", &["app 2 all"]).publish("stable", "");
    home.ok(&format!("{bundle} -o two.tar.zst"));

    home.ok("stowage load one.tar.zst --into site");
    let first = home.sh("$STOWAGE releases site | grep -oE '[0-9a-f]{12}' | sed -n 1p").stdout;
    let served = home.serve("site");
    let fixed = sources(&home, "one.tar.zst", &served);
    let url = fixed.lines().find_map(|line| line.strip_prefix("URIs: ")).unwrap().trim_end_matches('/');
    let id = url.rsplit('/').next().unwrap();
    let apt = Apt::with(&fixed.replace(id, "current"));
    let sees = |version: &str| {
        apt.update();
        assert_eq!(apt.fetches("app"), set(&format!("app {version} all")));
    };
    sees("1");

    home.ok("stowage load two.tar.zst --into site");
    sees("2");
    assert_eq!(Apt::with(&fixed).fetches("app"), set("app 1 all"));

    home.ok(&format!("stowage releases site --activate {first}"));
    sees("1");
}
