//! The trials that the property tests and the fuzz targets share.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{Cursor, Read},
    sync::Mutex,
};

use super::{
    Budget, Input, Listed, Options, Packed, Policy, Recipe, index::Index, lanes::lock, members::members,
    pack::pack, patch, restore, step::Operation, xz, zstandard,
};
use crate::base::{Blob, Content, Digest, Error, Result, Store};

/// Cuts so fine that small inputs cross every kind of boundary, and opens whatever it is given.
pub(super) const FINE: Policy =
    Policy { segment: 4096, piece: 3000, frame: 20_000, batch: 10_000, must_gain: false };

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Memory(pub BTreeMap<Blob, Vec<u8>>);

impl Memory {
    pub(crate) fn of(blobs: &[&[u8]]) -> Self {
        Self(blobs.iter().map(|bytes| (Blob::of(bytes), bytes.to_vec())).collect())
    }

    pub(crate) fn listed(&self) -> Vec<Listed> {
        self.0.keys().map(|blob| Listed { blob: *blob, name: String::new(), in_registry: false }).collect()
    }

    pub(crate) fn pack(&self, base: &Self, options: &Options, policy: Policy) -> Result<Packed> {
        let [new, old] = [self, base].map(Self::listed);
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
    let options = Options { level: 1, scratch: std::env::temp_dir(), budget: Budget::default() };
    let Packed { recipe, rebuilt, parts } = blobs.pack(&base, &options, FINE).expect("packing");
    let restored = Memory::restored(&recipe, &parts, &base, &rebuilt).expect("restoring");
    assert!(restored == blobs, "{:?} came back as {:?}", blobs.0.keys(), restored.0.keys());
}

/// Makes a patch and applies it.
///
/// # Panics
///
/// Unless that gives `new`.
pub fn patch_round_trip(old: &[u8], new: &[u8]) {
    let patch = patch::make(old.to_vec(), &[old.len()], new.to_vec());
    assert!(patch::apply(old.to_vec(), patch, new.len()).expect("applying") == new);
}

/// Gives `bytes` to every parser of files and of bundles.
///
/// # Panics
///
/// If one of them does, or finds members that overlap or lie outside the file.
pub fn parse(bytes: &[u8]) {
    const LIMIT: usize = 1 << 16;
    let found = members(bytes, LIMIT, 16 * LIMIT);
    assert!(found.is_sorted_by(|a, b| a.range.end <= b.range.start));
    assert!(
        found.iter().all(|member| member.range.end <= bytes.len() && member.len <= LIMIT.max(bytes.len()))
    );
    if let Ok(text) = xz::decode(bytes, LIMIT)
        && let Some(record) = xz::proven_record(bytes, &text)
    {
        assert!(xz::rebuild(&text, &record, bytes.len()).expect("rebuilding") == bytes);
    }
    for format in [1, 2] {
        let _ = Index::decode(bytes, format);
    }
    let text = b"Some text, which repeats. ".repeat(40);
    if let Ok(mut replay) = zstandard::Replay::new(&text[..], bytes) {
        while let Ok(Some(_)) = replay.next() {}
    }
    for operation in Operation::ALL {
        let first = if operation.input_count() == 1 { bytes } else { &text };
        let _ = operation.run(vec![first.to_vec(), bytes.to_vec(), text[..40].to_vec()], text.len());
    }
}
