//! Hosts that are not empty, and the hosts of an Airship site.

use super::{
    archive::Archive,
    client::Apt,
    connected::{Connected, packages, set},
};
use crate::support::noise;

/// A status file. Each package is written `NAME VERSION; Field: value; ...`.
fn status(packages: &[&str]) -> String {
    let entry = |package: &&str| {
        let (name, rest) = package.split_once(' ').unwrap();
        let state = if rest.contains("Status") { "" } else { "Status: install ok installed\n" };
        format!("Package: {name}\n{state}Architecture: amd64\nVersion: {}\n\n", rest.replace("; ", "\n"))
    };
    packages.iter().map(entry).collect()
}

#[test]
fn an_install_removes_nothing_since_a_small_sibling_travels_and_a_large_one_stops_it() {
    let archive = Archive::new();
    archive
        .add("stable/main", &["lib 2 amd64", "daemon 2 amd64; Depends: lib (= 2), helper", "helper 1 amd64"]);
    archive.add("stable/main", &["app 1 amd64; Depends: lib (>= 2)"]);
    std::fs::write(archive.path("build/payload"), noise(1, 5_100_000)).unwrap();
    archive.add("stable/main", &["data 2 amd64; Depends: lib (= 2)"]).publish("stable", "");
    let connected = Connected::new(&archive.stable());
    let outcome = connected.run("app");
    assert!(outcome.warnings.contains("is not carried itself: data"), "{outcome:?}");
    let mirror = connected.serve();
    let (apt, settings) = (Apt::with(&mirror.sources), connected.home.read("host/node/apt/stowage.conf"));

    let plan = apt.plans(&status(&["lib 1", "daemon 1; Depends: lib (= 1)"]), &settings, "install app");
    assert_eq!(plan, "Inst app 1, Inst daemon 2, Inst helper 1, Inst lib 2");
    let large = status(&["lib 1", "data 1; Depends: lib (= 1)"]);
    assert!(apt.plans(&large, "", "install app").contains("Remv data"));
    assert!(apt.plans(&large, &settings, "install app").contains("remove is disabled"));

    let outcome = Connected::with(&archive.stable(), "--empty-hosts").run("app");
    assert_eq!(outcome.warnings, "");
    assert_eq!(packages(&outcome.succeeded()), set("app 1 amd64, lib 2 amd64"));
}

#[test]
fn listed_hosts_get_their_upgrades_and_nothing_that_they_all_have() {
    let archive = Archive::with(&[
        "app 1 amd64; Depends: base, lib, a-mailer | z-mailer, local, purged",
        "base 1 amd64",
        "lib 1 amd64",
        "a-mailer 1 amd64",
        "z-mailer 1 amd64",
        "purged 1 amd64",
        "ahead 1 amd64",
        "daemon 2 amd64; Depends: helper",
        "helper 1 amd64",
    ]);
    archive
        .add("next/main", &["base 9 amd64"])
        .publish("next", "NotAutomatic: yes\nButAutomaticUpgrades: yes\n");
    let sources = archive.stable() + &archive.source("next main");
    let connected = Connected::with(&sources, "--apt-installed web --apt-installed db");
    let web = status(&[
        "base 1",
        "z-mailer 1",
        "local 1",
        "daemon 1",
        "ahead 5",
        "purged 1; Status: deinstall ok config-files",
    ]);
    connected.home.write("web", &web);
    connected.home.write(
        "db",
        "\u{feff}base\t1\r\nlib:amd64\t1\r\nz-mailer\t1\r\nlocal\t1\r\npurged\t1\r\nknown\t\r\n",
    );
    let pin = connected.run("app").succeeded();
    assert_eq!(
        packages(&pin),
        set("app 1 amd64, daemon 2 amd64, helper 1 amd64, lib 1 amd64, purged 1 amd64")
    );
    let mirror = connected.serve();
    for command in ["install app", "dist-upgrade"] {
        assert_eq!(
            Apt::with(&mirror.sources).plans(&web, "", command),
            Apt::with(&sources).plans(&web, "", command)
        );
    }

    connected.home.write("stowage.yaml", "stowage: 1\napt: {installed: [web]}\n");
    connected.home.ok("stowage lock stowage.yaml --apt-sources sources");
    let lock: serde_json::Value = serde_json::from_str(&connected.home.read("stowage.lock")).unwrap();
    assert_eq!(packages(&lock["apt"]), set("daemon 2 amd64, helper 1 amd64"));
    connected.home.write("web", "base\t1\nbase\t2\n");
    connected.home.run("stowage plan stowage.yaml").exits(2).says("web:2: base is listed twice");
}

