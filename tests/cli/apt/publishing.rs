//! The mirror's own archives, and the key that signs them.

use std::{fs, os::unix::fs::PermissionsExt};

use stowage::{
    apt::{self, SigningKey},
    artifact::Blob,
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
    let (mirror, _) = apt::publish(&pin, &SigningKey::load(&archive.gpg.secret_key()).unwrap()).unwrap();
    for (path, fault) in [
        ("pool/stable/main/app_1_all.deb", "not the pinned file"),
        ("../x", "not a path"),
        ("/x", "not a plain path"),
    ] {
        let mut mirror = mirror.clone();
        mirror.archives.values_mut().next().unwrap().files.insert(path.into(), Blob::of(b"other"));
        assert!(apt::check(&pin, &mirror).unwrap_err().message.contains(fault), "{path}");
    }
    let suite = pin.archives.values_mut().next().unwrap().suites.get_mut("stable").unwrap();
    suite.packages[0].stanza += "\nPackage: smuggled\n";
    assert!(apt::check(&pin, &mirror).unwrap_err().message.contains("disagrees with its stanza"));
}
