//! Indexing a pack that a server sent. Every id is computed from the content, so none is taken on trust.

use std::{
    io::{self, BufReader, BufWriter, Read, Write},
    panic::resume_unwind,
    path::Path,
    thread,
};

use sha1::Digest as _;

use super::{
    HEADER_SIZE, Summed, TRAILER_SIZE,
    budget::Budget,
    damaged, delta,
    file::{Entry, Form, PackFile},
    growing::growing_file,
    index::{Listing, Row},
    resolve::{Deltas, name_deltas},
};
use crate::{
    base::{Error, Result},
    kinds::git::object::{Id, Kind},
};

/// Whether a pack or an index ends in its own checksum.
pub(crate) fn is_intact(path: &Path) -> bool {
    checksum(path).is_ok()
}

fn checksum(path: &Path) -> Result<Id> {
    let file = fs_err::File::open(path)?;
    let body = file.metadata()?.len().saturating_sub(TRAILER_SIZE);
    let (mut input, mut summed) = (BufReader::with_capacity(128 << 10, file), Summed::new(io::sink()));
    io::copy(&mut input.by_ref().take(body), &mut summed)?;
    let (sum, mut stated) = (summed.finish()?, Vec::new());
    input.read_to_end(&mut stated)?;
    if stated == sum.0 { Ok(sum) } else { Err(damaged("its checksum is wrong")) }
}

/// Fills the empty file at `path` with the pack that `download` writes, and reads its entries as they arrive.
///
/// The pack must hold the base of each of its deltas, which may build `expansion` times its size.
pub(crate) fn receive(
    path: &Path,
    expansion: u64,
    download: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Listing> {
    let (writer, reader) = growing_file(path)?;
    let (name, scan) = thread::scope(|scope| {
        let scan = scope.spawn(|| Scan::of(PackFile::for_one_pass(Box::new(reader))));
        let mut out = BufWriter::with_capacity(128 << 10, writer);
        download(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?;
        // A wrong checksum is damage on the way. Any other fault is in what the server has, and would come again.
        let name = checksum(path).map_err(Error::transient)?;
        Ok::<_, Error>((name, scan.join().unwrap_or_else(|panic| resume_unwind(panic))?))
    })?;
    let Scan { mut rows, wholes, deltas, largest_built, total_built, end } = scan;

    let size = fs_err::metadata(path)?.len();
    let budget = Budget::new(size, expansion);
    budget.admit(largest_built, total_built)?;
    if end + TRAILER_SIZE != size {
        return Err(damaged("its entries do not fill it"));
    }
    name_deltas(path, &mut rows, &wholes, deltas, &budget)?;
    if rows.iter().any(|row| row.id == Id::default()) {
        return Err(damaged("it lacks the base of a delta"));
    }
    Ok(Listing { name, rows })
}

/// What one pass through a pack tells.
#[derive(Default)]
struct Scan {
    /// A delta's has no id yet.
    rows: Vec<Row>,
    /// The numbers of the entries that are no deltas.
    wholes: Vec<(usize, Kind)>,
    deltas: Deltas,
    /// The sizes that the deltas say they build.
    largest_built: u64,
    total_built: u64,
    /// Where the entries end.
    end: u64,
}

impl Scan {
    fn of(mut file: PackFile) -> Result<Self> {
        let mut scan = Self { end: HEADER_SIZE, ..Self::default() };
        for number in 0..file.count()? as usize {
            let entry = file.entry(scan.end)?;
            match entry.form {
                Form::Whole(kind) => {
                    scan.wholes.push((number, kind));
                    scan.add_whole(&mut file, entry, kind)?;
                }
                Form::DeltaAt(base) => {
                    scan.deltas.by_offset.push((base, number));
                    scan.add_delta(&mut file, entry)?;
                }
                Form::DeltaOf(base) => {
                    scan.deltas.by_id.push((base, number));
                    scan.add_delta(&mut file, entry)?;
                }
            }
        }
        Ok(scan)
    }

    fn add_whole(&mut self, file: &mut PackFile, entry: Entry, kind: Kind) -> Result<()> {
        let mut hasher = kind.hasher(entry.size);
        let (end, crc) = file.inflate(entry, |piece| {
            hasher.update(piece);
            Ok(())
        })?;
        self.rows.push(Row { id: Id::from_hasher(hasher), offset: self.end, crc });
        self.end = end;
        Ok(())
    }

    fn add_delta(&mut self, file: &mut PackFile, entry: Entry) -> Result<()> {
        let mut start = Vec::with_capacity(delta::LONGEST_SIZES);
        let (end, crc) = file.inflate(entry, |piece| {
            start.extend(piece.iter().take(delta::LONGEST_SIZES - start.len()));
            Ok(())
        })?;
        let size = delta::built_size(&start).ok_or_else(|| damaged("a delta has no size"))?;
        self.largest_built = self.largest_built.max(size);
        self.total_built = self.total_built.saturating_add(size);
        self.rows.push(Row { id: Id::default(), offset: self.end, crc });
        self.end = end;
        Ok(())
    }
}
