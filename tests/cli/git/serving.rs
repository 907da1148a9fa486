//! Stock git and libgit2 as clients of a served repository.

use std::path::Path;

use super::peers::{Mirror, Release, Source, assert_checks_out, git, git_command, served_path};
use crate::support::{Asked, Home, Served, Web};

/// A site behind `stowage serve`.
struct Site {
    /// The repository's address.
    url: String,
    _served: Served,
    home: Home,
}

/// Loads the releases in order, so that the last is the active one.
fn serve(source: &Source, releases: &[&Release]) -> Site {
    let home = Home::new();
    for release in releases {
        home.ok(&format!("stowage load {} --into site", release.bundle));
    }
    let served = home.serve("site");
    Site { url: format!("{}/{}", served.url, served_path(&source.url)), _served: served, home }
}

/// Serves the tip of `master` as it is now.
fn serve_master(mirror: &Mirror, source: &Source) -> Site {
    serve(source, &[&mirror.release(&source.url, &["master"], &[])])
}

fn depth(clone: &Path, tip: &str) -> usize {
    git(clone, "fsck --strict");
    git(clone, &format!("rev-list --count {tip}")).parse().unwrap()
}

#[test]
fn every_release_checks_out_whether_packs_overlap_or_are_deltas() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let old = source.grow(20).remove(19);
    let first = mirror.release(&source.url, &["master"], &[]);
    let new = source.grow(5).remove(4);
    let second = mirror.release(&source.url, &["master"], &[]);
    let delta = mirror.release(&source.url, &["master"], &[&first]);
    let unchanged = mirror.release(&source.url, &["master"], &[&first, &delta]);
    let pruned = serve(&source, &[&first, &delta, &unchanged]);
    pruned.home.ok("stowage prune site --keep 1 --yes");
    for site in [
        serve(&source, &[&first, &second]),
        serve(&source, &[&second, &first]),
        serve(&source, &[&first, &delta]),
        pruned,
    ] {
        site.home.ok("stowage verify site");
        let plain = Web::folder(site.home.path("site/public"));
        assert_checks_out(&format!("{}/{}", plain.url, served_path(&source.url)), &[&old, &new]);
        assert_checks_out(&site.url, &[&old, &new]);
        git2::Repository::clone(&site.url, site.home.path("clone")).unwrap();
        assert_eq!(depth(&site.home.path("clone"), &new), 25);
    }
    mirror.home.run(&format!("stowage load {} --into empty", delta.bundle)).exits(1).says("is a delta on");
}

#[test]
fn the_active_release_decides_the_names_and_a_lock_cannot_add_lines() {
    let (source, mut mirror) = (Source::new(), Mirror::new());
    let old = source.grow(1).remove(0);
    source.git("tag -a -m Release v1");
    let first = mirror.release(&source.url, &["master", "v1"], &[]);
    let new = source.grow(1).remove(0);
    let second = mirror.release(&source.url, &["master"], &[]);
    let listed = |releases: &[&Release]| {
        let site = serve(&source, releases);
        source.git(&format!("ls-remote {}", site.url))
    };
    let refs = listed(&[&second, &first]);
    let pinned = format!("{new}\trefs/heads/pinned-{new}");
    for line in
        [format!("{old}\tHEAD"), format!("{old}\trefs/heads/master"), format!("{old}\trefs/tags/v1"), pinned]
    {
        assert!(refs.contains(&line), "{refs}");
    }
    let lock = mirror.home.lock_in(&first.bundle).to_string();
    mirror.home.write("edited.lock", lock.replace("refs/tags/v1", r"refs/../../x\nmore"));
    mirror.flags += "--lock edited.lock";
    assert_eq!(listed(&[&mirror.release(&source.url, &["master", "v1"], &[])]).lines().count(), 3);
}

