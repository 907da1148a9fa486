//! The limits and refusals, and seeded properties: each parser reads back what was written, and the search
//! agrees with brute force.

use std::io::{Cursor, Write};

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use super::{
    index::{Listing, Universe},
    package::Package,
    path::plain_path,
    relation::parse_relations,
    release::Release,
    request::Request,
    *,
};
use crate::base::Blob;

const NAME: &str = "[a-z0-9][a-z0-9+.-]{1,8}";
const VERSION: &str = "([1-9]:)?[0-9][a-z0-9+.~]{0,6}(-[0-9][a-z0-9+.~]{0,3})?";

fn universe(index: &str) -> Universe {
    let text = Box::new(Cursor::new(Vec::from(index)));
    let mut universe = Universe::default();
    universe
        .add(Listing { architecture: "amd64".into(), priority: 500, ..Listing::default() }, text)
        .unwrap();
    universe
}

fn stanza(name: &str, more: &str) -> String {
    let hash = Blob::of(name.as_bytes()).digest.hex();
    format!(
        "Package: {name}\nVersion: 1\nArchitecture: amd64\nFilename: {name}.deb\nSize: 1\nSHA256: {hash}\n{more}"
    )
}

fn sources(text: &str) -> crate::base::Result<Vec<super::AptRepository>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    super::sources::read_sources(file.path())
}

#[test]
fn a_bad_sources_entry_is_refused_with_its_line_and_cause() {
    for (entry, cause) in [
        ("deb http://a.example", "needs a URI and a suite"),
        ("deb http://a.example stable", "needs components"),
        ("deb http://a.example ./ main", "takes none"),
        ("deb [arch=amd64 http://a.example stable main", "no closing ]"),
        ("deb [signed-by=gone.gpg] http://a.example stable main", "gone.gpg"),
        ("deb http://me:word@a.example stable main", "holds credentials"),
        ("deb file:/srv/debs ./", "use http or https"),
        ("rpm http://a.example stable main", "deb or deb-src"),
        ("URIs: http://a.example", "no Types field"),
    ] {
        let message = sources(&format!("# first\n\n{entry}\n")).unwrap_err().message;
        assert!(
            message.contains(":3: ") && message.contains(cause) && !message.contains("word"),
            "{message}"
        );
    }
}

#[test]
fn a_hopeless_search_gives_up() {
    // Twelve pigeons, and eleven holes that each hold one.
    let perch = |pigeon, hole| format!("p{pigeon}h{hole}");
    let homes = (0..12).map(|pigeon| (0..11).map(|hole| perch(pigeon, hole)).collect::<Vec<_>>().join("|"));
    let mut index = stanza("app", &format!("Depends: {}\n\n", homes.collect::<Vec<_>>().join(",")));
    for (pigeon, hole) in (0..12 * 11).map(|number| (number / 11, number % 11)) {
        index += &stanza(&perch(pigeon, hole), &format!("Provides: h{hole}\nConflicts: h{hole}\n\n"));
    }
    let resolution = resolve::resolve(
        universe(&index),
        &["app".parse().unwrap()],
        &resolve::Fleet::new(&Default::default(), Vec::new()),
    )
    .unwrap();
    assert!(resolution.failed[&0].message.contains("no solution was found in 20000 tries"));
}

#[test]
fn an_endless_stanza_is_refused() {
    let text = Box::new(Cursor::new(vec![0; 5 << 20]));
    assert!(
        Universe::default().add(Listing::default(), text).unwrap_err().message.contains("limit of 4 MiB")
    );
}

