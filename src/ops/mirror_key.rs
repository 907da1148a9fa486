//! The mirror's key, which signs the indexes of packages. A site expects the same key every time.

use std::path::PathBuf;

use super::session::Session;
use crate::{
    base::{Error, Problem, Result},
    bundle::Base,
    fetch::Job,
    pgp::{SigningKey, key_changed},
    setting::settings,
    site::{Overrides, Site},
};

settings! {
    #[command(next_help_heading = "The key that signs apt and rpm indexes")]
    pub struct KeySettings {
        /// The OpenPGP secret key that signs it [default: made once, in the user's data folder]
        #[arg(id = "apt_key", long = "apt-key", env = "STOWAGE_APT_KEY", value_name = "FILE")]
        pub path: Option<PathBuf> => file_paths as "apt-key",
        /// Go on although the site or the base knows another key
        #[arg(id = "new_apt_key", long = "new-apt-key")]
        pub allow_change: bool => flag_only,
    }
}

settings! {
    /// For a command that takes what the key has signed, and signs nothing itself.
    pub struct KeyChange {
        /// Take package indexes that are signed with another key than the site knows
        #[arg(id = "new_apt_key", long = "new-apt-key")]
        pub allowed: bool => flag_only,
    }
}

impl KeySettings {
    /// The key, if the job has anything to sign. It must be the one that the `base` and the `site` know.
    pub(super) fn load(
        &self,
        session: &Session,
        job: &Job,
        base: Option<&Base>,
        site: Option<&Site>,
    ) -> Result<Option<SigningKey>> {
        if !job.needs_signing() {
            return Ok(None);
        }
        let key = match &self.path {
            Some(path) => SigningKey::load(path)?,
            None => users_own_key(session)?,
        };
        let fingerprint = key.fingerprint();
        let known_to_base = base.into_iter().flat_map(|base| &base.mirror_keys);
        let known_to_site = site.and_then(|site| site.state.stream(site.stream())?.mirror_key.as_ref());
        match known_to_base.chain(known_to_site).find(|known| **known != fingerprint) {
            Some(known) if !self.allow_change => Err(key_changed(&fingerprint, known)),
            _ => Ok(Some(key)),
        }
    }
}

/// The key in the user's data folder, which is made on first use.
fn users_own_key(session: &Session) -> Result<SigningKey> {
    let Some(folder) = dirs::data_dir() else {
        return Err(Error::input("there is no home folder to keep the mirror's key in")
            .hint("give one with --apt-key"));
    };
    let path = folder.join("stowage/apt-key.asc");
    let (key, is_new) = SigningKey::load_or_create(&path)?;
    if is_new {
        let message = format!("made the apt signing key {} at {}", key.fingerprint(), path.display());
        session.report([Problem::warning(message).hint("back it up: hosts expect the same key every time")]);
    }
    Ok(key)
}

/// Overrides that let a site take another key, or not, and change nothing else.
pub(crate) fn key_overrides(allow_change: bool) -> Overrides {
    Overrides { new_key: allow_change, ..Overrides::default() }
}
