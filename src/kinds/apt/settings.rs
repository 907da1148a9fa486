//! The flags and keys that say where packages come from, and for which hosts.

use std::path::PathBuf;

use super::{installed::Installed, repository::AptRepository, sources::read_sources, upstream::Options};
use crate::{
    base::Result,
    kinds::{downloaded::KindSettings, hosts::read_text},
    setting::settings,
};

settings! {
    pub struct AptSettings {
        /// apt's .list or .sources file, for documents that name no archive
        #[arg(long, value_name = "FILE")]
        pub apt_sources: Vec<PathBuf> => file_paths,
        /// Keys for archives that come with none [default: this machine's apt keyrings]
        #[arg(long, value_name = "FILE")]
        pub apt_keyring: Vec<PathBuf> => file_paths,
        /// Accept an archive whose Release or key has expired
        #[arg(long)]
        pub apt_allow_expired: bool => file,
        /// What one host has: the output of `dpkg-query -W`, or its dpkg status file
        #[arg(long, value_name = "FILE")]
        pub apt_installed: Vec<PathBuf> => file_paths,
    }
}

impl KindSettings for AptSettings {
    type Options = Options;

    fn inputs(&self) -> Vec<&PathBuf> {
        self.apt_sources.iter().chain(&self.apt_keyring).chain(&self.apt_installed).collect()
    }

    fn options(&self) -> Result<Options> {
        let mut sources = Vec::new();
        for path in &self.apt_sources {
            sources.extend(read_sources(path)?);
        }
        let lists = self
            .apt_installed
            .iter()
            .map(|path| Installed::parse(&read_text(path)?, &path.to_string_lossy()));
        Ok(Options {
            installed: lists.collect::<Result<_>>()?,
            allow_expired: self.apt_allow_expired,
            keyrings: self.apt_keyring.clone(),
            sources,
        })
    }
}

/// What documents say besides the packages' names.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub archives: Vec<AptRepository>,
    pub installed: Vec<Installed>,
}
