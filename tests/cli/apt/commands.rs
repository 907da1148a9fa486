//! From a document to a host's apt, through the command line.

use super::{archive::Archive, client::Apt, connected::set};
use crate::support::{Home, Served, get, versions};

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

#[test]
fn sources_files_and_documents_that_name_one_url_all_count() {
    let archive = Archive::with(&["app 1 all"]);
    archive.add("backports/main", &["new 2 all"]).publish("backports", "NotAutomatic: yes\n");
    archive.add("extra/main", &["more 3 all"]).publish("extra", "");
    let (home, bundle) = home_for(&archive, "app, new, more");
    let name = archive.server.host.replace(':', "-");
    let repository = serde_json::json!({
        "url": archive.server.url,
        "distributions": ["extra"],
        "components": ["main"],
        "gpgkey": archive.gpg.run("--armor --export"),
    });
    home.write(
        "versions.yaml",
        format!("{}    repositories:\n      {name}: {repository}\n", home.read("versions.yaml")),
    );
    home.write("backports.list", archive.source("backports main"));
    home.ok(&format!("{bundle} --apt-sources backports.list --apt-sources upstream.list -o b.tar.zst"));
    let served = home.serve("b.tar.zst");
    let sources = sources(&home, "b.tar.zst", &served);
    assert_eq!(Apt::with(&sources).fetches("app new more"), set("app 1 all, new 2 all, more 3 all"));
    assert_eq!(sources.matches("URIs").count(), 3);
    for (ending, suite) in [("", "extra"), ("-stable", "stable"), ("-backports", "backports")] {
        assert_eq!(
            get(&format!("{}/apt/{name}{ending}/current/dists/{suite}/InRelease", served.url)).status,
            200
        );
    }
}

#[test]
fn a_phased_update_reaches_every_host_also_from_a_lock_that_records_its_phase() {
    let archive = Archive::with(&["app 2 all; Phased-Update-Percentage: 0"]);
    assert!(Apt::with(&archive.stable()).upgrades("app").is_empty());
    let (home, bundle) = home_for(&archive, "app");
    home.ok("stowage lock versions.yaml --apt-sources upstream.list -o site.lock");
    assert!(home.read("site.lock").contains("Phased-Update-Percentage: 0"));
    home.ok(&format!("{bundle} --lock site.lock -o b.tar.zst"));
    let served = home.serve("b.tar.zst");
    assert_eq!(Apt::with(&sources(&home, "b.tar.zst", &served)).upgrades("app"), set("app 2 all"));
}

#[test]
fn patterns_go_from_a_document_to_a_hosts_apt() {
    let archive = Archive::with(&[
        "sh 1 all; Essential: yes; Depends: libc",
        "libc 1 all",
        "init 1 all; Priority: required",
        "unwanted 1 all",
    ]);
    let (home, bundle) = home_for(&archive, "'?essential', '?priority(required)'");
    home.ok(&format!("{bundle} -o b.tar.zst")).says("3 packages");
    let served = home.serve("b.tar.zst");
    let apt = Apt::with(&sources(&home, "b.tar.zst", &served));
    assert_eq!(apt.fetches("?essential '?priority(required)'"), set("sh 1 all, libc 1 all, init 1 all"));
    assert!(home.read("host/versions.yaml").contains("['?essential', '?priority(required)']"));
}

#[test]
fn an_entry_that_is_no_package_is_refused_with_its_line() {
    let home = Home::new();
    for entry in
        ["-y", "a;b", "a=1;b", "a=$(b)", "a/`b`", "a=1|b", "a/-t", "a=", "a/", "?name(a)", "?priority(x)"]
    {
        home.write("v.yaml", versions(&format!("  packages:\n    unnamed: ['{entry}']\n")));
        home.run("stowage plan v.yaml").exits(2).says("does not name a package").says("v.yaml:8");
    }
}

#[test]
fn deltas_and_compact_bundles_with_packages_verify() {
    let archive = Archive::with(&["app 1 all"]);
    let (home, bundle) = home_for(&archive, "app");
    home.ok(&format!("{bundle} --compact -o one.tar.zst"));
    home.ok("stowage verify one.tar.zst");
    home.ok(&format!("{bundle} --since one.tar.zst -o two.tar.zst"));
    home.ok("stowage verify two.tar.zst").says("--base would check it");
    home.ok("stowage verify two.tar.zst --base one.tar.zst");
}

#[test]
fn the_bill_of_materials_describes_packages_as_scanners_look_for_them() {
    let archive = Archive::new();
    archive.add("stable/main", &["libssl3 3.0-1+b1 amd64; Source: openssl (3.0-1)", "sed 4 amd64"]);
    archive.publish("stable", "Origin: Debian\nVersion: 12.5\n");
    archive
        .add("vendor/main", &["agent 1:2 all; Source: tools"])
        .publish("vendor", "Origin: Acme\nVersion: 1.0\n");
    let (home, bundle) = home_for(&archive, "libssl3, sed, agent");
    home.write("upstream.list", archive.stable() + &archive.source("vendor main"));
    home.ok(&format!("{bundle} -o b.tar.zst"));
    let bom = home.ok("stowage inspect b.tar.zst --format cyclonedx").json();
    let components = bom["components"].as_array().unwrap();
    let all = |field: &str| components.iter().filter_map(|one| one[field].as_str()).collect::<Vec<_>>();
    assert_eq!(all("name"), ["agent", "libssl3", "sed", "debian"]);
    assert_eq!(
        all("purl"),
        [
            "pkg:deb/acme/agent@1:2?arch=all&distro=debian-12&upstream=tools",
            "pkg:deb/debian/libssl3@3.0-1%2Bb1?arch=amd64&distro=debian-12&upstream=openssl%403.0-1",
            "pkg:deb/debian/sed@4?arch=amd64&distro=debian-12",
        ]
    );
    assert_eq!((all("type")[3], all("version")[3]), ("operating-system", "12"));
    let properties = components[1]["properties"].to_string();
    assert!(properties.contains(r#"SrcName","value":"openssl""#), "{properties}");
    assert!(properties.contains(r#"SrcVersion","value":"3.0-1""#), "{properties}");
}
