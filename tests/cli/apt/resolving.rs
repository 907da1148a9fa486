//! Which packages are chosen.

use super::{
    archive::Archive,
    client::Apt,
    connected::{Connected, packages, run, set},
};

/// Stowage, apt at the upstream and apt at the mirror must all arrive at `expected`.
#[track_caller]
fn all_agree(architectures: &[&str], sources: &str, arguments: &str, expected: &str) {
    assert_eq!(Apt::on(architectures, sources).fetches(arguments), set(expected), "apt at the upstream");
    the_mirror_gives(architectures, sources, arguments, expected);
}

#[track_caller]
fn the_mirror_gives(architectures: &[&str], sources: &str, arguments: &str, expected: &str) {
    let connected = Connected::new(sources);
    let pin = connected.run(arguments).succeeded();
    assert_eq!(packages(&pin), set(expected));
    let mirror = connected.serve();
    assert_eq!(
        Apt::on(architectures, &mirror.sources).fetches(arguments),
        set(expected),
        "apt at the mirror"
    );
}

#[test]
fn dependencies_resolve_across_archives_suites_and_components() {
    let (base, security) = (Archive::new(), Archive::new());
    base.add("stable/main", &[
        "app 1 amd64; Pre-Depends: early; Depends: gone | lib (>= 2~), api (>= 3), python:any, dated; Recommends: extra",
        "lib 2~rc1 amd64",
        "unversioned 1 all; Provides: api",
        "stale 1 all; Provides: api (= 2)",
        "python 3 amd64; Multi-Arch: allowed",
        "dated 1:1 all",
        "extra 1 all",
    ]);
    base.add("stable/contrib", &["early 1 all", "fresh 1 all; Provides: api (= 3)"]).publish("stable", "");
    base.add("updates/main", &["dated 9 all", "lib 2~rc2 amd64"]).publish("updates", "");
    security.add("stable/main", &["lib 2+deb1 amd64"]).publish("stable", "");
    let sources = base.source("stable main contrib") + &base.source("updates main") + &security.stable();
    let expected = "app 1 amd64, early 1 all, lib 2+deb1 amd64, fresh 1 all, python 3 amd64, dated 1:1 all";
    all_agree(&["amd64"], &sources, "app", expected);
}

#[test]
fn providers_are_preferred_as_apt_prefers_them() {
    let archive = Archive::with(&[
        "app 1 all; Depends: awk, editor, real, tie",
        "gawk 1 all; Provides: awk; Priority: optional",
        "mawk 1 all; Provides: awk; Priority: required",
        "ed 1 all; Provides: editor; Essential: yes; Priority: extra",
        "vi 1 all; Provides: editor, real; Priority: required",
        "real 1 all; Priority: extra",
        "one 1 all; Provides: tie",
        "two 1 all; Provides: tie",
    ]);
    let pin = run(&archive.stable(), "app").succeeded();
    assert_eq!(packages(&pin), Apt::with(&archive.stable()).fetches("app"));
    assert!(packages(&pin).is_superset(&set("mawk 1 all, ed 1 all, real 1 all")));
}

#[test]
fn an_alternative_that_is_requested_broken_or_in_conflict_changes_the_choice() {
    let archive = Archive::with(&[
        "app 1 all; Depends: a1 | a2, b1 | b2, c1 | c2; Breaks: c1 (<< 2)",
        "a1 1 all",
        "a2 1 all",
        "b1 1 all; Depends: gone",
        "b2 1 all",
        "c1 1 all",
        "c2 1 all",
    ]);
    all_agree(&["amd64"], &archive.stable(), "app a2", "app 1 all, a2 1 all, b2 1 all, c2 1 all");
}

#[test]
fn the_order_of_the_requests_decides_as_it_does_for_apt() {
    let archive = Archive::with(&[
        "loose 1 all; Depends: a1 | a2",
        "strict 1 all; Depends: a2",
        "a1 1 all",
        "a2 1 all",
    ]);
    all_agree(&["amd64"], &archive.stable(), "strict loose", "strict 1 all, loose 1 all, a2 1 all");
    all_agree(&["amd64"], &archive.stable(), "loose strict", "strict 1 all, loose 1 all, a1 1 all, a2 1 all");
}

