//! Reports a site's move from one release to another.

use std::collections::BTreeSet;

use super::{reporter::Event, session::Session};
use crate::{
    base::{Problem, Result, count},
    oci::tag_moves,
    release::{Catalog, Verdict},
    site::Site,
};

/// Says which names a switch is about to take away.
pub(crate) fn notice(session: &Session) -> impl Fn(&BTreeSet<String>) {
    |names| session.tell(Event::Withdrawing(names))
}

/// Reports the signature, the tags that moved and the release that is now active, and gives the verdict on it.
pub(crate) fn report_switch(session: &Session, before: &Site, after: &Site) -> Result<Verdict> {
    session.tell(Event::Signature(&after.provenance(None)?));
    // The switch has happened, so an earlier state that cannot be read is no reason to fail.
    let old = before.catalog().map(|catalog| catalog.repositories()).unwrap_or_default();
    let catalog = after.catalog()?;
    session.tell(Event::TagsSet(&tag_moves(&old, &catalog.repositories())));
    report_sharing(session, after, &catalog)?;
    session.tell(Event::Activated(after));
    Verdict::of(catalog.active(), after)
}

/// Warns where a client will not get what a release holds: of tags that streams contest, and of private files.
pub(crate) fn report_sharing(session: &Session, site: &Site, catalog: &Catalog) -> Result<()> {
    let hint =
        "a tag keeps the meaning of the older stream; documents rewritten with --pin get their own image";
    session.report(catalog.contested_tags().into_iter().map(|line| Problem::warning(line).hint(hint)));
    let withheld = site.withheld(catalog)?;
    if withheld > 0 {
        let message =
            format!("public/ leaves out {}, which needed a login upstream", count(withheld, "file"));
        session.report([Problem::warning(message)
            .hint("`stowage serve --htpasswd` serves them, and --anonymous puts them into public/")]);
    }
    Ok(())
}
