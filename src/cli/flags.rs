//! The flags that several commands share.

use std::{num::NonZeroU16, path::PathBuf};

use clap::{ArgAction, Args, ValueEnum};

use crate::{
    artifact::{Kind, Platform},
    layout::Naming,
};

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Global {
    /// The settings file [default: stowage.toml beside the first document, or in the user's config folder]
    #[arg(long, global = true, env = "STOWAGE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where downloads are kept [default: the user's cache folder]
    #[arg(long, global = true, env = "STOWAGE_CACHE", value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// Fetch nothing; use only what the cache holds
    #[arg(long, global = true)]
    pub offline: bool,
    /// Large transfers at once, for each host [default: 8]
    #[arg(short, long, global = true, env = "STOWAGE_JOBS", value_name = "N")]
    pub jobs: Option<NonZeroU16>,
    /// Replace files that Stowage did not write, or that someone has changed since
    #[arg(long, global = true)]
    pub force: bool,
    /// Print the result as one JSON document
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only results, warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Log retries; twice, every request
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Args)]
#[command(next_help_heading = "Reading documents")]
pub struct Reading {
    /// The site to read, where the documents hold several
    #[arg(long, value_name = "NAME")]
    pub site: Option<String>,
    /// Do not read these files, or with FILES#PATH these values
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<String>,
    /// A Jinja variable or TOSCA input
    #[arg(long, value_name = "NAME=VALUE")]
    pub var: Vec<String>,
    /// A YAML file of variables
    #[arg(long, value_name = "FILE")]
    pub vars: Vec<PathBuf>,
    /// Where a fleet's disk images are, such as https://HOST/images/{name}.raw
    #[arg(long, value_name = "TEMPLATE")]
    pub image_url: Option<String>,
    /// A kwalify schema that the documents must fit, before and after rewriting
    #[arg(long, value_name = "FILE")]
    pub schema: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Charts {
    /// The pinned commits, with their history
    Git,
    /// Each chart's folder, as an archive
    Tar,
}

#[derive(Args)]
#[command(next_help_heading = "Choosing what to take")]
pub struct Fetching {
    /// Use exactly these pins
    #[arg(long, value_name = "FILE")]
    pub lock: Option<PathBuf>,
    /// Take only these kinds
    #[arg(long, value_delimiter = ',', value_name = "KINDS")]
    pub only: Vec<Kind>,
    /// Leave out artifacts whose name matches
    #[arg(long, value_name = "GLOB")]
    pub skip: Vec<String>,
    /// Fetch what is named FROM... from TO...
    #[arg(long, value_name = "FROM=TO")]
    pub remap: Vec<String>,
    /// Shrink indexes that are named by tag to these platforms
    #[arg(long, value_delimiter = ',', value_name = "OS/ARCH")]
    pub platform: Vec<Platform>,
    /// Do not look for signatures, attestations and SBOMs
    #[arg(long)]
    pub no_attachments: bool,
    /// How much of an image's name its repository keeps [default: full]
    #[arg(long)]
    pub naming: Option<Naming>,
    /// How charts from git travel [default: git]
    #[arg(long, value_name = "FORM")]
    pub charts: Option<Charts>,
    /// Also take the images that only a chart's own values name
    #[arg(long)]
    pub discover: bool,
    /// Also look for images with `helm template`
    #[arg(long)]
    pub render: bool,
    /// Count every doubt as a gap
    #[arg(long)]
    pub strict: bool,
    /// Let the documents travel with their private keys, passwords and tokens
    #[arg(long)]
    pub carry_secrets: bool,
    /// Leave out what cannot be fetched, and exit with 3
    #[arg(long)]
    pub keep_going: bool,
    /// apt's .list or .sources file, for documents that name no archive
    #[arg(long, value_name = "FILE")]
    pub apt_sources: Vec<PathBuf>,
    /// Keys for archives that come with none [default: this machine's apt keyrings]
    #[arg(long, value_name = "FILE")]
    pub apt_keyring: Vec<PathBuf>,
    /// Accept an archive whose Release or key has expired
    #[arg(long)]
    pub apt_allow_expired: bool,
    /// The packages' architectures [default: amd64]
    #[arg(long, value_delimiter = ',')]
    pub arch: Vec<String>,
    /// Write Prometheus metrics to this file
    #[arg(long, value_name = "FILE")]
    pub metrics: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "The apt archive's key")]
pub struct AptKey {
    /// The OpenPGP secret key that signs it [default: made once, in the user's data folder]
    #[arg(long, env = "STOWAGE_APT_KEY", value_name = "FILE")]
    pub apt_key: Option<PathBuf>,
    /// Go on although the site or the base knows another key
    #[arg(long)]
    pub new_apt_key: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Where things will live")]
pub struct Addresses {
    /// Where images will live. HTTPS unless http:// is given or the host is loopback [env: STOWAGE_REGISTRY]
    #[arg(long, value_name = "[http://]HOST[/PREFIX]")]
    pub registry: Vec<String>,
    /// Where git, charts, apt and files will be served [env: STOWAGE_WEB]
    #[arg(long, value_name = "URL")]
    pub web: Option<String>,
    /// Addresses that stowage.toml names
    #[arg(long, value_name = "NAME")]
    pub target: Vec<String>,
}

#[derive(Args)]
pub struct Holder {
    /// A bundle, any one of its volumes, or a site
    #[arg(value_name = "BUNDLE|SITE")]
    pub path: PathBuf,
    /// Another folder with volumes in it
    #[arg(long, value_name = "DIR")]
    pub volumes: Vec<PathBuf>,
    /// Refuse anything not signed by a key in this allowed_signers file
    #[arg(long, env = "STOWAGE_TRUST", value_name = "FILE")]
    pub trust: Option<PathBuf>,
}

/// A list from the command line replaces the file's.
pub fn or_else<T: Clone>(flag: &[T], file: &[T]) -> Vec<T> {
    if flag.is_empty() { file } else { flag }.to_vec()
}
