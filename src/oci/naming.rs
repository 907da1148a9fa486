//! The names of repositories and tags at the mirror.

use serde::{Deserialize, Serialize};

use super::reference::ImageRef;
use crate::base::Digest;

/// How much of an image's original name its repository keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Naming {
    /// docker.io/library/postgres
    #[default]
    Full,
    /// library/postgres
    Strip,
    /// postgres
    Flat,
}

impl Naming {
    pub fn repository(self, image: &ImageRef) -> String {
        self.shorten(&image.registry, &image.repository)
    }

    /// The repository for what is at `path` on `host`.
    pub fn shorten(self, host: &str, path: &str) -> String {
        match self {
            Self::Full => format!("{}/{path}", repository_component(host)),
            Self::Strip => path.to_owned(),
            Self::Flat => path.rsplit('/').next().unwrap_or(path).to_owned(),
        }
    }
}

/// Fits text to the registry grammar, in which a separator stands only between letters and digits.
pub(crate) fn repository_component(text: &str) -> String {
    let (mut out, mut separator) = (String::new(), String::new());
    for c in text.to_ascii_lowercase().chars() {
        if !c.is_ascii_alphanumeric() {
            separator.push(c);
            continue;
        }
        if !out.is_empty() {
            let legal = matches!(&separator[..], "." | "_" | "__") || separator.chars().all(|c| c == '-');
            out.push_str(if legal { &separator } else { "-" });
        }
        separator.clear();
        out.push(c);
    }
    out
}

/// An OCI tag cannot hold `+`, so Helm writes `_`.
pub(crate) fn chart_tag(version: &str) -> String {
    version.replace('+', "_")
}

/// The tag that keeps a digest from garbage collection once its own tag has moved.
pub(crate) fn keeper_tag(digest: Digest) -> String {
    format!("stowage-{}", digest.hex())
}

/// Where a registry with no referrers API lists the referrers of `subject`.
pub(crate) fn referrers_tag(subject: Digest) -> String {
    format!("sha256-{}", subject.hex())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_naming_keeps_its_part_of_the_name() {
        let image = "host.example:5001/team/app:1".parse().unwrap();
        assert_eq!(Naming::Full.repository(&image), "host.example-5001/team/app");
        assert_eq!(Naming::Strip.repository(&image), "team/app");
        assert_eq!(Naming::Flat.repository(&image), "app");
    }
}
