//! A chart with its values, as a deployer will install it.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::fingerprint::{Outline, digest_of};
use crate::{
    base::{Digest, Place},
    families::writing::ValuesForm,
    kinds::Want,
    release::Fingerprint,
    text::source::Source,
};

#[derive(Clone, Debug)]
pub struct Installation {
    /// Its name in the lock. It is the same in the documents' rewritten form and in a bundle's copies.
    pub key: String,
    pub place: Place,
    pub(crate) chart: Chart,
    pub(crate) deployer: Deployer,
    pub release: String,
    pub namespace: String,
    /// All of the site's layers, merged. They can hold secrets.
    pub(crate) values: Json,
    pub(crate) form: Arc<dyn ValuesForm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deployer {
    /// helm, or a controller that is built on it. The dependencies are those that the chart declares.
    Helm,
    /// It supplies the dependencies itself, and may run Helm 2.
    Armada,
    /// No document installs it, so helm with the chart's own values is a guess. A chart that refuses is a doubt.
    Assumed,
}

#[derive(Clone, Debug)]
pub(crate) struct Chart {
    pub origin: ChartOrigin,
    /// Its folder in a commit, in an archive or among the local files. A packaged chart has none.
    pub subpath: Option<String>,
    /// The subcharts that the deployer adds.
    pub supplied: Vec<Chart>,
    /// Whether it is local, and the dependencies in its `Chart.yaml` are fetched and pointed at the mirror.
    pub moves_dependencies: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum ChartOrigin {
    Fetched(Want),
    /// Its files, and those of its `file://` dependencies.
    Local(Vec<Arc<Source>>),
}

impl Chart {
    pub(crate) fn fetched(want: Want, subpath: Option<String>) -> Self {
        Self { origin: ChartOrigin::Fetched(want), subpath, supplied: Vec::new(), moves_dependencies: false }
    }

    pub(crate) fn name(&self) -> String {
        match (&self.origin, &self.subpath) {
            (ChartOrigin::Fetched(want), None) => want.to_string(),
            (ChartOrigin::Fetched(want), Some(subpath)) => format!("{want} ({subpath})"),
            (ChartOrigin::Local(_), subpath) => subpath.clone().unwrap_or_default(),
        }
    }

    pub(crate) fn want(&self) -> Option<&Want> {
        if let ChartOrigin::Fetched(want) = &self.origin { Some(want) } else { None }
    }

    /// Whether it cannot be rendered until something is fetched.
    pub(crate) fn needs_fetching(&self) -> bool {
        self.want().is_some() || self.moves_dependencies
    }

    /// It, and all that is supplied to it.
    pub(crate) fn all(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.supplied.iter().flat_map(Self::all)).collect()
    }

    /// The lock pins what is fetched, so its name is enough.
    fn identity(&self) -> Json {
        let files: Vec<_> = match &self.origin {
            ChartOrigin::Fetched(_) => Vec::new(),
            ChartOrigin::Local(files) => {
                files.iter().map(|file| (&file.path, Digest::of(&file.bytes))).collect()
            }
        };
        json!([self.name(), files, self.supplied.iter().map(Self::identity).collect::<Vec<_>>()])
    }
}

impl Installation {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let outline = Outline::of(&self.values);
        let chart = json!([self.chart.identity(), self.release, self.namespace]);
        Fingerprint {
            chart: Digest::of(chart.to_string().as_bytes()),
            values: digest_of(outline.all),
            images: digest_of(outline.about_images),
        }
    }
}
