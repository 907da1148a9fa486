//! Stock git and libgit2 as clients of a served repository.

use std::path::Path;

use stowage::{
    catalog::{GitPack, Resource, Store},
    git::Repository,
    lock::GitPin,
};

use super::peers::{Mirror, Release, Source, answer, git, git_command, web_server};

fn repository(releases: &[&Release], support: &[&Release]) -> Repository {
    fn pairs<'a>(releases: &[&'a Release]) -> Vec<(&'a GitPin, &'a GitPack)> {
        releases.iter().map(|(pin, pack)| (pin, pack)).collect()
    }
    Repository::new(&pairs(releases), &pairs(support))
}

fn serve(mirror: &Mirror, repository: &Repository, smart: bool) -> String {
    let (cache, repository) = (mirror.upstream.cache.clone(), repository.clone());
    let content_type = |part: &str| format!("Content-Type: application/x-git-upload-pack-{part}");
    web_server(move |asked| match asked.target[1..].split('?').next().unwrap() {
        "info/refs" if smart => answer("200 OK", &content_type("advertisement"), &repository.advertisement()),
        "git-upload-pack" if smart => {
            let mut body = Vec::new();
            repository.upload_pack(&asked.body, &cache, &mut body).unwrap();
            answer("200 OK", &content_type("result"), &body)
        }
        path => match repository.static_files().get(path) {
            Some(Resource::Blob(blob)) => answer("200 OK", "Server: static", &cache.read(*blob).unwrap()),
            Some(Resource::Generated(bytes)) => answer("200 OK", "Server: static", bytes),
            None => answer("404 Not Found", "Server: static", b""),
        },
    })
}

/// The steps that Armada takes, for each commit.
fn assert_checks_out(url: &str, commits: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    git(folder.path(), &format!("clone -q {url} ."));
    for commit in commits {
        git(folder.path(), &format!("fetch -q origin {commit}"));
        git(folder.path(), "checkout -q FETCH_HEAD");
        assert_eq!(git(folder.path(), "rev-parse HEAD"), *commit);
    }
    git(folder.path(), "fsck --strict");
}

fn depth(clone: &Path, tip: &str) -> usize {
    git(clone, "fsck --strict");
    git(clone, &format!("rev-list --count {tip}")).parse().unwrap()
}

#[tokio::test]
async fn every_release_checks_out_whether_packs_overlap_or_are_deltas() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let old = source.grow(20).remove(19);
    let first = mirror.release(&source.url, &["master"], None).await;
    let new = source.grow(5).remove(4);
    let second = mirror.release(&source.url, &["master"], None).await;
    let delta = mirror.release(&source.url, &["master"], Some(&first.0)).await;
    let unchanged = mirror.release(&source.url, &["master"], Some(&delta.0)).await;
    for served in [
        repository(&[&second, &first], &[]),
        repository(&[&first, &second], &[]),
        repository(&[&delta, &first], &[]),
        repository(&[&unchanged], &[&delta, &first]),
    ] {
        served.check(&mirror.upstream.cache).unwrap();
        assert_checks_out(&serve(&mirror, &served, false), &[&old, &new]);
        let (url, folder) = (serve(&mirror, &served, true), tempfile::tempdir().unwrap());
        assert_checks_out(&url, &[&old, &new]);
        git2::Repository::clone(&url, folder.path()).unwrap();
        assert_eq!(depth(folder.path(), &new), 25);
    }
    let error = repository(&[&delta], &[]).check(&mirror.upstream.cache).unwrap_err();
    assert_eq!(error.message, format!("no git pack holds the commit {old}"));
}

#[tokio::test]
async fn the_active_release_decides_the_names_and_a_lock_cannot_add_lines() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let old = source.grow(1).remove(0);
    source.git("tag -a -m Release v1");
    let mut first = mirror.release(&source.url, &["master", "v1"], None).await;
    let new = source.grow(1).remove(0);
    let second = mirror.release(&source.url, &["master"], None).await;
    let listed = |releases: &[&Release]| {
        git(&source.path(), &format!("ls-remote {}", serve(&mirror, &repository(releases, &[]), true)))
    };
    let refs = listed(&[&first, &second]);
    let pinned = format!("{new}\trefs/heads/pinned-{new}");
    for line in
        [format!("{old}\tHEAD"), format!("{old}\trefs/heads/master"), format!("{old}\trefs/tags/v1"), pinned]
    {
        assert!(refs.contains(&line), "{refs}");
    }
    first.0.references.get_mut("v1").unwrap().name = Some("refs/../../x\nmore".to_owned());
    assert_eq!(listed(&[&first]).lines().count(), 3);
}

