//! What each git server listed when a run first asked it. A name is resolved against that one list, so a branch that
//! moves during the run cannot be read at one commit and pinned at another.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
};

use git2::Oid;

/// What a server offers.
pub(crate) struct Refs {
    /// By full name. An annotated tag is given as what it points to.
    pub tips: BTreeMap<String, Oid>,
    /// The annotated tags themselves, by full name.
    pub tags: BTreeMap<String, Oid>,
    /// The branch that HEAD names.
    pub head: Option<String>,
    /// It may give a commit that is no tip.
    pub gives_by_id: bool,
}

/// Empty until the server has been asked.
pub(crate) type Listing = Arc<OnceLock<Refs>>;

#[derive(Default)]
pub(crate) struct Listings(Mutex<BTreeMap<String, Listing>>);

impl Listings {
    pub(crate) fn of(&self, location: &str) -> Listing {
        self.0.lock().unwrap().entry(location.to_owned()).or_default().clone()
    }
}
