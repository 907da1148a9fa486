//! Verifies a bundle, and then signs it.

use std::{path::PathBuf, sync::Arc};

use super::{input::BundleOrSite, session::Session};
use crate::{
    base::{
        Result,
        durable::{self, Inputs},
    },
    bundle::{
        Bundle, bundle_name,
        signature::{self, Signer},
        tidy_beside,
    },
    release::Verdict,
};

#[derive(Clone, clap::Args)]
pub struct Request {
    /// A bundle, or any one of its volumes
    pub bundle: PathBuf,
    /// An SSH key. A public key signs through the agent
    #[arg(long)]
    pub key: PathBuf,
    /// Another folder with volumes in it
    #[arg(long, value_name = "DIR")]
    pub volumes: Vec<PathBuf>,
}

pub struct Signed {
    pub release: String,
    pub signature: PathBuf,
    pub verdict: Verdict,
}

pub fn run(session: &Session, request: Request) -> Result<Signed> {
    tidy_beside(&bundle_name(&request.bundle))?;
    let signer = Signer::load(&request.key)?;
    let bundle = Arc::new(Bundle::open(&request.bundle, &request.volumes)?);
    signature::claim(&bundle.path, session.guard(&Inputs::new([&request.key])))?;
    BundleOrSite::Bundle(bundle.clone()).name_blobs(&session.progress);
    bundle.check_bytes(&session.progress)?;
    let release = bundle.release()?;
    bundle.check_complete(&release)?;
    let path = signature::path_for(&bundle.path);
    durable::write(&path, &signer.sign(&bundle.root_bytes)?)?;
    Ok(Signed { release: release.contents.id(), signature: path, verdict: Verdict::of(&release, &*bundle)? })
}
