//! Seeded property tests of the parsers and the rewriter.

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::fixture::*;
use crate::{
    kinds::Target,
    plan::{Documents, Settings},
    text::{kwalify::Schema, yaml::yaml_to_json},
};

/// The ways to write one chart source.
#[derive(Clone, Debug)]
struct Leaf {
    keys: Vec<&'static str>,
    variant: u8,
    quote: &'static str,
    flow: bool,
    comment: bool,
    /// An earlier leaf to merge, or to be an alias of.
    earlier: Option<(Index, bool)>,
}

fn leaf() -> impl Strategy<Value = Leaf> {
    let keys = proptest::sample::subsequence(
        vec!["type", "location", "reference", "subpath", "proxy_server", "auth_method"],
        0..=6,
    );
    (keys.prop_shuffle(), 0..3_u8, select(&["", "'", "\""][..]), any::<(bool, bool, Option<(Index, bool)>)>())
        .prop_map(|(keys, variant, quote, (flow, comment, earlier))| Leaf {
            keys,
            variant,
            quote,
            flow,
            comment,
            earlier,
        })
}

fn spell(index: usize, leaf: &Leaf) -> String {
    let earlier = leaf.earlier.filter(|_| index > 0).map(|(which, whole)| (which.index(index), whole));
    let mut keys = leaf.keys.clone();
    keys.extend(["type", "location"].iter().filter(|key| earlier.is_none() && !leaf.keys.contains(key)));
    let Leaf { quote, variant, .. } = leaf;
    let entry = |key: &&str| match *key {
        "type" => format!("type: {quote}git{quote}"),
        "location" => format!("location: {quote}https://git.example/r{variant}{quote}"),
        key => format!("{key}: {quote}v{variant}{quote}"),
    };
    let mut entries: Vec<_> = keys.iter().map(entry).collect();
    match earlier {
        Some((other, true)) => {
            return format!("    c{index}: &c{index} {{<<: *c{other}}}\n    d{index}: *c{other}\n");
        }
        Some((other, false)) => {
            entries.insert(usize::from(*variant).min(entries.len()), format!("<<: *c{other}"))
        }
        None => {}
    }
    let end = if leaf.comment { "  # é\n" } else { "\n" };
    if leaf.flow {
        format!("    c{index}: &c{index} {{{}}}{end}", entries.join(", "))
    } else {
        format!(
            "    c{index}: &c{index}\n{}",
            entries.iter().map(|entry| format!("      {entry}{end}")).collect::<String>()
        )
    }
}

/// What the rewriter must do, stated on plain data.
fn expected(mut document: Value) -> Value {
    for leaf in document["data"]["charts"].as_object_mut().unwrap().values_mut() {
        let location = leaf["location"].as_str().unwrap().to_owned();
        leaf["reference"] = json!(commit(&location, leaf["reference"].as_str().unwrap_or("master")));
        leaf["location"] = json!(location.replace("https://", "http://localhost:5000/git/"));
        leaf.as_object_mut().unwrap().retain(|key, _| key != "proxy_server" && key != "auth_method");
    }
    document
}

const SAMPLES: [&str; 9] = [
    "site/global/versions.yaml",
    "site/global/ledger.yaml",
    "kubernetes/ledger.yaml",
    "kubernetes/values.yaml",
    "kubernetes/compose.yaml",
    "kubernetes/node-images.txt",
    "fleet/resources.yaml",
    "fleet/schema.yaml",
    "tosca/service.yaml.j2",
];

const NOISE: [&str; 24] = [
    "",
    "\n",
    "\r",
    " ",
    ": ",
    "- ",
    "&a ",
    "*a",
    "<<: ",
    "{",
    "[",
    "'",
    "\"",
    "|\n",
    "#",
    "é",
    "\u{feff}",
    "\n---\n",
    "{{ a }}",
    "{{- registry -}}",
    "{% if registry %}",
    "{% endif %}",
    "? ",
    "!!str ",
];

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn only_the_intended_values_change(leaves in prop::collection::vec(leaf(), 1..6), shared: Index, crlf: bool) {
        let charts: String = leaves.iter().enumerate().map(|(index, leaf)| spell(index, leaf)).collect();
        let text = versions(&format!("  charts:\n{charts}")) + &format!("notes: *c{}\n", shared.index(leaves.len()));
        let text = if crlf { text.replace('\n', "\r\n") } else { text };
        let after = rewritten(&text);
        prop_assert_eq!(yaml_to_json(after.as_bytes()).unwrap(), expected(yaml_to_json(text.as_bytes()).unwrap()));
        prop_assert_eq!(after.matches("# é").count(), text.matches("# é").count(), "{}", after);
        prop_assert_eq!(after.matches('\r').count(), if crlf { after.matches('\n').count() } else { 0 });
    }

    #[test]
    fn a_damaged_document_is_refused_or_survives_the_whole_trip(
        sample in select(&SAMPLES[..]),
        damage in prop::collection::vec((any::<Index>(), 0..4_usize, select(&NOISE[..])), 1..4),
    ) {
        let mut text = std::fs::read_to_string(example(sample)).unwrap().replace("tosca.nodes.Image", "Disk").replace("- types/gateway.yaml", "");
        for (at, length, noise) in damage {
            let start = text.floor_char_boundary(at.index(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + length), noise);
        }
        let folder = folder(&[("doc.yaml", &text)]);
        let paths = [folder.path().join("doc.yaml")];
        if let Ok(schema) = Schema::load(&paths) {
            prop_assert!(schema.validate("d", text.as_bytes()).iter().all(|problem| problem.place.is_some()));
        }
        let settings = Settings { image_url: Some("https://disks.example/{name}".into()), ..vars(&[("registry", "r.example")]) };
        let plan = load(&paths, &settings);
        if errors(&plan).is_empty() {
            prop_assert_eq!(names(&Documents::from_carried(&plan.carried()).unwrap().plan()), names(&plan), "{}", text);
            let out = rewrite(&plan, &lock(&plan), Some(&mirror(&plan)), &Target::default());
            prop_assert!(!out.problems.iter().any(|problem| problem.is_error()), "{}\n{:?}", text, out.problems);
        }
    }
}
