//! Whole repositories, with git as the judge.

use crate::{
    git::peers::{Source, git, served_path},
    support::{Home, Web, versions},
};

/// Two branches, of which the default is neither `main` nor `master`, and every kind of tag.
fn repository() -> Source {
    let source = Source::new();
    source.grow(20);
    for line in [
        "tag -a v1.0.0 -m First",
        "tag light",
        "tag -a nested -m Nested v1.0.0",
        "tag -a tree -m Tree HEAD~3^{tree}",
        "checkout -q -b release/2",
    ] {
        source.git(line);
    }
    source.grow(2);
    source.git("tag -a v2.0.0 -m Second");
    let key = source.git("hash-object -w .git/HEAD");
    source.git(&format!("tag -a key -m Key {key}"));
    source
}

/// All that a fresh clone has.
fn cloned(url: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    git(folder.path(), &format!("clone -q {url} ."));
    ["fsck --strict --no-dangling", "show-ref --head -d", "symbolic-ref HEAD", "rev-list --all --objects"]
        .map(|line| git(folder.path(), line))
        .join("\n")
}

fn name(home: &Home, source: &Source, refs: &str) {
    home.write("stowage.yaml", format!("stowage: 1\ngit:\n  - url: {}\n    {refs}\n", source.url));
}

#[test]
fn a_clone_from_the_mirror_equals_one_from_upstream_night_after_night() {
    let (source, home) = (repository(), Home::new());
    name(&home, &source, "");
    home.ok("stowage bundle stowage.yaml -o one.tar.zst");
    assert!(home.root_of("one.tar.zst")["features"].to_string().contains("git-refs"));
    let first = home.serve("one.tar.zst");
    assert_eq!(cloned(&format!("{}/{}", first.url, served_path(&source.url))), cloned(&source.url));
    home.ok("stowage load one.tar.zst --into site");
    let served = home.serve("site");
    let url = format!("{}/{}", served.url, served_path(&source.url));
    home.ok(&format!("git clone -q {url} work"));

    source.grow(1);
    for line in
        ["tag -a v2.1.0 -m Third", "tag -a late -m Late HEAD~9", "tag -d light", "branch -m master old"]
    {
        source.git(line);
    }
    home.ok("stowage bundle stowage.yaml -o two.tar.zst --since one.tar.zst");
    // One commit with three trees and two files, and two tags.
    let pack =
        home.blob_in("two.tar.zst", &home.root_of("two.tar.zst")["contents"]["git"][&source.url]["pack"]);
    assert_eq!(pack[8..12], 8_u32.to_be_bytes());
    home.ok("stowage load two.tar.zst --into site");
    home.ok("stowage prune site --keep 1 --yes");
    home.ok("stowage verify site");
    let (served, plain) = (home.serve("site"), Web::folder(home.path("site/public")));
    for root in [&served.url, &plain.url, &home.path("site/public").display().to_string()] {
        assert_eq!(cloned(&format!("{root}/{}", served_path(&source.url))), cloned(&source.url), "{root}");
    }
    let url = format!("{}/{}", served.url, served_path(&source.url));
    home.sh(&format!(
        "cd work; git remote set-url origin {url}; git fetch -q; git cat-file tag late; git fsck --strict"
    ))
    .says("Late");
    home.sh(&format!("git clone -q --depth 1 -b v2.1.0 {url} shallow; git -C shallow cat-file tag v2.1.0"))
        .says("Third");
    home.ok("stowage check site two");
    home.ok("stowage rewrite site two -o again --registry http://10.0.0.5:5000");
    assert!(home.read("again/stowage.yaml").contains("url: http://10.0.0.5:5000/git/"));
}

#[test]
fn names_and_globs_take_only_their_refs() {
    let (source, home) = (repository(), Home::new());
    for (refs, expected) in [
        ("[master, 'v1.*']", "HEAD refs/heads/master refs/tags/v1.0.0 refs/tags/v1.0.0^{}"),
        ("['v2*']", "refs/tags/v2.0.0 refs/tags/v2.0.0^{}"),
        ("['refs/heads/*']", "HEAD refs/heads/master refs/heads/release/2"),
    ] {
        name(&home, &source, &format!("refs: {refs}"));
        home.ok("stowage bundle stowage.yaml -o site.tar.zst");
        let served = home.serve("site.tar.zst");
        let url = format!("{}/{}", served.url, served_path(&source.url));
        let listed = home.ok(&format!("git ls-remote {url}")).stdout;
        assert_eq!(Vec::from_iter(listed.lines().map(|line| &line[41..])).join(" "), expected);
        home.sh(&format!("rm -rf all; git clone -q --mirror {url} all; git -C all fsck --strict"));
    }
    name(&home, &source, "");
    home.run("stowage check site.tar.zst stowage.yaml --node-mirrors").exits(1).says("lacks");
    name(&home, &source, "refs: [master]");
    home.ok("stowage check site.tar.zst stowage.yaml --node-mirrors");
    name(&home, &source, "refs: ['v9.*']");
    home.run("stowage lock stowage.yaml").exits(1).says("no branch or tag that matches");
    name(&home, &source, "refs: ['a b']");
    home.run("stowage plan stowage.yaml").exits(2).says("not a name or a glob");
}

#[test]
fn a_lock_gives_the_same_bundle_after_upstream_has_moved_and_so_does_offline() {
    let (source, home) = (repository(), Home::new());
    name(&home, &source, "");
    home.ok("stowage lock stowage.yaml");
    home.ok("stowage bundle stowage.yaml -o first.tar.zst");
    source.grow(2);
    source.git("tag -a v3.0.0 -m Later");
    home.ok("stowage bundle stowage.yaml -o offline.tar.zst --offline");
    home.ok("stowage bundle stowage.yaml -o locked.tar.zst --lock stowage.lock --cache fresh");
    home.sh("cmp first.tar.zst locked.tar.zst; cmp first.tar.zst offline.tar.zst");
}

#[test]
fn a_repository_that_is_no_chart_does_not_stop_discovery() {
    let (source, home) = (repository(), Home::new());
    name(&home, &source, "");
    let chart = format!("{{type: git, location: '{}', reference: master, subpath: .}}", source.url);
    home.write("versions.yaml", versions(&format!("  charts:\n    config: {chart}\n")));
    home.ok("stowage bundle stowage.yaml versions.yaml --discover -o site.tar.zst")
        .says("holds no Chart.yaml");
}
