//! The parsers, on what is hard to bring about through the command line.

use super::{
    dependency::{Dependency, Version},
    installed::Installed,
    sources::{RepoFile, Variables},
    xml::records,
};

#[test]
fn versions_are_ordered_as_rpm_orders_them() {
    let ordered = ["1.0~rc1-1", "1.0-1", "1.0-2", "1.0^git1-1", "1.0.1-1", "1.9-1", "1.10-1", "1:0.1-1"];
    for pair in ordered.map(Version::parse).windows(2) {
        assert!(pair[0].compare(&pair[1]).is_lt(), "{} {}", pair[0], pair[1]);
    }
}

#[test]
fn a_capability_meets_the_ranges_that_it_overlaps() {
    let capability = |text| match Dependency::parse(text).unwrap() {
        Dependency::On(capability) => capability,
        other => panic!("{other}"),
    };
    for (given, asked, is_met) in [
        ("a = 1-2", "a = 1", true),
        ("a = 1-2", "a > 1", false),
        ("a = 1", "a > 1-2", true),
        ("a", "a >= 9", true),
        ("a = 1:1-1", "a < 2", false),
        ("a >= 3", "a < 3", false),
        ("a = 1", "b", false),
    ] {
        assert_eq!(capability(given).overlaps(&capability(asked)), is_met, "{given} for {asked}");
    }
}

#[test]
fn a_rich_dependency_reads_back_as_it_was_written() {
    for text in [
        "(perl(A::B) >= 1:2-3 or (b and c))",
        "(a if b else (c without d))",
        "(a unless b)",
        "(a < 2 with a > 1)",
    ] {
        assert_eq!(Dependency::parse(text).unwrap().to_string(), text);
    }
    for text in ["(a or)", "(a b)", "(a", "a >=", "", &"(".repeat(100_000)] {
        assert!(Dependency::parse(text).is_err(), "{text:.20}");
    }
}

#[test]
fn records_are_found_across_the_ends_of_reads_and_a_cut_one_is_refused() {
    let record = |length| format!("<package a=\"b\"><packager>{}</packager></package>", "x".repeat(length));
    let all: Vec<_> = (0..3000).chain([900_000]).map(record).collect();
    let text = format!("<packages>{}</packages>", all.join("\n"));
    let mut found = Vec::new();
    let collect = |record: &[u8]| {
        found.push(String::from_utf8_lossy(record).into_owned());
        Ok(())
    };
    records(text.as_bytes(), "package", collect).unwrap();
    assert!(found == all);
    assert!(records(&text.as_bytes()[..text.len() - 30], "package", |_| Ok(())).is_err());
}

#[test]
fn variables_are_filled_in_each_of_their_spellings() {
    let text =
        "[a]\nbaseurl=https://a.example/$releasever/${basearch}x/${stream:-$releasever_major}${infra:+/i}/\n";
    let variables = Variables::from([("releasever".to_owned(), "9.4".to_owned())]);
    let repositories = RepoFile::parse(text, "a.repo").unwrap().repositories(&variables, "aarch64").unwrap();
    assert_eq!(repositories[0].origin.urls, ["https://a.example/9.4/aarch64x/9/"]);
}

#[test]
fn a_list_is_one_host_with_its_architecture() {
    let list = "\u{feff}bash-5-1.x86_64\r\nglibc-2-1.i686\r\nkernel-1-1.x86_64\r\nkernel-2-1.x86_64\r\ngpg-pubkey-ab-cd\r\n";
    assert_eq!(Installed::parse(list, "a").unwrap().native(), Some("x86_64"));
    for (text, cause) in [
        ("bash-5-1.x86_64\nbash-6-1.x86_64", "a:2: bash is listed twice"),
        ("bash", "a:1"),
        ("", "no installed"),
    ] {
        assert!(Installed::parse(text, "a").unwrap_err().message.contains(cause), "{text}");
    }
}
