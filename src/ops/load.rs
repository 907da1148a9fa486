//! Adds a bundle or a delta to a site.

use std::{path::PathBuf, sync::Arc};

use super::{
    mirror_key::{KeyChange, key_overrides},
    partial,
    session::Session,
    switch::report_switch,
};
use crate::{
    base::{Problem, Result},
    bundle::{Bundle, Signers},
    release::Verdict,
    setting::settings,
    site::{Incoming, Overrides, Site},
};

settings! {
    pub struct Request {
        /// A bundle, or any one of its volumes
        pub bundle: PathBuf => flag_only,
        /// The site's folder. It is made if need be
        #[arg(long, value_name = "SITE")]
        pub into: PathBuf => flag_only,
        /// Another folder with volumes in it
        #[arg(long, value_name = "DIR")]
        pub volumes: Vec<PathBuf> => flag_only,
        /// Take only what a key in this allowed_signers file has signed, now and from now on
        #[arg(long, env = "STOWAGE_TRUST", value_name = "FILE")]
        pub trust: Option<PathBuf> => file_paths,
        /// Take a bundle with a lower serial than the site has seen
        #[arg(long)]
        pub rollback: bool => flag_only,
        /// Activate an incomplete bundle even in place of a complete release
        #[arg(long)]
        pub activate: bool => flag_only,
        #[command(flatten)]
        pub key_change: KeyChange => group,
    }
}

/// Gives the verdict on the release that was loaded.
pub fn run(session: &Session, request: Request) -> Result<Verdict> {
    let request = session.with_file(request)?;
    let trust = request.trust.as_deref().map(Signers::load).transpose()?;
    let bundle = Arc::new(Bundle::open(&request.bundle, &request.volumes)?);
    let before = Site::open_or_empty(&request.into)?;
    let incoming = Incoming { release: bundle.release()?, bundle: Some(bundle), store: None };
    let id = incoming.release.contents.id();
    let is_worse = partial::is_incomplete(&incoming.release.lock)
        && !before.state.releases.is_empty()
        && before.active().is_ok_and(|active| !partial::is_incomplete(&active.lock));
    let store_only = is_worse && !request.activate;
    let overrides = Overrides {
        trust,
        rollback: request.rollback,
        store_only,
        ..key_overrides(request.key_change.allowed)
    };
    let after = before.load(incoming, &overrides, &session.progress)?;
    let verdict = report_switch(session, &before, &after)?;
    if !store_only {
        return Ok(verdict);
    }
    let message =
        format!("release {id} is incomplete, so it is stored, and {} stays active", after.state.active);
    let hint = format!("to use it, run: stowage releases {} --activate {id}", request.into.display());
    session.report([Problem::warning(message).hint(hint)]);
    Verdict::of(&after.release(&id)?, &after)
}
