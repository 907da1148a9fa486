//! Writing a pack whose bytes follow from its plan and its objects' content, and from nothing else.
//!
//! There is no search for the best base: an object is a delta against the next newer version of its path.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Read, Seek, Write},
    path::Path,
    rc::Rc,
};

use flate2::{Compress, Compression, FlushCompress, Status};

use super::{
    HEADER_SIZE, ID_DELTA, OFFSET_DELTA, Objects, SIGNATURE, Summed,
    delta::Differ,
    index::{Listing, Row},
    push_size,
    workers::on_all_workers,
};
use crate::{
    base::{Error, Result},
    kinds::git::object::{Id, Kind},
};

/// After this many deltas in a row, the next is against the run's first object. Chains then grow slowly, and
/// hundreds of versions share one whole copy.
const RUN: u32 = 16;
const DEEPEST: u32 = 64;
/// How many paths in a row may start from a file of the same name in another folder.
const DEEPEST_NAMESAKE: u32 = 16;
/// Anything larger is no delta and no base, so that it need not be in memory.
const LARGE: u64 = 16 << 20;
/// Deflate takes microseconds to start, and gains next to nothing on fewer bytes than this.
const SHORT: u64 = 192;
/// Deflate's output can depend on how its input is cut up, so it is always cut the same way.
const PIECE: usize = 64 << 10;
/// A plan is cut into about this many parts, so that the workers end together.
const PARTS: usize = 128;

/// An object to write. Equal `name` and `folder` mean the same path.
#[derive(Clone, Copy)]
pub(crate) struct Planned {
    pub(in crate::kinds::git) id: Id,
    pub(in crate::kinds::git) kind: Kind,
    pub(in crate::kinds::git) name: u32,
    pub(in crate::kinds::git) folder: u32,
}

/// How a delta names its base. Not every client reads the shorter form.
#[derive(Clone, Copy)]
pub(crate) enum Bases {
    ByOffset,
    ById,
}

#[derive(Clone)]
struct Base {
    id: Id,
    offset: u64,
    depth: u32,
    data: Rc<Vec<u8>>,
}

/// Its first bytes go out at once, for a client that waits.
pub(crate) fn write(
    objects: &mut Objects,
    plan: &[Planned],
    bases: Bases,
    out: impl Write,
) -> Result<Listing> {
    let mut out = start(out, plan)?;
    let (rows, _) = write_entries(objects, plan, bases, &mut out)?;
    finish(out, rows.into_iter().map(|row| row.moved_by(HEADER_SIZE)).collect())
}

/// The same bytes as [`write()`] gives with [`Bases::ByOffset`]. Each worker has `objects` of its own, and keeps its parts
/// in `scratch` until all are made.
pub(crate) fn write_on_all_workers<'a>(
    objects: impl Fn() -> Objects<'a> + Sync,
    plan: &[Planned],
    scratch: &Path,
    out: impl Write,
) -> Result<Listing> {
    let shares = on_all_workers(&parts_of(plan), |tasks| {
        let (mut objects, mut written) = (objects(), Vec::new());
        let mut file = BufWriter::with_capacity(PIECE, tempfile::tempfile_in(scratch)?);
        while let Some((place, part)) = tasks.take() {
            written.push((place, write_entries(&mut objects, part, Bases::ByOffset, &mut file)?));
        }
        let mut file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.rewind()?;
        Ok((file, written))
    })?;
    let (mut files, mut parts) = (Vec::new(), BTreeMap::new());
    for (worker, (file, written)) in shares.into_iter().enumerate() {
        files.push(file);
        parts.extend(written.into_iter().map(|(place, entries)| (place, (worker, entries))));
    }

    let mut out = start(out, plan)?;
    let (mut all_rows, mut offset) = (Vec::with_capacity(plan.len()), HEADER_SIZE);
    for (worker, (rows, size)) in parts.into_values() {
        io::copy(&mut (&files[worker]).take(size), &mut out)?;
        all_rows.extend(rows.into_iter().map(|row| row.moved_by(offset)));
        offset += size;
    }
    finish(out, all_rows)
}

/// The runs of objects with one name. No delta reaches out of its own.
fn by_name(plan: &[Planned]) -> impl Iterator<Item = &[Planned]> {
    plan.chunk_by(|a, b| (a.kind, a.name) == (b.kind, b.name))
}

fn parts_of(plan: &[Planned]) -> Vec<&[Planned]> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for namesakes in by_name(plan) {
        end += namesakes.len();
        if end - start >= plan.len() / PARTS || end == plan.len() {
            parts.push(&plan[start..end]);
            start = end;
        }
    }
    parts
}

fn start<W: Write>(out: W, plan: &[Planned]) -> Result<BufWriter<Summed<W>>> {
    let mut out = BufWriter::with_capacity(PIECE, Summed::new(out));
    out.write_all(SIGNATURE)?;
    out.write_all(&(plan.len() as u32).to_be_bytes())?;
    Ok(out)
}

fn finish(out: BufWriter<Summed<impl Write>>, rows: Vec<Row>) -> Result<Listing> {
    let summed = out.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(Listing { name: summed.finish()?, rows })
}