#[test]
fn a_suite_that_is_not_automatic_gives_only_what_is_asked_of_it() {
    let archive = Archive::with(&["app 1 all; Depends: lib, data", "lib 1 all", "data 1 all"]);
    archive.add(
        "backports/main",
        &["app 2 all; Depends: lib (>= 2), data", "lib 2 all", "data 2 all", "new 2 all"],
    );
    archive.publish("backports", "NotAutomatic: yes\nButAutomaticUpgrades: yes\n");
    let sources = archive.stable() + &archive.source("backports main");
    all_agree(&["amd64"], &sources, "app new", "app 1 all, lib 1 all, data 1 all, new 2 all");
    all_agree(&["amd64"], &sources, "app/backports", "app 2 all, lib 2 all, data 1 all");
}

#[test]
fn an_older_version_brings_the_dependencies_that_match_it() {
    let archive = Archive::with(&[
        "app 1.5 all; Depends: lib (= 1)",
        "app 2 all; Depends: lib (= 2)",
        "lib 1 all",
        "lib 2 all",
    ]);
    the_mirror_gives(&["amd64"], &archive.stable(), "app=1.*", "app 1.5 all, lib 1 all");
}

#[test]
fn every_failing_request_is_explained_and_the_rest_are_pinned() {
    let archive = Archive::with(&[
        "app 1 all",
        "app 2 all",
        "broken 1 all; Depends: lib, middle",
        "middle 1 all; Depends: app (>= 3)",
        "lib 1 all; Provides: either",
        "good 1 all; Provides: either, only",
    ]);
    let outcome = run(&archive.stable(), "app=1.5 app/sid broken nothing only");
    outcome
        .failed_with("app has no version 1.5; the archives have 2, 1")
        .failed_with("app is not in the suite sid; it is in stable")
        .failed_with("broken: middle 1 depends on app (>= 3), but apt would take app 2")
        .failed_with("no archive has a package nothing for amd64");
    let pin = outcome.pin.unwrap();
    assert_eq!(packages(&pin), set("good 1 all"));
    assert_eq!(pin["requested"], serde_json::json!(["only"]));
    // Only the document can settle this one, so nothing is written.
    assert!(run(&archive.stable(), "either only").failed_with("either is a virtual package").pin.is_none());
}

#[test]
fn requests_that_exclude_each_other_are_all_carried() {
    let archive = Archive::with(&[
        "exim 1 all; Provides: mta; Conflicts: mta",
        "postfix 1 all; Provides: mta; Conflicts: mta",
    ]);
    let outcome = run(&archive.stable(), "exim postfix");
    assert!(outcome.warnings.contains("postfix 1 cannot be installed with exim 1"), "{outcome:?}");
    assert_eq!(packages(&outcome.succeeded()), set("exim 1 all, postfix 1 all"));
}

#[test]
fn a_foreign_package_takes_its_own_libraries_and_the_hosts_tools() {
    let archive = Archive::with(&[
        "game 1 i386; Depends: lib, tool",
        "lib 1 i386; Multi-Arch: same",
        "lib 1 amd64; Multi-Arch: same",
        "tool 1 i386; Multi-Arch: foreign",
        "tool 1 amd64; Multi-Arch: foreign; Depends: lib",
    ]);
    all_agree(
        &["amd64", "i386"],
        &archive.stable(),
        "game:i386",
        "game 1 i386, lib 1 i386, lib 1 amd64, tool 1 amd64",
    );
}

#[test]
fn each_architecture_gets_its_own_set() {
    let archive = Archive::with(&[
        "app 1 amd64; Depends: data",
        "app 1 arm64; Depends: data, firmware",
        "data 1 all",
        "firmware 1 all",
        "grub 1 amd64",
    ]);
    let connected = Connected::with(&archive.stable(), "--arch arm64 --arch amd64");
    let pin = connected.run("app grub:amd64").succeeded();
    assert_eq!(packages(&pin).len(), 5);
    let mirror = connected.serve();
    assert_eq!(Apt::with(&mirror.sources).fetches("app grub"), set("app 1 amd64, data 1 all, grub 1 amd64"));
    assert_eq!(
        Apt::on(&["arm64"], &mirror.sources).fetches("app"),
        set("app 1 arm64, data 1 all, firmware 1 all")
    );
}

#[test]
fn patterns_bring_in_the_base_system() {
    let archive = Archive::with(&[
        "sh 1 all; Essential: yes; Depends: libc",
        "libc 1 all",
        "init 1 all; Priority: important",
        "app 1 all",
    ]);
    all_agree(&["amd64"], &archive.stable(), "?essential", "sh 1 all, libc 1 all");
    assert_eq!(packages(&run(&archive.stable(), "?priority(important)").succeeded()), set("init 1 all"));
}
