//! `stowage load`.

use std::{path::PathBuf, sync::Arc};

use crate::{
    bundle::Bundle,
    cli::{console::Status, session::Session},
    error::Result,
    site::{Incoming, Overrides, Site},
};

/// Add a bundle or a delta to a folder that `serve`, or any static web server, can publish
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage load site.tar.zst --into /srv/site --trust allowed_signers")]
pub struct Load {
    /// A bundle, or any one of its volumes
    bundle: PathBuf,
    /// The site's folder. It is made if need be
    #[arg(long, value_name = "SITE")]
    into: PathBuf,
    /// Another folder with volumes in it
    #[arg(long, value_name = "DIR")]
    volumes: Vec<PathBuf>,
    /// Take only what a key in this allowed_signers file has signed, now and from now on
    #[arg(long, env = "STOWAGE_TRUST", value_name = "FILE")]
    trust: Option<PathBuf>,
    /// Take a bundle with a lower serial than the site has seen
    #[arg(long)]
    rollback: bool,
    /// Take apt archives that are signed with another key than the site knows
    #[arg(long)]
    new_apt_key: bool,
}

impl Load {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let trust = session.trusted(self.trust.as_ref())?;
        let (bundle, before) =
            (Arc::new(Bundle::open(&self.bundle, &self.volumes)?), Site::open_or_empty(&self.into)?);
        let incoming = Incoming { release: bundle.release()?, bundle: Some(bundle), store: None };
        let overrides = Overrides { trust, rollback: self.rollback, new_apt_key: self.new_apt_key };
        let after = before.load(incoming, &overrides, &session.console.progress)?;
        session.tell_switch(&before, &after)?;
        session.conclude(&after.active()?, &after)
    }
}
