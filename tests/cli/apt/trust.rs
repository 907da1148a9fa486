//! What an upstream archive must prove before anything is taken from it.

use std::fs;

use super::{
    archive::{Archive, Gpg},
    connected::{Connected, packages, run, set, suites},
};

const IN_2020: &str = "--faked-system-time 20200101T000000!";

fn signed(gpg: Gpg, options: &str) -> Archive {
    let archive = Archive::signed_by(gpg);
    archive.add("stable/main", &["app 1 all"]).publish("stable", "");
    archive.sign("dists/stable", options);
    archive
}

#[test]
fn altered_text_fails_after_one_second_look() {
    let archive = Archive::with(&["app 1 all"]);
    archive.sh("sed -i 's/^Suite: stable/Suite: stab1e/' dists/stable/InRelease");
    assert!(run(&archive.stable(), "app").failed_with("does not match its text").pin.is_none());
    assert_eq!(archive.server.take_log().iter().filter(|asked| asked.method == "GET").count(), 2);
}

#[test]
fn text_outside_the_signature_is_refused() {
    for script in ["sed -i '1i Suite: other\\n' InRelease", "echo 'Suite: other' >> InRelease"] {
        let archive = Archive::with(&["app 1 all"]);
        archive.sh(&format!("cd dists/stable; {script}"));
        run(&archive.stable(), "app").failed_with("no readable OpenPGP signature");
    }
}

#[test]
fn a_strangers_signature_is_refused_by_its_key_id() {
    let (archive, stranger) = (Archive::with(&["app 1 all"]), Gpg::new());
    fs::write(archive.path("key.asc"), stranger.run("--armor --export")).unwrap();
    run(&archive.stable(), "app").failed_with(&archive.gpg.fingerprint[24..]);
}

#[test]
fn an_unsigned_archive_is_refused_even_when_marked_trusted() {
    let archive = Archive::with(&["app 1 all"]);
    archive.sh("rm dists/stable/InRelease");
    run(&archive.stable().replace('[', "[trusted=yes "), "app").failed_with("is not signed");
}

#[test]
fn a_detached_signature_is_checked_too() {
    let archive = Archive::with(&["app 1 all"]);
    archive.sh(&format!(
        "cd dists/stable; rm InRelease; {} -o Release.gpg --detach-sign Release",
        archive.gpg.command()
    ));
    let mut connected = Connected::new(&archive.stable());
    let pin = connected.run("app").succeeded();
    connected.flags += "--offline";
    assert_eq!(connected.run("app").succeeded(), pin);
    archive.sh("echo 'Label: other' >> dists/stable/Release");
    run(&archive.stable(), "app").failed_with("does not match its text");
}

#[test]
fn a_key_may_come_from_a_keyring_or_lie_in_the_sources() {
    let archive = Archive::with(&["app 1 all"]);
    let key = Gpg::new().run("--armor --export") + &archive.gpg.run("--armor --export");
    let entry = format!("Types: deb\nURIs: {}\nSuites: stable\nComponents: main\n", archive.server.url);
    let pin = run(&format!("{entry}Signed-By:\n {}", key.replace('\n', "\r\n ")), "app").succeeded();
    archive.gpg.run(&format!("--output {} --export", archive.path("key.gpg").display()));
    let mut connected = Connected::new(&entry);
    connected.flags = format!("--apt-keyring {}", archive.path("key.gpg").display());
    assert_eq!(connected.run("app").succeeded(), pin);
}

#[test]
fn a_subkey_signs_for_its_primary_key_until_it_is_revoked() {
    let gpg = Gpg::with("", "ed25519 cert never");
    gpg.run(&format!("--quick-add-key {} ed25519 sign never", gpg.fingerprint));
    let archive = signed(gpg, "");
    let pin = run(&archive.stable(), "app").succeeded();
    assert_eq!(suites(&pin)[0]["signed_by"], archive.gpg.fingerprint);
    let edit = format!("{} --command-fd 0 --edit-key {}", archive.gpg.command(), archive.gpg.fingerprint);
    archive.sh(&format!("printf 'key 1\\nrevkey\\ny\\n0\\n\\ny\\nsave\\n' | {edit}"));
    archive.export_key();
    run(&archive.stable(), "app").failed_with("has revoked that subkey");
}

#[test]
fn a_revocation_counts_beside_an_older_copy_of_the_key() {
    let archive = Archive::with(&["app 1 all"]);
    archive.gpg.revoke();
    archive.sh(&format!("{} --armor --export >> key.asc", archive.gpg.command()));
    run(&archive.stable(), "app").failed_with("is revoked");
}

