//! Where things will live. Flags beat the environment, which beats the file.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::session::Session;
use crate::{
    base::{Error, Result},
    kinds::{GitServer, Target},
    net::parse_url,
    oci::{Naming, RegistryAddress},
    setting::settings,
};

// The file's addresses are kept apart from the flags', since the environment and a named target come between them.
settings! {
    #[command(next_help_heading = "Where things will live")]
    pub struct Addresses {
        /// Where images will live. HTTPS unless http:// is given or the host is loopback [env: STOWAGE_REGISTRY]
        #[arg(long, value_name = "[http://]HOST[/PREFIX]")]
        pub registry: Vec<String> => flag_only,
        /// Where git, charts, packages and files will be served [env: STOWAGE_WEB]
        #[arg(long, value_name = "URL")]
        pub web: Option<String> => flag_only,
        /// The site's own git server. Repositories will live there as OWNER/NAME [env: STOWAGE_GIT]
        #[arg(long, value_name = "URL")]
        pub git: Option<String> => flag_only,
        /// Addresses that stowage.toml names
        #[arg(long, value_name = "NAME")]
        pub target: Vec<String> => flag_only,
        #[arg(skip)]
        pub default_registry: Option<RegistryAddress> => file as "registry",
        #[arg(skip)]
        pub default_web: Option<String> => file as "web",
        #[arg(skip)]
        pub default_git: Option<String> => file as "git",
        #[arg(skip)]
        pub default_target: Option<String> => file as "target",
        #[arg(skip)]
        pub targets: BTreeMap<String, NamedTarget> => file,
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedTarget {
    pub push: RegistryAddress,
    /// What the nodes call it, if that differs.
    pub pull: Option<RegistryAddress>,
    pub web: Option<String>,
    pub git: Option<String>,
}

impl From<RegistryAddress> for NamedTarget {
    fn from(push: RegistryAddress) -> Self {
        Self { push, pull: None, web: None, git: None }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn no_registry() -> Error {
    Error::input("no registry was given").hint("name it with --registry or --target")
}

impl Addresses {
    pub(super) fn has_flags(&self) -> bool {
        !self.registry.is_empty() || self.web.is_some() || self.git.is_some() || !self.target.is_empty()
    }

    /// Every registry that was asked for. It may be none.
    pub(super) fn destinations(&self) -> Result<Vec<NamedTarget>> {
        let mut all = Vec::new();
        for text in &self.registry {
            all.push(text.parse::<RegistryAddress>()?.into());
        }
        for name in &self.target {
            all.push(self.named(name)?);
        }
        if all.is_empty() {
            all.extend(self.default_destination()?);
        }
        Ok(all)
    }

    /// The one registry that a command writes to or checks.
    pub(super) fn destination(&self) -> Result<Option<NamedTarget>> {
        let mut all = self.destinations()?;
        if all.len() > 1 {
            return Err(Error::input("only `mirror` takes more than one registry"));
        }
        Ok(all.pop())
    }

    fn default_destination(&self) -> Result<Option<NamedTarget>> {
        if let Some(text) = variable("STOWAGE_REGISTRY") {
            return Ok(Some(text.parse::<RegistryAddress>()?.into()));
        }
        match &self.default_target {
            Some(name) => self.named(name).map(Some),
            None => Ok(self.default_registry.clone().map(NamedTarget::from)),
        }
    }

    fn named(&self, name: &str) -> Result<NamedTarget> {
        let known = self.targets.get(name).cloned();
        known.ok_or_else(|| Error::input(format!("stowage.toml has no [targets.{name}]")))
    }

    pub(super) fn git_server(&self, destination: Option<&NamedTarget>) -> Result<Option<GitServer>> {
        let text = self
            .git
            .clone()
            .or_else(|| variable("STOWAGE_GIT"))
            .or_else(|| destination?.git.clone())
            .or_else(|| self.default_git.clone());
        text.map(|text| text.parse()).transpose()
    }

    /// The addresses for documents that are rewritten for `destination`, or else for `serve` at its usual address.
    pub(super) fn target(
        &self,
        session: &Session,
        destination: Option<&NamedTarget>,
        naming: Naming,
        pin: bool,
    ) -> Result<Target> {
        let web = self
            .web
            .clone()
            .or_else(|| variable("STOWAGE_WEB"))
            .or_else(|| destination?.web.clone())
            .or_else(|| self.default_web.clone());
        let web = web.map(|text| parse_url(&text).map(String::from)).transpose()?;
        let mut registry = match destination {
            Some(named) => named.pull.as_ref().unwrap_or(&named.push).clone(),
            None => RegistryAddress::default(),
        };
        let url = parse_url(&format!("https://{}", registry.host))?;
        if let Some(plain_http) = session.target_net().settings().policy(&url).plain_http {
            registry.plain_http = plain_http;
        }
        Ok(Target { registry, web, git: self.git_server(destination)?, naming, pin, ..Target::default() })
    }
}
