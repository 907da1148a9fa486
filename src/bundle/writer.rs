//! Writing a bundle while its content is still arriving.
//!
//! The order of entries follows from the finished lock alone. Placing blobs early is a guess at that order,
//! and if the guess was wrong, because something failed and was left out, the draft starts again.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io::{self, Read, SeekFrom, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use super::{
    BaseRecord, Encoding, Entry, Place, Root,
    draft::Draft,
    footer::Footer,
    frames::{self, FRAME},
    loans::Loans,
    root::FORMAT,
    trailer::trailer,
};
use crate::{
    base::{Blob, Error, Hasher, Phase, Result, Store, Tasks, durable::check_space, raw_frame},
    cache::{Cache, SMALLEST_LENT},
    compact::{self, Packed},
    release::Release,
};

const SAMPLES: u64 = 31;
const SAMPLE: u64 = 32 << 10;

pub(crate) struct Writer {
    draft: Draft,
    entries: Vec<Entry>,
    end: u64,
    reserved: HashSet<Blob>,
    /// Reserved and not yet written, with their offsets.
    waiting: HashMap<Blob, u64>,
    loans: Option<Loans>,
}

/// What the last step needs to know.
pub(crate) struct Finish<'a> {
    pub release: &'a Release,
    pub store: &'a dyn Store,
    /// The groups that `reserve` was, or could have been, told of.
    pub sections: &'a [BTreeSet<Blob>],
    pub in_base: &'a BTreeSet<Blob>,
    pub base: Option<BaseRecord>,
    pub packed: Option<&'a Packed>,
    pub serial: Option<u64>,
    pub tasks: &'a Tasks,
}

impl Writer {
    /// A `private` bundle can be read by its owner alone.
    pub(crate) fn create(path: &Path, split: Option<u64>, private: bool) -> Result<Self> {
        let draft = Draft::create(path, split, private)?;
        let (entries, reserved, waiting) = Default::default();
        Ok(Self { draft, entries, end: 0, reserved, waiting, loans: None })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.draft.folder()
    }

    /// The bytes that a blob's download will still write straight to the bundle, if it does that.
    fn lent(&self, blob: Blob) -> Option<u64> {
        self.loans.as_ref()?.lacks(blob)
    }

    /// The reserved bytes that are still to be written.
    fn outstanding(&self) -> u64 {
        self.waiting.keys().map(|blob| self.lent(*blob).unwrap_or(blob.size)).sum()
    }

