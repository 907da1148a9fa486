//! A chart's want, its pin and its names at the mirror.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    base::{Blob, Digest, location_path, path_segment, without_scheme},
    oci::{Endorsements, Naming, repository_component},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Want {
    /// An `http(s)://` or `oci://` URL with no final slash.
    pub repository: String,
    pub name: String,
    /// It may be a range.
    pub version: String,
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.repository, self.name, self.version)
    }
}

impl Want {
    pub fn is_oci(&self) -> bool {
        self.repository.starts_with("oci://")
    }

    /// What its repository at the mirror stands for.
    pub fn source(&self) -> String {
        format!("{}/{}", self.repository.trim_start_matches("oci://"), self.name)
    }

    /// Its repository in the mirror's registry. A chart from an HTTP repository goes under `charts/`, so that it
    /// cannot meet an image of its name.
    pub fn at_mirror(&self, naming: Naming) -> String {
        let location = format!("{}/{}", without_scheme(&self.repository), self.name);
        let (host, path) = location.split_once('/').unwrap_or_default();
        let path = path.split('/').map(repository_component).filter(|part| !part.is_empty());
        let name = naming.shorten(host, &path.collect::<Vec<_>>().join("/"));
        if self.is_oci() || naming == Naming::Flat { name } else { format!("charts/{name}") }
    }

    /// The folder of its Helm repository in the served tree, with `index.yaml` and the archives.
    pub fn folder(&self) -> String {
        format!("charts/{}", location_path(&self.repository))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartPin {
    pub repository: String,
    pub name: String,
    /// As `Chart.yaml` spells it.
    pub version: String,
    /// The tag, or the version in the repository's index, where that is spelled otherwise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed_as: Option<String>,
    pub archive: Blob,
    /// The `.prov` file that an HTTP repository has beside it. It is a layer of the manifest too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Blob>,
    /// The OCI manifest: upstream's own, or one built for a chart from an HTTP repository.
    pub manifest: Digest,
    /// `Chart.yaml`, as a repository's index repeats it.
    pub metadata: serde_json::Map<String, serde_json::Value>,
    /// False when the repository's index gave no digest, so that the chart was pinned on first use.
    pub digest_published: bool,
    #[serde(flatten)]
    pub endorsements: Endorsements,
}

impl ChartPin {
    /// The want that it was pinned for. `key` is the pin's key in the lock.
    pub fn want(&self, key: &str) -> Want {
        let asked = key.strip_prefix(&format!("{}/{}:", self.repository, self.name)).unwrap_or(&self.version);
        Want { repository: self.repository.clone(), name: self.name.clone(), version: asked.to_owned() }
    }

    /// The version by which a client asks for it.
    pub fn listed_version(&self) -> &str {
        self.listed_as.as_ref().unwrap_or(&self.version)
    }

    pub fn archive_name(&self) -> String {
        path_segment(&format!("{}-{}.tgz", self.name, self.listed_version()))
    }

    /// The chart's own manifest, then its attachments.
    pub fn tops(&self) -> impl Iterator<Item = Digest> + '_ {
        self.endorsements.tops(self.manifest)
    }
}
