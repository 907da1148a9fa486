//! Lending the rooms of large blobs to their downloads, so that those bytes are written only once.

use std::{
    collections::HashMap,
    io,
    path::Path,
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use crate::{
    base::{Blob, Result},
    cache::{Cache, Lender, Room},
};

/// A smaller blob costs less to copy than to keep track of.
pub(crate) const SMALLEST_LENT: u64 = 1 << 20;
/// With fewer bytes to fetch than this, writing them twice costs a fraction of a second.
const LEAST_TO_FETCH: u64 = 128 << 20;
const BETWEEN_SYNCS: Duration = Duration::from_millis(20);

pub(super) struct Loans {
    lender: Lender,
    rooms: HashMap<Blob, Arc<Room>>,
    /// Dropping it ends the syncing.
    keep_syncing: mpsc::Sender<()>,
    syncing: JoinHandle<io::Result<()>>,
}

impl Loans {
    /// The cache keeps the whole bundle for the sake of what is lent, so that must be most of it.
    pub(super) fn are_worthwhile(to_fetch: u64, bundle_size: u64) -> bool {
        to_fetch >= LEAST_TO_FETCH && to_fetch >= bundle_size / 2
    }

    pub(super) fn open(cache: &Cache, bundle: &Path) -> Result<Self> {
        let lender = Lender::new(cache, bundle)?;
        let (file, (keep_syncing, stop)) = (fs_err::File::open(bundle)?, mpsc::channel());
        // The disk works while the downloads do, which leaves little for the last sync.
        let syncing = std::thread::spawn(move || {
            while stop.recv_timeout(BETWEEN_SYNCS) == Err(mpsc::RecvTimeoutError::Timeout) {
                file.sync_data()?;
            }
            Ok(())
        });
        Ok(Self { lender, rooms: HashMap::new(), keep_syncing, syncing })
    }

    /// `start` is where the blob's frame begins.
    pub(super) fn lend(&mut self, blob: Blob, start: u64) {
        self.rooms.entry(blob).or_insert_with(|| self.lender.lend(blob, start));
    }

    /// The bytes that are still to come to the room, if the blob has one.
    pub(super) fn lacks(&self, blob: Blob) -> Option<u64> {
        self.rooms.get(&blob).map(|room| blob.size.saturating_sub(room.written()))
    }

    /// Ends the blob's loan. True if its download has filled the room.
    pub(super) fn withdraw(&mut self, blob: Blob) -> bool {
        self.rooms.remove(&blob).is_some_and(|room| room.withdraw())
    }

    /// Gives any error that a sync has met, which a later one would not see.
    pub(super) fn close(self) -> Result<()> {
        self.rooms.values().for_each(|room| _ = room.withdraw());
        drop(self.keep_syncing);
        Ok(self.syncing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    }
}
