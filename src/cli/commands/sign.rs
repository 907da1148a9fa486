//! `stowage sign`.

use std::path::PathBuf;

use crate::{
    bundle::{
        Bundle, bundle_name,
        signature::{self, Signer},
        tidy_beside,
    },
    cli::{console::Status, session::Session},
    durable::{self, Inputs},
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
        tidy_beside(&bundle_name(&self.bundle))?;
        let (signer, bundle) = (Signer::load(&self.key)?, Bundle::open(&self.bundle, &self.volumes)?);
        signature::claim(&bundle.path, session.guard(&Inputs::new([&self.key])))?;
        bundle.check_bytes(&session.console.progress)?;
        let release = bundle.release()?;
        bundle.check_complete(&release)?;
        let path = signature::path_for(&bundle.path);
        durable::write(&path, &signer.sign(&bundle.root_bytes)?)?;
        session.console.record("signature", path.to_string_lossy());
        session.console.print(format!("signed release {}: {}", release.contents.id(), path.display()));
        session.conclude(&release, &bundle)
    }
}
