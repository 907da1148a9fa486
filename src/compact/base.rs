//! What the far side already holds: listing the files inside its blobs, and copying them out.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, BufRead, BufReader, Read},
};

use rayon::prelude::*;

use super::{
    Listed,
    deflate::MAGIC,
    graph::{Fresh, Held},
    likeness::{self, Sketch, Sketches},
    pool::{Extent, Pool},
    split::{Cut, Name, Splitter, without_digits},
    spool::Spool,
    wire::malformed,
    zstandard,
};
use crate::base::{Blob, Digest, Error, Result, Store};

const BUFFER: usize = 256 << 10;

/// A base blob, and how to read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lender {
    pub blob: Blob,
    /// Whether its text is its own bytes, even if they are compressed.
    pub as_is: bool,
}

#[derive(Default)]
pub(crate) struct Base {
    lenders: Vec<Lender>,
    /// The distinct pieces. The maps give numbers in this list.
    pieces: Vec<(Digest, Held)>,
    by_digest: HashMap<Digest, u32>,
    /// By a name's key and then by size. Each piece is here under each of its keys.
    by_name: BTreeMap<(u64, u64), u32>,
    by_content: Sketches,
}

/// A piece in one blob.
struct Found {
    digest: Digest,
    keys: [u64; 3],
    range: Extent,
    sketch: Sketch,
}

impl Base {
    /// Adds more blobs.
    pub(crate) fn survey(&mut self, blobs: &[Listed], store: &dyn Store, piece_limit: usize) -> Result<()> {
        let mut lenders = Vec::new();
        for listed in blobs {
            lenders.push((Lender { blob: listed.blob, as_is: false }, &listed.name));
            // Its next version may not open. A zstd:chunked layer has a frame for each file, and so shares many even then.
            if is_zstd(listed.blob, store)? {
                lenders.push((Lender { blob: listed.blob, as_is: true }, &listed.name));
            }
        }
        let lists = lenders
            .par_iter()
            .with_max_len(1)
            .map(|(lender, name)| pieces(*lender, name, store, piece_limit));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let mut sketches = Vec::new();
        for ((lender, _), list) in lenders.iter().zip(&lists) {
            for Found { digest, keys, range, sketch } in list {
                let number = *self.by_digest.entry(*digest).or_insert_with(|| {
                    sketches.push((self.pieces.len() as u32, sketch));
                    self.pieces.push((*digest, Held { blob: self.lenders.len(), range: *range }));
                    self.pieces.len() as u32 - 1
                });
                for key in keys {
                    self.by_name.entry((*key, range.len)).or_insert(number);
                }
            }
            self.lenders.push(*lender);
        }
        self.by_content.extend(sketches);
        Ok(())
    }

    /// In the order that [`Held`] counts.
    pub(crate) fn into_lenders(self) -> Vec<Lender> {
        self.lenders
    }

    pub(crate) fn lends_zstd(&self) -> bool {
        self.lenders.iter().any(|lender| lender.as_is)
    }

    pub(crate) fn holding(&self, digest: &Digest) -> Option<Held> {
        self.by_digest.get(digest).map(|number| self.pieces[*number as usize].1)
    }

    pub(crate) fn has_namesake(&self, name: &Name) -> bool {
        self.namesake(name, 0).is_some()
    }

    /// Of the pieces with this name, the nearest in size.
    fn namesake(&self, name: &Name, len: u64) -> Option<u32> {
        keys(name).into_iter().find_map(|key| {
            let smaller = self.by_name.range((key, 0)..(key, len)).next_back();
            let larger = self.by_name.range((key, len)..=(key, u64::MAX)).next();
            smaller
                .into_iter()
                .chain(larger)
                .min_by_key(|((_, size), _)| size.abs_diff(len))
                .map(|(_, number)| *number)
        })
    }

    /// The file's namesake, unless another piece is clearly more like it.
    pub(crate) fn earlier_version(&self, file: &Fresh, spool: &Spool) -> Result<Option<(Blob, Held)>> {
        if self.pieces.is_empty() {
            return Ok(None);
        }
        let size = file.content.size;
        let is_fit = |number: &u32| is_fit_base(self.pieces[*number as usize].1.range.len, size);
        let mut best = self.namesake(&file.name, size).filter(is_fit);
        if size >= likeness::SMALLEST {
            let sketch = Sketch::of(&spool.read(&[file.content])?);
            let shared = self.by_content.shared(&sketch);
            let to_beat = match best {
                Some(namesake) => shared.get(&namesake).map_or(0, |count| count + count / 4),
                None => 0,
            };
            let others = shared
                .iter()
                .filter(|(number, count)| **count > to_beat + 1 + sketch.len() / 10 && is_fit(number));
            best = others.max_by_key(|(_, count)| **count).map(|(number, _)| *number).or(best);
        }
        let piece = best.map(|number| self.pieces[number as usize]);
        Ok(piece.map(|(digest, held)| (Blob { digest, size: held.range.len }, held)))
    }

