//! The flags and keys that say where packages come from, and for which hosts.

use std::path::PathBuf;

use super::{sources::read_sources, upstream::Options};
use crate::{base::Result, kinds::downloaded::KindSettings, setting::settings};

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
        /// The packages' architectures [default: amd64]
        #[arg(long, value_delimiter = ',')]
        pub arch: Vec<String> => file,
    }
}

impl KindSettings for AptSettings {
    type Options = Options;

    fn inputs(&self) -> Vec<&PathBuf> {
        self.apt_sources.iter().chain(&self.apt_keyring).collect()
    }

    fn options(&self) -> Result<Options> {
        let mut sources = Vec::new();
        for path in &self.apt_sources {
            sources.extend(read_sources(path)?);
        }
        Ok(Options {
            architectures: self.arch.clone(),
            allow_expired: self.apt_allow_expired,
            keyrings: self.apt_keyring.clone(),
            sources,
        })
    }
}
