//! What a kill leaves, at each system call that changes a name.

use super::Desk;
use crate::support::*;

/// strace counts each on its own. Not every architecture has them all.
const CALLS: [&str; 6] = ["?rename", "?renameat", "renameat2", "?unlink", "unlinkat", "?rmdir"];

/// Runs Stowage until it is about to make `call` for the `nth` time. False if it never got that far.
fn is_killed(home: &Home, call: &str, nth: usize, line: &str) -> bool {
    let run = home.run(&format!(
        "strace -f -o /dev/null -e trace={call} -e inject={call}:signal=KILL:when={nth} {line}"
    ));
    assert!(matches!(run.code, 0 | -1 | 137), "{run:?}");
    run.code != 0
}

/// The root of the bundle, which must be whole, and whether it has a good signature or none at all.
fn state(home: &Home) -> (String, bool) {
    let signed = !home.ok("stowage verify out/b.tar.zst").mentions("there is none");
    if signed {
        home.ok("stowage verify out/b.tar.zst --trust trusted");
    }
    (home.ok("stowage inspect out/b.tar.zst --root").stdout, signed)
}

fn survives_every_kill(old: &str, new: &str) {
    let desk = Desk::new();
    let home = &desk.home;
    desk.name("long/v.yaml", &["large", "small"]);
    desk.name("short/v.yaml", &["small"]);
    let line = |flags| format!("stowage bundle -o out/b.tar.zst {flags}");
    home.ok(&line(new));
    let (after, tidy) = (state(home), desk.snapshot("out"));
    home.sh("rm -r out");
    home.ok(&line(old));
    let before = state(home);
    home.sh("mv out old");

    let night = format!("{} --offline", line(new));
    let mut seen = Vec::new();
    for call in CALLS {
        for nth in 1.. {
            home.sh("rm -rf out; cp -a old out");
            if !is_killed(home, call, nth, &night) {
                break;
            }
            let found = state(home);
            assert!(found == before || found == after, "{call} {nth}");
            seen.push(found);
            home.ok(&night);
            assert_eq!(desk.snapshot("out"), tidy, "{call} {nth}");
        }
    }
    assert!(seen.contains(&before) && seen.contains(&after));
    println!("{} kills", seen.len());
}

#[test]
fn a_kill_leaves_a_whole_bundle_when_the_volumes_grow_in_number() {
    survives_every_kill("short --split 64kB --sign key", "long --split 64kB --sign key");
}

#[test]
fn a_kill_leaves_a_whole_bundle_when_the_volumes_shrink_in_number_and_the_signature_goes() {
    survives_every_kill("long --split 64kB --sign key", "short --split 64kB");
}

#[test]
fn a_kill_leaves_a_whole_bundle_when_one_file_becomes_volumes() {
    survives_every_kill("long", "short --split 64kB --sign key");
}

#[test]
fn a_kill_leaves_a_whole_bundle_when_volumes_become_one_file() {
    survives_every_kill("short --split 64kB", "long");
}

#[test]
fn a_kill_never_leaves_a_bundle_with_the_other_ones_signature() {
    survives_every_kill("short --sign key", "long --sign key");
}

#[test]
fn a_run_under_another_name_clears_up_after_killed_ones_and_spares_what_only_looks_like_scratch() {
    let Desk { home, web: _web } = Desk::new();
    home.sh(
        "$STOWAGE bundle v.yaml; mkdir -p out/.mine.partial; touch out/.mine.partial/0 out/.stowage-backup",
    );
    let night =
        |name| format!("stowage bundle v.yaml --offline --split 100kB --manifests docs -o out/{name}");
    let renames = "/^rename";
    assert!(is_killed(&home, renames, 1, &night("draft")));
    assert!(is_killed(&home, renames, 3, &night("moved")));
    assert!(is_killed(&home, renames, 1, "stowage lock v.yaml --offline -o out/pins"));
    home.ok("stowage bundle v.yaml --manifests docs -o out/next");
    assert_eq!(
        home.ok("ls -A out").stdout,
        ".mine.partial\n.stowage-backup\nmoved.001\nmoved.002\nmoved.003\nnext\n"
    );
    home.ok("stowage verify out/moved");
}

#[test]
fn a_file_that_is_put_in_place_after_a_kill_is_not_replaced_by_the_killed_runs() {
    let Desk { home, web: _web } = Desk::new();
    let night = "stowage bundle v.yaml --split 100kB -o b.tar.zst";
    home.ok(night);
    assert!(is_killed(&home, "/^rename", 3, &format!("{night} --offline --serial 2")));
    home.write("b.tar.zst.002", "mine");
    home.run(night).exits(2).says("b.tar.zst.002");
    assert_eq!(home.read("b.tar.zst.002"), "mine");
}
