//! The mirror's own archives, and the key that signs them.

use std::{fs, os::unix::fs::PermissionsExt};

use stowage::{
    apt::{self, SigningKey},
    artifact::Blob,
    catalog::AptMirror,
    error::Error,
    lock::AptPin,
};

use super::{
    archive::{Archive, Gpg, sh},
    client::Apt,
    connected::{Connected, run, set},
};

#[test]
fn racing_runs_share_one_private_key_that_works_at_any_date() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys/apt.asc");
    let [(key, made), (other, other_made)] = std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| SigningKey::load_or_create(&path).unwrap()))
            .map(|run| run.join().unwrap())
    });
    assert_eq!((key.fingerprint(), made), (other.fingerprint(), !other_made));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    let archive = Archive::with(&["app 1 all"]);
    archive.publish("stable", "Valid-Until: Fri, 01 Jan 2100 00:00:00 UTC\n");
    let connected = Connected::new(&archive.stable());
    let pin = connected.run("app").succeeded();
    let mirror = connected.publish_with(&pin, &key);
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 all"));

    let (mirror, files) = apt::publish(&pin, &key).unwrap();
    assert_eq!((mirror.clone(), files.clone()), apt::publish(&pin, &other).unwrap());
    fs::write(folder.path().join("key.asc"), &mirror.public_key).unwrap();
    for name in ["InRelease", "Release", "Release.gpg"] {
        let blob = mirror.archives.values().next().unwrap().files[&format!("dists/stable/{name}")];
        fs::write(folder.path().join(name), files.iter().find(|file| Blob::of(file) == blob).unwrap())
            .unwrap();
    }
    assert!(!fs::read_to_string(folder.path().join("InRelease")).unwrap().contains("Valid-Until"));
    for year in [2021, 2037] {
        let home = Gpg::new();
        let gpg = format!("{} --faked-system-time {year}0101T000000 --status-fd 1", home.command());
        let status = sh(
            folder.path(),
            &format!("{gpg} --import key.asc; {gpg} --verify InRelease; {gpg} --verify Release.gpg Release"),
        );
        assert_eq!(status.matches("GOODSIG").count(), 2, "{year}: {status}");
    }
}

#[test]
fn a_key_whose_subkey_signs_gives_an_archive_that_apt_accepts() {
    let (archive, gpg) = (Archive::with(&["app 1 all"]), Gpg::with("", "ed25519 cert never"));
    gpg.run(&format!("--quick-add-key {} nistp256/ecdsa sign never", gpg.fingerprint));
    let key = SigningKey::load(&gpg.secret_key()).unwrap();
    let connected = Connected::new(&archive.stable());
    let pin = connected.run("app").succeeded();
    assert_eq!(apt::publish(&pin, &key).unwrap(), apt::publish(&pin, &key).unwrap());
    let mirror = connected.publish_with(&pin, &key);
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 all"));
}

#[test]
fn a_key_that_cannot_sign_for_good_is_refused() {
    let refusal = |path: &std::path::Path| SigningKey::load(path).err().unwrap().message;
    assert!(refusal(&Gpg::with("", "ed25519 sign 1y").secret_key()).contains("expiry date"));
    assert!(refusal(&Gpg::with("", "ed25519 cert never").secret_key()).contains("not meant for signing"));
    assert!(refusal(&Archive::new().path("key.asc").with_extension("gone")).contains("key.gone"));
    let archive = Archive::signed_by(Gpg::with("--passphrase word", "ed25519 sign never"));
    assert!(refusal(&archive.path("key.asc")).contains("not an OpenPGP secret key"));
    archive.sh(&format!("{} --passphrase word --export-secret-keys > locked.gpg", archive.gpg.command()));
    assert!(refusal(&archive.path("locked.gpg")).contains("passphrase"));
}

#[test]
fn an_archive_that_gives_no_package_is_still_published() {
    let (used, unused) = (Archive::with(&["app 1 all"]), Archive::with(&["other 1 all"]));
    let connected = Connected::new(&(used.stable() + &unused.stable()));
    let mirror = connected.publish(&connected.run("app").succeeded());
    assert_eq!(mirror.sources.matches("URIs").count(), 2);
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 all"));
}

