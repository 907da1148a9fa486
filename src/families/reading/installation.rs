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
        values::{self, Step},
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
        let (mut all, mut about_images) = (Vec::new(), Vec::new());
        values::each_scalar(&self.values, &mut |path, value| {
            let is_part = is_part_of_image(path);
            let mentions: String =
                value.as_str().unwrap_or_default().lines().filter(|line| IMAGE_LINE.is_match(line)).collect();
            let shown = if is_part || !self.may_be_secret(path, value) {
                value.to_string()
            } else {
                mentions.clone()
            };
            let name = values::dotted(path);
            all.push(format!("{name} {shown}\n"));
            if is_part || !mentions.is_empty() {
                about_images.push(format!("{name} {}\n", if is_part { &shown } else { &mentions }));
            }
        });
        let digest = |mut lines: Vec<String>| {
            lines.sort();
            Digest::of(lines.concat().as_bytes())
        };
        let chart = json!([self.chart.identity(), self.release, self.namespace]);
        Fingerprint {
            chart: Digest::of(chart.to_string().as_bytes()),
            values: digest(all),
            images: digest(about_images),
        }
    }

    fn may_be_secret(&self, path: &[Step], value: &Json) -> bool {
        if value.is_boolean() || value.is_null() || value == "" {
            return false;
        }
        let parent = values::get(&self.values, &path[..path.len().saturating_sub(1)]);
        let name = parent.and_then(|parent| parent["name"].as_str());
        let keys = path.iter().rev().take(3).map(Step::key);
        keys.chain(name).chain(value.as_str()).any(|text| SECRET_HINT.is_match(text))
    }
}

// Released locks hold fingerprints, so the rules below must never change. That is why they are not those by which
// images are found and secrets are withheld.

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static SECRET_HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)pass|pwd|secret|token|key|cred|auth|salt|seed|nonce|licen|dsn|webhook|://[\w.:%+-]+@")
});

/// A line of a longer text, or an argument, that gives an image.
static IMAGE_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)^[ \w"-]*image"?[:=][^,]+$"#));

/// Whether the value is an image or a part of one's name, whatever the keys above it are called.
fn is_part_of_image(path: &[Step]) -> bool {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i-u)(?:(?:image|img)s?(?:_?name|_?ref|\[\d+\]|\.(?:tags\.[\w-]+|name|override|repo|sha|suffix|variant|version))?|registry|repository|digest|tag|\bhub)$",
        )
    });
    PATH.is_match(&values::dotted(path))
}
