//! Gives each piece that the kept blobs need its place in the pool, and spells the plan out in extents.

use std::{cmp::Reverse, collections::HashMap, io::Read};

use rayon::prelude::*;

use super::{
    Policy,
    base::Lender,
    graph::{Class, Graph, Held, Origin, Slice},
    index::{Borrowed, Entry},
    open::Opened,
    plan::{Plan, pieces},
    planes,
    pool::Extent,
    spool::Spool,
    step::{Operation, Step},
};
use crate::base::{Blob, Digest, Result};

/// Numbers have no long repeats to find, so their frames are small.
const PLANES_FRAME: u64 = 16 << 20;

/// What one frame will hold.
pub(crate) struct Batch {
    /// Of the spool.
    pub extents: Vec<Extent>,
    pub by_planes: bool,
}

pub(crate) struct Layout {
    pub bases: Vec<Borrowed>,
    pub batches: Vec<Batch>,
    pub steps: Vec<Step>,
    pub entries: Vec<Entry>,
    /// What each step that is proven already makes of its inputs.
    pub proven: HashMap<(Operation, Vec<Blob>), Blob>,
}

pub(crate) fn layout(plan: Plan, lenders: &[Lender], spool: &Spool, policy: Policy) -> Result<Layout> {
    let Plan { kept, mut graph } = plan;
    let mut needed = Needed { graph: &mut graph, depths: HashMap::new(), order: Vec::new() };
    for (piece, _) in kept.iter().flat_map(|(_, opened)| pieces(opened)) {
        needed.visit(piece);
    }
    let Needed { depths, order, .. } = needed;
    let (mut held, mut carried, mut made) = (Vec::new(), Vec::new(), Vec::new());
    for piece in order {
        match graph.origin(piece) {
            Origin::Held(place) => held.push((*place, piece)),
            Origin::Carried(class) => carried.push((class, piece)),
            Origin::Made(operation, inputs) => made.push((*operation, inputs, piece)),
            Origin::Within(_) => {}
        }
    }
    held.sort_unstable();
    carried.sort_by_key(|(class, _)| *class);
    made.sort_by_key(|(.., piece)| (depths[&piece.digest], Reverse(piece.size)));
    let by_planes =
        carried.par_iter().map(|(_, piece)| suits_planes(*piece, spool)).collect::<Result<Vec<_>>>()?;
    let [plain, numbers] = [false, true].map(|wanted| {
        let chosen = carried.iter().zip(&by_planes).filter(|(_, by_planes)| **by_planes == wanted);
        Vec::from_iter(chosen.map(|((_, piece), _)| *piece))
    });

    let mut places = Places { graph: &graph, starts: HashMap::new() };
    let mut end = 0;
    let in_order = held.iter().map(|(_, piece)| piece).chain(&plain).chain(&numbers);
    for piece in in_order.chain(made.iter().map(|(.., piece)| piece)) {
        places.starts.insert(piece.digest, end);
        end += piece.size;
    }
    let by_blob = |same: &[(Held, Blob)]| Borrowed {
        lender: lenders[same[0].0.blob],
        ranges: same.iter().map(|(held, _)| held.range).collect(),
    };
    let step = |(operation, inputs, piece): &(Operation, &Vec<Vec<Slice>>, Blob)| Step {
        operation: *operation,
        len: piece.size,
        inputs: inputs.iter().map(|slices| slices.iter().map(|slice| places.of(*slice)).collect()).collect(),
    };
    let proven = made.iter().filter(|(operation, ..)| operation.is_proven_early());
    let mut all = batches(&plain, false, policy.frame, spool);
    all.extend(batches(&numbers, true, policy.frame.min(PLANES_FRAME), spool));
    Ok(Layout {
        bases: held.chunk_by(|a, b| a.0.blob == b.0.blob).map(by_blob).collect(),
        batches: all,
        steps: made.iter().map(step).collect(),
        entries: kept.iter().map(|(blob, opened)| entry(*blob, opened, &places)).collect(),
        proven: proven
            .map(|(operation, _, piece)| ((*operation, graph.origin(*piece).sources()), *piece))
            .collect(),
    })
}

/// Lists pieces after those that they are made from.
struct Needed<'a> {
    graph: &'a mut Graph,
    /// How many steps lead up to each. It is `None` while a piece's sources are being visited.
    depths: HashMap<Digest, Option<usize>>,
    order: Vec<Blob>,
}

impl Needed<'_> {
    fn visit(&mut self, piece: Blob) -> Option<usize> {
        if let Some(depth) = self.depths.get(&piece.digest) {
            return *depth;
        }
        self.depths.insert(piece.digest, None);
        let sources = self.graph.origin(piece).sources();
        let depth = sources.into_iter().try_fold(0, |depth, source| Some(depth.max(self.visit(source)? + 1)));
        // Pieces are named by content, so one can turn out to be made from itself, as when a zip holds its own copy.
        if depth.is_none() {
            self.graph.replace(piece, Origin::Carried(Class::Glue));
        }
        let depth = depth.or(Some(0));
        self.depths.insert(piece.digest, depth);
        self.order.push(piece);
        depth
    }
}

struct Places<'a> {
    graph: &'a Graph,
    starts: HashMap<Digest, u64>,
}

impl Places<'_> {
    fn of(&self, Slice { of, range }: Slice) -> Extent {
        let start = match self.graph.origin(of) {
            Origin::Within(outer) => self.of(*outer).start,
            _ => self.starts[&of.digest],
        };
        Extent { start: start + range.start, len: range.len }
    }
}

fn suits_planes(piece: Blob, spool: &Spool) -> Result<bool> {
    planes::suit(piece.size, |offset, sample| {
        let extent = Extent { start: spool.place(piece).start + offset, len: sample.len() as u64 };
        Ok(spool.pool.reader(&[extent]).read_exact(sample)?)
    })
}

/// Cuts the pieces into frames of about equal size, so that the threads finish together.
fn batches(pieces: &[Blob], by_planes: bool, limit: u64, spool: &Spool) -> Vec<Batch> {
    let mut left: u64 = pieces.iter().map(|piece| piece.size).sum();
    let size = if by_planes { limit } else { left.div_ceil(left.div_ceil(limit).max(1)) };
    let mut rest: Vec<_> = pieces.iter().rev().map(|piece| spool.place(*piece)).collect();
    let mut batches = Vec::new();
    while left > 0 {
        let len = left.min(size);
        let mut extents = Vec::new();
        deal(&mut rest, len, &mut extents);
        batches.push(Batch { extents, by_planes });
        left -= len;
    }
    batches
}

/// Moves `len` bytes from `stack`, whose first extent is at its end.
fn deal(stack: &mut Vec<Extent>, mut len: u64, out: &mut Vec<Extent>) {
    while len > 0
        && let Some(next) = stack.pop()
    {
        let taken = len.min(next.len);
        out.push(Extent { start: next.start, len: taken });
        stack.extend((taken < next.len).then(|| Extent { start: next.start + taken, len: next.len - taken }));
        len -= taken;
    }
}

/// Deals the glue out between the files.
fn entry(blob: Blob, opened: &Opened, places: &Places) -> Entry {
    let place = |piece: &Blob| places.of(Slice::whole(*piece));
    let mut glue: Vec<_> = opened.glue.iter().rev().map(place).collect();
    let mut text = Vec::new();
    for (before, piece) in &opened.files {
        deal(&mut glue, *before, &mut text);
        text.push(place(&piece.content));
    }
    text.extend(glue.iter().rev());
    Entry { blob, text, records: opened.records.iter().map(place).collect() }
}
