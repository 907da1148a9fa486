//! Resolving references, and what that costs.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::json;

use super::peers::{Mirror, Source};
use crate::support::{Answer, Home};

#[test]
fn every_form_of_reference_is_pinned_to_its_commit() {
    let source = Source::new();
    let commits = source.grow(6);
    source.git(&format!("tag light {}", commits[0]));
    source.git(&format!("tag -a -m Release v1 {}", commits[1]));
    source.git(&format!("branch cafe {}", commits[2]));
    source.git(&format!("update-ref refs/changes/34/1234/5 {}", commits[3]));
    fs::write(source.path().join(OsStr::from_bytes(b".git/refs/heads/caf\xe9")), &commits[0]).unwrap();
    let (upper, tag_object) = (commits[4].to_uppercase(), source.git("rev-parse v1"));
    let cases = [
        ("light", 0, Some("refs/tags/light")),
        ("v1", 1, Some("refs/tags/v1")),
        (&tag_object, 1, None),
        ("cafe", 2, Some("refs/heads/cafe")),
        ("refs/changes/34/1234/5", 3, Some("refs/changes/34/1234/5")),
        (&commits[4][..8], 4, None),
        (&upper, 4, None),
        ("HEAD", 5, Some("refs/heads/master")),
    ];
    for (reference, number, name) in cases {
        let found = &Mirror::new().release(&source.url, &[reference], &[]).pins[reference];
        assert_eq!(found["commit"], commits[number], "{reference}");
        assert_eq!(found["name"].as_str(), name, "{reference}");
    }
}

#[test]
fn a_commit_under_a_change_ref_is_found_and_bad_references_fail_alone() {
    let source = Source::new();
    let commits = source.grow(4);
    source.git("update-ref refs/changes/01/1/1 HEAD");
    source.git(&format!("reset -q --hard {}", commits[0]));
    for by_id in [false, true] {
        source.git(&format!("config uploadpack.allowReachableSHA1InWant {by_id}"));
        let (mirror, gone) = (Mirror::new(), "12".repeat(20));
        let run = mirror.lock(&source.url, &[&commits[2], &gone, "main"]).exits(3);
        assert_eq!(mirror.pins(&source.url), json!({ &commits[2]: { "commit": commits[2] } }));
        assert_eq!(run.stderr.matches("error: ").count(), 2, "{run:?}");
        run.says(&format!("leads to the commit {gone}")).says("no branch, tag or ref named \"main\"");
    }
    Mirror::new().lock(&source.url, &["*"]).exits(2).says("is not a git reference");
}

#[test]
fn a_commit_that_no_ref_leads_to_is_fetched_by_id_where_the_server_allows_it() {
    let source = Source::new();
    let commits = source.grow(2);
    source.git("reset -q --hard HEAD~");
    source.git("config uploadpack.allowAnySHA1InWant true");
    let mirror = Mirror::new();
    mirror.lock(&source.url, &[&commits[1], &"12".repeat(20)]).exits(3);
    assert_eq!(mirror.pins(&source.url), json!({ &commits[1]: { "commit": commits[1] } }));
}

#[test]
fn later_nights_fetch_only_what_changed() {
    let source = Source::new();
    let commits = source.grow(40);
    let (mirror, by_id) = (Mirror::new(), [&commits[3][..], &commits[4][..9]]);
    let first = mirror.release(&source.url, &["master"], &[]);
    let whole = source.answers().pop().unwrap();
    mirror.release(&source.url, &by_id, &[]);
    source.answers();

    mirror.release(&source.url, &by_id, &[]);
    assert_eq!(source.answers().len(), 0);
    assert_eq!(mirror.release(&source.url, &["master"], &[]), first);
    assert_eq!(source.answers().len(), 1);

    let tip = source.grow(1).remove(0);
    assert_eq!(mirror.release(&source.url, &["master"], &[]).pins["master"]["commit"], tip);
    assert!(source.answers().pop().unwrap() < whole / 3);
}

