//! What a pack holds, and that its bytes follow from its commits alone.

use std::collections::BTreeSet;

use serde_json::json;

use super::peers::{Mirror, Release, Source};
use crate::support::Home;

/// The objects in the pack, after git has indexed it and arrived at the same index.
fn objects(Release { bundle, pack, .. }: &Release) -> BTreeSet<String> {
    let home = Home::new();
    home.write("a.pack", home.blob_in(bundle, &pack["pack"]));
    assert_eq!(home.ok("git index-pack a.pack").stdout.trim(), pack["name"]);
    assert!(home.bytes("a.idx") == home.blob_in(bundle, &pack["index"]));
    ids(&home.ok("git verify-pack -v a.idx").stdout)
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
    let release = mirror.release(&source.url, &["side", &commits[35]], &[]);
    assert_eq!(objects(&release), ids(&source.git(&format!("rev-list --objects side {}", commits[35]))));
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
    nightly.lock(&source.url, &["master"]).exits(0);
    source.grow(10);
    let expected = nightly.release(&source.url, &["master"], &[]);
    assert_eq!(objects(&expected), ids(&source.git("rev-list --objects master")));
    source.git("-c pack.compression=1 repack -adFq --window=0");
    assert_eq!(Mirror::new().release(&source.url, &["master"], &[]), expected);
    source.git("repack -adfq");
    assert_eq!(Mirror::new().release(&source.url, &["master"], &[]), expected);
}

#[test]
fn a_delta_leaves_out_the_history_of_the_base_commits_that_lead_to_it() {
    let source = Source::new();
    let commits = source.grow(12);
    source.git(&format!("checkout -q -b side {}", commits[2]));
    source.commit(&[("side", "aside")]);
    let earlier = Mirror::new();
    let base = earlier.release(&source.url, &[&commits[8], "side"], &[]);
    let mirror = Mirror::new();
    let delta = mirror.release(&source.url, &["master"], &[&base]);
    assert_eq!(delta.pack["needs"], json!([commits[8]]));
    assert_eq!(objects(&delta), ids(&source.git(&format!("rev-list --objects master ^{}", commits[8]))));
    let unchanged = mirror.release(&source.url, &["master"], &[&base, &delta]);
    assert_eq!(objects(&unchanged), [].into());
}

#[test]
fn a_shallow_upstream_is_refused_until_it_is_whole() {
    let source = Source::new();
    source.grow(3);
    source.git(&format!("clone -q --depth 1 file://{} ../shallow", source.path().display()));
    let (mut mirror, location) = (Mirror::new(), source.url.replace("charts", "shallow"));
    mirror.run("bundle", &location, &["master"]).exits(1).says("its history is incomplete");
    let (named, path) = ("git@git.example:charts", source.path().with_file_name("shallow"));
    mirror.flags = format!("--remap {named}=file://{}", path.display());
    mirror.run("bundle", named, &["master"]).exits(1).says("its history is incomplete");
    source.git("-C ../shallow fetch -q --unshallow");
    assert_eq!(objects(&mirror.release(named, &["master"], &[])).len(), 18);
}

#[test]
fn the_bytes_do_not_depend_on_the_number_of_cores() {
    let (source, home) = (Source::new(), Home::new());
    source.grow(40);
    home.write("stowage.yaml", format!("stowage: 1\ngit: ['{}']\n", source.url));
    home.sh("for n in 1 4; do RAYON_NUM_THREADS=$n $STOWAGE bundle stowage.yaml --cache cache-$n -o $n.tar.zst; done");
    assert_eq!(home.root_of("1.tar.zst"), home.root_of("4.tar.zst"));
}
