//! The pinned apt dependency set. It holds all that is needed to publish the archives again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::base::{Blob, Digest, Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AptPin {
    /// The `apt-get install` arguments that the set satisfies.
    pub requested: BTreeSet<String>,
    /// By repository name. A repository that gave no package is here too, so that its mirror exists.
    pub archives: BTreeMap<String, ArchivePin>,
    /// The digests of the lists of installed packages that the set is for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<Digest>,
    /// Packages that are tied to a carried version, and are not carried.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub siblings_left: BTreeSet<String>,
    /// Why some listed hosts cannot take an upgrade, or keep a package.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub held_back: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchivePin {
    pub url: String,
    pub architectures: Vec<String>,
    pub components: Vec<String>,
    pub suites: BTreeMap<String, SuitePin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SuitePin {
    /// The fingerprint of the upstream key that signed its Release.
    pub signed_by: String,
    /// The Release fields that apt's pinning reads, such as Origin, Codename and NotAutomatic.
    pub release: BTreeMap<String, String>,
    pub packages: Vec<PackagePin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackagePin {
    pub name: String,
    pub version: String,
    pub architecture: String,
    /// Empty in a flat repository.
    pub component: String,
    /// For an `all` package, the architectures that need this version. Empty means every one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub only_for: BTreeSet<String>,
    /// Relative to the archive's URL.
    pub filename: String,
    #[serde(flatten)]
    pub blob: Blob,
    /// Its paragraph in upstream's index.
    pub stanza: String,
}

impl ArchivePin {
    pub fn has_architecture(&self, architecture: &str) -> bool {
        self.architectures.iter().any(|own| own == architecture)
    }

    /// The architectures for which apt must find one of its packages. Never empty. The archive may lack some of
    /// them, as when an archive for `arch=amd64` gives an `all` package to other hosts.
    pub fn architectures_needing<'a>(&'a self, package: &'a PackagePin) -> Vec<&'a str> {
        if package.architecture != "all" || self.architectures.is_empty() {
            vec![&package.architecture]
        } else if package.only_for.is_empty() {
            self.architectures.iter().map(String::as_str).collect()
        } else {
            package.only_for.iter().map(String::as_str).collect()
        }
    }
}

impl PackagePin {
    /// As apt takes it.
    pub(super) fn versioned_name(&self) -> String {
        format!("{}={}", self.name, self.version)
    }
}

impl AptPin {
    /// Each package, with its archive.
    pub fn packages(&self) -> impl Iterator<Item = (&ArchivePin, &PackagePin)> {
        self.archives.values().flat_map(|archive| {
            archive.suites.values().flat_map(|suite| &suite.packages).map(move |package| (archive, package))
        })
    }
}

/// The signed apt archives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AptMirror {
    pub fingerprint: String,
    /// Armoured.
    pub public_key: String,
    /// By repository name.
    pub archives: BTreeMap<String, AptArchive>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AptArchive {
    /// Follows from the archive's content and key. It is served at `apt/NAME/ID`.
    pub id: String,
    /// Every file, packages included, by its path within the archive.
    pub files: BTreeMap<String, Blob>,
}

impl AptMirror {
    pub(super) fn archive(&self, name: &str) -> Result<&AptArchive> {
        let archive = self.archives.get(name);
        archive.ok_or_else(|| Error::failed(format!("the apt archive {name} was not published")))
    }
}
