//! The first pass of `pack`: opens every blob into pieces, and spools each distinct piece once.

use std::{
    collections::HashMap,
    io::{Cursor, Read, Seek, SeekFrom},
    sync::Mutex,
};

use super::{
    Listed, Policy,
    base::Base,
    deflate::{Chooser, MAGIC, Opener, Segment},
    finder::Finder,
    lanes::{self, Streams, lock},
    members::ZIP_MAGIC,
    planes,
    split::{Cut, Name, Splitter},
    spool::Spool,
    wire::put_bytes,
    zstandard,
};
use crate::base::{Blob, Result, Store};

pub(crate) struct Piece {
    pub name: Name,
    pub content: Blob,
}

/// A blob, taken apart.
#[derive(Default)]
pub(crate) struct Opened {
    /// The text's pieces, each with the amount of glue that comes before it.
    pub files: Vec<(u64, Piece)>,
    pub glue: Vec<Blob>,
    pub records: Vec<Blob>,
    /// About what the records come to, compressed.
    pub records_cost: u64,
    /// Checksums of the text and the records from which the segments were proven.
    pub checks: [crc32fast::Hasher; 2],
}

pub(crate) struct Opening<'a> {
    pub blobs: &'a [Listed],
    pub store: &'a dyn Store,
    pub base: &'a Base,
    pub spool: &'a Spool,
    pub policy: Policy,
    /// Whether the base may have an earlier version even of a blob that does not compress.
    pub opens_all: bool,
    /// Told of each stretch of a blob that has been dealt with.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl Opening<'_> {
    /// The blobs that could be opened and proven.
    pub(crate) fn run(&self) -> Result<Vec<(Blob, Opened)>> {
        let pass = Pass { opening: self, opened: Mutex::default() };
        lanes::run(&pass, self.blobs.len())?;
        let mut opened = lock(&pass.opened);
        Ok(self.blobs.iter().filter_map(|listed| opened.remove_entry(&listed.blob)).collect())
    }
}

struct Pass<'a> {
    opening: &'a Opening<'a>,
    opened: Mutex<HashMap<Blob, Opened>>,
}

enum Source {
    Gzip {
        opener: Opener<Box<dyn Read + Send>>,
        chooser: Chooser,
    },
    Zstd(Box<zstandard::Opener<Box<dyn Read + Send>>>),
    Plain(Box<dyn Read + Send>),
    /// Compressed in a way that cannot be rebuilt.
    Opaque,
}

enum Stretch {
    Plain(Vec<u8>),
    Gzip(Segment, Finder),
    /// Proven already.
    Zstd(zstandard::Segment),
}

struct Sink {
    blob: Blob,
    proven: bool,
    splitter: Splitter,
    gathered: Gathered,
}

#[derive(Default)]
struct Gathered {
    opened: Opened,
    glue: Vec<u8>,
    glue_since_piece: u64,
    records: Vec<u8>,
}

