//! Indexing a pack that a server sent. Every id is computed from the content, so none is taken on trust.

use std::{
    io::{self, BufReader, Read},
    path::Path,
    rc::Rc,
};

use sha1::Digest as _;

use super::{
    HEADER_SIZE, Summed, TRAILER_SIZE, damaged, delta,
    file::{Form, PackFile},
    index::{Listing, Row},
};
use crate::{
    error::Result,
    git::object::{Id, Kind},
};

/// Whether a pack or an index ends in its own checksum.
pub fn is_intact(path: &Path) -> bool {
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

/// The pack must hold the base of each of its deltas.
pub fn index_of(path: &Path) -> Result<Listing> {
    let name = checksum(path)?;
    let mut file = PackFile::new(Box::new(fs_err::File::open(path)?));
    let (mut rows, mut wholes, mut deltas) = (Vec::new(), Vec::new(), Deltas::default());
    let mut offset = HEADER_SIZE;
    for number in 0..file.count()? as usize {
        let entry = file.entry(offset)?;
        let mut hasher = None;
        match entry.form {
            Form::Whole(kind) => {
                hasher = Some(kind.hasher(entry.size));
                wholes.push((number, kind));
            }
            Form::DeltaAt(base) => deltas.by_offset.push((base, number)),
            Form::DeltaOf(base) => deltas.by_id.push((base, number)),
        }
        let (end, crc) = file.inflate(entry, |piece| {
            hasher.iter_mut().for_each(|hasher| hasher.update(piece));
            Ok(())
        })?;
        rows.push(Row { id: hasher.map(Id::from_hasher).unwrap_or_default(), offset, crc });
        offset = end;
    }
    if offset + TRAILER_SIZE != fs_err::metadata(path)?.len() {
        return Err(damaged("its entries do not fill it"));
    }
    deltas.by_offset.sort_unstable();
    deltas.by_id.sort_unstable();
    for (number, kind) in wholes {
        deltas.name_descendants(&mut file, &mut rows, number, kind)?;
    }
    if rows.iter().any(|row| row.id == Id::default()) {
        return Err(damaged("it lacks the base of a delta"));
    }
    Ok(Listing { name, rows })
}

/// The numbers of the entries that are deltas, sorted by their bases.
#[derive(Default)]
struct Deltas {
    by_offset: Vec<(u64, usize)>,
    by_id: Vec<(Id, usize)>,
}

impl Deltas {
    fn based_on(&self, base: Row) -> impl Iterator<Item = usize> {
        fn under<K: Ord>(sorted: &[(K, usize)], key: K) -> impl Iterator<Item = usize> {
            let from = &sorted[sorted.partition_point(|(base, _)| *base < key)..];
            from.iter().take_while(move |(base, _)| *base == key).map(|&(_, number)| number)
        }
        under(&self.by_offset, base.offset).chain(under(&self.by_id, base.id))
    }

    /// Depth first, so that each object is built once and dropped as soon as its last delta is applied.
    fn name_descendants(
        &self,
        file: &mut PackFile,
        rows: &mut [Row],
        whole: usize,
        kind: Kind,
    ) -> Result<()> {
        if self.based_on(rows[whole]).next().is_none() {
            return Ok(());
        }
        let mut read = |row: Row| file.entry(row.offset).and_then(|entry| Ok(file.read(entry)?.0));
        let data = Rc::new(read(rows[whole])?);
        let mut stack: Vec<_> = self.based_on(rows[whole]).map(move |child| (child, data.clone())).collect();
        while let Some((number, base)) = stack.pop() {
            // A pack that holds an object twice could otherwise lead round in a circle.
            if rows[number].id != Id::default() {
                continue;
            }
            let data =
                delta::apply(&base, &read(rows[number])?).ok_or_else(|| damaged("a delta does not apply"))?;
            rows[number].id = Id::from_hasher(kind.hasher(data.len() as u64).chain_update(&data));
            let data = Rc::new(data);
            stack.extend(self.based_on(rows[number]).map(|child| (child, data.clone())));
        }
        Ok(())
    }
}