    pub(crate) fn copy_to_spool(
        &self,
        pieces: impl Iterator<Item = (Blob, Held)>,
        store: &dyn Store,
        spool: &Spool,
    ) -> Result<()> {
        let mut places: Vec<_> =
            pieces.filter_map(|(piece, held)| Some((held, spool.reserve(piece)?))).collect();
        places.sort_unstable();
        let by_blob = |same: &[(Held, u64)]| {
            (self.lenders[same[0].0.blob], same.iter().map(|(held, start)| (held.range, *start)).collect())
        };
        copy_out(
            &Vec::from_iter(places.chunk_by(|a, b| a.0.blob == b.0.blob).map(by_blob)),
            store,
            &spool.pool,
        )
    }
}

/// Each patch indexes its old content, so many small files must not each draw on one huge one.
pub(crate) fn is_fit_base(old_len: u64, new_len: u64) -> bool {
    old_len <= 16 * new_len + (256 << 10)
}

/// A key for the name, and two looser ones that outlast a change of version in the path.
fn keys(name: &Name) -> [u64; 3] {
    let exact = name.path.to_vec();
    let loose = |path: &[u8]| [without_digits(path), vec![0]].concat();
    [exact, loose(&name.path), loose(&without_version(&name.path))].map(|path: Vec<u8>| {
        let first = *Digest::of(&path).0.first_chunk().expect("eight bytes");
        u64::from_le_bytes(first) ^ u64::from(name.piece)
    })
}

/// Cuts a file's name from its version to its extension. Versions have letters too, such as `1.0-2+deb12u1`.
fn without_version(path: &[u8]) -> Vec<u8> {
    let file = memchr::memrchr(b'/', path).unwrap_or(0);
    let version = path[file..].windows(2).position(|pair| matches!(pair, [b'-' | b'_', b'0'..=b'9']));
    let Some(version) = version else { return path.to_vec() };
    let (stem, rest) = path.split_at(file + version);
    [stem, &rest[memchr::memrchr(b'.', rest).unwrap_or(rest.len())..]].concat()
}

fn is_zstd(blob: Blob, store: &dyn Store) -> Result<bool> {
    let mut start = Vec::new();
    store.open(blob)?.take(zstandard::MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == zstandard::MAGIC)
}

/// Gives `read` the blob's text: what a gzip or zstd blob holds, or else the blob itself.
/// The blob is then checked against its digest, so damage is reported as such whatever `read` made of it.
fn with_text<T>(lender: Lender, store: &dyn Store, read: impl FnOnce(&mut dyn BufRead) -> T) -> Result<T> {
    let mut raw = BufReader::with_capacity(BUFFER, store.open_verified(lender.blob)?);
    let start = if lender.as_is { &[] } else { raw.fill_buf()? };
    let text: Box<dyn Read> = if start.starts_with(MAGIC) {
        Box::new(flate2::bufread::MultiGzDecoder::new(&mut raw))
    } else if start.starts_with(zstandard::MAGIC) {
        Box::new(zstd::Decoder::with_buffer(&mut raw)?)
    } else {
        Box::new(&mut raw)
    };
    let result = read(&mut BufReader::with_capacity(BUFFER, text));
    io::copy(&mut raw, &mut io::sink())?;
    Ok(result)
}

/// A blob that does not decode to its end offers nothing.
fn pieces(lender: Lender, name: &str, store: &dyn Store, piece_limit: usize) -> Result<Vec<Found>> {
    let (mut found, mut start) = (Vec::new(), 0);
    let mut note = |cut: Cut| {
        let (Cut::Glue(bytes) | Cut::Piece(_, bytes)) = cut;
        let len = bytes.len() as u64;
        if let Cut::Piece(name, _) = cut {
            let sketch = if len >= likeness::SMALLEST { Sketch::of(bytes) } else { Sketch::default() };
            found.push(Found {
                digest: Digest::of(bytes),
                keys: keys(&name),
                range: Extent { start, len },
                sketch,
            });
        }
        start += len;
        Ok(())
    };
    let decoded = with_text(lender, store, |text| {
        let mut splitter = Splitter::new(piece_limit, name.as_bytes());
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

/// Copies ascending ranges of each blob's text to their places in the pool.
pub(crate) fn copy_out(
    copies: &[(Lender, Vec<(Extent, u64)>)],
    store: &dyn Store,
    pool: &Pool,
) -> Result<()> {
    copies.iter().par_bridge().try_for_each(|(lender, ranges)| {
        let copied = with_text(*lender, store, |text| copy(text, ranges, pool)).flatten();
        copied.map_err(|error: Error| error.about("reading the base"))
    })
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