#[tokio::test]
async fn a_fetch_brings_only_what_the_client_lacks() {
    let (source, mirror, folder) = (Source::new(), Mirror::new(), tempfile::tempdir().unwrap());
    source.grow(30);
    let first =
        serve(&mirror, &repository(&[&mirror.release(&source.url, &["master"], None).await], &[]), true);
    source.grow(2);
    let second =
        serve(&mirror, &repository(&[&mirror.release(&source.url, &["master"], None).await], &[]), true);
    let (stock, library) = (folder.path().join("stock"), folder.path().join("library"));
    git(folder.path(), &format!("clone -q {first} stock"));
    let clone = git2::Repository::clone(&first, &library).unwrap();
    // Commits of the client's own make it offer several rounds.
    for path in [&stock, &library].repeat(40) {
        git(path, "commit -q --allow-empty -m Local");
    }
    for _ in 0..2 {
        git(&stock, &format!("-c fetch.unpackLimit=1 fetch -q {second} master:new"));
        assert!(git(&stock, "count-objects -v").contains("in-pack: 192"));
    }
    let mut remote = clone.remote_anonymous(&second).unwrap();
    remote.fetch(&["refs/heads/master:refs/heads/new"], None, None).unwrap();
    assert_eq!(remote.stats().total_objects(), 12);
    assert_eq!((depth(&stock, "new"), depth(&library, "new")), (32, 32));
}

#[tokio::test]
async fn shallow_clones_can_be_made_updated_and_deepened() {
    let (source, mirror, folder) = (Source::new(), Mirror::new(), tempfile::tempdir().unwrap());
    let commits = source.grow(10);
    let release = mirror.release(&source.url, &["master"], None).await;
    let (url, clone) = (serve(&mirror, &repository(&[&release], &[]), true), &folder.path().join("stock"));
    git(folder.path(), &format!("clone -q --depth 1 {url} stock"));
    assert_eq!(depth(clone, "HEAD"), 1);
    git(clone, "fetch -q --depth 1");
    git(clone, "fetch -q --depth 3");
    assert_eq!(depth(clone, "HEAD"), 3);
    git(clone, &format!("fetch -q --depth 1 origin {}", commits[2]));
    assert_eq!(depth(clone, "FETCH_HEAD"), 1);

    source.grow(2);
    let later =
        serve(&mirror, &repository(&[&mirror.release(&source.url, &["master"], None).await], &[]), true);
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
    let library = git2::build::RepoBuilder::new().fetch_options(shallow(1)).clone(&url, &path).unwrap();
    assert_eq!(depth(&path, "HEAD"), 1);
    let mut remote = library.remote_anonymous(&later).unwrap();
    remote.fetch(&["refs/heads/master:refs/heads/new"], Some(&mut shallow(4)), None).unwrap();
    assert_eq!(depth(&path, "new"), 4);
}

#[tokio::test]
async fn plain_clients_get_a_plain_pack_and_bad_requests_a_reason() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let tip = source.grow(8).remove(7);
    let served = repository(&[&mirror.release(&source.url, &["master"], None).await], &[]);
    let ask = |request: &str| {
        let mut out = Vec::new();
        served.upload_pack(request.as_bytes(), &mirror.upstream.cache, &mut out).unwrap();
        out
    };
    let request = format!("0032want {tip}\n00000009done\n");
    std::fs::write(source.path().join("a.pack"), ask(&request).strip_prefix(b"0008NAK\n").unwrap()).unwrap();
    source.git("index-pack --strict a.pack");
    for length in 1..request.len() {
        let reply = ask(&request[..length]);
        assert!(reply.is_empty() || reply[4..].starts_with(b"ERR "), "{length}");
    }
    let line = format!("fetch {} {}", serve(&mirror, &served, true), "12".repeat(20));
    let refused = git_command(&source.path(), &line).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("is missing"));
}
