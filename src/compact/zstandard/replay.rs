//! Writes a zstd stream again from its text and its records.

use std::io::{BufRead, Read};

use super::{block::Tables, finder::Finder, record::Record};
use crate::{
    base::Result,
    compact::wire::{malformed, read_more},
};

pub(crate) struct Replay<T, R> {
    text: T,
    records: R,
    finder: Finder,
    tables: Tables,
}

impl<T: Read, R: BufRead> Replay<T, R> {
    /// The `records` start with their [mark](super::MARK).
    pub(crate) fn new(text: T, mut records: R) -> Result<Self> {
        records.read_exact(&mut [0])?;
        Ok(Self { text, records, finder: Finder::default(), tables: Tables::default() })
    }

    /// The bytes that the next record stands for.
    pub(crate) fn next(&mut self) -> Result<Option<Vec<u8>>> {
        if self.records.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let bytes = match Record::decode(&mut self.records)? {
            Record::Raw(bytes) => bytes,
            Record::Frame(header) => {
                self.finder.start_frame();
                self.tables = Tables::default();
                header
            }
            Record::Block(block) => {
                let mut text = Vec::new();
                read_more(&mut self.text, block.len, &mut text)?;
                let guessed = self.finder.guess(&text, block.header.is_last());
                let bytes = block.write(&mut self.tables, &text, guessed);
                bytes.ok_or_else(|| malformed("a zstd block cannot be written"))?
            }
        };
        Ok(Some(bytes))
    }
}
