//! Describes the active release of a bundle or a site.

use super::{
    input::{BundleOrSite, Input, Opened},
    session::Session,
};
use crate::{
    base::{Error, Result},
    release::Release,
    report::Description,
};

pub struct Inspected {
    pub release: Release,
    pub description: Description,
}

pub fn run(session: &Session, input: Input) -> Result<Inspected> {
    let input = session.with_file(input)?;
    let Opened { content, provenance, .. } = input.open_quietly()?;
    let release = content.active()?;
    let description =
        Description::new(&input.path, &release, &*content.store(), content.bundle(), provenance)?;
    Ok(Inspected { release, description })
}

/// The root, which is what a signature covers.
pub fn root(session: &Session, input: Input) -> Result<Vec<u8>> {
    match session.with_file(input)?.open_quietly()?.content {
        BundleOrSite::Bundle(bundle) => Ok(bundle.root_bytes.clone()),
        BundleOrSite::Site(site) => match site.root_of(&site.active()?.contents.id())? {
            Some(root) => Ok(root.into_bytes()),
            None => Err(Error::input("the active release came from `mirror`, and has no root")),
        },
    }
}
