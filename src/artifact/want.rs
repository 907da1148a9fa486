//! What the documents ask for, before anything is resolved.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{ImageRef, Place};
use crate::error::Error;

/// The groups that `--only` selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Images,
    Charts,
    Files,
    Packages,
}

/// One distinct artifact. Its `Display` form is its normalised name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Want {
    Image(ImageRef),
    /// `reference` is a commit, a branch, a tag or a full ref name.
    Git {
        location: String,
        reference: String,
    },
    /// `repository` is an `http(s)://` or `oci://` URL with no final slash. `version` may be a range.
    Helm {
        repository: String,
        name: String,
        version: String,
    },
    File {
        url: String,
    },
    /// An argument of `apt-get install`, such as `socat=1.7.3.1-1`.
    Package(String),
}

impl Want {
    /// The `kind` that reports give.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Image(_) => "image",
            Self::Git { .. } => "git",
            Self::Helm { .. } => "helm",
            Self::File { .. } => "file",
            Self::Package(_) => "package",
        }
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(image) => image.fmt(f),
            Self::Git { location, reference } => write!(f, "{location}@{reference}"),
            Self::Helm { repository, name, version } => write!(f, "{repository}/{name}:{version}"),
            Self::File { url: name } | Self::Package(name) => f.write_str(name),
        }
    }
}

/// A want, with all that its uses say about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub want: Want,
    pub used_at: Vec<Place>,
    /// The chart folders inside a git commit or a `type: tar` archive.
    pub subpaths: BTreeSet<String>,
    /// What a file must hash to.
    pub checksums: BTreeSet<Checksum>,
}

impl Need {
    pub fn new(want: Want) -> Self {
        Self { want, used_at: Vec::new(), subpaths: BTreeSet::new(), checksums: BTreeSet::new() }
    }

    /// A file that holds a chart counts as a chart.
    pub fn kind(&self) -> Kind {
        match self.want {
            Want::Image(_) => Kind::Images,
            Want::File { .. } if self.subpaths.is_empty() => Kind::Files,
            Want::Git { .. } | Want::Helm { .. } | Want::File { .. } => Kind::Charts,
            Want::Package(_) => Kind::Packages,
        }
    }

    /// The first use, which messages point at.
    pub fn place(&self) -> Option<Place> {
        self.used_at.first().cloned()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChecksumKind {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl ChecksumKind {
    /// The hash of all that `content` gives, in lower-case hex.
    pub fn hex_of(self, mut content: impl std::io::Read) -> std::io::Result<String> {
        let mut hasher: Box<dyn sha2::digest::DynDigest> = match self {
            Self::Md5 => Box::new(md5::Md5::default()),
            Self::Sha1 => Box::new(sha1::Sha1::default()),
            Self::Sha256 => Box::new(sha2::Sha256::default()),
            Self::Sha512 => Box::new(sha2::Sha512::default()),
        };
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = content.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(hex::encode(hasher.finalize_reset()))
    }
}

const CHECKSUM_KINDS: [(ChecksumKind, &str, usize); 4] = [
    (ChecksumKind::Md5, "md5", 32),
    (ChecksumKind::Sha1, "sha1", 40),
    (ChecksumKind::Sha256, "sha256", 64),
    (ChecksumKind::Sha512, "sha512", 128),
];

/// A file's published hash. Written as `ALGORITHM:HEX`; `SHA-256:HEX` and bare hex are read too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checksum {
    pub kind: ChecksumKind,
    /// Lower case.
    pub hex: String,
}

impl FromStr for Checksum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let (name, hex) = lower.split_once(':').unwrap_or(("", &lower));
        let name = name.replace('-', "");
        CHECKSUM_KINDS
            .iter()
            .find(|(_, known, digits)| hex.len() == *digits && (name.is_empty() || name == *known))
            .filter(|_| hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .map(|&(kind, ..)| Self { kind, hex: hex.to_owned() })
            .ok_or_else(|| {
                Error::input(format!("{text:?} is not an MD5, SHA-1, SHA-256 or SHA-512 checksum"))
            })
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", CHECKSUM_KINDS[self.kind as usize].1, self.hex)
    }
}

super::serde_as_text!(Checksum);

/// An apt archive that a document or a sources file names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AptRepository {
    /// Unique within a run, and the `NAME` of `/apt/NAME/`.
    pub name: String,
    pub url: String,
    /// A suite that ends in `/` is a flat repository.
    pub suites: Vec<String>,
    pub components: Vec<String>,
    /// Empty for the run's architectures.
    pub architectures: Vec<String>,
    /// OpenPGP keyrings, armoured or binary. Empty when the document gives none.
    pub keys: Vec<Vec<u8>>,
    pub place: Place,
}
