//! What the far side already holds: listing the files inside its blobs, and copying them out.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, BufRead, BufReader, Read},
};

use rayon::prelude::*;

use super::{
    deflate::MAGIC,
    index::Borrowed,
    pool::{Cover, Extent, Pool},
    split::{Cut, Name, Splitter},
    wire::malformed,
};
use crate::base::{Blob, Digest, Error, Result, Store};

const BUFFER: usize = 256 << 10;

/// A range of a base blob's opened text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Held {
    /// Which of the base's blobs.
    pub blob: usize,
    pub range: Extent,
}

pub(crate) struct Base {
    pub blobs: Vec<Blob>,
    by_digest: HashMap<Digest, Held>,
    /// By a name's key and then by size. Each piece is here under both of its keys.
    by_name: BTreeMap<(u64, u64), Held>,
}

impl Base {
    pub(crate) fn survey(blobs: Vec<Blob>, store: &dyn Store, piece_limit: usize) -> Result<Self> {
        let lists = blobs.par_iter().with_max_len(1).map(|blob| pieces(*blob, store, piece_limit));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let mut base = Self { blobs, by_digest: HashMap::new(), by_name: BTreeMap::new() };
        for (blob, list) in lists.into_iter().enumerate() {
            for (digest, keys, range) in list {
                let held = *base.by_digest.entry(digest).or_insert(Held { blob, range });
                for key in keys {
                    base.by_name.entry((key, range.len)).or_insert(held);
                }
            }
        }
        Ok(base)
    }

    pub(crate) fn holding(&self, digest: &Digest) -> Option<Held> {
        self.by_digest.get(digest).copied()
    }

    /// The likeliest earlier version of a piece: of those with its name, the nearest in size.
    pub(crate) fn forerunner(&self, name: &Name, len: u64) -> Option<Held> {
        keys(name).into_iter().find_map(|key| {
            let smaller = self.by_name.range((key, 0)..(key, len)).next_back();
            let larger = self.by_name.range((key, len)..=(key, u64::MAX)).next();
            smaller
                .into_iter()
                .chain(larger)
                .map(|(_, held)| *held)
                .min_by_key(|held| held.range.len.abs_diff(len))
        })
    }
}

/// A key for the name, and one for it without digits, which outlasts a change of version in the path.
fn keys(name: &Name) -> [u64; 2] {
    let exact = name.path.to_vec();
    let loose = name.path.iter().copied().filter(|byte| !byte.is_ascii_digit()).chain([0]).collect();
    [exact, loose].map(|path: Vec<u8>| {
        let first = *Digest::of(&path).0.first_chunk().expect("eight bytes");
        u64::from_le_bytes(first) ^ u64::from(name.piece)
    })
}

/// Gives `read` the blob's text: what a gzip or zstd blob holds, or else the blob itself.
/// The blob is then checked against its digest, so damage is reported as such whatever `read` made of it.
fn with_text<T>(blob: Blob, store: &dyn Store, read: impl FnOnce(&mut dyn BufRead) -> T) -> Result<T> {
    let mut raw = BufReader::with_capacity(BUFFER, store.open_verified(blob)?);
    let start = raw.fill_buf()?;
    let text: Box<dyn Read> = if start.starts_with(MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(&mut raw))
    } else if start.starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes()) {
        Box::new(zstd::Decoder::with_buffer(&mut raw)?)
    } else {
        Box::new(&mut raw)
    };
    let result = read(&mut BufReader::with_capacity(BUFFER, text));
    io::copy(&mut raw, &mut io::sink())?;
    Ok(result)
}

/// A blob that does not decode to its end offers nothing.
fn pieces(blob: Blob, store: &dyn Store, piece_limit: usize) -> Result<Vec<(Digest, [u64; 2], Extent)>> {
    let (mut found, mut start) = (Vec::new(), 0);
    let mut note = |cut: Cut| {
        let (Cut::Glue(bytes) | Cut::Piece(_, bytes)) = cut;
        let len = bytes.len() as u64;
        if let Cut::Piece(name, _) = cut {
            found.push((Digest::of(bytes), keys(&name), Extent { start, len }));
        }
        start += len;
        Ok(())
    };
    let decoded = with_text(blob, store, |text| {
        let mut splitter = Splitter::new(piece_limit);
        pass(text, u64::MAX, |bytes| splitter.push(bytes, &mut note))?;
        splitter.finish(&mut note)
    })?;
    Ok(if decoded.is_ok() { found } else { Vec::new() })
}

/// Hands up to `most` bytes to `out`, and says how many there were.
fn pass(text: &mut dyn BufRead, most: u64, mut out: impl FnMut(&[u8]) -> Result<()>) -> Result<u64> {
    let mut text = text.take(most);
    while let bytes @ [_, ..] = text.fill_buf()? {
        let count = bytes.len();
        out(bytes)?;
        text.consume(count);
    }
    Ok(most - text.limit())
}

/// Copies into the pool those borrowed ranges that `needed` touches.
pub(crate) fn borrow(bases: &[Borrowed], store: &dyn Store, needed: &Cover, pool: &Pool) -> Result<()> {
    let mut next = 0;
    let mut place = |range: &Extent| {
        next += range.len;
        let start = next - range.len;
        needed.touches(Extent { start, len: range.len }).then_some((*range, start))
    };
    let copies: Vec<(_, Vec<_>)> =
        bases.iter().map(|base| (base.blob, base.ranges.iter().filter_map(&mut place).collect())).collect();
    copies.par_iter().with_max_len(1).filter(|(_, ranges)| !ranges.is_empty()).try_for_each(
        |(blob, ranges)| {
            let copied = with_text(*blob, store, |text| copy(text, ranges, pool)).flatten();
            copied.map_err(|error: Error| error.about("reading the base"))
        },
    )
}

fn copy(text: &mut dyn BufRead, ranges: &[(Extent, u64)], pool: &Pool) -> Result<()> {
    let mut at = 0;
    for &(range, mut to) in ranges {
        at += pass(text, range.start - at, |_| Ok(()))?;
        at += pass(text, range.len, |bytes| {
            pool.write(to, bytes)?;
            to += bytes.len() as u64;
            Ok(())
        })?;
        if at != range.end() {
            return Err(malformed("it borrows from beyond the end of a blob"));
        }
    }
    Ok(())
}
