//! The shapes that archives take, and links and servers that misbehave.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    archive::{Archive, sh},
    client::Apt,
    connected::{Connected, packages, run, set, suites},
};
use crate::support::Answer;

const INDEX: &str = "dists/stable/main/binary-amd64/Packages";

#[test]
fn an_index_is_read_in_whichever_listed_form_is_served() {
    let archive = Archive::with(&["app 1 all"]);
    archive.sh(&format!("for tool in gzip xz bzip2 zstd; do $tool -k {INDEX}; done"));
    archive.release("dists/stable", "");
    archive.sh(&format!("mkdir forms; mv {INDEX}* forms"));
    for suffix in ["", ".gz", ".xz", ".bz2", ".zst"] {
        archive.sh(&format!("rm -f {INDEX}*; cp forms/Packages{suffix} {INDEX}{suffix}"));
        assert_eq!(packages(&run(&archive.stable(), "app").succeeded()), set("app 1 all"), "{suffix}");
    }
}

#[test]
fn flat_repositories_work_with_plus_and_tilde_in_their_paths() {
    for (suite, folder) in [("./", "."), ("/", "."), ("$(ARCH)/", "amd64"), ("x+y~z/", "x+y~z")] {
        let archive = Archive::new();
        archive.add("a+b~c", &["g++ 1:4+b1~rc1 amd64; Depends: data", "g++ 9:9 arm64", "data 1 all"]);
        archive.sh(&format!("mkdir -p {folder}; apt-ftparchive packages ./pool > {folder}/Packages"));
        archive.release(folder, &format!("Suite: {folder}\n"));
        let connected = Connected::new(&archive.source(suite));
        let mirror = connected.mirror("g++");
        assert!(
            archive.server.take_log().iter().all(|asked| !asked.path.contains('+')),
            "S3 reads + as a space"
        );
        assert_eq!(
            Apt::with(&mirror.sources).fetches("g++"),
            set("g++ 1:4+b1~rc1 amd64, data 1 all"),
            "{suite}"
        );
    }
}

#[test]
fn an_index_for_all_architectures_is_read_too() {
    let archive = Archive::with(&["app 1 amd64; Depends: data"]);
    archive.add("apart", &["data 1 all"]);
    archive.sh("mkdir dists/stable/main/binary-all; apt-ftparchive packages pool/apart > dists/stable/main/binary-all/Packages");
    archive.release("dists/stable", "Architectures: all amd64\n");
    assert_eq!(packages(&run(&archive.stable(), "app").succeeded()), set("app 1 amd64, data 1 all"));
}

#[test]
fn a_misspelt_component_is_pointed_out() {
    let archive = Archive::with(&["app 1 all"]);
    assert!(run(&archive.source("stable main contirb"), "app").warnings.contains("has no component contirb"));
}

#[test]
fn an_index_is_fetched_by_its_hash_where_that_is_offered() {
    let archive = Archive::with(&["app 1 all"]);
    archive.publish("stable", "Acquire-By-Hash: yes\n");
    archive.sh("cd dists/stable/main/binary-amd64; mkdir -p by-hash/SHA256
                cp Packages by-hash/SHA256/$(sha256sum Packages | cut -c-64); echo newer > Packages");
    assert_eq!(packages(&run(&archive.stable(), "app").succeeded()), set("app 1 all"));
}

#[test]
fn an_archive_that_changes_in_the_middle_of_a_run_is_read_again() {
    let archive = Archive::with(&["app 1 all"]);
    archive.sh("cp -r dists before");
    archive.add("stable/main", &["app 2 all"]).publish("stable", "");
    archive.sh("mv dists after; mv before dists");
    let mut root = Some(archive.path(""));
    let (_front, sources) = archive.behind(move |asked, answer| {
        if let Some(root) = root.take_if(|_| asked.is("GET", "InRelease")) {
            sh(&root, "rm -r dists; mv after dists");
        }
        answer
    });
    assert_eq!(packages(&run(&sources, "app").succeeded()), set("app 2 all"));
}

#[test]
fn an_unchanged_archive_costs_one_head_and_offline_costs_nothing() {
    let archive = Archive::with(&["app 1 all"]);
    let mut connected = Connected::new(&archive.stable());
    let pin = connected.run("app").succeeded();
    archive.server.take_log();
    assert_eq!(connected.run("app").succeeded(), pin);
    assert!(matches!(&archive.server.take_log()[..], [only] if only.is("HEAD", "/InRelease")));
    connected.flags += "--offline";
    connected.run("nothing").failed_with("no archive has");
    assert_eq!(connected.run("app").succeeded(), pin);
    assert!(archive.server.take_log().is_empty());
}

#[test]
fn errors_cuts_and_flipped_bits_end_in_the_same_pin() {
    let archive = Archive::with(&["app 1 all; Depends: lib", "lib 1 amd64"]);
    let mut dice = StdRng::seed_from_u64(3);
    let (_front, sources) = archive.behind(move |_, mut answer| {
        let at = dice.random_range(0..answer.body.len().max(1));
        match dice.random_range(0..10) {
            0 => return Answer::new(503, ""),
            1 => return answer.cut_after(at),
            2 => answer.body.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1),
            _ => {}
        }
        answer
    });
    let clean = run(&archive.stable(), "app").succeeded();
    for _ in 0..20 {
        let pin = run(&sources, "app").succeeded();
        assert_eq!(suites(&pin), suites(&clean));
    }
}
