//! Lists what a site has loaded, makes another of its releases the active one, or rebuilds its state.

use std::path::PathBuf;

use super::{
    input::BundleOrSite,
    reporter::Event,
    session::Session,
    switch::{notice, report_switch},
};
use crate::{
    base::{Error, Result},
    bundle::Signers,
    oci::{Access, RegistryAddress},
    publish::Publisher,
    release::{Verdict, repositories},
    site::Site,
};

#[derive(Clone, clap::Args)]
pub struct Request {
    /// The site's folder
    pub site: PathBuf,
    /// Make this release the active one. Tags, branches and current/ follow it. The start of an id is enough
    #[arg(long, value_name = "ID")]
    pub activate: Option<String>,
    /// For a site that `mirror` fills: whose tags to move [default: those that it last wrote to]
    #[arg(long, value_name = "[http://]HOST[/PREFIX]", requires = "activate")]
    pub registry: Vec<String>,
    /// Make the site's state and public/ again, from its releases
    #[arg(long, conflicts_with = "activate")]
    pub rebuild: bool,
    /// The allowed_signers file for the rebuilt site to trust
    #[arg(long, value_name = "FILE", requires = "rebuild")]
    pub trust: Option<PathBuf>,
    /// Rebuild a site with signed releases, although whom it trusted is lost
    #[arg(long, requires = "rebuild", conflicts_with = "trust")]
    pub forget_trust: bool,
}

pub enum Releases {
    /// The site, whose state lists them.
    Listed(Box<Site>),
    /// The verdict on the release that is now active.
    Activated(Verdict),
}

pub async fn run(session: &Session, request: Request) -> Result<Releases> {
    let site = if request.rebuild {
        let trust = request.trust.as_deref().map(Signers::load).transpose()?;
        Site::rebuild(&request.site, trust.as_ref(), request.forget_trust)?
    } else {
        Site::open(&request.site)?
    };
    match &request.activate {
        Some(id) => activate(session, &site, id, &request.registry).await.map(Releases::Activated),
        None => Ok(Releases::Listed(Box::new(site))),
    }
}

/// As in `mirror`, the registries are checked first, then the site switches, and the tags move last.
async fn activate(session: &Session, site: &Site, id: &str, named: &[String]) -> Result<Verdict> {
    let mut locked = site.lock()?;
    let before = locked.site.clone();
    BundleOrSite::Site(Box::new(before.clone())).name_blobs(&session.progress);
    let next = before.with_active(id, &session.progress)?;
    let release = next.active()?;
    let images = repositories([(&release.lock, release.contents.naming)]);

    let mut registries = Vec::new();
    if release.contents.images_elsewhere && !images.is_empty() {
        let remembered = next.state.stream(next.stream()).map_or(&[][..], |stream| &stream.registries);
        let net = session.target_net();
        for address in if named.is_empty() { remembered } else { named } {
            registries.push(Publisher::new(&net, address.parse::<RegistryAddress>()?, Access::Push));
        }
        if registries.is_empty() {
            return Err(Error::input(
                "`mirror` sent that release's images to a registry that the site does not know",
            )
            .hint("name it with --registry, so that its tags move too"));
        }
    } else if !named.is_empty() {
        return Err(Error::input("--registry is for a release whose images `mirror` sent to a registry")
            .hint("activate this one without it, and then run `stowage push`"));
    }
    for registry in &registries {
        registry.check_retag(&images).await?;
    }

    locked.activate(next, &notice(session))?;
    let verdict = report_switch(session, &before, &locked.site)?;
    let mut moved = Vec::new();
    for registry in &registries {
        let hint = "the site has switched; run this again to move the rest of the tags";
        moved.extend(registry.retag(&images).await.map_err(|error| error.hint(hint))?);
    }
    if !registries.is_empty() {
        session.tell(Event::TagsSet(&moved));
    }
    Ok(verdict)
}
