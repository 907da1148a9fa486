//! Restoring: fill the pool from the parts and the base, then write each blob from it.

use std::{
    collections::{BTreeSet, HashMap},
    io::{BufRead, BufReader, Read, Write},
    path::Path,
};

use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::{
    FORMAT, Recipe, base,
    deflate::{RECORD_LIMIT, Record, SEGMENT},
    finder::HISTORY,
    frame::{self, FRAME_LIMIT},
    index::{Entry, Index},
    lanes::{self, Streams},
    pool::{Cover, Extent, Pool, Reader, total},
    wire::{at_most, malformed},
};
use crate::base::{Blob, Digest, Error, Hasher, Result, Store};

/// Rebuilds the `wanted` blobs, and gives each to `sink` as a file in `scratch` that matches its digest and
/// is ready to read. They arrive in no set order, from several threads.
///
/// Every call expands the parts that it needs afresh, so ask for everything at once.
pub(crate) fn restore(
    recipe: &Recipe,
    parts: &dyn Store,
    base: &dyn Store,
    wanted: &BTreeSet<Digest>,
    scratch: &Path,
    sink: &(dyn Fn(Blob, NamedTempFile) -> Result<()> + Sync),
) -> Result<()> {
    let index = read_index(recipe, parts)?;
    let by_digest: HashMap<_, _> = index.entries.iter().map(|entry| (entry.blob.digest, entry)).collect();
    let find = |digest| {
        let absent = || Error::missing(format!("{digest} is not among the bundle's compacted blobs"));
        by_digest.get(digest).copied().ok_or_else(absent)
    };
    let mut entries = wanted.iter().map(find).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.blob.size));
    let pool = fill_pool(&index, &entries, parts, base, scratch)?;
    lanes::run(&Rebuilding { entries: &entries, pool: &pool, scratch, sink }, entries.len())
}

/// The index, if it keeps within what the recipe declares.
pub(crate) fn read_index(recipe: &Recipe, parts: &dyn Store) -> Result<Index> {
    if recipe.format != FORMAT {
        let message = format!("the bundle is in compact format {}, which this version lacks", recipe.format);
        return Err(
            Error::failed(message).hint("use the version of Stowage that made the bundle, or a later one")
        );
    }
    if recipe.index_size > FRAME_LIMIT {
        return Err(Error::failed("the index of compacted files is over its limit of 128 MiB"));
    }
    let part = *recipe.parts.first().ok_or_else(|| malformed("it has no index"))?;
    let index = Index::decode(&frame::expand(parts, part, &[], recipe.index_size)?)?;
    let listed: BTreeSet<_> = recipe.parts.iter().collect();
    let declared = index.pool_len() == recipe.pool_size
        && index.frames.iter().all(|frame| listed.contains(&frame.part))
        && index.bases.iter().all(|base| recipe.needs.contains(&base.blob));
    declared.then_some(index).ok_or_else(|| malformed("the index disagrees with the bundle's root"))
}

/// A pool that holds all that `entries` refer to.
pub(crate) fn fill_pool(
    index: &Index,
    entries: &[&Entry],
    parts: &dyn Store,
    base: &dyn Store,
    scratch: &Path,
) -> Result<Pool> {
    let direct = || entries.iter().flat_map(|entry| entry.text.iter().chain(&entry.records));
    let (needed, mut end) = (Cover::of(direct()), index.borrowed_len());
    let mut frames = Vec::new();
    for frame in &index.frames {
        if needed.touches(Extent { start: end, len: frame.len }) {
            frames.push((end, frame));
        }
        end += frame.len;
    }
    let pool = Pool::new(scratch)?;
    let needed = Cover::of(direct().chain(frames.iter().flat_map(|(_, frame)| &frame.prefix)));
    base::borrow(&index.bases, base, &needed, &pool)?;
    frames.par_iter().with_max_len(1).try_for_each(|(start, frame)| {
        let mut prefix = vec![0; total(&frame.prefix) as usize];
        pool.reader(&frame.prefix).read_exact(&mut prefix)?;
        pool.write(*start, &frame::expand(parts, frame.part, &prefix, frame.len)?)
    })?;
    Ok(pool)
}

struct Rebuilding<'a> {
    entries: &'a [&'a Entry],
    pool: &'a Pool,
    scratch: &'a Path,
    sink: &'a (dyn Fn(Blob, NamedTempFile) -> Result<()> + Sync),
}

struct Source<'a> {
    text: Reader<'a>,
    records: Option<BufReader<Reader<'a>>>,
    history: Vec<u8>,
}

struct Output {
    blob: Blob,
    file: NamedTempFile,
    hasher: Hasher,
}

/// Appends the next `count` bytes.
fn read_more(reader: &mut impl Read, count: usize, out: &mut Vec<u8>) -> Result<()> {
    out.reserve_exact(count);
    let read = reader.take(count as u64).read_to_end(out)?;
    (read == count).then_some(()).ok_or_else(|| malformed("it ends early"))
}

impl<'a> Streams for Rebuilding<'a> {
    type Source = Source<'a>;
    type Sink = Output;
    type Input = (Vec<u8>, Option<Record>);
    type Output = Vec<u8>;

    fn start(&self, stream: usize) -> Result<(Source<'a>, Output)> {
        let Entry { blob, text, records } = self.entries[stream];
        let records = (!records.is_empty()).then(|| BufReader::new(self.pool.reader(records)));
        let source = Source { text: self.pool.reader(text), records, history: Vec::new() };
        let file = NamedTempFile::new_in(self.scratch)?;
        Ok((source, Output { blob: *blob, file, hasher: Hasher::default() }))
    }

    fn read(&self, source: &mut Source) -> Result<Option<Self::Input>> {
        let Some(records) = &mut source.records else {
            let mut text = Vec::new();
            source.text.by_ref().take(SEGMENT as u64).read_to_end(&mut text)?;
            return Ok((!text.is_empty()).then_some((text, None)));
        };
        if records.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (count, mut encoded) = (at_most(records, RECORD_LIMIT)?, Vec::new());
        read_more(records, count, &mut encoded)?;
        let record = Record::decode(&encoded)?;
        let unused = source.history.len().checked_sub(record.history);
        let mut text =
            source.history.split_off(unused.ok_or_else(|| malformed("a segment lacks its history"))?);
        read_more(&mut source.text, record.text_len(), &mut text)?;
        source.history = text[text.len().saturating_sub(HISTORY)..].to_vec();
        Ok(Some((text, Some(record))))
    }

    fn work(&self, (text, record): Self::Input) -> Result<Vec<u8>> {
        match record {
            Some(record) => record.rebuild(&text),
            None => Ok(text),
        }
    }

    fn write(&self, output: &mut Output, bytes: Vec<u8>) -> Result<()> {
        output.hasher.update(&bytes);
        // Every segment yields something, so the blob's size bounds the work as well as the file.
        if bytes.is_empty() || output.hasher.size() > output.blob.size {
            return Err(malformed("a blob does not come to its size").about(output.blob.digest));
        }
        Ok(output.file.write_all(&bytes)?)
    }

    fn finish(&self, Output { blob, mut file, hasher }: Output) -> Result<()> {
        if hasher.blob() != blob {
            let found = hasher.blob().digest;
            return Err(Error::failed(format!("{} was rebuilt wrongly: it hashes to {found}", blob.digest)));
        }
        std::io::Seek::rewind(&mut file)?;
        (self.sink)(blob, file)
    }
}
