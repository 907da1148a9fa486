//! The place that a bundle's writer has set aside for a blob, which a download can fill directly.

use std::{
    io,
    ops::Range,
    path::Path,
    sync::{Arc, Mutex},
};

use super::{
    Cache,
    framed::{Extent, Framed},
    linked::Linked,
};
use crate::base::{Blob, Digest, Result, raw_frame};

/// A smaller blob costs less to copy than to keep track of.
pub(crate) const SMALLEST_LENT: u64 = 1 << 20;

/// A bundle in the making, which the cache has a link to.
pub(crate) struct Lender {
    cache: Cache,
    linked: Linked,
    file: Arc<fs_err::File>,
}

pub(crate) struct Room {
    digest: Digest,
    linked: Linked,
    pub(super) content: Framed,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    written: u64,
    is_filled: bool,
    is_withdrawn: bool,
}

impl Lender {
    pub(crate) fn new(cache: &Cache, bundle: &Path) -> Result<Self> {
        let file =
            fs_err::OpenOptions::new().read(true).write(true).create(true).truncate(false).open(bundle)?;
        let linked = Linked::create(&cache.0.root, bundle)?;
        Ok(Self { cache: cache.clone(), linked, file: Arc::new(file) })
    }

    /// Lets the blob's download, even one that has begun, write its raw frame at `start`.
    pub(crate) fn lend(&self, blob: Blob, start: u64) -> Arc<Room> {
        let content = Framed::new(self.file.clone(), Extent { start, size: blob.size });
        let room =
            Room { digest: blob.digest, linked: self.linked.clone(), content, state: Mutex::default() };
        let room = Arc::new(room);
        self.cache.0.rooms.lock().unwrap().insert(blob, room.clone());
        room
    }
}

impl Drop for Lender {
    fn drop(&mut self) {
        self.linked.remove_if_unused();
    }
}

impl Room {
    /// Where its frame lies in the bundle.
    pub(crate) fn range(&self) -> Range<u64> {
        let Extent { start, size } = self.content.extent;
        start..start + raw_frame::length(size)
    }

    /// Roughly how much of the disk it has taken.
    pub(crate) fn written(&self) -> u64 {
        self.state.lock().unwrap().written
    }

    /// Ends the loan: nothing is written to it after this. True if it holds the verified blob.
    pub(crate) fn withdraw(&self) -> bool {
        let mut state = self.state.lock().unwrap();
        state.is_withdrawn = true;
        state.is_filled
    }

    pub(super) fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        let mut state = self.state.lock().unwrap();
        if state.is_withdrawn {
            return Err(io::Error::other("the bundle no longer waits for it"));
        }
        state.written += bytes.len() as u64;
        self.content.write_all_at(bytes, position)
    }

    /// Tells later runs to look here for the download.
    pub(super) fn begin(&self) -> io::Result<()> {
        self.linked.begin(self.digest, self.content.extent)
    }

    pub(super) fn abandon(&self) {
        self.linked.abandon(self.digest);
    }

    pub(super) fn finish(&self) -> io::Result<()> {
        self.state.lock().unwrap().is_filled = true;
        self.linked.finish(self.digest)
    }
}
