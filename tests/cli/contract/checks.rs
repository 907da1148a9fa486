//! The checks. `contract!` lists each of them.

use std::{fs, path::Path};

use super::{
    Fixture,
    journey::{Client, Journey, PAYLOAD_SIZE, load, payload_blob},
};

pub fn a_lock_is_stable_and_reproduces_the_bundle_after_upstream_has_moved<F: Fixture>() {
    let journey = Journey::<F>::start();
    journey.run("lock -o 1.lock");
    journey.run("lock -o again.lock --cache cold");
    assert_eq!(journey.home.read("1.lock"), journey.home.read("again.lock"));
    journey.run("bundle -o 1.tar.zst");
    journey.run("bundle -o cold.tar.zst --lock 1.lock --cache colder");
    let document = journey.home.read(F::DOCUMENT);
    journey.move_on();
    journey.run("lock -o 2.lock");
    assert_ne!(journey.home.read("1.lock"), journey.home.read("2.lock"));
    journey.home.write(F::DOCUMENT, document);
    journey.run("bundle -o later.tar.zst --lock 1.lock");

    let home = journey.cross_the_gap();
    home.sh("cmp 1.tar.zst cold.tar.zst; cmp 1.tar.zst later.tar.zst");
    let served = home.serve("later.tar.zst");
    Client::of(&home, "later.tar.zst", &served).gets::<F>(1);
}

pub fn a_bundle_verifies_and_serves_with_upstream_gone<F: Fixture>() {
    let journey = Journey::<F>::start();
    journey.run("bundle -o 1.tar.zst");
    let home = journey.cross_the_gap();
    home.ok("stowage verify 1.tar.zst --strict").says("intact and complete");
    let served = home.serve("1.tar.zst");
    home.ok(&format!("stowage verify 1.tar.zst --live --registry {}", served.host)).says("all there");
    Client::of(&home, "1.tar.zst", &served).gets::<F>(1);
}

fn flip_the_middle(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn a_flipped_bit_is_named_by_its_artifact<F: Fixture>() {
    let journey = Journey::<F>::start();
    journey.run("bundle -o 1.tar.zst");
    let name = journey.upstream.name();
    let home = journey.cross_the_gap();
    home.ok("cp 1.tar.zst flipped.tar.zst");
    flip_the_middle(&home.path("flipped.tar.zst"));
    home.run("stowage verify flipped.tar.zst").exits(1).says(&name);
    home.run("stowage load flipped.tar.zst --into site").exits(1).says(&name);

    load(&home, "1.tar.zst");
    flip_the_middle(&payload_blob(&home));
    home.run("stowage verify site").exits(1).says(&name);
    load(&home, "1.tar.zst");
    home.ok("stowage verify site");
    let served = home.serve("site");
    Client::of(&home, "site", &served).gets::<F>(1);
}

pub fn inspect_and_diff_name_the_artifact<F: Fixture>() {
    let Journey { home, upstream } = Journey::<F>::with_two_bundles("");
    let name = upstream.name();
    home.ok("stowage inspect 1.tar.zst").says(&name);
    let inspected = home.ok("stowage inspect 1.tar.zst --json").json();
    assert!(inspected["artifacts"][0]["size"].as_u64().unwrap() >= PAYLOAD_SIZE as u64, "{inspected}");

    home.ok("stowage diff 1.tar.zst 1.tar.zst").says("0 added, 0 removed, 0 moved");
    home.ok("stowage diff 1.tar.zst 2.tar.zst").says(&name);
    let difference = home.ok("stowage diff 1.tar.zst 2.tar.zst --json").json();
    assert!(difference["new_bytes"].as_u64().unwrap() >= PAYLOAD_SIZE as u64, "{difference}");
    for row in [&inspected["artifacts"][0], &difference["changes"][0]] {
        assert_eq!(row["kind"], F::KIND);
        assert!(row["name"].as_str().unwrap().contains(&name), "{row}");
    }
}

pub fn a_delta_leaves_out_its_base_and_loads_only_onto_it<F: Fixture>() {
    let journey = Journey::<F>::with_two_bundles("--since 1.tar.zst");
    journey.run("bundle -o unchanged.tar.zst --since 1.tar.zst --since 2.tar.zst");
    let home = journey.cross_the_gap();
    assert!(home.bytes("2.tar.zst").len() < PAYLOAD_SIZE * 3 / 2);
    assert!(home.bytes("unchanged.tar.zst").len() < PAYLOAD_SIZE / 2);
    home.run("stowage load unchanged.tar.zst --into site").exits(1).says("is a delta on");
    home.ok("stowage verify unchanged.tar.zst --base 1.tar.zst --base 2.tar.zst").says("intact and complete");

    load(&home, "1.tar.zst");
    let served = home.serve("site");
    for delta in ["2.tar.zst", "unchanged.tar.zst"] {
        load(&home, delta);
        home.ok("stowage verify site");
        Client::of(&home, "site", &served).gets::<F>(2);
    }
}

pub fn a_site_keeps_earlier_releases_and_rolls_back<F: Fixture>() {
    let home = Journey::<F>::with_two_bundles("").cross_the_gap();
    let first = load(&home, "1.tar.zst");
    let served = home.serve("site");
    let early = Client::of(&home, "site", &served);
    early.finds_active::<F>(1);

    load(&home, "2.tar.zst");
    let late = Client::of(&home, "site", &served);
    late.finds_active::<F>(2);
    early.gets::<F>(1);

    home.ok(&format!("stowage releases site --activate {first}"));
    home.ok("stowage verify site").says(&first);
    Client::of(&home, "site", &served).finds_active::<F>(1);
    late.gets::<F>(2);
}

pub fn pruning_frees_the_old_release_and_spares_the_active_one<F: Fixture>() {
    let journey = Journey::<F>::with_two_bundles("");
    journey.run("bundle -o unchanged.tar.zst --since 2.tar.zst");
    let home = journey.cross_the_gap();
    let first = load(&home, "1.tar.zst");
    let old = payload_blob(&home);
    load(&home, "2.tar.zst");
    load(&home, "unchanged.tar.zst");
    home.ok("stowage prune site --keep 1").says(&format!("drop release {first}"));
    assert!(old.exists());
    home.ok("stowage prune site --keep 1 --yes");
    assert!(!old.exists());
    home.ok("stowage verify site");
    let served = home.serve("site");
    Client::of(&home, "site", &served).gets::<F>(2);
}

pub fn rewritten_documents_follow_the_mirror_to_another_address<F: Fixture>() {
    let journey = Journey::<F>::start();
    journey.run("bundle -o 1.tar.zst --pin --registry http://old.example");
    let home = journey.cross_the_gap();
    home.ok("grep -r old.example 1");
    home.sh("$STOWAGE rewrite 1.tar.zst --pin --registry http://old.example -o again; diff -r 1 again");

    let served = home.serve("1.tar.zst");
    let moved = Client::of(&home, &format!("1.tar.zst 1/{}", F::DOCUMENT), &served);
    moved.0.run("grep -r old.example documents").exits(1);
    moved.gets::<F>(1);
}
