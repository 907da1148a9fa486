//! Reports a site's move from one release to another.

use super::{reporter::Event, session::Session};
use crate::{base::Result, oci::tag_moves, release::Verdict, site::Site};

/// Reports the signature, the tags that moved and the release that is now active, and gives the verdict on it.
pub(crate) fn report_switch(session: &Session, before: &Site, after: &Site) -> Result<Verdict> {
    session.tell(Event::Signature(&after.provenance(None)?));
    // The switch has happened, so an earlier state that cannot be read is no reason to fail.
    let old_catalog = if before.state.releases.is_empty() { None } else { before.catalog().ok() };
    let old = old_catalog.map(|catalog| catalog.repositories()).unwrap_or_default();
    let new = after.catalog()?.repositories();
    session.tell(Event::TagsSet(&tag_moves(&old, &new)));
    session.tell(Event::Activated(after));
    Verdict::of(&after.active()?, after)
}
