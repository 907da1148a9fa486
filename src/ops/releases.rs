//! Lists what a site has loaded, or makes another of its releases the active one.

use std::path::PathBuf;

use super::{session::Session, switch::report_switch};
use crate::{base::Result, release::Verdict, site::Site};

#[derive(Clone, clap::Args)]
pub struct Request {
    /// The site's folder
    pub site: PathBuf,
    /// Make the tags, branches and apt's current/ follow this release. The start of an id is enough
    #[arg(long, value_name = "ID")]
    pub activate: Option<String>,
}

pub enum Releases {
    /// The site, whose state lists them.
    Listed(Site),
    /// The verdict on the release that is now active.
    Activated(Verdict),
}

pub fn run(session: &Session, request: Request) -> Result<Releases> {
    let site = Site::open(&request.site)?;
    let Some(id) = &request.activate else { return Ok(Releases::Listed(site)) };
    let mut locked = site.lock()?;
    let before = locked.site.clone();
    locked.activate(id, &session.progress)?;
    report_switch(session, &before, &locked.site).map(Releases::Activated)
}