#[test]
fn a_lock_holds_when_its_branch_has_moved_and_needs_no_network_twice() {
    let (source, locked) = (Source::new(), Mirror::new());
    source.grow(2);
    locked.lock(&source.url, &["master"]).exits(0);
    source.grow(2);
    let mut mirror = Mirror::with(&format!("--lock {}", locked.home.path("stowage.lock").display()));
    for flag in ["", " --offline"] {
        mirror.flags += flag;
        assert_eq!(mirror.release(&source.url, &["master"], &[]).pins, locked.pins(&source.url));
        mirror
            .run("bundle", &source.url, &["master", "other"])
            .exits(2)
            .says("@other: it is not in the lock");
    }
}

#[test]
fn offline_a_branch_means_what_it_last_meant() {
    let (source, mut mirror) = (Source::new(), Mirror::new());
    source.grow(1);
    mirror.lock(&source.url, &["master"]).exits(0);
    let online = mirror.pins(&source.url);
    source.answers();
    mirror.flags += "--offline";
    mirror.lock(&source.url, &["master", "v2"]).exits(3).says("--offline");
    assert_eq!(mirror.pins(&source.url), online);
    assert_eq!(source.answers().len(), 0);
}

#[test]
fn refusals_cuts_and_flipped_bits_are_retried() {
    let count = AtomicU32::new(1);
    let source = Source::behind(move |_, mut answer| {
        let middle = answer.body.len() * 2 / 3;
        match count.fetch_add(1, Ordering::SeqCst) {
            1 | 4 => answer = Answer::new(503, ""),
            2 | 5 => answer = answer.cut_after(middle),
            6 => answer.body[middle] ^= 1,
            _ => {}
        }
        answer
    });
    source.grow(20);
    let troubled = Mirror::new().release(&source.url, &["master"], &[]);
    assert_eq!(source.answers().len(), 7);
    assert_eq!(troubled, Mirror::new().release(&source.url, &["master"], &[]));
}

#[test]
fn a_cache_heals_whichever_of_its_files_is_flipped_emptied_or_gone() {
    let source = Source::new();
    let commits = source.grow(3);
    let expected = Mirror::new().release(&source.url, &["master"], &[]);
    type Harm = fn(Vec<u8>) -> Option<Vec<u8>>;
    let harms: [Harm; 3] = [
        |mut bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 0x41;
            Some(bytes)
        },
        |_| Some(Vec::new()),
        |_| None,
    ];
    for name in ["pack", "idx", "packed-refs", "HEAD", "config"] {
        for harm in harms {
            let mirror = Mirror::new();
            source.git(&format!("update-ref refs/heads/master {}", commits[1]));
            mirror.lock(&source.url, &["master"]).exits(0);
            source.git(&format!("update-ref refs/heads/master {}", commits[2]));
            let files = walkdir::WalkDir::new(mirror.home.path(".cache/stowage/git")).into_iter();
            let mut files = files.map(|entry| entry.unwrap().into_path());
            let path = files.find(|path| path.is_file() && path.to_string_lossy().ends_with(name)).unwrap();
            let harmed = harm(fs::read(&path).unwrap());
            fs::remove_file(&path).unwrap();
            harmed.into_iter().for_each(|bytes| fs::write(&path, bytes).unwrap());
            assert_eq!(mirror.release(&source.url, &["master"], &[]), expected, "{name}");
        }
    }
}

#[test]
fn runs_that_share_a_cache_fetch_a_repository_once() {
    let (source, shared) = (Source::new(), Home::new());
    let commits = source.grow(3);
    let flags = format!("--cache {}", shared.path("cache").display());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| Mirror::with(&flags).release(&source.url, &[&commits[2]], &[]));
        }
    });
    assert_eq!(source.answers().len(), 2);
}

#[test]
fn what_is_no_usable_repository_is_named_as_such() {
    let (empty, page) = (Source::new(), Source::behind(|_, _| Answer::new(200, "<p>")));
    empty.git("init -q --object-format=sha256 ../long");
    for (location, cause) in [
        (empty.url.clone(), "no branch, tag or ref"),
        (empty.url.clone() + "-typo", "does not exist"),
        (empty.url.replace("charts", "long"), "SHA-256"),
        (page.url.clone(), "does not answer as a git server"),
    ] {
        Mirror::new().lock(&location, &["master"]).exits(1).says(cause);
    }
}
