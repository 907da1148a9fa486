//! A chart with its values, as a deployer will install it.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::{
    base::{Digest, Place},
    families::writing::ValuesForm,
    kinds::Want,
    release::Fingerprint,
    text::{
        source::Source,
        values::{self, Step, is_about_images},
    },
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
}

#[derive(Clone, Debug)]
pub(crate) enum ChartOrigin {
    Fetched(Want),
    /// Its files, and those of its `file://` dependencies.
    Local(Vec<Arc<Source>>),
}

impl Chart {
    pub(crate) fn fetched(want: Want, subpath: Option<String>) -> Self {
        Self { origin: ChartOrigin::Fetched(want), subpath, supplied: Vec::new() }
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
        let (mut all, mut about_images) = (Vec::new(), Vec::new());
        values::each_scalar(&self.values, &mut |path, value| {
            let shown = if self.may_be_secret(path, value) { "?".to_owned() } else { value.to_string() };
            let line = format!("{} {shown}\n", values::dotted(path));
            let names_image = |step: &Step| is_about_images(step.key()) || step.key() == "tag";
            if path.iter().rev().take(3).any(names_image) && !line.to_ascii_lowercase().contains("pull") {
                about_images.push(line.clone());
            }
            all.push(line);
        });
        all.push(json!([self.chart.identity(), self.release, self.namespace]).to_string());
        let digest = |mut lines: Vec<String>| {
            lines.sort();
            Digest::of(lines.concat().as_bytes())
        };
        Fingerprint { all: digest(all), images: digest(about_images) }
    }

    /// Released locks hold fingerprints, so this rule must never change. That is why it is not the one by which
    /// secrets are withheld. It errs on the side of leaving a value out.
    fn may_be_secret(&self, path: &[Step], value: &Json) -> bool {
        static HINT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?i-u)pass|pwd|secret|token|key|cred|auth|salt|seed|nonce|licen|dsn|webhook|://[\w.:%+-]+@",
            )
            .expect("a valid pattern")
        });
        let is_image = path.len() > 2 && path[path.len() - 3].key() == "images";
        if value.is_boolean() || value.is_null() || value == "" || is_image {
            return false;
        }
        let parent = values::get(&self.values, &path[..path.len().saturating_sub(1)]);
        let name = parent.and_then(|parent| parent["name"].as_str());
        let keys = path.iter().rev().take(3).map(Step::key);
        keys.chain(name).chain(value.as_str()).any(|text| HINT.is_match(text))
    }
}