prop_compose! {
    fn relation()(
        name in NAME,
        qualifier in option::of(":(any|native|i386)"),
        bound in option::of((select(&["<<", "<=", "=", ">=", ">>"][..]), VERSION)),
    ) -> String {
        let bound = bound.map(|(operator, version)| format!(" ({operator} {version})"));
        format!("{name}{}{}", qualifier.unwrap_or_default(), bound.unwrap_or_default())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(822), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn relations_read_back_whatever_their_spacing(items in vec(vec(relation(), 1..4), 0..5), space in "[ \t]{0,2}") {
        let field = items.iter().map(|item| item.join(" | ")).collect::<Vec<_>>().join(" , ").replace(' ', &space);
        let parsed = parse_relations(&field).unwrap();
        let read: Vec<Vec<_>> = parsed.iter().map(|item| item.iter().map(ToString::to_string).collect()).collect();
        prop_assert_eq!(read, items);
    }

    #[test]
    fn a_request_keeps_its_architecture(name in NAME, architecture in option::of("i386|arm64"), version in VERSION) {
        let qualifier = architecture.iter().map(|name| format!(":{name}")).collect::<String>();
        let request = format!("{name}{qualifier}={version}").parse::<Request>().unwrap();
        prop_assert_eq!(request, Request::Named { name, architecture, selector: request::Selector::Version(version) });
    }

    #[test]
    fn a_plain_path_stays_inside(path in "(\\.\\.|\\.|/|\\\\|a|\n){0,8}") {
        if let Ok(plain) = plain_path(&path) {
            let mut parts = std::path::Path::new(&plain).components();
            prop_assert!(parts.all(|part| matches!(part, std::path::Component::Normal(_))));
            prop_assert_eq!(plain_path(&plain).unwrap(), plain);
        }
    }

    #[test]
    fn a_release_gives_back_its_files(files in proptest::collection::btree_map("[a-z]{1,5}/[A-Za-z]{1,8}", any::<Vec<u8>>(), 1..5), end in "\r?\n") {
        let files: std::collections::BTreeMap<_, _> = files.into_iter().map(|(path, bytes)| (path, Blob::of(&bytes))).collect();
        let lines: String = files.iter().map(|(path, blob)| format!(" {} {:9} {path}{end}", blob.digest.hex(), blob.size)).collect();
        let release = Release::parse(&format!("Valid-Until: Sat, 01 Jan 2000 00:00:00 UTC{end}SHA256:{end}{lines}")).unwrap();
        prop_assert_eq!(release.files, files);
        prop_assert_eq!(release.valid_until.unwrap().timestamp(), 946_684_800);
    }

    #[test]
    fn an_index_gives_back_each_stanza(names in proptest::collection::btree_set(NAME, 1..6), gap in "\n{1,3}", end in "\r?\n") {
        let stanzas: Vec<_> = names.iter().map(|name| stanza(name, &format!("Provides: x_1,\n x_{name}\nDescription: é\n Package: decoy\n"))).collect();
        let universe = universe(&stanzas.join(&gap).trim_end().replace('\n', &end));
        for (id, name) in names.iter().enumerate() {
            prop_assert_eq!(universe.named(name).collect::<Vec<_>>(), [id]);
            prop_assert_eq!(universe.answering_to(&format!("x_{name}")), [id]);
            prop_assert_eq!(&universe.pin(id).unwrap().stanza, &stanzas[id]);
        }
        prop_assert_eq!(universe.entries().len(), names.len());
    }

    #[test]
    fn both_forms_of_sources_give_the_same_repositories(
        entries in vec(("[ab]", "[st]", "main|main contrib", option::of("arm64|amd64,i386")), 1..6),
        mark in "\u{feff}?",
        end in "\r?\n",
    ) {
        let (mut list, mut deb822) = (format!("{mark}# deb x\ndeb-src http://c.example s main\n"), format!("{mark}# x\n"));
        for (host, suite, components, architectures) in &entries {
            let options = architectures.iter().map(|list| format!("[ arch={list} ]")).collect::<String>();
            list += &format!("deb {options} http://{host}.example/ {suite} {components} # remark\n");
            let architectures = architectures.clone().unwrap_or_default().replace(',', " ");
            deb822 += &format!("Types: deb-src deb\nURIs: http://{host}.example\nsuites:\n {suite}\nComponents: {components}\nArchitectures: {architectures}\n \n");
        }
        deb822 += "Enabled: no\nTypes: deb\nURIs: http://c.example\nSuites: ./\n";
        let [list, deb822] = [list, deb822].map(|text| {
            let read = sources(&text.replace('\n', &end)).unwrap().into_iter();
            read.map(|one| (one.name, one.url, one.suites, one.components, one.architectures)).collect::<Vec<_>>()
        });
        prop_assert_eq!(&list, &deb822);
        prop_assert_eq!(list.iter().map(|one| &one.0).collect::<std::collections::BTreeSet<_>>().len(), list.len());
        let read = list.iter().flat_map(|(_, url, suites, components, architectures)| {
            suites.iter().flat_map(move |suite| components.iter().map(move |part| format!("{url} {suite} {part} {}", architectures.join(","))))
        });
        let written = entries.iter().flat_map(|(host, suite, components, architectures)| {
            components.split(' ').map(move |part| format!("http://{host}.example {suite} {part} {}", architectures.as_deref().unwrap_or("")))
        });
        prop_assert_eq!(read.collect::<std::collections::BTreeSet<_>>(), written.collect());
    }

    #[test]
    fn junk_is_an_error_or_a_result_and_never_a_panic(
        junk in "(Package: a|Types: deb|URIs: |Version: |Depends: |SHA256:|deb |http://a.example|[\\[\\]()=<:|,#/ \n\r]|\\PC){0,24}",
    ) {
        let errors = [sources(&junk).err(), Release::parse(&junk).err(), Package::parse(&junk).err(), parse_relations(&junk).err(), junk.parse::<Request>().err()];
        prop_assert!(errors.iter().flatten().all(|error| !error.message.is_empty()));
        let resolution = resolve::resolve(universe(&junk), &["a".parse().unwrap()], &resolve::Fleet::new(&Default::default(), Vec::new())).unwrap();
        prop_assert_eq!(resolution.failed.len(), 1);
    }

    #[test]
    fn a_package_resolves_exactly_when_some_set_can_hold_it(graph in vec((vec(vec(1..9_usize, 1..4), 0..4), vec(0..8_usize, 0..3)), 8)) {
        let names = |numbers: &[usize], between| numbers.iter().map(|number| format!("p{number}")).collect::<Vec<_>>().join(between);
        let index = graph.iter().enumerate().map(|(number, (depends, conflicts))| {
            let depends = depends.iter().map(|item| names(item, "|")).collect::<Vec<_>>().join(",");
            stanza(&format!("p{number}"), &format!("Depends: {depends}\nConflicts: {}\n\n", names(conflicts, ",")))
        });
        let sound = |set: u32| {
            let has = |number: &usize| set >> number & 1 == 1;
            has(&0) && graph.iter().enumerate().filter(|(number, _)| has(number)).all(|(number, (depends, conflicts))| {
                depends.iter().all(|item| item.iter().any(has)) && !conflicts.iter().any(|other| *other != number && has(other))
            })
        };
        let resolution = resolve::resolve(universe(&index.collect::<String>()), &["p0".parse().unwrap()], &resolve::Fleet::new(&Default::default(), Vec::new())).unwrap();
        let set = resolution.packages.iter().map(|(_, pin)| 1 << pin.name[1..].parse::<u32>().unwrap()).sum();
        prop_assert_eq!(resolution.failed.is_empty(), (0..256).any(sound));
        prop_assert_eq!(resolution.failed.is_empty(), sound(set));
    }
}