#[test]
fn a_fetch_brings_only_what_the_client_lacks() {
    let (source, mirror, folder) = (Source::new(), Mirror::new(), tempfile::tempdir().unwrap());
    source.grow(30);
    let site = serve_master(&mirror, &source);
    let first = &site.url;
    source.grow(2);
    let site = serve_master(&mirror, &source);
    let second = &site.url;
    let (stock, library) = (folder.path().join("stock"), folder.path().join("library"));
    git(folder.path(), &format!("clone -q {first} stock"));
    let clone = git2::Repository::clone(first, &library).unwrap();
    // Commits of the client's own make it offer several rounds.
    for path in [&stock, &library].repeat(40) {
        git(path, "commit -q --allow-empty -m Local");
    }
    for _ in 0..2 {
        git(&stock, &format!("-c fetch.unpackLimit=1 fetch -q {second} master:new"));
        assert!(git(&stock, "count-objects -v").contains("in-pack: 192"));
    }
    let mut remote = clone.remote_anonymous(second).unwrap();
    remote.fetch(&["refs/heads/master:refs/heads/new"], None, None).unwrap();
    assert_eq!(remote.stats().total_objects(), 12);
    assert_eq!((depth(&stock, "new"), depth(&library, "new")), (32, 32));
}

#[test]
fn shallow_clones_can_be_made_updated_and_deepened() {
    let (source, mirror, folder) = (Source::new(), Mirror::new(), tempfile::tempdir().unwrap());
    let commits = source.grow(10);
    let site = serve_master(&mirror, &source);
    let (url, clone) = (&site.url, &folder.path().join("stock"));
    git(folder.path(), &format!("clone -q --depth 1 {url} stock"));
    assert_eq!(depth(clone, "HEAD"), 1);
    git(clone, "fetch -q --depth 1");
    git(clone, "fetch -q --depth 3");
    assert_eq!(depth(clone, "HEAD"), 3);
    git(clone, &format!("fetch -q --depth 1 origin {}", commits[2]));
    assert_eq!(depth(clone, "FETCH_HEAD"), 1);

    source.grow(2);
    let site = serve_master(&mirror, &source);
    let later = &site.url;
    git(clone, &format!("fetch -q {later} master"));
    assert_eq!(depth(clone, "FETCH_HEAD"), 5);
    git(clone, &format!("fetch -q --unshallow {later} master"));
    assert_eq!(depth(clone, "FETCH_HEAD"), 12);

    let shallow = |depth| {
        let mut options = git2::FetchOptions::new();
        options.depth(depth);
        options
    };
    let path = folder.path().join("library");
    let library = git2::build::RepoBuilder::new().fetch_options(shallow(1)).clone(url, &path).unwrap();
    assert_eq!(depth(&path, "HEAD"), 1);
    let mut remote = library.remote_anonymous(later).unwrap();
    remote.fetch(&["refs/heads/master:refs/heads/new"], Some(&mut shallow(4)), None).unwrap();
    assert_eq!(depth(&path, "new"), 4);
}

#[test]
fn plain_clients_get_a_plain_pack_and_bad_requests_a_reason() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let tip = source.grow(8).remove(7);
    let site = serve_master(&mirror, &source);
    let ask = |request: &str| {
        let asked = Asked { body: request.to_owned().into(), ..Asked::new("POST", "/git-upload-pack") };
        let answer = asked.send(&site.url);
        assert_eq!((answer.status, answer.cut), (200, None));
        answer.body
    };
    let request = format!("0032want {tip}\n00000009done\n");
    std::fs::write(source.path().join("a.pack"), ask(&request).strip_prefix(b"0008NAK\n").unwrap()).unwrap();
    source.git("index-pack --strict a.pack");
    for length in 1..request.len() {
        let reply = ask(&request[..length]);
        assert!(reply.is_empty() || reply[4..].starts_with(b"ERR "), "{length}");
    }
    let line = format!("fetch {} {}", site.url, "12".repeat(20));
    let refused = git_command(&source.path(), &line).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("is missing"));
}
