//! The pinned set of rpm packages. It holds all that is needed to publish the repositories again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{dependency::Version, package::Nevra};
use crate::base::{Blob, Digest, Error, Result, encode_path, path_segment, without_tokens};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RpmPin {
    /// The `dnf install` arguments that the set satisfies, and the URLs that lock files name.
    pub requested: BTreeSet<String>,
    /// By the `NAME` of `/rpm/NAME/`. A repository that gave no package is here too, so that its mirror exists.
    pub repositories: BTreeMap<String, RepositoryPin>,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepositoryPin {
    /// Upstream's.
    pub id: String,
    /// The hosts' `$basearch`.
    pub architecture: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// It took a token, a client certificate or a login.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restricted: bool,
    pub priority: u32,
    pub module_hotfixes: bool,
    /// The vendor's keys, each armoured.
    pub keys: Vec<String>,
    pub packages: Vec<PackagePin>,
    /// Upstream's records of the groups, the module streams and the advisories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errata: Vec<String>,
}

/// Where a repository is. No one mirror is recorded, since the list changes from hour to hour.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// A metalink, or a plain list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mirror_list: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackagePin {
    pub name: String,
    /// `[EPOCH:]VERSION-RELEASE`.
    pub version: String,
    pub architecture: String,
    /// Relative to the repository, or a whole URL.
    pub href: String,
    #[serde(flatten)]
    pub blob: Blob,
    /// Its records in upstream's primary index and file lists.
    pub record: String,
    pub files: String,
    /// Those of its files that some package depends on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub required_paths: BTreeSet<String>,
}

impl Origin {
    /// The query of a base URL can only be a token, as SUSE's is.
    pub(super) fn without_tokens(&self) -> Self {
        let urls = self.urls.iter().map(|url| url.split('?').next().unwrap_or(url).to_owned());
        Self { urls: urls.collect(), mirror_list: self.mirror_list.as_deref().map(without_tokens) }
    }

    /// Where a file comes from, for people.
    pub(super) fn of_file(&self, href: &str) -> String {
        match self.urls.first() {
            Some(url) => file_url(url, href).unwrap_or_else(|_| url.clone()),
            None => {
                self.mirror_list.clone().filter(|_| !href.contains("://")).unwrap_or_else(|| href.to_owned())
            }
        }
    }
}

/// The address of a file in the repository at `base`, whose token goes along.
pub(super) fn file_url(base: &str, href: &str) -> Result<String> {
    if href.contains("://") {
        return Ok(href.to_owned());
    }
    let (folder, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let url =
        format!("{}/{}{query}", folder.trim_end_matches('/'), encode_path(href.trim_start_matches('/')));
    Ok(url::Url::parse(&url).map_err(|_| Error::failed(format!("{href:?} is not a path")))?.into())
}

impl PackagePin {
    pub(super) fn new(nevra: &Nevra, href: String, blob: Blob, record: String, files: String) -> Self {
        Self {
            name: nevra.name.clone(),
            version: nevra.version.to_string(),
            architecture: nevra.architecture.clone(),
            href,
            blob,
            record,
            files,
            required_paths: BTreeSet::new(),
        }
    }

    pub(super) fn nevra(&self) -> Nevra {
        Nevra {
            name: self.name.clone(),
            version: Version::parse(&self.version),
            architecture: self.architecture.clone(),
        }
    }

    /// As `--update` matches it.
    pub(super) fn versioned_name(&self) -> String {
        format!("{}={}.{}", self.name, self.version, self.architecture)
    }

    /// Its path in the mirror's repository. Upstream's can lead anywhere.
    pub(super) fn path(&self) -> String {
        format!("Packages/{}", path_segment(&format!("{}.rpm", self.nevra().without_epoch())))
    }
}

impl RpmPin {
    /// Each package, with its repository.
    pub(super) fn packages(&self) -> impl Iterator<Item = (&RepositoryPin, &PackagePin)> {
        self.repositories
            .values()
            .flat_map(|repository| repository.packages.iter().map(move |it| (repository, it)))
    }
}

/// The signed repositories.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RpmMirror {
    pub fingerprint: String,
    /// Armoured.
    pub public_key: String,
    pub repositories: BTreeMap<String, Published>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Published {
    /// Follows from the repository's content and key. It is served at `rpm/NAME/ID`.
    pub id: String,
    /// Every file, packages included, by its path within the repository.
    pub files: BTreeMap<String, Blob>,
}

impl RpmMirror {
    pub(super) fn repository(&self, name: &str) -> Result<&Published> {
        self.repositories
            .get(name)
            .ok_or_else(|| Error::failed(format!("the rpm repository {name} was not published")))
    }
}

/// With only the characters that a repository's id may have.
pub(super) fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-")
}

/// `id` is a repository's own, or `current`.
pub(super) fn repository_path(name: &str, id: &str) -> String {
    format!("rpm/{}/{}", path_segment(name), path_segment(id))
}
