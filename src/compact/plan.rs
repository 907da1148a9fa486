//! Decides which opened blobs are worth keeping, and where each distinct piece goes in the pool.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    Policy,
    base::{Base, Held},
    index::{Borrowed, Entry},
    open::Opened,
    pool::Extent,
    split::Name,
};
use crate::base::{Blob, Digest};

/// What one frame will hold.
#[derive(Default)]
pub(crate) struct Batch {
    pub pieces: Vec<Blob>,
    pub prefix: Vec<Extent>,
    pub len: u64,
}

pub(crate) struct Plan {
    pub bases: Vec<Borrowed>,
    pub batches: Vec<Batch>,
    pub entries: Vec<Entry>,
}

/// A piece that must be carried.
struct Fresh<'a> {
    content: Blob,
    kind: Kind<'a>,
    forerunner: Option<Held>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind<'a> {
    File(&'a Name),
    Glue,
    Records,
}

pub(crate) fn plan(opened: &[(Blob, Opened)], base: &Base, policy: Policy) -> Plan {
    let (mut kept, mut fresh, mut seen, mut held) = (Vec::new(), Vec::new(), HashSet::new(), BTreeSet::new());
    for (blob, opened) in opened {
        let known = |digest: &Digest| seen.contains(digest) || base.holding(digest).is_some();
        if policy.must_gain && !gains(*blob, opened, known) {
            continue;
        }
        kept.push((*blob, opened));
        for (content, kind) in pieces(opened).filter(|(content, _)| seen.insert(content.digest)) {
            if let Some(same) = base.holding(&content.digest) {
                held.insert(same);
                continue;
            }
            let forerunner = match kind {
                Kind::File(name) => base.forerunner(name, content.size),
                _ => None,
            };
            held.extend(forerunner);
            fresh.push(Fresh { content, kind, forerunner });
        }
    }
    fresh.sort_by_key(|piece| (piece.forerunner.is_none(), piece.kind.order()));

    let mut end = 0;
    let mut next = |len| {
        end += len;
        Extent { start: end - len, len }
    };
    let borrowed: BTreeMap<Held, Extent> = held.iter().map(|held| (*held, next(held.range.len))).collect();
    let carried: HashMap<Digest, Extent> =
        fresh.iter().map(|piece| (piece.content.digest, next(piece.content.size))).collect();
    let place = |content: &Blob| match base.holding(&content.digest) {
        Some(held) => borrowed[&held],
        None => carried[&content.digest],
    };
    let by_blob = |same: &[Held]| Borrowed {
        blob: base.blobs[same[0].blob],
        ranges: same.iter().map(|held| held.range).collect(),
    };
    Plan {
        bases: Vec::from_iter(held).chunk_by(|a, b| a.blob == b.blob).map(by_blob).collect(),
        batches: batches(&fresh, &borrowed, policy),
        entries: kept.into_iter().map(|(blob, opened)| entry(blob, opened, place)).collect(),
    }
}

fn pieces(opened: &Opened) -> impl Iterator<Item = (Blob, Kind<'_>)> {
    let files = opened.files.iter().map(|(_, piece)| (piece.content, Kind::File(&piece.name)));
    let glue = opened.glue.iter().map(|content| (*content, Kind::Glue));
    files.chain(glue).chain(opened.records.iter().map(|content| (*content, Kind::Records)))
}

impl<'a> Kind<'a> {
    /// Puts like content together.
    fn order(&self) -> (u8, &'a [u8]) {
        match self {
            Self::File(name) => (0, &name.path),
            Self::Glue => (1, &[]),
            Self::Records => (2, &[]),
        }
    }
}

/// Whether the records cost less than opening saves. Known content is free, and zstd is taken to need
/// four fifths of gzip's bytes for the rest.
fn gains(blob: Blob, opened: &Opened, known: impl Fn(&Digest) -> bool) -> bool {
    let (mut text, mut new) = (0, 0);
    for (content, _) in pieces(opened).filter(|(_, kind)| *kind != Kind::Records) {
        text += u128::from(content.size);
        new += if known(&content.digest) { 0 } else { u128::from(content.size) };
    }
    let size = u128::from(blob.size);
    u128::from(opened.records_cost) + size * new * 4 / (5 * text.max(1)) < size
}

/// Differences go in small frames, so that zstd's tables can index all of the old content.
fn batches(fresh: &[Fresh], borrowed: &BTreeMap<Held, Extent>, policy: Policy) -> Vec<Batch> {
    let mut batches = Vec::new();
    for alike in fresh.chunk_by(|a, b| a.forerunner.is_some() == b.forerunner.is_some()) {
        let limit = if alike[0].forerunner.is_some() { policy.patch } else { policy.frame };
        let (mut batch, mut load) = (Batch::default(), 0);
        for piece in alike {
            let old = piece.forerunner.map(|held| borrowed[&held]);
            let weight = piece.content.size + old.map_or(0, |old| old.len);
            if load > 0 && load + weight > limit {
                batches.push(std::mem::take(&mut batch));
                load = 0;
            }
            load += weight;
            batch.len += piece.content.size;
            batch.pieces.push(piece.content);
            batch.prefix.extend(old.filter(|old| batch.prefix.last() != Some(old)));
        }
        batches.push(batch);
    }
    batches
}

/// Deals the glue out between the files.
fn entry(blob: Blob, opened: &Opened, place: impl Fn(&Blob) -> Extent) -> Entry {
    let mut glue: Vec<_> = opened.glue.iter().rev().map(&place).collect();
    let mut text = Vec::new();
    for (before, piece) in &opened.files {
        let mut left = *before;
        while left > 0
            && let Some(next) = glue.pop()
        {
            let len = left.min(next.len);
            text.push(Extent { start: next.start, len });
            glue.extend((len < next.len).then(|| Extent { start: next.start + len, len: next.len - len }));
            left -= len;
        }
        text.push(place(&piece.content));
    }
    text.extend(glue.iter().rev());
    Entry { blob, text, records: opened.records.iter().map(place).collect() }
}
