//! The manual and the examples stay true.

use std::{path::Path, process::Command};

use crate::support::*;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_command_reference_is_what_the_program_prints() {
    let printed = Home::new().ok("stowage generate reference").stdout;
    assert!(
        printed == include_str!("../../docs/commands.md"),
        "run: cargo run -- generate reference > docs/commands.md"
    );
    assert_eq!(printed.matches("\n## ").count(), printed.matches("\nExample:\n").count());
}

#[test]
fn completions_and_the_man_page_know_the_commands() {
    let home = Home::new();
    home.sh("source <($STOWAGE generate bash); complete -p stowage");
    home.ok("stowage generate man").says(".TH stowage 1").says("STOWAGE BUNDLE");
}

#[test]
fn every_example_plans() {
    let home = Home::new();
    home.sh(&format!("cp -r '{PROJECT}/bundles/examples/.' ."));
    for arguments in [
        "site --site harbour",
        "kubernetes",
        "fleet/resources.yaml --schema fleet/schema.yaml --image-url https://disks.example/{name}.raw",
        "kubernetes --config nightly/stowage.toml",
        "kubernetes --config airship/stowage.toml",
    ] {
        assert_ne!(
            home.ok(&format!("stowage plan {arguments} --json")).json()["artifacts"],
            serde_json::json!([])
        );
    }
    home.ok("stowage plan tosca/service.yaml.j2 --vars tosca/profile.yaml").says("local  ");
}

fn demo() -> Command {
    let mut demo = Command::new(Path::new(PROJECT).join("scripts/demo.sh"));
    demo.env("STOWAGE", STOWAGE);
    demo
}

#[test]
fn the_demo_renders_moves_and_proves_a_chart() {
    let run = Run::of(&mut demo())
        .exits(0)
        .says("intact and complete: 1 chart rendered, 1 image, all at the mirror");
    let moved = regex::Regex::new(r"      image: 127\.0\.0\.1:\d+/registry\.example/greeter:2\.0\n").unwrap();
    assert!(moved.is_match(&run.stdout), "{}", run.stdout);
}

#[test]
fn the_demo_makes_its_round_trip_without_helm() {
    let programs = Home::new();
    programs
        .sh("IFS=:; for folder in $PATH; do ln -s -t . \"$folder\"/* 2>/dev/null || true; done; rm -f helm");
    Run::of(demo().env("PATH", programs.path("")))
        .exits(0)
        .says("intact and complete")
        .says("helm is not on PATH, so no chart was rendered");
}

fn anchor_of(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
}

#[test]
fn links_between_pages_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let entries = walkdir::WalkDir::new(Path::new(PROJECT).join("docs")).into_iter();
    let pages = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|name| Path::new(PROJECT).join(name))) {
        for found in link.captures_iter(&fs_err::read_to_string(&page).unwrap()) {
            let target = fs_err::read_to_string(if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            })
            .unwrap();
            let mut headings = target
                .lines()
                .filter_map(|line| Some(line.strip_prefix('#')?.trim_start_matches(['#', ' '])));
            let exists = |anchor: &str| headings.any(|heading| anchor_of(heading) == anchor);
            assert!(
                found.get(2).map(|anchor| anchor.as_str()).is_none_or(exists),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}
