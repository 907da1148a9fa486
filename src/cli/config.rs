//! `stowage.toml`. Its keys are the flags' names.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{
    artifact::{Checksum, Kind, Platform},
    durable::folder_of,
    error::{Error, Result},
    layout::{Naming, RegistryAddress},
    net::HostPolicy,
    source::image::follow::Follow,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    #[serde(skip)]
    pub path: Option<PathBuf>,
    pub cache: Option<PathBuf>,
    pub jobs: Option<std::num::NonZeroU16>,
    pub attempts: Option<u32>,
    /// In seconds.
    pub idle_timeout: Option<std::num::NonZeroU32>,
    /// In bytes a second.
    pub min_speed: Option<std::num::NonZeroU64>,
    #[serde(deserialize_with = "size")]
    pub max_unknown_size: Option<u64>,
    pub max_git_expansion: Option<u64>,
    pub offline: bool,

    pub registry: Option<RegistryAddress>,
    pub web: Option<String>,
    pub naming: Option<Naming>,
    pub pin: bool,
    /// It has no effect: an index's children are always tagged.
    pub tag_children: bool,
    /// The named target that is meant when none is given.
    pub target: Option<String>,

    pub site: Option<String>,
    pub ignore: Vec<String>,
    pub var: BTreeMap<String, String>,
    pub vars: Vec<PathBuf>,
    pub image_url: Option<String>,
    pub schema: Vec<PathBuf>,

    pub lock: Option<PathBuf>,
    pub only: Vec<Kind>,
    pub skip: Vec<String>,
    pub remap: BTreeMap<String, String>,
    pub platform: Vec<Platform>,
    pub no_attachments: bool,
    pub charts: Option<super::flags::Charts>,
    pub discover: bool,
    pub render: bool,
    pub strict: bool,
    pub keep_going: bool,
    pub apt_sources: Vec<PathBuf>,
    pub apt_keyring: Vec<PathBuf>,
    pub apt_allow_expired: bool,
    pub apt_key: Option<PathBuf>,
    pub arch: Vec<String>,

    pub compact: bool,
    pub level: Option<u8>,
    pub split: Option<String>,
    pub sign: Option<PathBuf>,
    pub trust: Option<PathBuf>,
    pub metrics: Option<PathBuf>,

    pub hosts: BTreeMap<String, HostPolicy>,
    pub targets: BTreeMap<String, NamedTarget>,
    pub follow: Vec<Follow>,
    pub policy: Policy,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedTarget {
    pub push: RegistryAddress,
    /// What the nodes call it, if that differs.
    pub pull: Option<RegistryAddress>,
    pub web: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// A cosign public key, by image prefix.
    pub signatures: BTreeMap<String, PathBuf>,
    /// By URL.
    pub checksums: BTreeMap<String, Checksum>,
}

/// A size with its unit, such as `"40GiB"`.
fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let size: bytesize::ByteSize = String::deserialize(input)?.parse().map_err(D::Error::custom)?;
    Ok(Some(size.0))
}

impl Config {
    /// The file that was named, or the one beside the first document, or the user's own. One beside a bundle is
    /// never read: it may have come across on the same disc.
    pub fn find(named: Option<&Path>, document: Option<&Path>) -> Result<Self> {
        let beside = document.filter(|path| *path != Path::new("-"));
        let beside = beside.map(|path| if path.is_dir() { path } else { folder_of(path) });
        let usual = beside
            .map(Path::to_owned)
            .into_iter()
            .chain(dirs::config_dir().map(|folder| folder.join("stowage")));
        let found = named
            .map(Path::to_owned)
            .or_else(|| usual.map(|folder| folder.join("stowage.toml")).find(|path| path.exists()));
        found.map_or_else(|| Ok(Self::default()), Self::read)
    }

    fn read(path: PathBuf) -> Result<Self> {
        let text = fs_err::read_to_string(&path).map_err(Error::input)?;
        // The parser's own rendering quotes the line, which could hold a password.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let line = 1 + text[..error.span().map_or(0, |span| span.start)].matches('\n').count();
            Error::input(format!("{}:{line}: {}", path.display(), error.message()))
        })?;
        let hosts = config
            .hosts
            .values_mut()
            .flat_map(|host| [&mut host.ca, &mut host.client_cert, &mut host.client_key]);
        let single = [
            &mut config.cache,
            &mut config.lock,
            &mut config.apt_key,
            &mut config.sign,
            &mut config.trust,
            &mut config.metrics,
        ];
        let lists = [&mut config.vars, &mut config.schema, &mut config.apt_sources, &mut config.apt_keyring];
        let paths = single.into_iter().chain(hosts).flatten().chain(lists.into_iter().flatten());
        for relative in paths.chain(config.policy.signatures.values_mut()) {
            *relative = match (relative.strip_prefix("~"), dirs::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder_of(&path).join(&relative),
            };
        }
        Ok(Self { path: Some(path), ..config })
    }
}
