//! A CycloneDX 1.6 bill of materials. It holds no time, so one release always gives the same bytes.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Description;
use crate::{
    artifact::{Digest, ImageRef},
    lock::{Artifact, Lock, to_json},
};

pub fn cyclonedx(description: &Description, lock: &Lock) -> Vec<u8> {
    let left_out = description
        .left_out
        .iter()
        .map(|it| property("left-out", &format!("{} {}: {}", it.kind, it.name, it.reason)));
    let properties: Vec<_> =
        left_out.chain([property("signature", &description.signature.to_string())]).collect();
    let components =
        (1..).zip(&description.artifacts).map(|(number, artifact)| component(number, artifact, lock));
    to_json(&json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "stowage", "version": env!("CARGO_PKG_VERSION") }] },
            "component": { "type": "file", "name": description.name, "version": description.release },
            "properties": properties,
        },
        "components": components.collect::<Vec<_>>(),
    }))
}

fn property(name: &str, value: &str) -> Value {
    json!({ "name": format!("stowage:{name}"), "value": value })
}

/// A package URL. Qualifiers must be given in alphabetical order.
fn purl(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> String {
    const KEPT: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');
    let encode = |text| utf8_percent_encode(text, KEPT);
    let qualifiers = qualifiers
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{key}={}", encode(value)));
    let version = if version.is_empty() { String::new() } else { format!("@{}", encode(version)) };
    format!("pkg:{kind}/{}{version}?{}", encode(name), qualifiers.collect::<Vec<_>>().join("&"))
}

fn last_segment(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/').rsplit('/').next().unwrap_or(url)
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

fn component(number: usize, artifact: &Artifact, lock: &Lock) -> Value {
    let Artifact { name, pin, origin, .. } = artifact;
    let (short, mut version, mut hash) = (last_segment(origin), pin.clone(), pin.parse::<Digest>().ok());
    let (kind, purl) = match (artifact.kind, name.parse::<ImageRef>(), lock.charts.get(name)) {
        ("image", Ok(image), _) => (
            "container",
            purl("oci", short, pin, &[("repository_url", origin), ("tag", &image.tag.unwrap_or_default())]),
        ),
        ("helm", _, Some(chart)) => {
            version.clone_from(&chart.version);
            (
                "application",
                purl("generic", &chart.name, &version, &[("checksum", pin), ("repository_url", origin)]),
            )
        }
        ("git", ..) => (
            "library",
            purl(
                "generic",
                short.trim_end_matches(".git"),
                pin,
                &[("vcs_url", &format!("git+{origin}@{pin}"))],
            ),
        ),
        ("package", ..) => {
            hash = artifact.blobs.first().map(|blob| blob.digest);
            let (package, architecture) = name.rsplit_once(':').unwrap_or((name, ""));
            (
                "library",
                purl(&format!("deb/{}", vendor(lock, origin)), package, pin, &[("arch", architecture)]),
            )
        }
        _ => ("file", purl("generic", short, "", &[("checksum", pin), ("download_url", origin)])),
    };
    let hash = hash.map_or_else(
        || json!({ "alg": "SHA-1", "content": pin }),
        |it| json!({ "alg": "SHA-256", "content": it.hex() }),
    );
    let source = if artifact.kind == "image" { iri(&format!("oci://{origin}")) } else { iri(origin) };
    let source = source.map(
        |url| json!({ "type": if artifact.kind == "git" { "vcs" } else { "distribution" }, "url": url }),
    );
    let facts = [("kind", artifact.kind), ("origin", origin), ("verified-by", artifact.assurance.label())];
    let properties = facts.into_iter().chain(artifact.notes.iter().map(|note| ("note", &note[..])));
    json!({
        "bom-ref": format!("artifact-{number}"),
        "type": kind,
        "name": name,
        "version": version,
        "purl": purl,
        "hashes": [hash],
        "externalReferences": Vec::from_iter(source),
        "properties": properties.map(|(name, value)| property(name, value)).collect::<Vec<_>>(),
    })
}

/// The `Origin` of the archive that a package came from, which scanners match advisories by.
fn vendor(lock: &Lock, package_url: &str) -> String {
    let mut archives = lock.apt.iter().flat_map(|apt| apt.archives.values());
    let archive =
        archives.find(|archive| package_url.starts_with(&format!("{}/", archive.url.trim_end_matches('/'))));
    let origin =
        archive.and_then(|archive| archive.suites.values().find_map(|suite| suite.release.get("Origin")));
    let word = origin
        .and_then(|origin| origin.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| !word.is_empty()));
    word.unwrap_or("debian").to_ascii_lowercase()
}
