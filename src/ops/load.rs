//! Adds a bundle or a delta to a site.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use super::{
    input::BundleOrSite,
    mirror_key::{KeyChange, key_overrides},
    session::Session,
    switch::{notice, report_stored, report_switch},
};
use crate::{
    base::{Blob, Class, Error, Result, count, size},
    bundle::{Bundle, Signers, Wreck},
    release::{Release, Verdict},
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
        /// Another copy of the bundle, to mend damage from
        #[arg(long, value_name = "BUNDLE")]
        pub copy: Vec<PathBuf> => flag_only,
        /// Require a signature from this allowed_signers file. The site goes on requiring it
        #[arg(long, env = "STOWAGE_TRUST", value_name = "FILE")]
        pub trust: Option<PathBuf> => file_paths,
        /// Take a bundle with a lower serial than the site has seen
        #[arg(long)]
        pub rollback: bool => flag_only,
        /// Put what needed a login upstream into the site's public/ too
        #[arg(long)]
        pub anonymous: bool => flag_only,
        /// Let an incomplete bundle replace a complete release
        #[arg(long)]
        pub activate: bool => flag_only,
        #[command(flatten)]
        pub key_change: KeyChange => group,
    }
}

/// Gives the verdict on the release that was loaded. Of a damaged bundle it keeps what is intact, and fails.
pub fn run(session: &Session, request: Request) -> Result<Verdict> {
    let request = session.with_file(request)?;
    let overrides = Overrides {
        trust: request.trust.as_deref().map(Signers::load).transpose()?,
        rollback: request.rollback,
        anonymous: request.anonymous,
        activate: request.activate,
        ..key_overrides(request.key_change.allowed)
    };
    let bundle = match request.open(session) {
        Ok(bundle) => Arc::new(bundle),
        Err(error) if error.class == Class::Failed => {
            return Err(request.after_salvage(error, request.salvage_wrecks()));
        }
        Err(error) => return Err(error),
    };
    BundleOrSite::Bundle(bundle.clone()).name_blobs(&session.progress);
    let before = Site::open_or_empty(&request.into)?;
    let load = || {
        // The lock may have come whole with another copy of the bundle.
        let release = bundle
            .release()
            .or_else(|error| Release::open(bundle.root.contents.clone(), &before).or(Err(error)))?;
        let incoming =
            Incoming { release, bundle: Some(bundle.clone()), store: None, registries: Vec::new() };
        before.load(incoming, bundle.mode()?, &overrides, &session.progress, &notice(session))
    };
    let id = bundle.root.contents.id();
    match load() {
        Ok(after) if !after.state.is_active(&id) => {
            report_switch(session, &before, &after)?;
            report_stored(session, &after, &id);
            Verdict::of(&after.release(&id)?, &after)
        }
        Ok(after) => report_switch(session, &before, &after),
        Err(error) if bundle.damage(&session.progress)?.is_none() => Err(error),
        Err(error) => {
            Err(request.after_salvage(error, before.salvage(&bundle, &overrides, &session.progress)))
        }
    }
}

impl Request {
    fn paths(&self) -> Vec<PathBuf> {
        std::iter::once(&self.bundle).chain(&self.copy).cloned().collect()
    }

    fn open(&self, session: &Session) -> Result<Bundle> {
        if self.copy.is_empty() {
            Bundle::open(&self.bundle, &self.volumes)
        } else {
            Bundle::open_copies(&self.paths(), &self.volumes, &session.progress)
        }
    }

    fn salvage_wrecks(&self) -> Result<BTreeSet<Blob>> {
        let (site, mut kept) = (Site::open_or_empty(&self.into)?, BTreeSet::new());
        for path in self.paths() {
            kept.extend(site.salvage_wreck(&Wreck::open(&path, &self.volumes)?)?);
        }
        Ok(kept)
    }

    /// Adds to the error what was kept, and how to finish the load.
    fn after_salvage(&self, error: Error, kept: Result<BTreeSet<Blob>>) -> Error {
        let note = match kept {
            Ok(kept) if kept.is_empty() => return error,
            Ok(kept) => format!(
                "nothing was activated, and {} ({}) are kept for a repair: `stowage inventory {} -o FILE` here \
                 and `stowage bundle --since FILE` outside bring only the rest, and --copy mends from a second copy",
                count(kept.len(), "intact blob"),
                size(kept.iter().map(|blob| blob.size).sum()),
                self.into.display()
            ),
            Err(cause) if cause.message == error.message => return error,
            Err(cause) => format!("nothing of it was kept: {cause}"),
        };
        let hint = error.hint.as_ref().map_or(note.clone(), |hint| format!("{hint}\n  hint: {note}"));
        error.hint(hint)
    }
}
