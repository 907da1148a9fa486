//! What a pack holds, and that its bytes follow from its commits alone.

use std::{collections::BTreeSet, fs};

use stowage::{catalog::Store, source::git};

use super::peers::{Mirror, Release, Source, git};
use crate::support::block_on;

/// The objects in the pack, after git has indexed it and arrived at the same index.
fn objects(mirror: &Mirror, (_, pack): &Release) -> BTreeSet<String> {
    let (folder, cache) = (tempfile::tempdir().unwrap(), &mirror.upstream.cache);
    fs::write(folder.path().join("a.pack"), cache.read(pack.pack).unwrap()).unwrap();
    assert_eq!(git(folder.path(), "index-pack a.pack"), pack.name);
    assert!(fs::read(folder.path().join("a.idx")).unwrap() == cache.read(pack.index).unwrap());
    ids(&git(folder.path(), "verify-pack -v a.idx"))
}

fn ids(listing: &str) -> BTreeSet<String> {
    listing
        .lines()
        .filter_map(|line| line.split(' ').next())
        .filter(|id| id.len() == 40)
        .map(Into::into)
        .collect()
}

#[test]
fn a_pack_holds_the_history_behind_its_pins_and_nothing_else() {
    let source = Source::new();
    let commits = source.grow(40);
    source.git(&format!("checkout -q -b side {}", commits[5]));
    source.commit(&[("aside/notes", "aside"), ("empty", "")]);
    source.git(&format!("merge -q --no-edit {}", commits[30]));
    let mirror = Mirror::new();
    let release = mirror.release(&source.url, &["side", &commits[35]], None);
    assert_eq!(
        objects(&mirror, &release),
        ids(&source.git(&format!("rev-list --objects side {}", commits[35])))
    );
}

#[test]
fn the_bytes_do_not_depend_on_how_upstream_or_the_cache_packed_them() {
    let source = Source::new();
    // Over the size at which files are streamed, and a delta of one another in some of the packs.
    let large = "a line of a large file\n".repeat(740_000);
    source.commit(&[("large", &large)]);
    source.commit(&[("large", &(large + "more"))]);
    source.grow(10);
    let nightly = Mirror::new();
    nightly.resolve(&source.url, &["master"]);
    source.grow(10);
    let expected = nightly.release(&source.url, &["master"], None);
    assert_eq!(objects(&nightly, &expected), ids(&source.git("rev-list --objects master")));
    source.git("-c pack.compression=1 repack -adFq --window=0");
    assert_eq!(Mirror::new().release(&source.url, &["master"], None), expected);
    source.git("repack -adfq");
    assert_eq!(Mirror::new().release(&source.url, &["master"], None), expected);
}

#[test]
fn a_delta_leaves_out_the_history_of_the_base_commits_that_lead_to_it() {
    let source = Source::new();
    let commits = source.grow(12);
    source.git(&format!("checkout -q -b side {}", commits[2]));
    source.commit(&[("side", "aside")]);
    let base = Mirror::new().resolve(&source.url, &[&commits[8], "side"]);
    let mirror = Mirror::new();
    let delta = mirror.release(&source.url, &["master"], Some(&base));
    assert_eq!(delta.1.needs, [commits[8].clone()].into());
    assert_eq!(
        objects(&mirror, &delta),
        ids(&source.git(&format!("rev-list --objects master ^{}", commits[8])))
    );
    let unchanged = mirror.release(&source.url, &["master"], Some(&delta.0));
    assert_eq!(objects(&mirror, &unchanged), [].into());
}

#[test]
fn a_shallow_upstream_is_refused_until_it_is_whole() {
    let source = Source::new();
    source.grow(3);
    source.git(&format!("clone -q --depth 1 file://{} ../shallow", source.path().display()));
    let (mirror, location) = (Mirror::new(), source.url.replace("charts", "shallow"));
    mirror.resolve(&location, &["master"]);
    assert!(mirror.failures().contains("its history is incomplete"));
    let path = source.path().with_file_name("shallow").display().to_string();
    let pin = mirror.resolve(&path, &["master"]);
    let error = block_on(git::pack(&mirror.upstream, &path, &pin, None)).unwrap_err();
    assert!(error.message.contains("its history is incomplete"), "{error}");
    source.git("-C ../shallow fetch -q --unshallow");
    assert_eq!(objects(&mirror, &mirror.release(&path, &["master"], None)).len(), 18);
}
