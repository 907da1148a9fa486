//! The round trip that the property tests and the fuzz target share.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Cursor, Read},
    sync::Mutex,
};

use super::{
    Options, Packed, Policy, Recipe,
    lanes::lock,
    pack::{Input, pack},
    restore,
};
use crate::base::{Blob, Content, Digest, Error, Result, Store};

/// Cuts so fine that small inputs cross every kind of boundary, and opens whatever it is given.
pub(super) const FINE: Policy =
    Policy { segment: 4096, piece: 3000, frame: 20_000, patch: 10_000, must_gain: false };

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Memory(pub BTreeMap<Blob, Vec<u8>>);

impl Memory {
    pub(crate) fn of(blobs: &[&[u8]]) -> Self {
        Self(blobs.iter().map(|bytes| (Blob::of(bytes), bytes.to_vec())).collect())
    }

    pub(crate) fn pack(&self, base: &Self, options: &Options, policy: Policy) -> Result<Packed> {
        let [new, old] = [self, base].map(|store| Vec::from_iter(store.0.keys().copied()));
        pack(Input { blobs: &new, store: self }, Input { blobs: &old, store: base }, options, policy, &|_| {})
    }

    pub(crate) fn restored(
        recipe: &Recipe,
        parts: &dyn Store,
        base: &Self,
        wanted: &BTreeSet<Digest>,
    ) -> Result<Self> {
        let restored = Mutex::new(Self::default());
        restore(recipe, parts, base, wanted, &std::env::temp_dir(), &|blob, mut file| {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            lock(&restored).0.insert(blob, bytes);
            Ok(())
        })?;
        Ok(std::mem::take(&mut lock(&restored)))
    }
}

impl Store for Memory {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        let bytes =
            self.0.get(&blob).ok_or_else(|| Error::missing(format!("{} is not here", blob.digest)))?;
        Ok(Box::new(Cursor::new(bytes.clone())))
    }
}

/// Packs `blobs` against `base` and restores them.
///
/// # Panics
///
/// Unless every blob is opened, and comes back exact.
pub fn round_trip(blobs: &[&[u8]], base: &[&[u8]]) {
    let (blobs, base) = (Memory::of(blobs), Memory::of(base));
    let options = Options { level: 1, scratch: std::env::temp_dir() };
    let Packed { recipe, rebuilt, parts } = blobs.pack(&base, &options, FINE).expect("packing");
    let restored = Memory::restored(&recipe, &parts, &base, &rebuilt).expect("restoring");
    assert!(restored == blobs, "{:?} came back as {:?}", blobs.0.keys(), restored.0.keys());
}
