//! Stock git and libgit2 as clients of a served repository.

use std::{io::Read, path::Path};

use flate2::read::GzDecoder;
use stowage::{
    catalog::{Resource, Store},
    git::{Part, Repository, Role},
};

use super::peers::{Mirror, Release, Source, assert_checks_out, git, git_command};
use crate::support::{Answer, Web};

fn repository(releases: &[&Release], support: &[&Release]) -> Repository {
    let roles = [Role::Active].into_iter().chain(std::iter::repeat(Role::Earlier));
    let all = releases.iter().zip(roles).chain(support.iter().map(|release| (release, Role::Support)));
    Repository::new(all.map(|((pin, pack), role)| Part { pin, pack, role }).collect())
}

fn serve(mirror: &Mirror, repository: &Repository, smart: bool) -> Web {
    let (cache, repository) = (mirror.upstream.cache.clone(), repository.clone());
    let typed = |body: Vec<u8>, part| {
        Answer::new(200, body).with("content-type", &format!("application/x-git-upload-pack-{part}"))
    };
    Web::start(move |asked| match asked.path[1..].split('?').next().unwrap() {
        "info/refs" if smart => typed(repository.advertisement(), "advertisement"),
        "git-upload-pack" if smart => {
            let (mut request, mut body) = (Vec::new(), Vec::new());
            if GzDecoder::new(&asked.body[..]).read_to_end(&mut request).is_err() {
                request = asked.body.to_vec();
            }
            repository.upload_pack(&request, &cache, &mut body).unwrap();
            typed(body, "result")
        }
        path => match repository.static_files().get(path) {
            Some(Resource::Blob(blob)) => Answer::new(200, cache.read(*blob).unwrap()),
            Some(Resource::Generated(bytes)) => Answer::new(200, &bytes[..]),
            None => Answer::new(404, ""),
        },
    })
}

/// Serves the tip of `master` as it is now.
fn serve_master(mirror: &Mirror, source: &Source) -> Web {
    serve(mirror, &repository(&[&mirror.release(&source.url, &["master"], None)], &[]), true)
}

fn depth(clone: &Path, tip: &str) -> usize {
    git(clone, "fsck --strict");
    git(clone, &format!("rev-list --count {tip}")).parse().unwrap()
}

#[test]
fn every_release_checks_out_whether_packs_overlap_or_are_deltas() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let old = source.grow(20).remove(19);
    let first = mirror.release(&source.url, &["master"], None);
    let new = source.grow(5).remove(4);
    let second = mirror.release(&source.url, &["master"], None);
    let delta = mirror.release(&source.url, &["master"], Some(&first.0));
    let unchanged = mirror.release(&source.url, &["master"], Some(&delta.0));
    for served in [
        repository(&[&second, &first], &[]),
        repository(&[&first, &second], &[]),
        repository(&[&delta, &first], &[]),
        repository(&[&unchanged], &[&delta, &first]),
    ] {
        served.check(&mirror.upstream.cache).unwrap();
        assert_checks_out(&serve(&mirror, &served, false).url, &[&old, &new]);
        let (web, folder) = (serve(&mirror, &served, true), tempfile::tempdir().unwrap());
        assert_checks_out(&web.url, &[&old, &new]);
        git2::Repository::clone(&web.url, folder.path()).unwrap();
        assert_eq!(depth(folder.path(), &new), 25);
    }
    let error = repository(&[&delta], &[]).check(&mirror.upstream.cache).unwrap_err();
    assert_eq!(error.message, format!("no git pack holds the commit {old}"));
}

#[test]
fn the_active_release_decides_the_names_and_a_lock_cannot_add_lines() {
    let (source, mirror) = (Source::new(), Mirror::new());
    let old = source.grow(1).remove(0);
    source.git("tag -a -m Release v1");
    let mut first = mirror.release(&source.url, &["master", "v1"], None);
    let new = source.grow(1).remove(0);
    let second = mirror.release(&source.url, &["master"], None);
    let listed = |releases: &[&Release]| {
        let web = serve(&mirror, &repository(releases, &[]), true);
        source.git(&format!("ls-remote {}", web.url))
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

#[test]
fn a_fetch_brings_only_what_the_client_lacks() {
    let (source, mirror, folder) = (Source::new(), Mirror::new(), tempfile::tempdir().unwrap());
    source.grow(30);
    let web = serve_master(&mirror, &source);
    let first = &web.url;
    source.grow(2);
    let web = serve_master(&mirror, &source);
    let second = &web.url;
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
    let web = serve_master(&mirror, &source);
    let (url, clone) = (&web.url, &folder.path().join("stock"));
    git(folder.path(), &format!("clone -q --depth 1 {url} stock"));
    assert_eq!(depth(clone, "HEAD"), 1);
    git(clone, "fetch -q --depth 1");
    git(clone, "fetch -q --depth 3");
    assert_eq!(depth(clone, "HEAD"), 3);
    git(clone, &format!("fetch -q --depth 1 origin {}", commits[2]));
    assert_eq!(depth(clone, "FETCH_HEAD"), 1);

    source.grow(2);
    let web = serve_master(&mirror, &source);
    let later = &web.url;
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
    let served = repository(&[&mirror.release(&source.url, &["master"], None)], &[]);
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
    let web = serve(&mirror, &served, true);
    let line = format!("fetch {} {}", web.url, "12".repeat(20));
    let refused = git_command(&source.path(), &line).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("is missing"));
}