#[test]
fn a_sha1_signature_is_refused() {
    let archive = signed(Gpg::with("", "rsa2048 sign never"), "--digest-algo SHA1");
    run(&archive.stable(), "app").failed_with("weak hash");
}

#[test]
fn an_expired_release_key_or_signature_needs_the_override() {
    let release = Archive::with(&["app 1 all"]);
    release.publish("stable", "Valid-Until: Wed, 01 Jan 2020 00:00:00 UTC\n");
    let signature =
        signed(Gpg::with(IN_2020, "ed25519 sign never"), &format!("{IN_2020} --default-sig-expire 1d"));
    let key = signed(Gpg::with(IN_2020, "ed25519 sign never"), IN_2020);
    key.gpg
        .run(&format!("--faked-system-time 20200102T000000! --quick-set-expire {} 1d", key.gpg.fingerprint));
    key.export_key();
    for archive in [release, signature, key] {
        let mut connected = Connected::new(&archive.stable());
        connected.run("app").failed_with("--apt-allow-expired");
        connected.flags += "--apt-allow-expired";
        assert_eq!(packages(&connected.run("app").succeeded()), set("app 1 all"));
    }
}

#[test]
fn an_altered_index_or_package_is_refused() {
    for file in ["dists/stable/main/binary-amd64/Packages", "pool/stable/main/*.deb"] {
        let archive = Archive::with(&["app 1 all"]);
        archive.sh(&format!("sed -i s/sample/simple/ {file}"));
        run(&archive.stable(), "app").failed_with("hashes to");
    }
}

#[test]
fn a_file_name_cannot_lead_out_of_its_archive() {
    let archive = Archive::with(&["app 1 all; Depends: lib, data", "lib 1 all", "data 1 all", "good 1 all"]);
    archive.sh(
        "sed -i 's|^Filename: .*/lib_|Filename: pool/../../lib_|' dists/stable/main/binary-amd64/Packages",
    );
    archive.release("dists/stable", "");
    let outcome = run(&archive.stable(), "app good");
    outcome.failed_with("is not a path inside its archive");
    assert_eq!(packages(&outcome.pin.unwrap()), set("good 1 all"));
}

#[test]
fn one_unreadable_archive_stops_versions_being_taken_from_the_others() {
    let archive = Archive::with(&["app 1 all"]);
    let outcome = run(&(archive.stable() + &archive.source("security main")), "app");
    assert!(outcome.failed_with("dists/security/InRelease does not exist").pin.is_none());
}

#[test]
fn a_signature_that_has_lost_a_character_is_refused_in_either_form() {
    let archive = Archive::with(&["app 1 all"]);
    archive.gpg.run("--quick-generate-key second@archive.example ed25519 sign never");
    archive.export_key();
    // The second signature starts on the fourth line, and the loss gives it an unknown version. Whether the decoder then
    // takes the checksum's `=` for padding depends on the last byte, so many texts are tried.
    let shortened = |armour: &str| {
        let at = armour.find("SIGNATURE-----\n\n").unwrap() + "SIGNATURE-----\n\n".len() + 3 * 65 + 1;
        [&armour[..at], &armour[at + 1..]].concat().into_bytes()
    };
    let gpg = format!("{} -u archive@archive.example -u second@archive.example", archive.gpg.command());
    for number in 0..24 {
        archive.release("dists/stable", &format!("Label: {number}\n"));
        for (name, how) in [("InRelease", "--clearsign"), ("Release.gpg", "--armor --detach-sign")] {
            let armour = archive.sh(&format!("cd dists/stable; rm InRelease; {gpg} {how} < Release"));
            let path = archive.path("dists/stable").join(name);
            fs::write(&path, &armour).unwrap();
            run(&archive.stable(), "app").succeeded();
            fs::write(&path, shortened(&armour)).unwrap();
            assert!(run(&archive.stable(), "app").failed_with("signature").pin.is_none(), "{armour}");
        }
    }
}

#[test]
fn every_block_of_a_detached_signature_counts() {
    let (archive, theirs) = (Archive::with(&["app 1 all"]), Gpg::new());
    let sign =
        |gpg: &Gpg| archive.sh(&format!("{} --armor --detach-sign < dists/stable/Release", gpg.command()));
    fs::write(archive.path("dists/stable/Release.gpg"), [&theirs, &archive.gpg, &theirs].map(sign).concat())
        .unwrap();
    archive.sh("rm dists/stable/InRelease");
    let pin = run(&archive.stable(), "app").succeeded();
    assert_eq!(suites(&pin)[0]["signed_by"], archive.gpg.fingerprint);
}
