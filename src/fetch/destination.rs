//! Where content goes once it is pinned.

use std::{
    collections::BTreeSet,
    sync::{Arc, mpsc},
};

use crate::{
    base::Blob,
    bundle::Base,
    kinds::{Label, Orders, Sink},
    publish::Publisher,
};

/// What a bundle's writer is told while the run goes on.
pub(super) enum Event {
    /// All the blobs of one of the bundle's first sections are known.
    Section(usize, BTreeSet<Blob>),
    /// This blob is in the cache.
    Arrived(Blob),
}

#[derive(Default)]
pub(crate) struct Destination {
    /// False for `lock`, which downloads only what it must in order to pin.
    pub download: bool,
    /// What need not be fetched.
    pub base: Option<Arc<Base>>,
    /// Images go straight to these, and not to the cache.
    pub registries: Vec<Arc<Publisher>>,
    pub(super) events: Option<mpsc::Sender<Event>>,
}

impl Destination {
    pub(crate) fn new(download: bool, registries: Vec<Arc<Publisher>>) -> Self {
        Self { download, registries, ..Self::default() }
    }

    /// Whether a bundle is being written while the run goes on.
    pub(super) fn places_early(&self) -> bool {
        self.events.is_some()
    }

    fn tell(&self, event: Event) {
        if let Some(events) = &self.events {
            // A writer that has stopped gives its reason when it is joined.
            let _ = events.send(event);
        }
    }
}

impl Sink for Destination {
    fn wants(&self, blob: Blob) -> bool {
        self.download && !self.base.as_ref().is_some_and(|base| base.blobs.contains(&blob))
    }

    /// The images are the first section, and each downloaded kind has one after them.
    fn expect(&self, kind: Label, blobs: BTreeSet<Blob>) {
        let number = Orders::LABELS.iter().position(|label| *label == kind).map_or(0, |index| index + 1);
        self.tell(Event::Section(number, blobs));
    }

    fn arrived(&self, blob: Blob) {
        self.tell(Event::Arrived(blob));
    }
}
