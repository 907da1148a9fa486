//! Lending the rooms of large blobs to their downloads, so that those bytes are written only once.

use std::{
    collections::HashMap,
    io,
    num::NonZeroU64,
    ops::Range,
    path::Path,
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use rustix::fs::{Advice, fadvise};

use crate::{
    base::{Blob, Result},
    cache::{Cache, Lender, Room},
};

/// With fewer bytes to fetch than this, writing them twice costs a fraction of a second.
pub(crate) const LEAST_TO_FETCH: u64 = 128 << 20;
const BETWEEN_SYNCS: Duration = Duration::from_millis(20);

pub(super) struct Loans {
    lender: Lender,
    rooms: HashMap<Blob, Arc<Room>>,
    /// Takes the stretches of the file that are finished. Dropping it ends the syncing.
    finished: mpsc::Sender<Range<u64>>,
    syncing: JoinHandle<io::Result<()>>,
}

impl Loans {
    /// The cache keeps the whole bundle for the sake of what is lent, so that must be most of it.
    pub(super) fn are_worthwhile(to_fetch: u64, bundle_size: u64) -> bool {
        to_fetch >= LEAST_TO_FETCH && to_fetch >= bundle_size / 2
    }

    pub(super) fn open(cache: &Cache, bundle: &Path) -> Result<Self> {
        let lender = Lender::new(cache, bundle)?;
        let file = fs_err::File::open(bundle)?;
        let (finished, received) = mpsc::channel();
        let syncing = std::thread::spawn(move || keep_syncing(&file, &received));
        Ok(Self { lender, rooms: HashMap::new(), finished, syncing })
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
        let Some(room) = self.rooms.remove(&blob) else { return false };
        // A thread that has stopped gives its reason when it is joined.
        let _ = self.finished.send(room.range());
        room.withdraw()
    }

    /// Gives any error that a sync has met, which a later one would not see.
    pub(super) fn close(self) -> Result<()> {
        self.rooms.values().for_each(|room| _ = room.withdraw());
        drop(self.finished);
        Ok(self.syncing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    }
}

/// Lets the disk work while the downloads do, which leaves little for the last sync. What is finished and synced leaves
/// the page cache: this run does not read it again, and reusing those pages costs less than filling fresh ones.
fn keep_syncing(file: &fs_err::File, finished: &mpsc::Receiver<Range<u64>>) -> io::Result<()> {
    loop {
        let first = match finished.recv_timeout(BETWEEN_SYNCS) {
            Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
            first => first.ok(),
        };
        let ranges: Vec<_> = first.into_iter().chain(finished.try_iter()).collect();
        file.sync_data()?;
        for Range { start, end } in ranges {
            let _ = fadvise(file, start, NonZeroU64::new(end - start), Advice::DontNeed);
        }
    }
}
