//! What earlier releases wrote must open, whole. The fixtures hold one artifact of each kind, and an image whose
//! layers come from each family of gzip encoder. The deltas change that image.

use crate::support::*;

const OLD: &str = "ceb70b9fb16d";
const NEW: &str = "084abc343bbf";

fn format_1() -> Home {
    let home = Home::new();
    home.sh(&format!("cp '{}'/tests/fixtures/format-1/* .", env!("CARGO_MANIFEST_DIR")));
    home
}

/// Verifies and serves it, and uses every kind of artifact through the rewritten documents.
fn use_all_of(home: &Home, holder: &str, image: &str) {
    home.ok(&format!("stowage verify {holder} --trust allowed_signers")).says("intact and complete");
    let served = home.serve(holder);
    assert_eq!(&home.pull(&format!("{}/layers.example/encoders:1", served.host))[7..19], image);
    home.ok(&format!("stowage rewrite {holder} -o out --registry {}", served.host));
    let documents = "out/versions.yaml out/images.txt out/catalogue.yaml --apt-sources out/stowage.sources";
    home.ok(&format!("stowage lock {documents} -o served.lock"))
        .says("2 images, 1 commit, 1 Helm chart, 1 file, 2 packages");
    home.sh(&format!(
        "rm -rf clone; git clone -q {}/git/git.example/charts clone; git -C clone fsck",
        served.url
    ));
}

#[test]
fn every_kind_of_format_1_bundle_loads_and_serves() {
    let home = format_1();
    use_all_of(&home, "split.tar.zst.002", OLD);
    for (full, delta) in [("plain", "compact-delta"), ("compact", "delta")] {
        home.ok(&format!("stowage load {full}.tar.zst --into {full} --trust allowed_signers"));
        use_all_of(&home, full, OLD);
        home.ok(&format!("stowage load {delta}.tar.zst --into {full}"));
        use_all_of(&home, full, NEW);
    }
}

#[test]
fn a_format_1_site_lock_and_inventory_open() {
    let home = format_1();
    home.ok("tar --zstd -xf site-folder.tar.zst");
    use_all_of(&home, "site", NEW);
    home.ok("stowage releases site --activate bd670101656e");
    use_all_of(&home, "site", OLD);
    home.ok("stowage diff stowage.lock site").says("0 added, 0 removed, 0 moved");
    home.ok("stowage diff stowage.lock site.inventory").says("0 added, 0 removed, 1 moved");
}
