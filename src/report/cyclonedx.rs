//! A CycloneDX 1.6 bill of materials. It holds no time, so one release always gives the same bytes.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Description;
use crate::{
    apt::{self, Distribution, SourcePackage},
    artifact::{Blob, Digest, ImageRef},
    lock::{Artifact, Lock, PackagePin, to_json},
};

pub fn cyclonedx(description: &Description, lock: &Lock) -> Vec<u8> {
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
    let system = lock.apt.as_ref().and_then(Distribution::main);
    let debs = system.as_ref().map(|system| debs(lock, system)).unwrap_or_default();
    let components = (1..)
        .zip(&description.artifacts)
        .map(|(number, artifact)| component(number, artifact, lock, &debs))
        .chain(system.as_ref().map(operating_system));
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

fn component(number: usize, artifact: &Artifact, lock: &Lock, debs: &Debs) -> Value {
    let Artifact { name, pin, origin, .. } = artifact;
    let deb = artifact.blobs.first().and_then(|blob| debs.get(&(name.clone(), *blob)));
    let (short, mut version, mut hash) = (last_segment(origin), pin.clone(), pin.parse::<Digest>().ok());
    let (kind, purl) = match (artifact.kind, name.parse::<ImageRef>(), lock.charts.get(name), deb) {
        ("image", Ok(image), ..) => (
            "container",
            purl("oci", short, pin, &[("repository_url", origin), ("tag", &image.tag.unwrap_or_default())]),
        ),
        ("helm", _, Some(chart), _) => {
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
        ("package", .., Some(deb)) => {
            hash = Some(deb.package.blob.digest);
            ("library", deb.purl())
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
    let facts = facts.into_iter().chain(artifact.notes.iter().map(|note| ("note", &note[..])));
    let mut properties: Vec<_> = facts.map(|(name, value)| property(name, value)).collect();
    if let Some(source) = deb.and_then(|deb| deb.source.as_ref()) {
        // Grype finds the source package in the package URL. Trivy reads only its own properties.
        properties.push(json!({ "name": "aquasecurity:trivy:SrcName", "value": source.name }));
        properties.push(json!({ "name": "aquasecurity:trivy:SrcVersion", "value": source.version }));
    }
    json!({
        "bom-ref": format!("artifact-{number}"),
        "type": kind,
        "name": deb.map_or(name, |deb| &deb.package.name),
        "version": version,
        "purl": purl,
        "hashes": [hash],
        "externalReferences": Vec::from_iter(source),
        "properties": properties,
    })
}

/// Scanners choose their advisories by this component, and take only one.
fn operating_system(system: &Distribution) -> Value {
    json!({ "bom-ref": "operating-system", "type": "operating-system", "name": system.id, "version": system.version })
}

/// A package, with what scanners match advisories by.
struct Deb<'a> {
    package: &'a PackagePin,
    vendor: String,
    distribution: Distribution,
    source: Option<SourcePackage>,
}

/// By the artifact's name and its file.
type Debs<'a> = BTreeMap<(String, Blob), Deb<'a>>;

/// A suite that names no distribution, such as a vendor's `stable`, adds to the hosts' `system`.
fn debs<'a>(lock: &'a Lock, system: &Distribution) -> Debs<'a> {
    let mut debs = Debs::new();
    let archives = lock.apt.iter().flat_map(|apt| apt.archives.values());
    for (name, suite) in archives.flat_map(|archive| &archive.suites) {
        let distribution = Distribution::of_suite(name, suite).unwrap_or_else(|| system.clone());
        let vendor = apt::vendor(suite).unwrap_or_else(|| distribution.id.clone());
        for package in &suite.packages {
            let key = (format!("{}:{}", package.name, package.architecture), package.blob);
            debs.entry(key).or_insert_with(|| Deb {
                package,
                vendor: vendor.clone(),
                distribution: distribution.clone(),
                source: apt::source_package(package),
            });
        }
    }
    debs
}

impl Deb<'_> {
    fn purl(&self) -> String {
        let PackagePin { name, version, architecture, .. } = self.package;
        let distro = format!("{}-{}", self.distribution.id, self.distribution.version);
        let upstream = match &self.source {
            None => String::new(),
            Some(source) if source.version == *version => source.name.clone(),
            Some(source) => format!("{}@{}", source.name, source.version),
        };
        let qualifiers = [("arch", &architecture[..]), ("distro", &distro), ("upstream", &upstream)];
        purl(&format!("deb/{}", self.vendor), name, version, &qualifiers)
    }
}
