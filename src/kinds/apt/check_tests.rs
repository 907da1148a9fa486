//! What the check of a published archive finds in a mirror that `publish` would never write.

use std::{process::Command, sync::LazyLock};

use serde_json::json;

use super::pins::{AptMirror, AptPin};
use crate::{
    base::{Blob, Error},
    kinds::apt::{check::check, publish::publish},
    pgp::SigningKey,
};

fn new_key() -> SigningKey {
    let home = tempfile::tempdir().unwrap();
    let gpg = "gpg --homedir . --batch --quiet --pinentry-mode loopback --passphrase ''";
    let script = format!(
        "{gpg} --quick-generate-key a@archive.example ed25519 sign never
         {gpg} --output secret.gpg --export-secret-keys
         gpgconf --homedir . --kill gpg-agent"
    );
    assert!(Command::new("sh").args(["-ec", &script]).current_dir(&home).status().unwrap().success());
    SigningKey::load(&home.path().join("secret.gpg")).unwrap()
}

static KEY: LazyLock<SigningKey> = LazyLock::new(new_key);

/// One `all` package in an archive for amd64 and arm64.
fn pin(only_for: &[&str]) -> AptPin {
    let (Blob { digest, size }, filename) = (Blob::of(b"app"), "pool/stable/main/app_1_all.deb");
    let hash = digest.hex();
    let stanza = format!(
        "Package: app\nVersion: 1\nArchitecture: all\nFilename: {filename}\nSize: {size}\nSHA256: {hash}\n"
    );
    let package = json!({
        "name": "app", "version": "1", "architecture": "all", "component": "main", "only_for": only_for,
        "filename": filename, "digest": digest, "size": size, "stanza": stanza,
    });
    let archive = json!({
        "url": "https://archive.example", "architectures": ["amd64", "arm64"], "components": ["main"],
        "suites": { "stable": { "signed_by": "", "release": { "Suite": "stable" }, "packages": [package] } },
    });
    serde_json::from_value(json!({ "requested": ["app"], "archives": { "main": archive } })).unwrap()
}

/// Empty when the check passes.
fn fault_in(pin: &AptPin, mirror: &AptMirror, files: &[Vec<u8>]) -> String {
    let read =
        |blob| files.iter().find(|file| Blob::of(file) == blob).cloned().ok_or(Error::missing("absent"));
    match check(pin, mirror, &read) {
        Ok(gaps) => gaps.iter().map(|gap| format!("{}: {}", gap.name, gap.reason)).collect(),
        Err(error) => error.message,
    }
}

#[test]
fn the_check_finds_a_swapped_package_a_stray_path_and_a_forged_stanza() {
    let mut pin = pin(&[]);
    let (mirror, files) = publish(&pin, &KEY).unwrap();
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

#[test]
fn the_check_follows_the_signature_to_each_architectures_index() {
    let (pin, amd64_only) = (pin(&[]), pin(&["amd64"]));
    let (whole, files) = publish(&pin, &KEY).unwrap();
    assert_eq!(fault_in(&pin, &whole, &files), "");

    let (partial, partial_files) = publish(&amd64_only, &KEY).unwrap();
    assert!(fault_in(&pin, &partial, &partial_files).contains("app=1: it is in no index for arm64"));
    assert_eq!(fault_in(&pin, &partial, &[]), "", "a delta may leave the indexes to its base");

    let other_key =
        AptMirror { public_key: publish(&pin, &new_key()).unwrap().0.public_key, ..whole.clone() };
    assert!(fault_in(&pin, &other_key, &files).contains("fails with the mirror's key"));

    let mut swapped = whole;
    let listed = &mut swapped.archives.values_mut().next().unwrap().files;
    listed.insert("dists/stable/main/binary-arm64/Packages.gz".into(), Blob::of(b"other"));
    assert!(fault_in(&pin, &swapped, &files).contains("not the file that InRelease lists"));
}
