//! Image references and platforms.

use std::{fmt, str::FromStr};

use super::Digest;
use crate::error::Error;

/// A normalised reference: `postgres` is `docker.io/library/postgres:latest`. It has a tag, a digest or both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ImageRef {
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl ImageRef {
    /// `HOST/REPOSITORY`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }
}

impl FromStr for ImageRef {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        super::reference::parse(text)
            .map_err(|cause| Error::input(format!("{text:?} is not an image reference: {cause}")))
    }
}

impl fmt::Display for ImageRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        self.digest.map_or(Ok(()), |digest| write!(f, "@{digest}"))
    }
}

super::serde_as_text!(ImageRef);

/// `OS/ARCHITECTURE[/VARIANT]`. A bare architecture means Linux.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Platform {
    pub os: String,
    pub architecture: String,
    pub variant: Option<String>,
}

impl Platform {
    /// Whether an index entry for `offered` serves a user who asked for this platform.
    pub fn accepts(&self, offered: &Self) -> bool {
        let usual = match offered.architecture.as_str() {
            "arm64" => Some("v8"),
            "arm" => Some("v7"),
            "amd64" => Some("v1"),
            _ => None,
        };
        self.os == offered.os
            && self.architecture == offered.architecture
            && (self.variant.is_none() || self.variant.as_deref() == offered.variant.as_deref().or(usual))
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts: Vec<&str> = text.split('/').collect();
        let (os, architecture, variant) = match parts[..] {
            [architecture] => ("linux", architecture, None),
            [os, architecture] => (os, architecture, None),
            [os, architecture, variant] => (os, architecture, Some(variant.to_owned())),
            _ => ("", "", None),
        };
        if os.is_empty() || architecture.is_empty() {
            return Err(Error::input(format!("{text:?} is not a platform such as linux/arm64")));
        }
        let architecture = match architecture {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        Ok(Self { os: os.to_owned(), architecture: architecture.to_owned(), variant })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)?;
        self.variant.as_ref().map_or(Ok(()), |variant| write!(f, "/{variant}"))
    }
}

super::serde_as_text!(Platform);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_normalised_to_docker_hub() {
        let name = |text: &str| text.parse::<ImageRef>().unwrap().to_string();
        assert_eq!(name("postgres"), "docker.io/library/postgres:latest");
        assert_eq!(name("index.docker.io/postgres:9.5"), "docker.io/library/postgres:9.5");
        assert_eq!(name("Host.Example:5001/a/b:1"), "host.example:5001/a/b:1");
        assert!("a/b:ü".parse::<ImageRef>().is_err());
    }

    #[test]
    fn an_architecture_matches_its_usual_variant() {
        let accepts = |wanted: &str, offered: &str| {
            wanted.parse::<Platform>().unwrap().accepts(&offered.parse().unwrap())
        };
        assert!(accepts("arm64", "linux/arm64/v8"));
        assert!(accepts("linux/arm64/v8", "linux/arm64"));
        assert!(!accepts("linux/arm/v6", "linux/arm/v7"));
        assert!(!accepts("amd64", "windows/amd64"));
    }
}
