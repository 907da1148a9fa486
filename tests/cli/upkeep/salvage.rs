//! Bundles that the trip has damaged, cut short or padded.

use super::home_and_web;
use crate::{bundle::position_of, git::peers::Source, support::*};

const FILE: usize = 200_000;

/// `b.tar.zst` with four files and a repository of the same size, and the upstream that a repair needs.
fn bundled(flags: &str) -> (Home, Web, Source) {
    let ((home, web), source) = (home_and_web(), Source::new());
    source.grow(1);
    std::fs::write(source.path().join("large"), noise(9, FILE)).unwrap();
    source.commit(&[]);
    let urls = [0, 1, 2, 3].map(|number| {
        home.write(&format!("www/{number}"), noise(number, FILE));
        format!("{}/{number}", web.url)
    });
    let chart = format!(
        "  charts:\n    c: {{type: git, location: '{}', subpath: chart, reference: master}}\n",
        source.url
    );
    home.write("v.yaml", naming(&[""; 0], &urls.each_ref().map(String::as_str)) + &chart);
    home.ok(&format!("stowage bundle v.yaml -o b.tar.zst {flags}"));
    (home, web, source)
}

/// Copies the bundle, with 512 bytes of `filler` from each place.
fn harm(home: &Home, copy: &str, filler: u8, places: &[usize]) {
    let mut bytes = home.bytes("b.tar.zst");
    places.iter().for_each(|at| bytes[*at..at + 512].fill(filler));
    home.write(copy, bytes);
}

fn place_of(home: &Home, file: u64, offset: usize) -> usize {
    position_of(&noise(file, FILE)[offset..offset + 32], &home.bytes("b.tar.zst"))
}

/// Gives the size of the delta that finishes the load.
fn repair(home: &Home, damaged: &str) -> usize {
    home.run(&format!("stowage load {damaged} --into site")).exits(1).says("nothing was activated");
    home.run("stowage serve site").exits(2).says("not a site with a release");
    home.sh(
        "$STOWAGE inventory site -o inventory; $STOWAGE bundle v.yaml --since inventory -o repair.tar.zst
        $STOWAGE load repair.tar.zst --into site; $STOWAGE verify site; rm -r site",
    );
    home.bytes("repair.tar.zst").len()
}

#[test]
fn one_bad_sector_costs_only_the_blob_that_it_hit() {
    let (home, _web, _source) = bundled("");
    harm(&home, "bad.tar.zst", 0, &[place_of(&home, 2, 5000)]);
    assert!(repair(&home, "bad.tar.zst") < FILE + 30_000);
}

#[test]
fn a_bundle_that_has_lost_its_root_or_its_end_still_gives_its_blobs() {
    let (home, _web, _source) = bundled("");
    let bytes = home.bytes("b.tar.zst");
    harm(&home, "rootless.tar.zst", 0, &[position_of(b"{\"format\":1,\"features\"", &bytes)]);
    home.write("short.tar.zst", &bytes[..bytes.len() - 2000]);
    for damaged in ["rootless.tar.zst", "short.tar.zst"] {
        // Only the root says which commits a pack holds, so the repository travels again.
        assert!(repair(&home, damaged) < FILE + 30_000);
    }
}

