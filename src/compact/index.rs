//! The index: how to fill the pool, and which of its extents make each blob.

use super::{
    base::Lender,
    frame::FRAME_LIMIT,
    pool::{Extent, total},
    step::{Operation, STEP_LIMIT, Step},
    wire::{at_most, list, malformed, number, put, take},
};
use crate::base::{Blob, Digest, Result};

/// No offset or length is greater, so adding two cannot overflow.
const OFFSET_LIMIT: u64 = 1 << 60;
/// A step takes 25 times as much room in memory as it can in the index.
const STEP_COUNT_LIMIT: usize = 1 << 22;

/// The pool holds every base's ranges, in order, then every frame's content, and then every step's result.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Index {
    pub bases: Vec<Borrowed>,
    pub frames: Vec<Frame>,
    pub steps: Vec<Step>,
    pub entries: Vec<Entry>,
}

/// Ascending ranges of a base blob's opened text.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Borrowed {
    pub lender: Lender,
    pub ranges: Vec<Extent>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub part: Blob,
    pub len: u64,
    /// The old content that this frame is a difference from. Only format 1 has any.
    pub prefix: Vec<Extent>,
    pub by_planes: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub blob: Blob,
    pub text: Vec<Extent>,
    /// Empty if the blob is its text.
    pub records: Vec<Extent>,
}

impl Index {
    /// Where the frames start in the pool.
    pub(crate) fn borrowed_len(&self) -> u64 {
        self.bases.iter().fold(0, |sum, base| sum.saturating_add(total(&base.ranges)))
    }

    /// Where the steps' results start.
    fn carried_end(&self) -> u64 {
        self.frames.iter().fold(self.borrowed_len(), |sum, frame| sum.saturating_add(frame.len))
    }

    pub(crate) fn pool_len(&self) -> u64 {
        self.steps.iter().fold(self.carried_end(), |sum, step| sum.saturating_add(step.len))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        put(out, self.bases.len() as u64);
        for base in &self.bases {
            put_blob(out, base.lender.blob);
            put(out, base.lender.as_is.into());
            put_extents(out, &base.ranges);
        }
        put(out, self.frames.len() as u64);
        for frame in &self.frames {
            put_blob(out, frame.part);
            put(out, frame.len);
            put(out, frame.by_planes.into());
        }
        put(out, self.steps.len() as u64);
        for step in &self.steps {
            put(out, step.operation as u64);
            put(out, step.len);
            step.inputs.iter().for_each(|input| put_extents(out, input));
        }
        put(out, self.entries.len() as u64);
        for entry in &self.entries {
            put_blob(out, entry.blob);
            put_extents(out, &entry.text);
            put_extents(out, &entry.records);
        }
        bytes
    }

    pub(crate) fn decode(mut input: &[u8], format: u32) -> Result<Self> {
        let input = &mut input;
        let index = Self {
            bases: list(input, usize::MAX, |input| {
                let lender = Lender { blob: blob(input)?, as_is: format > 1 && at_most(input, 1)? == 1 };
                Ok(Borrowed { lender, ranges: extents(input)? })
            })?,
            frames: list(input, usize::MAX, |input| {
                let (part, len) = (blob(input)?, number(input)?);
                Ok(match format {
                    1 => Frame { part, len, prefix: extents(input)?, by_planes: false },
                    _ => Frame { part, len, prefix: Vec::new(), by_planes: at_most(input, 1)? == 1 },
                })
            })?,
            steps: if format == 1 { Vec::new() } else { list(input, STEP_COUNT_LIMIT, step)? },
            entries: list(input, usize::MAX, |input| {
                Ok(Entry { blob: blob(input)?, text: extents(input)?, records: extents(input)? })
            })?,
        };
        index.is_sound().then_some(index).ok_or_else(|| malformed("the index points outside its content"))
    }

    fn is_sound(&self) -> bool {
        let within = |extents: &[Extent], end: u64| extents.iter().all(|extent| extent.end() <= end);
        let (borrowed, pool) = (self.borrowed_len(), self.pool_len());
        let mut start = self.carried_end();
        let follows_its_inputs = |step: &Step| {
            let is_sound = |input: &Vec<Extent>| within(input, start) && total(input) <= STEP_LIMIT;
            let is_sound = step.len <= STEP_LIMIT && step.inputs.iter().all(is_sound);
            start += step.len;
            is_sound
        };
        pool <= OFFSET_LIMIT
            && self.steps.iter().all(follows_its_inputs)
            && self.bases.iter().all(|base| base.ranges.is_sorted_by(|a, b| a.end() <= b.start))
            && self.entries.iter().all(|entry| within(&entry.text, pool) && within(&entry.records, pool))
            && self.frames.iter().all(|frame| {
                within(&frame.prefix, borrowed)
                    && total(&frame.prefix).saturating_add(frame.len) <= FRAME_LIMIT
            })
    }
}

fn step(input: &mut &[u8]) -> Result<Step> {
    let operation = Operation::ALL.get(at_most(input, 255)?).copied();
    let operation = operation.ok_or_else(|| malformed("a step has an unknown operation"))?;
    let len = number(input)?;
    let inputs = (0..operation.input_count()).map(|_| extents(input)).collect::<Result<_>>()?;
    Ok(Step { operation, len, inputs })
}

fn put_blob(out: &mut Vec<u8>, blob: Blob) {
    out.extend_from_slice(&blob.digest.0);
    put(out, blob.size);
}

fn blob(input: &mut &[u8]) -> Result<Blob> {
    let digest = Digest(take(input, 32)?.try_into().expect("32 bytes"));
    Ok(Blob { digest, size: number(input)? })
}

/// A tar's extents take turns between headers and files, so each start is told from the end of the one
/// before last.
fn put_extents(out: &mut Vec<u8>, extents: &[Extent]) {
    put(out, extents.len() as u64);
    let mut ends = [0; 2];
    for extent in extents {
        let step = extent.start as i64 - ends[0] as i64;
        put(out, (step << 1 ^ step >> 63) as u64);
        put(out, extent.len);
        ends = [ends[1], extent.end()];
    }
}

fn extents(input: &mut &[u8]) -> Result<Vec<Extent>> {
    let mut ends = [0u64; 2];
    list(input, usize::MAX, |input| {
        let step = number(input)?;
        let start = ends[0].wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
        let extent = Extent { start, len: number(input)? };
        if extent.start.max(extent.len) > OFFSET_LIMIT {
            return Err(malformed("an extent is out of range"));
        }
        ends = [ends[1], extent.end()];
        Ok(extent)
    })
}
