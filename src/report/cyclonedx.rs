//! A CycloneDX 1.6 bill of materials. It holds no time, so one release always gives the same bytes.

use percent_encoding::{AsciiSet, utf8_percent_encode};
use serde_json::{Value, json};

use super::Description;
use crate::{
    base::to_json,
    kinds::{Artifact, Component, Label},
    release::Release,
};

pub(crate) fn cyclonedx(description: &Description, release: &Release) -> Vec<u8> {
    let left_out = description
        .left_out
        .iter()
        .map(|it| property("left-out", &format!("{} {}: {}", it.kind, it.name, it.reason)));
    let doubts = description.verdict.doubts.iter().map(|doubt| property("doubt", &doubt.message));
    let facts = [
        property("verdict", &description.verdict.to_string()),
        property("signature", &description.signature.to_string()),
    ];
    let properties: Vec<_> = left_out.chain(doubts).chain(facts).collect();
    let (mut components, mut system) = (Vec::new(), None);
    for artifacts in description.artifacts.chunk_by(|a, b| a.kind == b.kind) {
        let bill = release.sections().bill(artifacts[0].kind, artifacts);
        for (artifact, described) in artifacts.iter().zip(&bill.components) {
            components.push(component(components.len() + 1, artifact, described));
        }
        system = system.or(bill.system);
    }
    // Scanners choose their advisories by this component, and take only one.
    if let Some((name, version)) = system {
        components.push(json!({ "bom-ref": "operating-system", "type": "operating-system", "name": name, "version": version }));
    }
    to_json(&json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "stowage", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "file", "name": description.name, "version": description.release },
            "properties": properties,
        },
        "components": components,
    }))
}

fn property(name: &str, value: &str) -> Value {
    json!({ "name": format!("stowage:{name}"), "value": value })
}

/// A valid IRI for an origin. Git's `host:path` and plain paths have none.
fn iri(origin: &str) -> Option<String> {
    const UNSAFE: &AsciiSet =
        &percent_encoding::CONTROLS.add(b' ').add(b'|').add(b'^').add(b'{').add(b'}').add(b'\\').add(b'`');
    url::Url::parse(origin)
        .ok()
        .filter(url::Url::has_host)
        .map(|url| utf8_percent_encode(url.as_str(), UNSAFE).to_string())
}

fn component(number: usize, artifact: &Artifact, described: &Component) -> Value {
    let hash = match described.sha256 {
        Some(digest) => json!({ "alg": "SHA-256", "content": digest.hex() }),
        None => json!({ "alg": "SHA-1", "content": artifact.pin }),
    };
    let relation = if artifact.kind == Label::Git { "vcs" } else { "distribution" };
    let source = iri(&described.source).map(|url| json!({ "type": relation, "url": url }));
    let mut properties = vec![
        property("kind", artifact.kind.as_str()),
        property("origin", &artifact.origin),
        property("verified-by", artifact.assurance.label()),
    ];
    properties.extend(artifact.notes.iter().map(|note| property("note", note)));
    properties.extend(artifact.cautions.iter().map(|caution| property("caution", caution)));
    properties
        .extend(described.properties.iter().map(|(name, value)| json!({ "name": name, "value": value })));
    let mut component = json!({
        "bom-ref": format!("artifact-{number}"),
        "type": described.class,
        "name": described.name,
        "version": described.version,
        "purl": described.purl,
        "hashes": [hash],
        "externalReferences": Vec::from_iter(source),
        "properties": properties,
    });
    if let Some(licence) = &artifact.licence {
        // An `id` must be spelled as in SPDX's list, and publishers write what they like.
        component["licenses"] = json!([{ "license": { "name": licence } }]);
    }
    component
}
