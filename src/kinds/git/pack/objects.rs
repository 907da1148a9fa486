//! Reading objects by id from a list of packs.

use std::rc::Rc;

use super::{
    Index, damaged, delta,
    file::{Entry, Form, PackFile},
    index::Row,
};
use crate::{
    base::{Content, Error, Result},
    kinds::git::object::{Id, Kind, QuickMap},
};

/// Git's own chains end at 4,095 deltas, so a longer one is a circle.
const LONGEST_CHAIN: usize = 10_000;
/// The deltas of a chain wait in memory up to this many bytes. The rest are inflated again when their turn comes.
const WAITING_LIMIT: usize = 16 << 20;

pub(crate) struct Pack {
    index: Index,
    file: PackFile,
}

impl Pack {
    pub(crate) fn new(index: Index, content: Box<dyn Content>) -> Self {
        Self { index, file: PackFile::new(content) }
    }
}

/// Packs are opened only when those before them lack an object.
///
/// Content is not hashed again. An entry is checked against the CRC in its index, and a base by its zlib checksum.
pub(crate) struct Objects<'a> {
    open: Vec<Pack>,
    unopened: Box<dyn Iterator<Item = Result<Pack>> + 'a>,
    recent: Recent,
}

impl<'a> Objects<'a> {
    pub(crate) fn new(packs: impl Iterator<Item = Result<Pack>> + 'a) -> Self {
        Self { open: Vec::new(), unopened: Box::new(packs), recent: Recent::default() }
    }

    pub(in crate::kinds::git) fn read(&mut self, id: Id, kind: Kind) -> Result<Rc<Vec<u8>>> {
        match self.read_any(id)? {
            (found, data) if found == kind => Ok(data),
            _ => Err(Error::failed(format!("the git object {id} is no {kind:?}"))),
        }
    }

    pub(in crate::kinds::git) fn read_any(&mut self, id: Id) -> Result<(Kind, Rc<Vec<u8>>)> {
        let (number, row) = self.find(id)?;
        let Pack { index, file } = &mut self.open[number];
        let (mut offset, mut deltas) = (row.offset, Vec::new());
        let mut waiting = 0;
        let mut object = loop {
            if let Some(object) = self.recent.get((number, offset)) {
                break object;
            }
            let entry = file.entry(offset)?;
            let (data, crc) = file.read(entry)?;
            if offset == row.offset && crc != row.crc || deltas.len() > LONGEST_CHAIN {
                return Err(altered(id));
            }
            let base = match entry.form {
                Form::Whole(kind) => break self.recent.put((number, offset), (kind, Rc::new(data))),
                Form::DeltaAt(base) => base,
                Form::DeltaOf(base) => index.find(base).ok_or_else(|| altered(id))?.offset,
            };
            waiting += data.len();
            deltas.push((offset, (waiting <= WAITING_LIMIT).then_some(data)));
            offset = base;
        };
        while let Some((offset, delta)) = deltas.pop() {
            let delta = match delta {
                Some(delta) => delta,
                None => {
                    let entry = file.entry(offset)?;
                    file.read(entry)?.0
                }
            };
            let data = delta::apply(&object.1, &delta).ok_or_else(|| altered(id))?;
            object = self.recent.put((number, offset), (object.0, Rc::new(data)));
        }
        Ok(object)
    }

    /// A blob of more than `limit` bytes that can be read piece by piece, because it is no delta.
    pub(super) fn large_blob(&mut self, id: Id, limit: u64) -> Result<Option<(&mut PackFile, Entry)>> {
        let (number, row) = self.find(id)?;
        let file = &mut self.open[number].file;
        let entry = file.entry(row.offset)?;
        Ok((matches!(entry.form, Form::Whole(Kind::Blob)) && entry.size > limit).then_some((file, entry)))
    }

    /// Whether a blob has fewer than `limit` bytes.
    pub(in crate::kinds::git) fn is_smaller(&mut self, id: Id, limit: u64) -> Result<bool> {
        match self.large_blob(id, 0)? {
            Some((_, whole)) => Ok(whole.size < limit),
            None => Ok((self.read(id, Kind::Blob)?.len() as u64) < limit),
        }
    }

    fn find(&mut self, id: Id) -> Result<(usize, Row)> {
        let mut number = 0;
        loop {
            if number == self.open.len() {
                let absent = || Error::missing(format!("the git object {id} is missing"));
                self.open.push(self.unopened.next().ok_or_else(absent)??);
            }
            match self.open[number].index.find(id) {
                Some(row) => return Ok((number, row)),
                None => number += 1,
            }
        }
    }
}

fn altered(id: Id) -> Error {
    damaged(&format!("the entry for {id} is not as it was indexed"))
}

type Object = (Kind, Rc<Vec<u8>>);

/// The objects last used, by pack and offset, since neighbours in a history are built from one another.
/// When the younger of two generations is full, the older is dropped.
#[derive(Default)]
struct Recent {
    young: QuickMap<(usize, u64), Object>,
    old: QuickMap<(usize, u64), Object>,
    bytes: usize,
}

impl Recent {
    const GENERATION: usize = 3 << 20;
    const OVERHEAD: usize = 128;

    fn get(&mut self, key: (usize, u64)) -> Option<Object> {
        self.young.get(&key).cloned().or_else(|| self.old.remove(&key).map(|object| self.put(key, object)))
    }

    fn put(&mut self, key: (usize, u64), object: Object) -> Object {
        if self.bytes > Self::GENERATION {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
            self.bytes = 0;
        }
        self.bytes += object.1.len() + Self::OVERHEAD;
        self.young.insert(key, object.clone());
        object
    }
}
