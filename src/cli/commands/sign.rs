//! `stowage sign`.

use std::path::PathBuf;

use crate::{
    bundle::{
        Bundle,
        signature::{self, Signer},
    },
    cli::{console::Status, session::Session},
    durable,
    error::Result,
};

/// Verify a bundle, then write BUNDLE.sig
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage sign site.tar.zst --key ~/.ssh/id_ed25519")]
pub struct Sign {
    /// A bundle, or any one of its volumes
    bundle: PathBuf,
    /// An SSH key. A public key signs through the agent
    #[arg(long)]
    key: PathBuf,
    /// Another folder with volumes in it
    #[arg(long, value_name = "DIR")]
    volumes: Vec<PathBuf>,
}

impl Sign {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let (signer, bundle) = (Signer::load(&self.key)?, Bundle::open(&self.bundle, &self.volumes)?);
        bundle.check_bytes(&session.console.progress)?;
        let release = bundle.release()?;
        bundle.check_complete(&release)?;
        session.warn_if_incomplete(&release);
        let path = signature::path_for(&bundle.path);
        durable::write(&path, &signer.sign(&bundle.root_bytes)?)?;
        session.console.record("signature", &path);
        session.console.print(format!("signed release {}: {}", release.contents.id(), path.display()));
        Ok(Status::Done)
    }
}
