//! The settings in force. Flags beat the environment, which beats the file.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    config::{Config, NamedTarget},
    console::Console,
    flags::{Addresses, Global, Reading, or_else},
    stop_after,
};
use crate::{
    artifact::Problem,
    bundle::Signers,
    cache::Cache,
    document::{self, Documents, kwalify::Schema},
    error::{Class, Error, Result},
    layout::{Naming, RegistryAddress, Target},
    net::{Net, NetSettings, parse_url},
};

pub struct Session {
    pub console: Arc<Console>,
    pub config: Config,
    global: Global,
}

impl Session {
    pub fn new(global: Global, first_document: Option<&Path>, console: Arc<Console>) -> Result<Self> {
        Ok(Self { console, config: Config::find(global.config.as_deref(), first_document)?, global })
    }

    /// Whether an output may replace a file that is not Stowage's.
    pub fn force(&self) -> bool {
        self.global.force
    }

    pub fn cache_folder(&self) -> Result<PathBuf> {
        let usual = || Some(dirs::cache_dir()?.join("stowage"));
        let folder = self.global.cache.clone().or(self.config.cache.clone()).or_else(usual);
        folder.ok_or_else(|| {
            Error::input("there is no home folder to keep a cache in").hint("name one with --cache DIR")
        })
    }

    pub fn cache(&self) -> Result<Cache> {
        Cache::open(&self.cache_folder()?)
    }

    /// For upstream hosts.
    pub fn upstream_net(&self) -> Net {
        self.net(self.global.offline || self.config.offline)
    }

    /// For the site's own hosts, which `--offline` does not concern. Its queues are apart from upstream's, so an
    /// upload never waits for a place that its own download holds.
    pub fn target_net(&self) -> Net {
        self.net(false)
    }

    fn net(&self, offline: bool) -> Net {
        let (usual, config) = (NetSettings::default(), &self.config);
        let settings = NetSettings {
            hosts: config.hosts.clone(),
            jobs: self.global.jobs.or(config.jobs).map_or(usual.jobs, |jobs| jobs.get().into()),
            offline,
            attempts: config.attempts.unwrap_or(usual.attempts),
            idle_timeout: config
                .idle_timeout
                .map_or(usual.idle_timeout, |seconds| Duration::from_secs(seconds.get().into())),
            min_speed: config.min_speed.unwrap_or(usual.min_speed),
            max_unknown_size: config.max_unknown_size.unwrap_or(usual.max_unknown_size),
            max_git_expansion: config.max_git_expansion.unwrap_or(usual.max_git_expansion),
        };
        Net::new(settings, self.console.progress.clone())
    }

    pub fn trusted(&self, flag: Option<&PathBuf>) -> Result<Option<Signers>> {
        flag.or(self.config.trust.as_ref()).map(|path| Signers::load(path)).transpose()
    }

    /// Every registry that was asked for. It may be none.
    pub fn destinations(&self, flags: &Addresses) -> Result<Vec<NamedTarget>> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let plain = |push: RegistryAddress| NamedTarget { push, pull: None, web: None };
        let named = |name: &String| {
            let known = self.config.targets.get(name).cloned();
            known.ok_or_else(|| Error::input(format!("stowage.toml has no [targets.{name}]")))
        };
        let given = flags.registry.iter().map(|text| text.parse().map(plain));
        let mut all: Vec<_> = given.chain(flags.target.iter().map(named)).collect::<Result<_>>()?;
        if all.is_empty() {
            let from_file =
                || self.config.target.as_ref().map(named).or(self.config.registry.clone().map(plain).map(Ok));
            all.extend(
                variable("STOWAGE_REGISTRY")
                    .map(|text| text.parse().map(plain))
                    .or_else(from_file)
                    .transpose()?,
            );
        }
        Ok(all)
    }

    /// The one registry that a command writes to or checks.
    pub fn destination(&self, flags: &Addresses) -> Result<Option<NamedTarget>> {
        let mut all = self.destinations(flags)?;
        if all.len() > 1 {
            return Err(Error::input("only `mirror` takes more than one registry"));
        }
        Ok(all.pop())
    }

    /// The addresses for documents that are rewritten for `destination`, or else for `serve` at its usual address.
    pub fn target(
        &self,
        destination: Option<&NamedTarget>,
        flags: &Addresses,
        naming: Naming,
        pin: bool,
    ) -> Result<Target> {
        let web = flags.web.clone().or(std::env::var("STOWAGE_WEB").ok().filter(|value| !value.is_empty()));
        let web = web.or(destination.and_then(|named| named.web.clone())).or(self.config.web.clone());
        let web = web.map(|text| parse_url(&text).map(String::from)).transpose()?;
        let registry =
            destination.map(|named| named.pull.as_ref().unwrap_or(&named.push).clone()).unwrap_or_default();
        let policy = self.target_net().settings().policy(&parse_url(&format!("https://{}", registry.host))?);
        let registry =
            RegistryAddress { plain_http: policy.plain_http.unwrap_or(registry.plain_http), ..registry };
        Ok(Target { registry, web, naming, pin: pin || self.config.pin, earlier: None })
    }

    pub fn reading(&self, flags: &Reading) -> Result<document::Settings> {
        let mut vars = self.config.var.clone();
        for text in &flags.var {
            let (name, value) =
                text.split_once('=').ok_or_else(|| Error::input("--var is written NAME=VALUE"))?;
            vars.insert(name.to_owned(), value.to_owned());
        }
        Ok(document::Settings {
            site: flags.site.clone().or(self.config.site.clone()),
            ignore: [&flags.ignore[..], &self.config.ignore].concat(),
            carry_secrets: false,
            vars: vars.into_iter().collect(),
            vars_files: or_else(&flags.vars, &self.config.vars),
            image_url: flags.image_url.clone().or(self.config.image_url.clone()),
        })
    }

    pub fn schema(&self, flag: &[PathBuf]) -> Result<Option<Schema>> {
        let paths = or_else(flag, &self.config.schema);
        (!paths.is_empty()).then(|| Schema::load(&paths)).transpose()
    }

    /// Prints the problems, and stops the run if any is an error.
    pub fn refuse_if_wrong(
        &self,
        problems: impl IntoIterator<Item = Problem>,
        consequence: &str,
    ) -> Result<()> {
        match self.console.problems(problems) {
            0 => Ok(()),
            errors => Err(stop_after(errors, Class::Input, consequence)),
        }
    }
}

/// Where the documents do not fit the schema.
pub fn misfits(schema: Option<&Schema>, documents: &Documents) -> Vec<Problem> {
    let check = |schema: &Schema| {
        documents.files().flat_map(|(name, _, bytes)| schema.validate(name, bytes)).collect()
    };
    schema.map(check).unwrap_or_default()
}
