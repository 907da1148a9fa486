//! A file that one thread reads while another still writes it.

use std::{
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
};

use fs_err::{File, OpenOptions};

use crate::base::Source;

/// It never waits for the reader.
pub(super) struct Writer {
    file: File,
    grown: SyncSender<()>,
}

/// It meets the end only once the writer has been dropped.
pub(super) struct Reader {
    file: File,
    grown: Receiver<()>,
}

pub(super) fn growing_file(path: &Path) -> io::Result<(Writer, Reader)> {
    let (sender, receiver) = sync_channel(1);
    let writer = Writer { file: OpenOptions::new().append(true).open(path)?, grown: sender };
    Ok((writer, Reader { file: File::open(path)?, grown: receiver }))
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        // If this fails, the reader has a signal waiting already, or has gone.
        let _ = self.grown.try_send(());
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.file.read(buffer)?;
            if count > 0 || buffer.is_empty() || self.grown.recv().is_err() {
                return Ok(count);
            }
        }
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl Source for Reader {}