/// Gives their rows, with offsets from the first entry, and their size.
fn write_entries(
    objects: &mut Objects,
    plan: &[Planned],
    bases: Bases,
    out: impl Write,
) -> Result<(Vec<Row>, u64)> {
    let mut entries = Entries::new(out, bases, plan.len());
    let mut differ = Differ::default();
    for namesakes in by_name(plan) {
        let mut newest: Option<Base> = None;
        for versions in namesakes.chunk_by(|a, b| a.folder == b.folder) {
            let mut anchor = newest.take().filter(|base| base.depth < DEEPEST_NAMESAKE);
            let (mut previous, mut run) = (None, RUN);
            for object in versions {
                let base = if run == RUN { &anchor } else { &previous };
                let base = base.as_ref().filter(|base| base.depth < DEEPEST);
                let Some(written) = entries.object(objects, &mut differ, object, base)? else { continue };
                if run == RUN || written.depth == 0 {
                    (anchor, run) = (Some(written.clone()), 0);
                }
                run += 1;
                newest.get_or_insert_with(|| written.clone());
                previous = Some(written);
            }
        }
    }
    Ok((entries.rows, entries.offset))
}

struct Entries<W> {
    out: W,
    bases: Bases,
    rows: Vec<Row>,
    offset: u64,
    crc: crc32fast::Hasher,
    zlib: Compress,
    /// Content that is yet to be deflated, and bytes of the entry that are yet to be written.
    input: Vec<u8>,
    output: Vec<u8>,
}

impl<W: Write> Entries<W> {
    fn new(out: W, bases: Bases, count: usize) -> Self {
        Self {
            out,
            bases,
            rows: Vec::with_capacity(count),
            offset: 0,
            crc: crc32fast::Hasher::new(),
            zlib: Compress::new(Compression::new(6), true),
            input: Vec::with_capacity(PIECE),
            output: Vec::with_capacity(2 * PIECE),
        }
    }

    /// Returns the object if others may be based on it.
    fn object(
        &mut self,
        objects: &mut Objects,
        differ: &mut Differ,
        &Planned { id, kind, .. }: &Planned,
        base: Option<&Base>,
    ) -> Result<Option<Base>> {
        let offset = self.offset;
        if kind == Kind::Blob
            && let Some((file, entry)) = objects.large_blob(id, LARGE)?
        {
            self.header(kind as u8, entry.size);
            self.content(id, entry.size, |this| file.inflate(entry, |piece| this.feed(piece)).map(drop))?;
            return Ok(None);
        }
        let data = objects.read(id, kind)?;
        let small = data.len() as u64 <= LARGE;
        let delta = base.filter(|_| small).map(|base| (base, differ.diff(&base.data, &data)));
        // A delta deflates less well than the text that it stands for.
        let (content, depth) = match delta.filter(|(_, delta)| delta.len() < data.len() * 2 / 3) {
            Some((base, delta)) => {
                self.delta_header(base, delta.len() as u64);
                (delta, base.depth + 1)
            }
            None => {
                self.header(kind as u8, data.len() as u64);
                (&data[..], 0)
            }
        };
        self.content(id, content.len() as u64, |this| this.feed(content))?;
        Ok(small.then_some(Base { id, offset, depth, data }))
    }

    fn header(&mut self, code: u8, size: u64) {
        self.output.push(u8::from(size > 15) << 7 | code << 4 | size as u8 & 15);
        if size > 15 {
            push_size(&mut self.output, size >> 4);
        }
    }

    fn delta_header(&mut self, base: &Base, size: u64) {
        if let Bases::ById = self.bases {
            self.header(ID_DELTA, size);
            return self.output.extend_from_slice(&base.id.0);
        }
        self.header(OFFSET_DELTA, size);
        let (start, mut distance) = (self.output.len(), self.offset - base.offset);
        self.output.push(distance as u8 & 0x7f);
        while distance >= 0x80 {
            distance = (distance >> 7) - 1;
            self.output.insert(start, distance as u8 | 0x80);
        }
    }

    /// Ends the entry with the `size` bytes that `fill` feeds.
    fn content(&mut self, id: Id, size: u64, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let offset = self.offset;
        fill(self)?;
        if size < SHORT {
            push_stored(&mut self.output, &self.input);
            self.input.clear();
            self.emit()?;
        } else {
            self.deflate(FlushCompress::Finish)?;
            self.zlib.reset();
        }
        self.rows.push(Row { id, offset, crc: self.crc.clone().finalize() });
        self.crc.reset();
        Ok(())
    }

    fn feed(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(filling) = bytes.split_off(..PIECE - self.input.len()) {
            self.input.extend_from_slice(filling);
            self.deflate(FlushCompress::None)?;
        }
        self.input.extend_from_slice(bytes);
        Ok(())
    }

    fn deflate(&mut self, flush: FlushCompress) -> Result<()> {
        let start = self.zlib.total_in();
        loop {
            let rest = &self.input[(self.zlib.total_in() - start) as usize..];
            let status = self.zlib.compress_vec(rest, &mut self.output, flush).map_err(Error::failed)?;
            self.emit()?;
            let taken = self.zlib.total_in() - start == self.input.len() as u64;
            if status == Status::StreamEnd || taken && flush == FlushCompress::None {
                self.input.clear();
                return Ok(());
            }
        }
    }

    fn emit(&mut self) -> Result<()> {
        self.crc.update(&self.output);
        self.offset += self.output.len() as u64;
        self.out.write_all(&self.output)?;
        self.output.clear();
        Ok(())
    }
}

/// A zlib stream of one stored block. `bytes` is too short for the sums of its Adler-32 to overflow.
fn push_stored(out: &mut Vec<u8>, bytes: &[u8]) {
    let length = bytes.len() as u16;
    let (a, b) =
        bytes.iter().fold((1u32, 0u32), |(a, b), &byte| (a + u32::from(byte), b + a + u32::from(byte)));
    out.extend_from_slice(&[0x78, 0x01, 0x01]);
    out.extend_from_slice([length, !length].map(u16::to_le_bytes).as_flattened());
    out.extend_from_slice(bytes);
    out.extend_from_slice(&(((b % 65521) << 16) | (a % 65521)).to_be_bytes());
}