#[test]
fn blobs_salvaged_from_a_closed_bundle_end_up_as_open_as_loaded_ones() {
    let (home, _web, _source) = bundled("");
    home.sh("umask 022; chmod 600 b.tar.zst; cp -p b.tar.zst short.tar.zst; truncate -s -2000 short.tar.zst
        if $STOWAGE load short.tar.zst --into repaired; then exit 1; fi; test -n \"$(ls repaired/salvage)\"
        for site in repaired whole; do $STOWAGE load b.tar.zst --into $site; done");
    let modes = |site: &str| home.sh(&format!("cd {site}/blobs; stat -c '%a %n' *")).stdout;
    assert_eq!(modes("repaired"), modes("whole"));
    assert!(modes("whole").contains("600 ") && modes("whole").contains("644 "));
}

#[test]
fn damage_to_a_compact_bundle_spares_the_blobs_outside_its_parts() {
    let (home, web) = home_and_web();
    let text: String = (0..100_000).map(|number| format!("line {number}\n")).collect();
    home.write("www/text", text);
    home.write("www/noise", noise(0, 3 * FILE));
    let urls = ["text", "noise"].map(|name| format!("{}/{name}", web.url));
    home.write("v.yaml", naming(&[""; 0], &urls.each_ref().map(String::as_str)));
    home.ok("stowage bundle v.yaml -o b.tar.zst --compact");
    let bytes = home.bytes("b.tar.zst");
    let start = position_of(&noise(0, 3 * FILE)[..32], &bytes);
    let outside =
        if start > bytes.len() - start - 3 * FILE { start / 2 } else { (start + 3 * FILE + bytes.len()) / 2 };
    harm(&home, "parts.tar.zst", 0, &[outside]);
    assert!(repair(&home, "parts.tar.zst") < 2 * FILE);
    harm(&home, "noise.tar.zst", 0, &[start + 5000]);
    assert!(repair(&home, "noise.tar.zst") < 3 * FILE + 30_000);
}

#[test]
fn a_prune_spares_what_awaits_its_repair() {
    let (home, web, _source) = bundled("");
    harm(&home, "bad.tar.zst", 0, &[place_of(&home, 2, 5000)]);
    super::bundle_file(&home, &web, "earlier", "tool", b"tool");
    home.ok("stowage load earlier.tar.zst --into site");
    home.run("stowage load bad.tar.zst --into site").exits(1);
    home.ok("stowage prune site --keep 1 --yes").says("removed 0 items");
    home.sh("$STOWAGE load b.tar.zst --into site; test -z \"$(ls site/salvage)\"");
}

#[test]
fn two_damaged_copies_load_as_one_even_when_signed_and_hit_in_the_same_blob() {
    let (home, _web, _source) = bundled("");
    home.sh("ssh-keygen -qt ed25519 -N '' -f key; echo r@r.example $(cat key.pub) > signers; $STOWAGE sign b.tar.zst --key key
        for copy in one two; do cp b.tar.zst.sig $copy.tar.zst.sig; done");
    let root = position_of(b"{\"format\":1,\"features\"", &home.bytes("b.tar.zst"));
    harm(&home, "one.tar.zst", 7, &[place_of(&home, 1, 5000), place_of(&home, 1, 90_000), root]);
    harm(&home, "two.tar.zst", 0, &[place_of(&home, 1, 50_000), place_of(&home, 2, 5000)]);
    home.sh("truncate -s -50 two.tar.zst
        $STOWAGE load two.tar.zst --copy one.tar.zst --into site --trust signers; $STOWAGE verify site; rm -r site");

    harm(&home, "one.tar.zst", 0, &[place_of(&home, 1, 5000)]);
    harm(&home, "two.tar.zst", 0, &[place_of(&home, 2, 5000)]);
    home.run("stowage load one.tar.zst --into site --trust signers").exits(1);
    home.sh(
        "$STOWAGE load two.tar.zst --into site --trust signers; $STOWAGE verify site; rm one.tar.zst.sig",
    );
    home.run("stowage load one.tar.zst --into other --trust signers").exits(1);
    assert!(!home.path("other").exists());
}

#[test]
fn padding_from_tape_does_no_harm_to_a_bundle_or_its_volumes() {
    let (home, _web, _source) = bundled("");
    home.sh("$STOWAGE bundle v.yaml -o split.tar.zst --split 300kB; mkdir tape
        for file in b.tar.zst split.tar.zst.*; do dd if=$file of=tape/$file bs=256k conv=sync; done
        for name in b split; do $STOWAGE verify tape/$name.tar.zst; $STOWAGE load tape/$name.tar.zst --into $name.site; done");
}