#[test]
fn an_airship_site_carries_what_its_hosts_install() {
    let archive = Archive::with(&[
        "shell 1 amd64; Essential: yes; Priority: required",
        "init 1 amd64; Priority: important",
        "grub-pc 1 amd64; Conflicts: grub-efi-amd64",
        "grub-efi-amd64 1 amd64",
        "linux-image-9 1 amd64",
        "linux-generic-hwe-22.04 1 amd64",
        "dumper 1 amd64",
        "agent 1 amd64",
        "agent 2 amd64",
        "unwanted 1 amd64",
    ]);
    let (url, key) = (&archive.server.url, serde_json::json!(archive.gpg.run("--armor --export")));
    let documents = [
        ("drydock/Region", format!("{{repositories: {{main: {{url: '{url}', distributions: [stable], components: [main], gpgkey: {key}}}}}}}")),
        ("drydock/HostProfile", "{platform: {image: jammy, kernel: hwe-22.04}}".to_owned()),
        ("drydock/BaremetalNode", "{platform: {kernel_params: {kernel_package: linux-image-9}}}".to_owned()),
        (
            "drydock/BootAction",
            format!(
                "{{assets: [{{type: pkg_list, data: {{dumper: null}}}}, {{type: file, location: '{url}/key.asc'}}, \
                 {{type: file, location: 'promenade+http://promenade/join?name={{{{node.hostname}}}}'}}]}}"
            ),
        ),
        ("armada/Chart", "{chart_name: divingbell, values: {conf: {apt: {packages: {all: [{name: agent, version: '1'}]}}}}}".to_owned()),
    ];
    let site = documents.map(|(kind, data)| {
        format!(
            "---\nschema: {kind}/v1\nmetadata: {{schema: metadata/Document/v1, name: one}}\ndata: {data}\n"
        )
    });
    let connected = Connected::new("");
    let home = &connected.home;
    home.write("site.yaml", site.concat());
    let run = home.ok("stowage bundle site.yaml -o b.tar.zst --apt-key secret.gpg --strict --registry http://mirror.example");
    assert!(!run.mentions("warning"), "{run:?}");
    let expected = "agent 1 amd64, dumper 1 amd64, grub-efi-amd64 1 amd64, grub-pc 1 amd64, init 1 amd64, \
                    linux-generic-hwe-22.04 1 amd64, linux-image-9 1 amd64, shell 1 amd64";
    assert_eq!(packages(&home.lock_in("b.tar.zst")["apt"]), set(expected));
    assert!(!home.read("b/site.yaml").contains(url));
    home.sh("$STOWAGE rewrite b.tar.zst --registry http://mirror.example -o again; diff -r b again");
}

#[test]
fn a_lock_names_a_hosts_list_without_the_folder_that_it_lies_in_here() {
    let (home, archive) = (crate::support::Home::new(), Archive::with(&["stuck 2 amd64; Depends: absent"]));
    home.write("site.list", archive.stable());
    home.write("host.txt", status(&["stuck 1"]));
    home.write("stowage.yaml", "stowage: 1\napt: {installed: [host.txt]}\n");
    home.sh("$STOWAGE lock $PWD/stowage.yaml --apt-sources site.list");
    assert!(home.read("stowage.lock").contains("the host of host.txt cannot upgrade stuck"));
}
