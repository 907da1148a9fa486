//! Packages in a bill of materials, with what scanners match advisories by.

use std::collections::BTreeMap;

use super::{
    package::Nevra,
    pins::{PackagePin, RpmPin},
    xml::Element,
};
use crate::kinds::{
    artifact::Artifact,
    component::{Bill, Component, purl},
};

/// How a vendor's name begins, its `ID` in `/etc/os-release`, and what stands before the system's version in a
/// package's release.
const VENDORS: [(&str, &str, &str); 8] = [
    ("red hat", "redhat", ".el"),
    ("rocky", "rocky", ".el"),
    ("almalinux", "alma", ".el"),
    ("centos", "centos", ".el"),
    ("oracle", "oracle", ".el"),
    ("fedora", "fedora", ".fc"),
    ("amazon", "amazon", ".amzn"),
    ("vmware", "photon", ".ph"),
];

struct Described<'a> {
    package: &'a PackagePin,
    vendor: String,
    /// The operating system's name and version.
    system: Option<(String, String)>,
    source: String,
}

pub(super) fn bill(pin: &RpmPin, artifacts: &[Artifact]) -> Bill {
    let described: BTreeMap<_, _> =
        pin.packages().map(|(_, package)| (package.blob, describe(package))).collect();
    let mut counts = BTreeMap::<_, usize>::new();
    for system in described.values().filter_map(|it| it.system.as_ref()) {
        *counts.entry(system).or_default() += 1;
    }
    let system = counts.into_iter().max_by_key(|(_, count)| *count).map(|(system, _)| system.clone());
    let distro = system.as_ref().map(|(name, version)| format!("{name}-{version}")).unwrap_or_default();
    let components = artifacts.iter().map(|artifact| {
        let blob = artifact.blobs.first().expect("a package is one file");
        let Described { package, vendor, source, .. } = &described[blob];
        let (epoch, version) = package.version.split_once(':').unwrap_or(("", &package.version));
        let qualifiers = [
            ("arch", &package.architecture[..]),
            ("distro", &distro),
            ("epoch", epoch),
            ("upstream", source),
        ];
        let mut component = Component::new(
            "library",
            artifact,
            purl(&format!("rpm/{vendor}"), &package.name, version, &qualifiers),
        );
        component.name.clone_from(&package.name);
        component.sha256 = Some(blob.digest);
        if let Some(source) = source.strip_suffix(".rpm").and_then(Nevra::parse) {
            component.properties.push(("aquasecurity:trivy:SrcName", source.name));
            component.properties.push(("aquasecurity:trivy:SrcVersion", source.version.version));
            component.properties.push(("aquasecurity:trivy:SrcRelease", source.version.release));
        }
        component
    });
    Bill { components: components.collect(), system }
}

fn describe(package: &PackagePin) -> Described<'_> {
    let record = Element::parse(&package.record);
    let field =
        |name| record.iter().flat_map(|it| it.all("format")).map(|it| it.text_of(name)).collect::<String>();
    let stated = field("vendor").to_ascii_lowercase();
    let known = VENDORS.iter().find(|(start, ..)| stated.starts_with(start));
    let first_word = stated.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| !word.is_empty());
    let system = known.and_then(|(_, id, mark)| {
        let digits: String =
            package.version.split_once(mark)?.1.chars().take_while(char::is_ascii_digit).collect();
        (!digits.is_empty()).then(|| ((*id).to_owned(), digits))
    });
    let vendor = known.map(|(_, id, _)| *id).or(first_word).unwrap_or("unknown").to_owned();
    Described { package, vendor, system, source: field("sourcerpm") }
}
