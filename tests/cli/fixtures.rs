//! What earlier releases wrote must open, whole. The fixtures hold one artifact of each kind, and an image whose
//! layers come from each family of gzip encoder. The deltas change that image.

pub mod features;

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

/// Between them the two bundles hold every kind of step, zstd records, byte planes and a patch of an x86-64 program.
#[test]
fn a_bundle_and_a_delta_in_compact_format_2_load_and_serve() {
    let home = Home::new();
    home.sh(&format!("cp '{}'/tests/fixtures/compact-2/* .", env!("CARGO_MANIFEST_DIR")));
    for (bundle, images, files) in [
        (
            "whole",
            [("gzip:1", "29c4e421479c"), ("zstd:1", "c00f1505a054"), ("chunked:1", "898cecfad9ef")],
            [("tool-1.deb", "903e978d1092"), ("tool-1.whl", "12d82394cd6a"), ("weights.bin", "5e3c55176472")],
        ),
        (
            "delta",
            [("gzip:2", "1645655bdcf0"), ("zstd:2", "51a0826d052c"), ("chunked:2", "ff3d51a2066f")],
            [("tool-2.deb", "4c0c9ae6a810"), ("tool-2.whl", "eeb3f8871947"), ("weights.bin", "5e3c55176472")],
        ),
    ] {
        assert_eq!(home.root_of(&format!("{bundle}.tar.zst"))["compact"]["format"], 2);
        home.ok(&format!("stowage load {bundle}.tar.zst --into site"));
        home.ok("stowage verify site").says("intact and complete");
        let served = home.serve("site");
        for (image, digest) in images {
            assert_eq!(&home.pull(&format!("{}/127.0.0.1-5000/{image}", served.host))[7..19], digest);
        }
        for (file, digest) in files {
            home.sh(&format!("sha256sum $(find -L site -name {file} | head -1)")).says(digest);
        }
    }
}