    /// Sets aside room for blobs that will be stored as they are.
    fn reserve<'a>(&mut self, blobs: impl IntoIterator<Item = &'a Blob>) -> Result<()> {
        for &blob in blobs {
            if self.reserved.insert(blob) {
                self.waiting.insert(blob, self.end);
                self.push(Entry { blob, encoding: Encoding::Stored });
            }
        }
        check_space(self.draft.folder(), self.outstanding())
    }

    /// Reserves room for blobs that are on their way to the cache. It fails at once if a disk cannot take them.
    pub(crate) fn expect(&mut self, blobs: &BTreeSet<Blob>, cache: &Cache) -> Result<()> {
        self.reserve(blobs)?;
        self.lend_rooms(cache);
        let to_cache = blobs.iter().filter(|blob| self.lent(**blob).is_none());
        let mut needed: u64 = to_cache.map(|blob| cache.lacks(*blob)).sum();
        if fs_err::metadata(self.draft.folder())?.dev() == fs_err::metadata(cache.scratch())?.dev() {
            needed += self.outstanding();
        }
        check_space(&cache.scratch(), needed)
    }

    fn lend_rooms(&mut self, cache: &Cache) {
        let large = self.waiting.iter().filter(|(blob, _)| blob.size >= SMALLEST_LENT);
        let to_fetch: Vec<_> = large.filter(|(blob, _)| cache.lacks(**blob) > 0).collect();
        if self.loans.is_none()
            && Loans::are_worthwhile(to_fetch.iter().map(|(blob, _)| blob.size).sum(), self.end)
            && let Some(file) = self.draft.shareable_file()
        {
            let loans = Loans::open(cache, &file);
            self.loans =
                loans.inspect_err(|error| tracing::debug!("the cache keeps its own copy: {error}")).ok();
            self.draft.is_shared = self.loans.is_some();
        }
        if let Some(loans) = &mut self.loans {
            to_fetch.into_iter().for_each(|(blob, offset)| loans.lend(*blob, offset + frames::HEAD));
        }
    }

    /// Completes a blob's entry, if it has room that is still waiting for it.
    pub(crate) fn place(&mut self, blob: Blob, store: &dyn Store) -> Result<()> {
        let Some(offset) = self.waiting.remove(&blob) else { return Ok(()) };
        if self.loans.as_mut().is_some_and(|loans| loans.withdraw(blob)) {
            self.write_around(blob, offset, offset + frames::HEAD + raw_frame::length(blob.size))
        } else {
            self.write_stored(blob, store, offset)
        }
    }

    /// Writes the tar header at `offset` and the padding at `end`, for content that lies between them.
    fn write_around(&self, blob: Blob, offset: u64, end: u64) -> Result<()> {
        self.draft.write_at(&frames::head(&frames::blob_path(blob), blob.size), offset)?;
        self.draft.write_at(&frames::tail(blob.size), end)
    }

    fn end_loans(&mut self) -> Result<()> {
        self.loans.take().map_or(Ok(()), Loans::close)
    }

    fn push(&mut self, entry: Entry) {
        self.end += entry.length();
        self.entries.push(entry);
    }

    fn write_stored(&self, blob: Blob, store: &dyn Store, offset: u64) -> Result<()> {
        let (mut content, mut out) = (store.open_verified(blob)?, self.draft.run(offset, blob.size));
        let mut block = vec![0; blob.size.min(raw_frame::BLOCK) as usize];
        out.write_all(&frames::head(&frames::blob_path(blob), blob.size))?;
        out.write_all(&raw_frame::HEADER)?;
        for (header, length) in raw_frame::blocks(blob.size) {
            content.read_exact(&mut block[..length])?;
            out.write_all(&header)?;
            out.write_all(&block[..length])?;
        }
        out.write_all(&frames::tail(blob.size))?;
        Ok(out.flush()?)
    }

    fn append(&mut self, blob: Blob, store: &dyn Store) -> Result<()> {
        if !shrinks(blob, store)? {
            self.reserve([&blob])?;
            return self.place(blob, store);
        }
        let mut content = store.open_verified(blob)?;
        let (mut sizes, mut stored, start) = (Vec::new(), Hasher::default(), self.end + frames::HEAD);
        let batch = rayon::current_num_threads().min(8) * FRAME as usize;
        for offset in (0..blob.size).step_by(batch) {
            let mut plain = vec![0; (blob.size - offset).min(batch as u64) as usize];
            content.read_exact(&mut plain)?;
            for frame in plain.par_chunks(FRAME as usize).map(compress).collect::<Result<Vec<_>, _>>()? {
                self.draft.write_at(&frame, start + stored.size())?;
                stored.update(&frame);
                sizes.push(frame.len() as u32);
            }
        }
        self.write_around(blob, self.end, start + stored.size())?;
        self.push(Entry { blob, encoding: Encoding::Zstd { frames: sizes, stored: stored.blob().digest } });
        Ok(())
    }

    fn append_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_at(bytes, self.end)?;
        self.end += bytes.len() as u64;
        Ok(())
    }

    /// Writes all that is still missing, the root and the footer. Gives the root's bytes.
    pub(crate) fn finish(&mut self, finish: Finish) -> Result<Vec<u8>> {
        let Finish { release, store, sections, in_base, base, packed, serial, tasks } = finish;
        let _step = tasks.step(Phase::Writing, "the bundle's index");
        let absent = |blob: &Blob| match packed {
            _ if in_base.contains(blob) => Some(Encoding::Base),
            Some(packed) if packed.rebuilt.contains(&blob.digest) => Some(Encoding::Rebuilt),
            _ => None,
        };
        let all = release.blobs();
        let present: BTreeSet<_> = all.iter().copied().filter(|blob| absent(blob).is_none()).collect();

        let first: indexmap::IndexSet<_> =
            sections.iter().flatten().filter(|blob| present.contains(blob)).collect();
        if !self.entries.iter().map(|entry| &entry.blob).eq(first.iter().copied().take(self.entries.len())) {
            self.end_loans()?;
            self.draft.clear()?;
            (self.entries, self.end, self.reserved, self.waiting) = Default::default();
        }
        self.reserve(first.iter().copied())?;
        tasks.expect(Phase::Writing, present.len());
        for blob in &first {
            let _task = tasks.start_blob(Phase::Writing, blob.digest);
            self.place(**blob, store)?;
        }
        self.end_loans()?;
        for blob in present.iter().filter(|blob| !first.contains(blob)) {
            let _task = tasks.start_blob(Phase::Writing, blob.digest);
            self.append(*blob, store)?;
        }
        if let Some(packed) = packed {
            self.reserve(packed.recipe.parts.iter().filter(|part| !present.contains(part)))?;
            packed.recipe.parts.iter().try_for_each(|part| self.place(*part, &packed.parts))?;
        }
        self.entries.extend(all.iter().filter_map(|&blob| Some(Entry { blob, encoding: absent(&blob)? })));

        let trailer = trailer(release, &present)?;
        let mut features: Vec<&str> = release.lock.features();
        features.extend(release.contents.reading_features());
        features.extend(release.contents.stream.as_ref().map(|_| "streams"));
        features.extend(packed.iter().flat_map(|_| compact::FEATURES));
        features.extend(base.as_ref().map(|_| "delta"));
        let root = Root {
            format: FORMAT,
            features: features.into_iter().map(str::to_owned).collect(),
            serial,
            contents: release.contents.clone(),
            base,
            compact: packed.map(|packed| packed.recipe.clone()),
            entries: std::mem::take(&mut self.entries),
            trailer: Blob::of(&trailer),
        };
        let mut root = serde_json::to_vec(&root).map_err(Error::failed)?;
        root.push(b'\n');
        self.append_bytes(&trailer)?;
        self.append_bytes(&frames::root_section(&root))?;
        let footer = self.footer(Blob::of(&root))?;
        self.append_bytes(&footer.to_bytes()).map(|()| root)
    }

    fn footer(&self, root: Blob) -> Result<Footer> {
        let mut footer = Footer { volumes: Vec::new(), root, offset: self.end, volume_size: 0 };
        if let Some(size) = self.draft.volume_size() {
            let written = self.draft.written(self.end)?;
            let digests = written.list.par_iter().map(|volume| written.digest(volume.range.clone()));
            (footer.volumes, footer.volume_size) = (digests.collect::<Result<_, _>>()?, size);
        }
        Ok(footer)
    }

    /// Moves the finished bundle to its place, which must be in the folder that it was created for. Gives its
    /// files and its size.
    pub(crate) fn commit(
        self,
        place: &Place,
        root: &[u8],
        signature: Option<&[u8]>,
    ) -> Result<(Vec<PathBuf>, u64)> {
        Ok((self.draft.commit(place, self.end, root, signature)?, self.end))
    }
}

fn compress(bytes: &[u8]) -> io::Result<Vec<u8>> {
    zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL)
}

/// Whether samples from all over the blob shrink by a tenth. A disk image can begin quite unlike its rest.
fn shrinks(blob: Blob, store: &dyn Store) -> Result<bool> {
    let (mut content, mut samples) = (store.open(blob)?, Vec::new());
    for offset in (0..blob.size).step_by((blob.size / SAMPLES).max(SAMPLE) as usize) {
        content.seek(SeekFrom::Start(offset))?;
        content.by_ref().take(SAMPLE).read_to_end(&mut samples)?;
    }
    Ok(compress(&samples)?.len() < samples.len() / 10 * 9)
}
