//! The spool: a scratch file that holds each distinct piece once while `pack` works, by digest.

use std::{collections::HashMap, path::Path, sync::Mutex};

use super::{
    lanes::lock,
    pool::{Extent, Pool},
};
use crate::base::{Blob, Digest, Result};

/// The order of its content depends on timing, and never reaches the output.
pub(crate) struct Spool {
    pub pool: Pool,
    places: Mutex<(HashMap<Digest, u64>, u64)>,
}

impl Spool {
    pub(crate) fn new(scratch: &Path) -> Result<Self> {
        Ok(Self { pool: Pool::new(scratch)?, places: Mutex::default() })
    }

    /// Where the caller must write `content`, unless it has a place already.
    pub(crate) fn reserve(&self, content: Blob) -> Option<u64> {
        let (places, end) = &mut *lock(&self.places);
        if places.contains_key(&content.digest) {
            return None;
        }
        places.insert(content.digest, *end);
        Some(std::mem::replace(end, *end + content.size))
    }

    /// Another thread may be the one that writes it, so it can be read only once the present pass has ended.
    pub(crate) fn put(&self, content: Blob, bytes: &[u8]) -> Result<Blob> {
        if let Some(start) = self.reserve(content) {
            self.pool.write(start, bytes)?;
        }
        Ok(content)
    }

    pub(crate) fn add(&self, bytes: &[u8]) -> Result<Blob> {
        self.put(Blob::of(bytes), bytes)
    }

    pub(crate) fn place(&self, content: Blob) -> Extent {
        Extent { start: lock(&self.places).0[&content.digest], len: content.size }
    }

    /// The pieces, end to end.
    pub(crate) fn read(&self, pieces: &[Blob]) -> Result<Vec<u8>> {
        self.pool.read(&Vec::from_iter(pieces.iter().map(|piece| self.place(*piece))))
    }
}
