//! The mirror's own archives, and the key that signs them.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use super::{
    archive::{Archive, Gpg},
    client::Apt,
    connected::{Connected, set},
};
use crate::support::{Home, versions};

#[test]
fn racing_runs_share_one_private_key_that_works_at_any_date() {
    let (archive, home) = (Archive::with(&["app 1 all"]), Home::new());
    archive.publish("stable", "Valid-Until: Fri, 01 Jan 2100 00:00:00 UTC\n");
    home.write("v.yaml", versions("  packages:\n    unnamed: [app]\n"));
    home.write("sources", archive.stable());
    let bundle =
        |name: &str| home.ok(&format!("stowage bundle v.yaml --apt-sources sources -o {name}/b.tar.zst"));
    let runs = std::thread::scope(|scope| {
        ["one", "two"].map(|name| scope.spawn(move || bundle(name))).map(|run| run.join().unwrap())
    });
    assert_eq!(runs.iter().filter(|run| run.mentions("made the apt signing key")).count(), 1);
    assert!(home.bytes("one/b.tar.zst") == home.bytes("two/b.tar.zst"));
    let key = fs::metadata(home.path(".local/share/stowage/apt-key.asc")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);

    let served = home.serve("one/b.tar.zst");
    home.ok(&format!("stowage rewrite one/b.tar.zst --registry {} -o host", served.host));
    assert_eq!(Apt::with(&home.read("host/stowage.sources")).fetches("app"), set("app 1 all"));

    home.write("key.asc", home.root_of("one/b.tar.zst")["contents"]["apt"]["public_key"].as_str().unwrap());
    home.sh("$STOWAGE load one/b.tar.zst --into site; cp site/public/apt/*/current/dists/stable/*Release* .");
    assert!(!home.read("InRelease").contains("Valid-Until"));
    for year in [2021, 2037] {
        let keyring = Gpg::new();
        let gpg = format!("{} --faked-system-time {year}0101T000000 --status-fd 1", keyring.command());
        let status = home
            .sh(&format!(
                "{gpg} --import key.asc; {gpg} --verify InRelease; {gpg} --verify Release.gpg Release"
            ))
            .stdout;
        assert_eq!(status.matches("GOODSIG").count(), 2, "{year}: {status}");
    }
}

#[test]
fn a_key_whose_subkey_signs_gives_an_archive_that_apt_accepts() {
    let (archive, gpg) = (Archive::with(&["app 1 all"]), Gpg::with("", "ed25519 cert never"));
    gpg.run(&format!("--quick-add-key {} nistp256/ecdsa sign never", gpg.fingerprint));
    let connected = Connected::new(&archive.stable());
    fs::copy(gpg.secret_key(), connected.home.path("secret.gpg")).unwrap();
    connected.run("app").succeeded();
    let first = connected.home.bytes("b.tar.zst");
    let mirror = connected.mirror("app");
    assert!(connected.home.bytes("b.tar.zst") == first);
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 all"));
}

#[test]
fn a_key_that_cannot_sign_for_good_is_refused() {
    let archive = Archive::signed_by(Gpg::with("--passphrase word", "ed25519 sign never"));
    let home = Home::new();
    home.write("v.yaml", versions("  packages:\n    unnamed: [app]\n"));
    home.write("sources", archive.stable());
    let refuses = |key: &Path, cause: &str| {
        home.run(&format!("stowage bundle v.yaml --apt-sources sources --apt-key {}", key.display()))
            .exits(2)
            .says(cause);
    };
    refuses(&Gpg::with("", "ed25519 sign 1y").secret_key(), "expiry date");
    refuses(&Gpg::with("", "ed25519 cert never").secret_key(), "not meant for signing");
    refuses(&archive.path("key.gone"), "key.gone");
    refuses(&archive.path("key.asc"), "not an OpenPGP secret key");
    archive.sh(&format!("{} --passphrase word --export-secret-keys > locked.gpg", archive.gpg.command()));
    refuses(&archive.path("locked.gpg"), "passphrase");
}

#[test]
fn an_archive_that_gives_no_package_is_still_published() {
    let (used, unused) = (Archive::with(&["app 1 all"]), Archive::with(&["other 1 all"]));
    let connected = Connected::new(&(used.stable() + &unused.stable()));
    let mirror = connected.mirror("app");
    assert_eq!(mirror.sources.matches("URIs").count(), 2);
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 all"));
}

#[test]
fn a_package_from_another_architectures_index_is_published() {
    let archive = Archive::with(&["data 1 all", "tool 1 arm64"]);
    archive.sh("cd dists/stable/main; mkdir binary-all; cp binary-arm64/Packages binary-all");
    archive.release("dists/stable", "Suite: stable\nArchitectures: all amd64\n");
    let sources = archive.stable().replace('[', "[arch=amd64 ");
    let connected = Connected::with(&sources, "--arch amd64 --arch arm64");
    let mirror = connected.mirror("data:arm64 tool:arm64");
    for sources in [&sources, &mirror.sources] {
        assert_eq!(Apt::on(&["arm64"], sources).fetches("data tool"), set("data 1 all, tool 1 arm64"));
    }
}

#[test]
fn two_spellings_of_a_component_share_an_index() {
    let archive = Archive::with(&["app 1 all"]);
    let connected = Connected::new(&archive.source("stable main main/"));
    let mirror = connected.mirror("app");
    assert_eq!(Apt::with(&mirror.sources.replace(" main/", "")).fetches("app"), set("app 1 all"));
}

#[test]
fn one_file_that_is_listed_for_two_architectures_is_published_for_both() {
    let archive = Archive::with(&["app 1 amd64"]);
    archive.sh(
        "cd dists/stable/main; sed '/^Arch/s/amd64/arm64/' binary-amd64/Packages > binary-arm64/Packages",
    );
    archive.release("dists/stable", "Suite: stable\n");
    let connected = Connected::with(&archive.stable(), "--arch amd64 --arch arm64");
    let mirror = connected.mirror("app");
    assert_eq!(Apt::on(&["arm64"], &mirror.sources).fetches("app"), set("app 1 arm64"));
}

#[test]
fn each_architecture_gets_its_own_version_of_an_all_package() {
    let archive = Archive::with(&[
        "app 1 amd64; Depends: data (= 1)",
        "app 2 arm64; Depends: data (= 2)",
        "data 1 all",
        "data 2 all",
    ]);
    archive.sh("cd dists/stable/main/binary-amd64; awk -v RS= -v ORS='\\n\\n' '!/data_2/' Packages > x; mv x Packages");
    archive.release("dists/stable", "Suite: stable\n");
    let connected = Connected::with(&archive.stable(), "--arch amd64 --arch arm64");
    let mirror = connected.mirror("app");
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 amd64, data 1 all"));
    assert_eq!(Apt::on(&["arm64"], &mirror.sources).fetches("app"), set("app 2 arm64, data 2 all"));
}
