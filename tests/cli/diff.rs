//! How `diff` and the approver's page tell what has changed.

use crate::fixtures::features::copied;

/// The lines with single spaces, and without sizes and digests.
fn lines(text: &str) -> Vec<String> {
    let noise = regex::Regex::new(r"\(?[\d.]+ k?B\)?|\b[0-9a-f]{12}\b").unwrap();
    let plain = |line| Vec::from_iter(noise.replace_all(line, "").split_whitespace()).join(" ");
    text.lines().map(plain).collect()
}

const UPGRADES: [(&str, &str); 8] = [
    ("file", "https://downloads.example/tool-*.sh 1.0 -> 1.1"),
    ("git", "https://git.example/tools v1.0 -> v2.0"),
    ("helm", "https://charts.example/shop:^1 1.2.0 -> 1.3.0"),
    ("image", "registry.example/db 1.9 -> 1.10"),
    ("model", "org/greeter v1 -> v2"),
    ("package", "greeter:all 1 -> 2"),
    ("python", "greeter 1.0 -> 1.1"),
    ("rpm", "greeter.noarch 1-1 -> 2-1"),
];

#[test]
fn an_upgrade_of_any_kind_is_one_line_and_the_json_still_lists_each_name() {
    let home = copied();
    for old in ["kinds.tar.zst", "kinds.lock"] {
        let text = home.ok(&format!("stowage diff {old} kinds-delta.tar.zst")).stdout;
        assert!(text.contains("\nimage:\n  added     registry.example/app:2 "), "{text}");
        let mut printed = lines(&text);
        assert!(
            printed.pop().unwrap().starts_with("2 added, 0 removed, 8 upgraded, 2 moved;"),
            "{printed:#?}"
        );
        printed.retain(|line| line.starts_with("upgraded"));
        assert_eq!(printed, UPGRADES.map(|(_, rest)| format!("upgraded {rest}")));
    }
    home.ok("stowage diff kinds-delta.tar.zst kinds.tar.zst")
        .says("0 added, 2 removed, 8 downgraded, 2 moved");

    let report = home.ok("stowage diff kinds.tar.zst kinds-delta.tar.zst --json").json();
    let named = |list: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap().clone()
    };
    assert!(named("changes", "registry.example/db:1.9")["to"].is_null());
    assert!(named("changes", "registry.example/db:1.10")["from"].is_null());
    assert_eq!(named("summary", "registry.example/db")["change"], "upgraded");
}

#[test]
fn the_page_opens_with_the_verdict_and_then_its_gaps_and_has_one_row_for_an_upgrade() {
    let home = copied();
    let text_of = |bundle: &str| {
        let page = home.run(&format!("stowage inspect {bundle} --format html")).stdout;
        let body = page.split_once("<body>").unwrap().1.replace("</code></td><td class=\"version\">", " -> ");
        let text = regex::Regex::new("<[^>]*>").unwrap().replace_all(&body, " ");
        lines(&html_escape::decode_html_entities(text.trim()))
    };
    let delta = text_of("kinds-delta.tar.zst");
    assert_eq!(delta[0], "Complete");
    let rows = UPGRADES.map(|(kind, rest)| format!("upgraded {kind} {rest}"));
    assert_eq!(Vec::from_iter(delta.into_iter().filter(|line| line.starts_with("upgraded"))), rows);

    let gaps = text_of("gaps.tar.zst");
    assert_eq!(gaps[0], "Incomplete, with 3 gaps");
    let place = |text: &str| gaps.iter().position(|line| line.contains(text)).unwrap();
    assert!(place("registry.example/gone:1") < place("Where the bytes are"));
}

#[test]
fn a_stream_that_neither_side_has_is_an_error_and_not_an_empty_difference() {
    let home = copied();
    home.ok("stowage load kinds.tar.zst --into site");
    home.run("stowage diff site site --stream platfrom").exits(2).says("has a stream platfrom");
    home.ok("stowage diff site siblings.tar.zst").says("4 added, 0 removed, 0 moved");
}
