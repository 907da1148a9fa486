//! Restoring: fill the pool from the parts and the base, then write each blob from it.

use std::{
    collections::{BTreeSet, HashMap},
    io::{BufRead, BufReader, Read, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use super::{
    FORMAT, Recipe,
    deflate::{Record, Replay, SEGMENT},
    fill::Work,
    frame::{self, FRAME_LIMIT},
    index::{Entry, Index},
    lanes::{self, Streams},
    pool::{Pool, Reader},
    wire::malformed,
    zstandard,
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
    let entries = entries(&index, wanted)?;
    let work = Work::of(&index, &entries);
    let pool =
        work.fill(parts, base, scratch, |step, inputs| step.operation.run(inputs, step.len as usize))?;
    lanes::run(&Rebuilding { entries: &entries, pool: &pool, scratch, sink }, entries.len())
}

/// The base's blobs that restoring the `wanted` ones opens.
pub(crate) fn needs(recipe: &Recipe, parts: &dyn Store, wanted: &BTreeSet<Digest>) -> Result<BTreeSet<Blob>> {
    if recipe.needs.is_empty() {
        return Ok(BTreeSet::new());
    }
    let index = read_index(recipe, parts)?;
    Ok(Work::of(&index, &entries(&index, wanted)?).base_blobs())
}

/// Largest first.
fn entries<'a>(index: &'a Index, wanted: &BTreeSet<Digest>) -> Result<Vec<&'a Entry>> {
    let by_digest: HashMap<_, _> = index.entries.iter().map(|entry| (entry.blob.digest, entry)).collect();
    let find = |digest| {
        let absent = || Error::missing(format!("{digest} is not among the bundle's compacted blobs"));
        by_digest.get(digest).copied().ok_or_else(absent)
    };
    let mut entries = wanted.iter().map(find).collect::<Result<Vec<_>>>()?;
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.blob.size));
    Ok(entries)
}

/// The index, if it keeps within what the recipe declares.
pub(crate) fn read_index(recipe: &Recipe, parts: &dyn Store) -> Result<Index> {
    if !(1..=FORMAT).contains(&recipe.format) {
        let message = format!("the bundle is in compact format {}, which this version lacks", recipe.format);
        return Err(
            Error::failed(message).hint("use the version of Stowage that made the bundle, or a later one")
        );
    }
    if recipe.index_size > FRAME_LIMIT {
        return Err(Error::failed("the index of compacted files is over its limit of 128 MiB"));
    }
    let part = *recipe.parts.first().ok_or_else(|| malformed("it has no index"))?;
    let index = Index::decode(&frame::expand(parts, part, &[], recipe.index_size)?, recipe.format)?;
    let listed: BTreeSet<_> = recipe.parts.iter().collect();
    let declared = index.pool_len() == recipe.pool_size
        && index.frames.iter().all(|frame| listed.contains(&frame.part))
        && index.bases.iter().all(|base| recipe.needs.contains(&base.lender.blob));
    declared.then_some(index).ok_or_else(|| malformed("the index disagrees with the bundle's root"))
}

struct Rebuilding<'a> {
    entries: &'a [&'a Entry],
    pool: &'a Pool,
    scratch: &'a Path,
    sink: &'a (dyn Fn(Blob, NamedTempFile) -> Result<()> + Sync),
}

enum Source<'a> {
    Plain(Reader<'a>),
    Gzip(Replay<Reader<'a>, BufReader<Reader<'a>>>),
    Zstd(Box<zstandard::Replay<Reader<'a>, BufReader<Reader<'a>>>>),
}

struct Output {
    blob: Blob,
    file: NamedTempFile,
    hasher: Hasher,
}

impl<'a> Streams for Rebuilding<'a> {
    type Source = Source<'a>;
    type Sink = Output;
    type Input = (Vec<u8>, Option<Record>);
    type Output = Vec<u8>;

    fn start(&self, stream: usize) -> Result<(Source<'a>, Output)> {
        let Entry { blob, text, records } = self.entries[stream];
        let text = self.pool.reader(text);
        let mut records = BufReader::new(self.pool.reader(records));
        let source = match records.fill_buf()? {
            [] => Source::Plain(text),
            [zstandard::MARK, ..] => Source::Zstd(Box::new(zstandard::Replay::new(text, records)?)),
            _ => Source::Gzip(Replay::new(text, records)),
        };
        let file = NamedTempFile::new_in(self.scratch)?;
        Ok((source, Output { blob: *blob, file, hasher: Hasher::default() }))
    }

    fn read(&self, source: &mut Source) -> Result<Option<Self::Input>> {
        match source {
            Source::Plain(reader) => {
                let mut text = Vec::new();
                reader.take(SEGMENT as u64).read_to_end(&mut text)?;
                Ok((!text.is_empty()).then_some((text, None)))
            }
            Source::Zstd(replay) => Ok(replay.next()?.map(|bytes| (bytes, None))),
            Source::Gzip(replay) => Ok(replay.next()?.map(|(text, record)| (text, Some(record)))),
        }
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
