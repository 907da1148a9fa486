//! Building each delta of a received pack to learn its id, in bounded memory.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use sha1::Digest as _;

use super::{budget::Budget, damaged, delta, file::PackFile, index::Row, workers::on_all_workers};
use crate::{
    base::Result,
    kinds::git::object::{Id, Kind},
};

/// Bases that wait for more deltas are dropped past this many bytes, and built again when their turn comes.
const HELD_LIMIT: usize = 96 << 20;
/// Smaller bases are too cheap to hold for the order of their deltas to matter.
const LARGE_BASE: usize = 256 << 10;

/// The numbers of the entries that are deltas, with their bases.
#[derive(Default)]
pub(crate) struct Deltas {
    pub by_offset: Vec<(u64, usize)>,
    pub by_id: Vec<(Id, usize)>,
}

/// An object on the way from a whole one to the delta at hand.
struct Base {
    number: usize,
    data: Option<Vec<u8>>,
    /// How many of its deltas are still to be applied.
    waiting: usize,
    /// The bytes that are built in reading it from nothing.
    cost: u64,
}

/// Gives each delta's row its id, if its base is in the pack at `path`.
pub(super) fn name_deltas(
    path: &Path,
    rows: &mut [Row],
    wholes: &[(usize, Kind)],
    mut deltas: Deltas,
    budget: &Budget,
) -> Result<()> {
    deltas.by_offset.sort_unstable();
    deltas.by_id.sort_unstable();
    let claimed = Vec::from_iter(rows.iter().map(|_| AtomicBool::new(false)));
    let named = on_all_workers(wholes, |tasks| {
        let mut resolver = Resolver {
            file: PackFile::new(Box::new(fs_err::File::open(path)?)),
            rows,
            deltas: &deltas,
            budget,
            claimed: &claimed,
            chain: Vec::new(),
            waiting: Vec::new(),
            held: 0,
            named: Vec::new(),
        };
        while let Some((_, &(whole, kind))) = tasks.take() {
            resolver.name_descendants(whole, kind)?;
        }
        Ok(resolver.named)
    })?;
    for (number, id) in named.into_iter().flatten() {
        rows[number].id = id;
    }
    Ok(())
}

/// One worker's share.
struct Resolver<'a> {
    file: PackFile,
    rows: &'a [Row],
    deltas: &'a Deltas,
    budget: &'a Budget,
    /// A pack that holds an object twice could otherwise lead round in a circle.
    claimed: &'a [AtomicBool],
    chain: Vec<Base>,
    /// The deltas of the bases in `chain`, in the same order.
    waiting: Vec<usize>,
    held: usize,
    named: Vec<(usize, Id)>,
}

impl Resolver<'_> {
    /// Depth first, so that an object is dropped as soon as its last delta is applied.
    fn name_descendants(&mut self, whole: usize, kind: Kind) -> Result<()> {
        let waiting = self.claim_deltas_of(whole, self.rows[whole].id);
        if waiting == 0 {
            return Ok(());
        }
        let data = self.read(whole)?;
        self.push(whole, data.len() as u64, data, waiting);
        while let Some(number) = self.waiting.pop() {
            while self.chain.pop_if(|base| base.waiting == 0).is_some() {}
            let top = self.chain.len() - 1;
            self.rebuild(top)?;
            self.chain[top].waiting -= 1;
            let data = self.apply(top, number)?;
            let cost = self.budget.chained(self.chain[top].cost, data.len() as u64)?;
            let id = Id::from_hasher(kind.hasher(data.len() as u64).chain_update(&data));
            self.named.push((number, id));
            let waiting = self.claim_deltas_of(number, id);
            if waiting > 0 {
                self.push(number, cost, data, waiting);
            }
        }
        self.chain.clear();
        Ok(())
    }

    /// Adds them to `waiting`, and counts them.
    fn claim_deltas_of(&mut self, number: usize, id: Id) -> usize {
        let before = self.waiting.len();
        self.waiting.extend(under(&self.deltas.by_offset, self.rows[number].offset));
        for delta in under(&self.deltas.by_id, id) {
            if self.claimed[delta].swap(true, Relaxed) {
                break;
            }
            self.waiting.push(delta);
        }
        self.waiting.len() - before
    }

    fn push(&mut self, number: usize, cost: u64, data: Vec<u8>, waiting: usize) {
        if data.len() > LARGE_BASE {
            // Deltas that lead no further go first, so that the base need not be held during a long descent.
            let first = self.waiting.len() - waiting;
            let is_leaf =
                |delta: &usize| under(&self.deltas.by_offset, self.rows[*delta].offset).next().is_none();
            self.waiting[first..].sort_by_key(is_leaf);
        }
        self.chain.push(Base { number, data: None, waiting, cost });
        self.hold(self.chain.len() - 1, data);
    }

    /// Gives the base at `place` its content. Those that are needed last make room for it.
    fn hold(&mut self, place: usize, data: Vec<u8>) {
        self.held += data.len();
        self.chain[place].data = Some(data);
        for earlier in 0..place {
            if self.held <= HELD_LIMIT {
                break;
            }
            self.release(earlier);
        }
    }

    fn release(&mut self, place: usize) {
        self.held -= self.chain[place].data.take().map_or(0, |data| data.len());
    }

    /// Builds the base at `top` again if it was dropped. Then so were all before it.
    fn rebuild(&mut self, top: usize) -> Result<()> {
        if self.chain[top].data.is_some() {
            return Ok(());
        }
        let whole = self.read(self.chain[0].number)?;
        self.hold(0, whole);
        for place in 1..=top {
            let data = self.apply(place - 1, self.chain[place].number)?;
            self.hold(place, data);
        }
        Ok(())
    }

    /// Applies the delta `number` to the base at `place`, and drops the base if no other delta waits for it.
    fn apply(&mut self, place: usize, number: usize) -> Result<Vec<u8>> {
        let delta = self.read(number)?;
        let base = self.chain[place].data.as_ref().expect("it has just been built");
        let data = delta::apply(base, &delta).ok_or_else(|| damaged("a delta does not apply"))?;
        if self.chain[place].waiting == 0 {
            self.release(place);
        }
        Ok(data)
    }

    fn read(&mut self, number: usize) -> Result<Vec<u8>> {
        let entry = self.file.entry(self.rows[number].offset)?;
        Ok(self.file.read(entry)?.0)
    }
}

fn under<K: Ord>(sorted: &[(K, usize)], key: K) -> impl Iterator<Item = usize> {
    let from = &sorted[sorted.partition_point(|(base, _)| *base < key)..];
    from.iter().take_while(move |(base, _)| *base == key).map(|&(_, number)| number)
}
