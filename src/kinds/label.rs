//! What each kind of artifact is called, in locks, reports and flags.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    Image,
    Git,
    Helm,
    File,
    Package,
    Rpm,
    Python,
    Model,
}

impl Label {
    /// The `kind` that locks and reports give.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Image => "image",
            Self::Git => "git",
            Self::Helm => "helm",
            Self::File => "file",
            Self::Package => "package",
            Self::Rpm => "rpm",
            Self::Python => "python",
            Self::Model => "model",
        }
    }

    /// What one of them is counted as.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Git => "commit",
            Self::Helm => "Helm chart",
            Self::Python => "Python package",
            _ => self.as_str(),
        }
    }

    /// What their share of a bundle's bytes is called.
    pub fn share(self) -> &'static str {
        match self {
            Self::Image => "images",
            Self::Git => "git",
            Self::Helm => "Helm charts",
            Self::File => "files",
            Self::Package => "packages",
            Self::Rpm => "rpms",
            Self::Python => "Python packages",
            Self::Model => "models",
        }
    }

    pub fn group(self) -> Group {
        match self {
            Self::Image => Group::Images,
            Self::Git | Self::Helm => Group::Charts,
            Self::File => Group::Files,
            Self::Package | Self::Rpm => Group::Packages,
            Self::Python => Group::Python,
            Self::Model => Group::Models,
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The groups that `--only` selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    Images,
    Charts,
    Files,
    Packages,
    Python,
    Models,
}
