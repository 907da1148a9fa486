//! A store that shows which blobs are being read from it, for work that knows nothing of progress.

use std::{
    collections::HashSet,
    io::{self, Read, Seek, SeekFrom},
    sync::Mutex,
};

use super::tasks::{Phase, Task, Tasks};
use crate::base::{
    digest::Blob,
    error::Result,
    store::{Content, Source, Store},
};

pub(crate) struct Watched<'a> {
    store: &'a dyn Store,
    tasks: &'a Tasks,
    phase: Phase,
    unread: Mutex<HashSet<Blob>>,
}

impl Tasks {
    /// Expects a task for each of the blobs, which runs for as long as its first reader lives.
    pub(crate) fn reading<'a>(
        &'a self,
        phase: Phase,
        store: &'a dyn Store,
        blobs: impl IntoIterator<Item = Blob>,
    ) -> Watched<'a> {
        let unread = HashSet::from_iter(blobs);
        self.expect(phase, unread.len());
        Watched { store, tasks: self, phase, unread: Mutex::new(unread) }
    }
}

impl Store for Watched<'_> {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        let content = self.store.open(blob)?;
        if !self.unread.lock().unwrap().remove(&blob) {
            return Ok(content);
        }
        Ok(Box::new(Reader { content, _task: self.tasks.start_blob(self.phase, blob.digest) }))
    }
}

struct Reader {
    content: Box<dyn Content>,
    _task: Task,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content.read(buffer)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.content.seek(to)
    }
}

impl Source for Reader {
    fn read_cached(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content.read_cached(buffer)
    }
}
