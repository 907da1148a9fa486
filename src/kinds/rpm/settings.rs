//! The flags, keys and documents that say where packages come from, and for which hosts.

use std::{collections::BTreeSet, path::PathBuf};

use super::{
    installed::Installed,
    remote::Connections,
    request::Locked,
    sources::{RepoFile, Variables},
};
use crate::{
    base::{Checksum, Error, Result},
    kinds::{downloaded::KindSettings, hosts::read_text},
    setting::settings,
};

settings! {
    pub struct RpmSettings {
        /// dnf's or zypper's .repo file
        #[arg(long, value_name = "FILE")]
        pub rpm_sources: Vec<PathBuf> => file_paths,
        /// Keys that may sign the packages of any rpm repository, in place of those that its gpgkey names on disk
        #[arg(long, value_name = "FILE")]
        pub rpm_keyring: Vec<PathBuf> => file_paths,
        /// A variable in .repo files, such as releasever=9
        #[arg(long, value_name = "NAME=VALUE")]
        pub rpm_var: Vec<String> => file_adds,
        /// What one host has: the output of `rpm -qa`
        #[arg(long, value_name = "FILE")]
        pub rpm_installed: Vec<PathBuf> => file_paths,
    }
}

#[derive(Default)]
pub struct Options {
    pub(super) sources: Vec<RepoFile>,
    pub(super) keyrings: Vec<PathBuf>,
    pub(super) variables: Variables,
    pub(super) installed: Vec<Installed>,
    pub(super) connections: Connections,
}

/// What documents say besides the packages' names.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub sources: Vec<RepoFile>,
    pub installed: Vec<Installed>,
    /// The `module_metadata` of lock files.
    pub modules: BTreeSet<LockedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockedFile {
    pub file: Locked,
    pub checksum: Option<Checksum>,
}

impl KindSettings for RpmSettings {
    type Options = Options;

    fn inputs(&self) -> Vec<&PathBuf> {
        self.rpm_sources.iter().chain(&self.rpm_keyring).chain(&self.rpm_installed).collect()
    }

    fn options(&self) -> Result<Options> {
        let mut options = Options { keyrings: self.rpm_keyring.clone(), ..Options::default() };
        for path in &self.rpm_sources {
            options.sources.push(RepoFile::parse(&read_text(path)?, &path.to_string_lossy())?);
        }
        for path in &self.rpm_installed {
            options.installed.push(Installed::parse(&read_text(path)?, &path.to_string_lossy())?);
        }
        for text in &self.rpm_var {
            let (name, value) =
                text.split_once('=').ok_or_else(|| Error::input("--rpm-var is written NAME=VALUE"))?;
            options.variables.insert(name.to_owned(), value.to_owned());
        }
        Ok(options)
    }
}
