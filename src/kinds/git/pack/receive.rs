//! Indexing a pack that a server sent. Every id is computed from the content, so none is taken on trust.

use std::{
    io::{self, BufReader, Read},
    path::Path,
};

use sha1::Digest as _;

use super::{
    HEADER_SIZE, Summed, TRAILER_SIZE,
    budget::Budget,
    damaged, delta,
    file::{Form, PackFile},
    index::{Listing, Row},
    resolve::{Deltas, Resolver},
};
use crate::{
    base::{Error, Result},
    kinds::git::object::Id,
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

/// The pack must hold the base of each of its deltas, which may build `expansion` times its size.
pub(crate) fn index_of(path: &Path, expansion: u64) -> Result<Listing> {
    // A wrong checksum is damage on the way. Any other fault is in what the server has, and would come again.
    let name = checksum(path).map_err(Error::transient)?;
    let size = fs_err::metadata(path)?.len();
    let mut budget = Budget::new(size, expansion);
    let mut sizes = Vec::with_capacity(delta::LONGEST_SIZES);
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
        sizes.clear();
        let (end, crc) = file.inflate(entry, |piece| {
            match &mut hasher {
                Some(hasher) => hasher.update(piece),
                None => {
                    sizes.extend_from_slice(&piece[..piece.len().min(delta::LONGEST_SIZES - sizes.len())])
                }
            }
            Ok(())
        })?;
        if hasher.is_none() {
            budget.admit(delta::built_size(&sizes).ok_or_else(|| damaged("a delta has no size"))?)?;
        }
        rows.push(Row { id: hasher.map(Id::from_hasher).unwrap_or_default(), offset, crc });
        offset = end;
    }
    if offset + TRAILER_SIZE != size {
        return Err(damaged("its entries do not fill it"));
    }
    let mut resolver = Resolver::new(&mut file, &mut rows, deltas, budget);
    for (number, kind) in wholes {
        resolver.name_descendants(number, kind)?;
    }
    if rows.iter().any(|row| row.id == Id::default()) {
        return Err(damaged("it lacks the base of a delta"));
    }
    Ok(Listing { name, rows })
}
