//! An artifact as a bill of materials describes it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::artifact::Artifact;
use crate::base::Digest;

pub struct Component {
    /// CycloneDX's `type`.
    pub class: &'static str,
    pub name: String,
    pub version: String,
    pub purl: String,
    /// Without one, the artifact's pin is a commit.
    pub sha256: Option<Digest>,
    /// Where it came from, as a URL.
    pub source: String,
    /// Those that scanners read, by their full names.
    pub properties: Vec<(&'static str, String)>,
}

impl Component {
    pub fn new(class: &'static str, artifact: &Artifact, purl: String) -> Self {
        Self {
            class,
            name: artifact.name.clone(),
            version: artifact.pin.clone(),
            purl,
            sha256: artifact.pin.parse().ok(),
            source: artifact.origin.clone(),
            properties: Vec::new(),
        }
    }
}

/// One kind's part of the bill.
#[derive(Default)]
pub struct Bill {
    /// One for each of its artifacts, in their order.
    pub components: Vec<Component>,
    /// The name and version of the operating system that they are for.
    pub system: Option<(String, String)>,
}

impl FromIterator<Component> for Bill {
    fn from_iter<I: IntoIterator<Item = Component>>(components: I) -> Self {
        Self { components: components.into_iter().collect(), system: None }
    }
}

/// A package URL. Qualifiers must be given in alphabetical order.
pub(crate) fn purl(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> String {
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

pub(crate) fn last_segment(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/').rsplit('/').next().unwrap_or(url)
}