impl Streams for Pass<'_> {
    type Source = Source;
    type Sink = Sink;
    type Input = Stretch;
    type Output = (Stretch, Option<Vec<u8>>);

    fn start(&self, stream: usize) -> Result<(Source, Sink)> {
        let Opening { blobs, store, base, policy, opens_all, progress, .. } = self.opening;
        let Listed { blob, ref name, .. } = blobs[stream];
        let mut reader = store.open_verified(blob)?;
        let mut start = Vec::new();
        reader.by_ref().take(512).read_to_end(&mut start)?;
        let is_gzip = start.starts_with(MAGIC);
        let is_zstd = start.starts_with(zstandard::MAGIC);
        let is_archive =
            start.get(257..262) == Some(b"ustar") || memchr::memmem::find(&start, ZIP_MAGIC).is_some();
        let reader = Box::new(Cursor::new(start).chain(reader));
        let is_zstd_update = is_zstd && base.lends_zstd();
        let source = if is_gzip {
            Source::Gzip {
                opener: Opener::new(reader, policy.segment),
                chooser: Chooser::new(Finder::default()),
            }
        } else if is_zstd
            && (!policy.must_gain || zstandard::is_worth_opening(store.open(blob)?, is_zstd_update)?)
        {
            Source::Zstd(Box::new(zstandard::Opener::new(reader, policy.segment)))
        } else if is_archive || *opens_all || is_zstd_update || !policy.must_gain || compresses(blob, *store)?
        {
            Source::Plain(reader)
        } else {
            progress(blob.size);
            Source::Opaque
        };
        let proven = !matches!(source, Source::Opaque);
        Ok((
            source,
            Sink {
                blob,
                proven,
                splitter: Splitter::new(policy.piece, name.as_bytes()),
                gathered: Gathered::default(),
            },
        ))
    }

    fn read(&self, source: &mut Source) -> Result<Option<Stretch>> {
        match source {
            Source::Opaque => Ok(None),
            Source::Plain(reader) => {
                let mut text = Vec::with_capacity(self.opening.policy.segment);
                reader.take(self.opening.policy.segment as u64).read_to_end(&mut text)?;
                Ok((!text.is_empty()).then_some(Stretch::Plain(text)))
            }
            Source::Zstd(opener) => Ok(opener.segment()?.map(Stretch::Zstd)),
            Source::Gzip { opener, chooser } => {
                let Some(segment) = opener.segment()? else { return Ok(None) };
                let finder = chooser.choose(&segment);
                Ok(Some(Stretch::Gzip(segment, finder)))
            }
        }
    }

    fn work(&self, stretch: Stretch) -> Result<Self::Output> {
        let record = match &stretch {
            Stretch::Plain(_) | Stretch::Zstd(_) => None,
            Stretch::Gzip(segment, finder) => segment.proven_record(*finder),
        };
        Ok((stretch, record))
    }

    fn write(&self, sink: &mut Sink, (stretch, record): Self::Output) -> Result<()> {
        let Sink { gathered, splitter, proven, .. } = sink;
        let (text, size) = match &stretch {
            Stretch::Plain(text) => (&text[..], text.len()),
            Stretch::Zstd(segment) => {
                gathered.records.extend_from_slice(&segment.records);
                (&segment.text[..], segment.size)
            }
            Stretch::Gzip(segment, _) => {
                *proven &= record.is_some();
                put_bytes(&mut gathered.records, &record.unwrap_or_default());
                (&segment.text[segment.history..], segment.original.len())
            }
        };
        (self.opening.progress)(size as u64);
        gathered.opened.checks[0].update(text);
        splitter.push(text, &mut |cut| self.gather(gathered, cut))?;
        self.spool_full(gathered, self.opening.policy.segment)
    }

    fn finish(&self, Sink { blob, proven, splitter, mut gathered }: Sink) -> Result<()> {
        splitter.finish(&mut |cut| self.gather(&mut gathered, cut))?;
        self.spool_full(&mut gathered, 1)?;
        if proven {
            lock(&self.opened).insert(blob, gathered.opened);
        }
        Ok(())
    }
}

impl Pass<'_> {
    fn spool(&self, bytes: &[u8]) -> Result<Blob> {
        let content = Blob::of(bytes);
        match self.opening.base.holding(&content.digest) {
            Some(_) => Ok(content),
            None => self.opening.spool.put(content, bytes),
        }
    }

    fn gather(&self, gathered: &mut Gathered, cut: Cut) -> Result<()> {
        match cut {
            Cut::Glue(bytes) => {
                gathered.glue.extend_from_slice(bytes);
                gathered.glue_since_piece += bytes.len() as u64;
            }
            Cut::Piece(name, bytes) => {
                let piece = Piece { name, content: self.spool(bytes)? };
                gathered.opened.files.push((std::mem::take(&mut gathered.glue_since_piece), piece));
            }
        }
        Ok(())
    }

    /// Makes pieces of the glue and the records, once there are `least` bytes of them.
    fn spool_full(&self, Gathered { opened, glue, records, .. }: &mut Gathered, least: usize) -> Result<()> {
        if glue.len() >= least {
            opened.glue.push(self.spool(&std::mem::take(glue))?);
        }
        if records.len() >= least {
            opened.checks[1].update(records);
            opened.records_cost += zstd::bulk::compress(records, 1)?.len() as u64;
            opened.records.push(self.spool(&std::mem::take(records))?);
        }
        Ok(())
    }
}

/// Whether samples from across a blob shrink by a twentieth, or by byte planes.
fn compresses(blob: Blob, store: &dyn Store) -> Result<bool> {
    const SAMPLES: u64 = 8;
    let (mut content, mut sample) = (store.open(blob)?, Vec::new());
    let stride = blob.size.div_ceil(SAMPLES);
    for number in 0..SAMPLES {
        content.seek(SeekFrom::Start(blob.size.min(number * stride)))?;
        content.by_ref().take(stride.min(32 << 10)).read_to_end(&mut sample)?;
    }
    if zstd::bulk::compress(&sample, 1)?.len() < sample.len() - sample.len() / 20 {
        return Ok(true);
    }
    planes::suit(blob.size, |offset, sample| {
        content.seek(SeekFrom::Start(offset))?;
        Ok(content.read_exact(sample)?)
    })
}
