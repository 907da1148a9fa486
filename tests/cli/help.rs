//! `-h` fits a screen, and `--help` has everything.

use std::collections::BTreeSet;

use regex::Regex;

use crate::support::*;

fn commands(home: &Home) -> Vec<String> {
    let reference = home.ok("stowage generate reference").stdout;
    let names: Vec<_> = reference.lines().filter_map(|line| line.strip_prefix("## stowage ")).collect();
    assert!(names.contains(&"bundle"));
    names.into_iter().map(str::to_owned).collect()
}

fn flags_in(text: &str) -> BTreeSet<&str> {
    Regex::new(r"--[a-z][a-z-]*").unwrap().find_iter(text).map(|flag| flag.as_str()).collect()
}

#[test]
fn each_short_help_fits_80_columns_and_leaves_one_of_24_lines_for_the_prompt() {
    let home = Home::new();
    let mut too_large = Vec::new();
    for command in commands(&home).into_iter().chain([String::new()]) {
        let help = home.ok(&format!("stowage {command} -h")).says("--help` shows everything").stdout;
        if help.lines().count() > 23 || help.lines().any(|line| line.chars().count() > 80) {
            too_large.push(help);
        }
    }
    assert!(too_large.is_empty(), "{}", too_large.join("\n"));
}

#[test]
fn the_overview_names_every_command_and_is_also_the_answer_to_none() {
    let home = Home::new();
    let overview = home.ok("stowage -h").stdout;
    for command in commands(&home) {
        assert!(
            Regex::new(&format!(r"(?m)(^  |[:,] ){command}\b")).unwrap().is_match(&overview),
            "{command}"
        );
    }
    assert_eq!(home.run("stowage").exits(2).stderr, overview);
}

#[test]
fn the_long_help_has_every_flag_of_the_reference_and_the_short_one_has_no_other() {
    let home = Home::new();
    let reference = home.ok("stowage generate reference").stdout;
    for section in reference.split("\n## stowage ").skip(1) {
        let command = section.lines().next().unwrap();
        let long = home.ok(&format!("stowage {command} --help")).stdout;
        let short = home.ok(&format!("stowage {command} -h")).stdout;
        assert!(flags_in(section).is_subset(&flags_in(&long)), "{command}");
        assert!(flags_in(&short).is_subset(&flags_in(&long)), "{command}");
        assert_eq!(home.ok(&format!("stowage help {command}")).stdout, long);
    }
}
