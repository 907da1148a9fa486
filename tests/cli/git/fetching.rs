//! Resolving references, and what that costs.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    sync::atomic::{AtomicU32, Ordering},
};

use stowage::source::git;

use super::peers::{Mirror, Source, needs};
use crate::support::{Answer, block_on};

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
        let (pin, _) = Mirror::new().release(&source.url, &[reference], None);
        let found = &pin.references[reference];
        assert_eq!((&found.commit, found.name.as_deref()), (&commits[number], name), "{reference}");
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
        let pin = mirror.resolve(&source.url, &[&commits[2], &gone, "main", "*"]);
        assert_eq!(Vec::from_iter(pin.references.keys()), [&commits[2]]);
        let failures = mirror.failures();
        assert!(failures.contains(&format!("leads to the commit {gone}")), "{failures}");
        assert!(failures.contains("no branch, tag or ref named \"main\""), "{failures}");
        assert_eq!(failures.lines().count(), 3);
    }
}

#[test]
fn a_commit_that_no_ref_leads_to_is_fetched_by_id_where_the_server_allows_it() {
    let source = Source::new();
    let commits = source.grow(2);
    source.git("reset -q --hard HEAD~");
    source.git("config uploadpack.allowAnySHA1InWant true");
    let pin = Mirror::new().resolve(&source.url, &[&commits[1], &"12".repeat(20)]);
    assert_eq!(Vec::from_iter(pin.references.keys()), [&commits[1]]);
}

#[test]
fn later_nights_fetch_only_what_changed() {
    let source = Source::new();
    let commits = source.grow(40);
    let (mirror, by_id) = (Mirror::new(), [&commits[3][..], &commits[4][..9]]);
    let first = mirror.release(&source.url, &["master"], None);
    let whole = source.answers().pop().unwrap();
    mirror.release(&source.url, &by_id, None);
    source.answers();

    mirror.release(&source.url, &by_id, None);
    assert_eq!(source.answers().len(), 0);
    assert_eq!(mirror.release(&source.url, &["master"], None), first);
    assert_eq!(source.answers().len(), 1);

    let tip = source.grow(1).remove(0);
    let (pin, _) = mirror.release(&source.url, &["master"], None);
    assert_eq!(pin.references["master"].commit, tip);
    assert!(source.answers().pop().unwrap() < whole / 3);
}

#[test]
fn a_lock_holds_when_its_branch_has_moved_and_needs_no_network_twice() {
    let source = Source::new();
    source.grow(2);
    let locked = Mirror::new().resolve(&source.url, &["master"]);
    source.grow(2);
    let (mut mirror, needs) = (Mirror::new(), needs(&source.url, &["master", "other"]));
    for offline in [false, true] {
        mirror = mirror.again(offline);
        assert_eq!(
            block_on(git::resolve(&mirror.upstream, &source.url, &needs, Some(&locked), false)),
            locked
        );
        assert!(mirror.failures().ends_with("@other: it is not in the lock\n"));
    }
}

#[test]
fn offline_a_branch_means_what_it_last_meant() {
    let source = Source::new();
    source.grow(1);
    let mirror = Mirror::new();
    let online = mirror.resolve(&source.url, &["master"]);
    source.answers();
    let mirror = mirror.again(true);
    assert_eq!(mirror.resolve(&source.url, &["master", "v2"]), online);
    assert!(mirror.failures().contains("--offline"));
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
    let troubled = Mirror::new().release(&source.url, &["master"], None);
    assert_eq!(source.answers().len(), 7);
    assert_eq!(troubled, Mirror::new().release(&source.url, &["master"], None));
}

#[test]
fn a_cache_heals_whichever_of_its_files_is_flipped_emptied_or_gone() {
    let source = Source::new();
    let commits = source.grow(3);
    let expected = Mirror::new().release(&source.url, &["master"], None);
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
            mirror.resolve(&source.url, &["master"]);
            source.git(&format!("update-ref refs/heads/master {}", commits[2]));
            let files = walkdir::WalkDir::new(mirror.upstream.cache.git_folder(&source.url)).into_iter();
            let mut files = files.map(|entry| entry.unwrap().into_path());
            let path = files.find(|path| path.is_file() && path.to_string_lossy().ends_with(name)).unwrap();
            let harmed = harm(fs::read(&path).unwrap());
            fs::remove_file(&path).unwrap();
            harmed.into_iter().for_each(|bytes| fs::write(&path, bytes).unwrap());
            assert_eq!(mirror.again(false).release(&source.url, &["master"], None), expected, "{name}");
        }
    }
}

#[test]
fn runs_that_share_a_cache_fetch_a_repository_once() {
    let source = Source::new();
    let (commits, mirror) = (source.grow(3), Mirror::new());
    let references = [&commits[2][..]];
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| mirror.release(&source.url, &references, None));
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
        let mirror = Mirror::new();
        mirror.resolve(&location, &["master"]);
        let failures = mirror.failures();
        assert!(failures.contains(cause), "{failures}");
    }
}