#[test]
fn the_check_finds_a_swapped_package_a_stray_path_and_a_forged_stanza() {
    let archive = Archive::with(&["app 1 all"]);
    let mut pin = run(&archive.stable(), "app").succeeded();
    let (mirror, files) = apt::publish(&pin, &SigningKey::load(&archive.gpg.secret_key()).unwrap()).unwrap();
    for (path, fault) in [
        ("pool/stable/main/app_1_all.deb", "not the pinned file"),
        ("../x", "not a path"),
        ("/x", "not a plain path"),
    ] {
        let mut mirror = mirror.clone();
        mirror.archives.values_mut().next().unwrap().files.insert(path.into(), Blob::of(b"other"));
        assert!(fault_in(&pin, &mirror, &files).contains(fault), "{path}");
    }
    let suite = pin.archives.values_mut().next().unwrap().suites.get_mut("stable").unwrap();
    suite.packages[0].stanza += "\nPackage: smuggled\n";
    assert!(fault_in(&pin, &mirror, &files).contains("disagrees with its stanza"));
}

/// Empty when the check passes.
fn fault_in(pin: &AptPin, mirror: &AptMirror, files: &[Vec<u8>]) -> String {
    let read =
        |blob| files.iter().find(|file| Blob::of(file) == blob).cloned().ok_or(Error::missing("absent"));
    match apt::check(pin, mirror, &read) {
        Ok(gaps) => gaps.iter().map(|gap| format!("{}: {}", gap.name, gap.reason)).collect(),
        Err(error) => error.message,
    }
}

#[test]
fn the_check_follows_the_signature_to_each_architectures_index() {
    let archive = Archive::with(&["app 1 all"]);
    let mut connected = Connected::new(&archive.stable());
    connected.options.architectures = vec!["amd64".into(), "arm64".into()];
    let pin = connected.run("app").succeeded();
    let key = SigningKey::load(&archive.gpg.secret_key()).unwrap();
    let (whole, files) = apt::publish(&pin, &key).unwrap();
    assert_eq!(fault_in(&pin, &whole, &files), "");

    let (partial, partial_files) = apt::publish(&connected.run("app:amd64").succeeded(), &key).unwrap();
    assert!(fault_in(&pin, &partial, &partial_files).contains("app=1: it is in no index for arm64"));
    assert_eq!(fault_in(&pin, &partial, &[]), "", "a delta may leave the indexes to its base");

    let other_key = AptMirror { public_key: Gpg::new().run("--armor --export"), ..whole.clone() };
    assert!(fault_in(&pin, &other_key, &files).contains("fails with the mirror's key"));

    let mut swapped = whole;
    let listed = &mut swapped.archives.values_mut().next().unwrap().files;
    listed.insert("dists/stable/main/binary-arm64/Packages.gz".into(), Blob::of(b"other"));
    assert!(fault_in(&pin, &swapped, &files).contains("not the file that InRelease lists"));
}

#[test]
fn a_package_from_another_architectures_index_is_published() {
    let archive = Archive::with(&["data 1 all", "tool 1 arm64"]);
    archive.sh("cd dists/stable/main; mkdir binary-all; cp binary-arm64/Packages binary-all");
    archive.release("dists/stable", "Suite: stable\nArchitectures: all amd64\n");
    let sources = archive.stable().replace('[', "[arch=amd64 ");
    let mut connected = Connected::new(&sources);
    connected.options.architectures = vec!["amd64".into(), "arm64".into()];
    let mirror = connected.publish(&connected.run("data:arm64 tool:arm64").succeeded());
    for sources in [&sources, &mirror.sources] {
        assert_eq!(Apt::on(&["arm64"], sources).fetches("data tool"), set("data 1 all, tool 1 arm64"));
    }
}

#[test]
fn two_spellings_of_a_component_share_an_index() {
    let archive = Archive::with(&["app 1 all"]);
    let connected = Connected::new(&archive.source("stable main main/"));
    let pin = connected.run("app").succeeded();
    let mirror = connected.publish(&pin);
    assert_eq!(Apt::with(&mirror.sources.replace(" main/", "")).fetches("app"), set("app 1 all"));
}

#[test]
fn one_file_that_is_listed_for_two_architectures_is_published_for_both() {
    let archive = Archive::with(&["app 1 amd64"]);
    archive.sh(
        "cd dists/stable/main; sed '/^Arch/s/amd64/arm64/' binary-amd64/Packages > binary-arm64/Packages",
    );
    archive.release("dists/stable", "Suite: stable\n");
    let mut connected = Connected::new(&archive.stable());
    connected.options.architectures = vec!["amd64".into(), "arm64".into()];
    let mirror = connected.publish(&connected.run("app").succeeded());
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
    let mut connected = Connected::new(&archive.stable());
    connected.options.architectures = vec!["amd64".into(), "arm64".into()];
    let mirror = connected.publish(&connected.run("app").succeeded());
    assert_eq!(Apt::with(&mirror.sources).fetches("app"), set("app 1 amd64, data 1 all"));
    assert_eq!(Apt::on(&["arm64"], &mirror.sources).fetches("app"), set("app 2 arm64, data 2 all"));
}
