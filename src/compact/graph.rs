//! How the far side will come by each piece: from its base, from the bundle, or by a step from other pieces.

use std::collections::{HashMap, hash_map::Entry};

use super::{pool::Extent, split::Name, step::Operation};
use crate::base::{Blob, Digest};

/// A range of a piece.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub of: Blob,
    pub range: Extent,
}

impl Slice {
    pub(crate) fn new(of: Blob, start: usize, len: usize) -> Self {
        Self { of, range: Extent { start: start as u64, len: len as u64 } }
    }

    pub(crate) fn whole(of: Blob) -> Self {
        Self { of, range: Extent { start: 0, len: of.size } }
    }
}

/// What carried content is like. Sorting by it puts like content together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    File(Name),
    Glue,
    Records,
    Script,
}

pub(crate) enum Origin {
    Held(Held),
    Carried(Class),
    Within(Slice),
    /// Each input is some slices, end to end.
    Made(Operation, Vec<Vec<Slice>>),
}

impl Origin {
    /// A step whose inputs are whole pieces.
    pub(crate) fn made(operation: Operation, inputs: &[&[Blob]]) -> Self {
        let slices = |pieces: &&[Blob]| pieces.iter().copied().map(Slice::whole).collect();
        Self::Made(operation, inputs.iter().map(slices).collect())
    }

    pub(crate) fn sources(&self) -> Vec<Blob> {
        match self {
            Self::Held(_) | Self::Carried(_) => Vec::new(),
            Self::Within(slice) => vec![slice.of],
            Self::Made(_, inputs) => inputs.iter().flatten().map(|slice| slice.of).collect(),
        }
    }
}

/// A range of a base blob's opened text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Held {
    /// Which of the base's lenders.
    pub blob: usize,
    pub range: Extent,
}

/// A file that the far side lacks.
#[derive(Clone)]
pub(crate) struct Fresh {
    pub content: Blob,
    pub name: Name,
    /// Its likeliest earlier version, which is in the spool.
    pub old: Option<Blob>,
}

#[derive(Default)]
pub(crate) struct Graph(HashMap<Digest, Origin>);

impl Graph {
    pub(crate) fn knows(&self, digest: &Digest) -> bool {
        self.0.contains_key(digest)
    }

    pub(crate) fn origin(&self, piece: Blob) -> &Origin {
        &self.0[&piece.digest]
    }

    /// Says whether the piece is new. A known piece keeps its origin.
    pub(crate) fn add(&mut self, piece: Blob, origin: Origin) -> bool {
        match self.0.entry(piece.digest) {
            Entry::Occupied(_) => false,
            Entry::Vacant(vacant) => {
                vacant.insert(origin);
                true
            }
        }
    }

    pub(crate) fn replace(&mut self, piece: Blob, origin: Origin) {
        self.0.insert(piece.digest, origin);
    }
}
