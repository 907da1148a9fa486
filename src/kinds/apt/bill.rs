//! Packages in a bill of materials, with what scanners match advisories by.

use std::collections::BTreeMap;

use super::{
    distribution::{Distribution, vendor},
    package::{SourcePackage, source_package},
    pins::{AptPin, PackagePin},
};
use crate::{
    base::Blob,
    kinds::{
        artifact::Artifact,
        component::{Bill, Component, purl},
    },
};

pub(crate) fn bill(pin: &AptPin, artifacts: &[Artifact]) -> Bill {
    let Some(system) = Distribution::main(pin) else { return Bill::default() };
    let debs = debs(pin, &system);
    let mut components = Vec::new();
    for artifact in artifacts {
        let blob = *artifact.blobs.first().expect("a package is one file");
        let deb = &debs[&(artifact.name.clone(), blob)];
        let mut component = Component::new("library", artifact, deb.purl());
        component.name.clone_from(&deb.package.name);
        component.sha256 = Some(blob.digest);
        if let Some(source) = &deb.source {
            // Grype finds the source package in the package URL. Trivy reads only its own properties.
            component.properties.push(("aquasecurity:trivy:SrcName", source.name.clone()));
            component.properties.push(("aquasecurity:trivy:SrcVersion", source.version.clone()));
        }
        components.push(component);
    }
    Bill { components, system: Some((system.id, system.version)) }
}

struct Deb<'a> {
    package: &'a PackagePin,
    vendor: String,
    distribution: Distribution,
    source: Option<SourcePackage>,
}

/// By the artifact's name and its file.
type Debs<'a> = BTreeMap<(String, Blob), Deb<'a>>;

/// A suite that names no distribution, such as a vendor's `stable`, adds to the hosts' `system`.
fn debs<'a>(pin: &'a AptPin, system: &Distribution) -> Debs<'a> {
    let mut debs = Debs::new();
    for (name, suite) in pin.archives.values().flat_map(|archive| &archive.suites) {
        let distribution = Distribution::of_suite(name, suite).unwrap_or_else(|| system.clone());
        let vendor = vendor(suite).unwrap_or_else(|| distribution.id.clone());
        for package in &suite.packages {
            let key = (format!("{}:{}", package.name, package.architecture), package.blob);
            debs.entry(key).or_insert_with(|| Deb {
                package,
                vendor: vendor.clone(),
                distribution: distribution.clone(),
                source: source_package(package),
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
