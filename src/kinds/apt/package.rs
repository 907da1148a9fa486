//! One version of a package, read in full from its stanza, and how it bears on others.

use std::{collections::BTreeSet, fmt};

use debversion::Version;

use super::{
    control::{Paragraph, truth},
    path::plain_path,
    pins::PackagePin,
    relation::{Relation, listed_version, parse_relations},
};
use crate::base::{Blob, Digest, Error, Result};

/// The values of `Priority`, most important first.
pub(crate) const PRIORITIES: [&str; 5] = ["required", "important", "standard", "optional", "extra"];

/// Stands for the SHA-256 of a package that is listed with SHA-512 alone, until the package has been fetched.
pub(crate) const UNKNOWN_DIGEST: Digest = Digest([0; 32]);

#[derive(Debug, PartialEq, Eq)]
enum MultiArch {
    No,
    Same,
    Foreign,
    Allowed,
}

#[derive(Debug)]
pub(crate) struct Package {
    pub name: String,
    pub version: Version,
    pub architecture: String,
    /// `Pre-Depends`, then `Depends`.
    pub depends: Vec<Box<[Relation]>>,
    /// `Conflicts` and `Breaks`.
    pub conflicts: Vec<Relation>,
    pub provides: Vec<Relation>,
    pub protected: bool,
    multi_arch: MultiArch,
}

impl Package {
    pub(crate) fn parse(stanza: &str) -> Result<Self> {
        let fields = Paragraph::published(stanza)?;
        let relations = |names: &[&str]| {
            parse_relations(&names.iter().map(|name| fields.text(name)).collect::<Vec<_>>().join(","))
        };
        Ok(Self {
            name: fields.required("Package")?.to_ascii_lowercase(),
            version: listed_version(&fields.required("Version")?)?,
            architecture: fields.required("Architecture")?,
            depends: relations(&["Pre-Depends", "Depends"])?,
            conflicts: relations(&["Conflicts", "Breaks"])?.into_iter().flatten().collect(),
            provides: relations(&["Provides"])?.into_iter().flatten().collect(),
            protected: ["Protected", "Important"].iter().any(|name| truth(&fields.text(name)) == Some(true)),
            multi_arch: match fields.text("Multi-Arch").as_str() {
                "same" => MultiArch::Same,
                "foreign" => MultiArch::Foreign,
                "allowed" => MultiArch::Allowed,
                _ => MultiArch::No,
            },
        })
    }

    /// The architecture that it counts as on a `native` host.
    pub(crate) fn architecture_on<'a>(&'a self, native: &'a str) -> &'a str {
        if self.architecture == "all" { native } else { &self.architecture }
    }

    /// Its own name, and those that it provides.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name)
            .chain(self.provides.iter().map(|provided| &provided.name))
            .map(String::as_str)
    }

    /// Whether it meets `relation`, which is a dependency of `owner`.
    pub(crate) fn satisfies(&self, relation: &Relation, owner: &Self, native: &str) -> bool {
        let own = self.architecture_on(native);
        let fits = match relation.qualifier.as_deref() {
            None => self.multi_arch == MultiArch::Foreign || own == owner.architecture_on(native),
            Some("any") => self.multi_arch == MultiArch::Allowed,
            Some("native") => own == native,
            Some(architecture) => own == architecture,
        };
        fits && self.answers_to(relation)
    }

    /// Whether apt takes the two for one package, as when two suites list it.
    pub(crate) fn is(&self, other: &Self) -> bool {
        (&self.name, &self.architecture, &self.version) == (&other.name, &other.architecture, &other.version)
    }

    /// Whether the two cannot be installed together.
    pub(crate) fn excludes(&self, other: &Self, native: &str) -> bool {
        if self.name != other.name {
            return self.objects_to(other, native) || other.objects_to(self, native);
        }
        self.architecture_on(native) == other.architecture_on(native)
            || self.version != other.version
            || [self, other].iter().any(|package| package.multi_arch != MultiArch::Same)
    }

    fn objects_to(&self, other: &Self, native: &str) -> bool {
        self.conflicts.iter().any(|relation| {
            other.answers_to(relation)
                && relation
                    .qualifier
                    .as_deref()
                    .is_none_or(|only| only == "any" || only == other.architecture_on(native))
        })
    }

    fn answers_to(&self, relation: &Relation) -> bool {
        self.name == relation.name && relation.admits(Some(&self.version))
            || self
                .provides
                .iter()
                .any(|given| given.name == relation.name && relation.admits(given.version()))
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)
    }
}

/// What the lock records of a stanza.
pub(crate) fn pin_of(stanza: &str, component: &str) -> Result<PackagePin> {
    let fields = Paragraph::published(stanza)?;
    let size = fields.required("Size")?;
    let digest = match fields.required("SHA256") {
        Ok(hex) => Digest::from_hex(&hex.to_ascii_lowercase()).map_err(Error::failed)?,
        Err(_) if fields.required("SHA512").is_ok() => UNKNOWN_DIGEST,
        Err(_) => {
            return Err(Error::failed("it has no SHA256 or SHA512 field, and weaker hashes are not trusted"));
        }
    };
    Ok(PackagePin {
        name: fields.required("Package")?,
        version: fields.required("Version")?,
        architecture: fields.required("Architecture")?,
        component: component.to_owned(),
        only_for: BTreeSet::new(),
        filename: plain_path(&fields.required("Filename")?)?,
        blob: Blob {
            digest,
            size: size.parse().map_err(|_| Error::failed(format!("{size:?} is not a size")))?,
        },
        stanza: stanza.to_owned(),
    })
}

/// What a package was built from. Security advisories go by this name and version.
pub(crate) struct SourcePackage {
    pub name: String,
    pub version: String,
}

/// None when the source has the package's own name and version.
pub(crate) fn source_package(package: &PackagePin) -> Option<SourcePackage> {
    let field = Paragraph::published(&package.stanza).ok()?.required("Source").ok()?;
    let (name, version) = match field.split_once('(') {
        Some((name, version)) => (name.trim(), version.trim_end_matches(')').trim()),
        None => (&field[..], &package.version[..]),
    };
    if name == package.name && version == package.version {
        return None;
    }
    Some(SourcePackage { name: name.to_owned(), version: version.to_owned() })
}
