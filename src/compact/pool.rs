//! The pool: one scratch file of opened content. A text is a list of extents in it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use crate::base::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub start: u64,
    pub len: u64,
}

impl Extent {
    pub(crate) fn end(self) -> u64 {
        self.start + self.len
    }
}

pub(crate) fn total(extents: &[Extent]) -> u64 {
    extents.iter().fold(0, |sum, extent| sum.saturating_add(extent.len))
}

/// Says which stretches of the pool some extents touch.
#[derive(Default)]
pub(crate) struct Cover {
    /// The end of each stretch, by its start. They are apart.
    ends: BTreeMap<u64, u64>,
}

impl Cover {
    pub(crate) fn extend<'a>(&mut self, extents: impl IntoIterator<Item = &'a Extent>) {
        for extent in extents.into_iter().filter(|extent| extent.len > 0) {
            let (mut start, mut end) = (extent.start, extent.end());
            while let Some((&first, &last)) = self.ends.range(..=end).next_back()
                && last >= start
            {
                self.ends.remove(&first);
                (start, end) = (start.min(first), end.max(last));
            }
            self.ends.insert(start, end);
        }
    }

    pub(crate) fn touches(&self, extent: Extent) -> bool {
        self.ends.range(..extent.end()).next_back().is_some_and(|(_, end)| *end > extent.start)
    }
}

/// It has no name, so it goes even if the process is killed. Stretches never written take no space.
pub(crate) struct Pool(File);

impl Pool {
    pub(crate) fn new(scratch: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(scratch);
        Ok(Self(file.map_err(|error| Error::from(error).about(scratch.display()))?))
    }

    pub(crate) fn write(&self, start: u64, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write_all_at(bytes, start)?)
    }

    /// The caller has bounded the extents' total.
    pub(crate) fn read(&self, extents: &[Extent]) -> Result<Vec<u8>> {
        let mut bytes = vec![0; total(extents) as usize];
        self.reader(extents).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn reader<'a>(&'a self, extents: &'a [Extent]) -> Reader<'a> {
        Reader { pool: self, extents, done: 0 }
    }
}

/// Reads extents one after another.
pub(crate) struct Reader<'a> {
    pool: &'a Pool,
    extents: &'a [Extent],
    /// How much of the first has been read.
    done: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let [first, rest @ ..] = self.extents {
            if self.done < first.len {
                let count = (first.len - self.done).min(buffer.len() as u64) as usize;
                self.pool.0.read_exact_at(&mut buffer[..count], first.start + self.done)?;
                self.done += count as u64;
                return Ok(count);
            }
            (self.extents, self.done) = (rest, 0);
        }
        Ok(0)
    }
}
