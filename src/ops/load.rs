//! Adds a bundle or a delta to a site.

use std::{path::PathBuf, sync::Arc};

use super::{
    mirror_key::{KeyChange, key_overrides},
    session::Session,
    switch::report_switch,
};
use crate::{
    base::Result,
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
        #[command(flatten)]
        pub key_change: KeyChange => group,
    }
}

/// Gives the verdict on the release that is then active.
pub fn run(session: &Session, request: Request) -> Result<Verdict> {
    let request = session.with_file(request)?;
    let trust = request.trust.as_deref().map(Signers::load).transpose()?;
    let bundle = Arc::new(Bundle::open(&request.bundle, &request.volumes)?);
    let before = Site::open_or_empty(&request.into)?;
    let incoming = Incoming { release: bundle.release()?, bundle: Some(bundle), store: None };
    let overrides =
        Overrides { trust, rollback: request.rollback, ..key_overrides(request.key_change.allowed) };
    let after = before.load(incoming, &overrides, &session.progress)?;
    report_switch(session, &before, &after)
}
