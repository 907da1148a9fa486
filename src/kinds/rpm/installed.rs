//! What one host has installed: the output of `rpm -qa`.

use std::collections::BTreeSet;

use super::{package::Nevra, view::can_install};
use crate::{
    base::{Digest, Error, Result},
    kinds::hosts::{empty_list, listed_twice, placed_lines},
};

/// Kernels are installed in several versions at once, but no host has two of these.
const ALWAYS_SINGLE: [&str; 4] = ["bash", "filesystem", "rpm", "setup"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    /// For messages.
    pub(super) file: String,
    /// An epoch is 0 where the list does not give it.
    pub(super) packages: Vec<Nevra>,
}

impl Installed {
    pub(crate) fn parse(text: &str, file: &str) -> Result<Self> {
        let (mut packages, mut singles) = (BTreeSet::new(), BTreeSet::new());
        for (line, place) in placed_lines(text, file) {
            // `rpm -qa --last` puts a date after the package.
            let Some(word) = line.split_whitespace().next() else { continue };
            if word.starts_with('#') || word.starts_with("gpg-pubkey-") {
                continue;
            }
            let Some(package) = Nevra::parse(word) else {
                let error = Error::input("this is not a package's NAME-VERSION-RELEASE.ARCHITECTURE");
                return Err(error.hint("give the output of `rpm -qa`").about(place));
            };
            let name = package.name.clone();
            if ALWAYS_SINGLE.contains(&&name[..]) && !singles.insert(name.clone())
                || !packages.insert(package)
            {
                return Err(listed_twice(&name).about(place));
            }
        }
        if packages.is_empty() {
            return Err(empty_list(file));
        }
        Ok(Self { file: file.to_owned(), packages: packages.into_iter().collect() })
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(self.packages.iter().map(|package| format!("{package}\n")).collect::<String>().as_bytes())
    }

    /// Its `$basearch`, if any package has an architecture.
    pub(super) fn native(&self) -> Option<&str> {
        let all: BTreeSet<_> =
            self.packages.iter().map(|it| &it.architecture[..]).filter(|it| *it != "noarch").collect();
        let widest =
            all.iter().max_by_key(|native| all.iter().filter(|other| can_install(native, other)).count())?;
        Some(base_architecture(widest))
    }
}

/// The `$basearch` for an architecture, under rpm's name for it or Debian's.
pub(super) fn base_architecture(name: &str) -> &str {
    match name {
        "amd64" | "x86_64_v2" => "x86_64",
        "arm64" => "aarch64",
        "ppc64el" => "ppc64le",
        "armhf" | "armv7hl" => "armhfp",
        "i586" | "i686" => "i386",
        other => other,
    }
}
