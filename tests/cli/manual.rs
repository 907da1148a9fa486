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

#[test]
fn the_demo_makes_its_round_trip() {
    Run::of(Command::new(Path::new(PROJECT).join("scripts/demo.sh")).env("STOWAGE", STOWAGE))
        .exits(0)
        .says("intact and complete");
}

#[test]
fn links_between_pages_lead_somewhere() {
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    let pages =
        std::fs::read_dir(Path::new(PROJECT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain([Path::new(PROJECT).join("README.md")]) {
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
            let exists =
                |anchor: &str| headings.any(|heading| heading.to_lowercase().replace(' ', "-") == anchor);
            assert!(
                found.get(2).map(|anchor| anchor.as_str()).is_none_or(exists),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}
