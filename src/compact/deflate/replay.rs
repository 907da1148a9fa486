//! Deals a text out to the records that rebuild its segments.

use std::io::{BufRead, Read};

use super::{RECORD_LIMIT, Record};
use crate::{
    base::Result,
    compact::{
        finder::HISTORY,
        wire::{at_most, malformed, read_more},
    },
};

pub(crate) struct Replay<T, R> {
    text: T,
    records: R,
    history: Vec<u8>,
}

impl<T: Read, R: BufRead> Replay<T, R> {
    pub(crate) fn new(text: T, records: R) -> Self {
        Self { text, records, history: Vec::new() }
    }

    /// The next record, and the text that it needs.
    pub(crate) fn next(&mut self) -> Result<Option<(Vec<u8>, Record)>> {
        if self.records.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (count, mut encoded) = (at_most(&mut self.records, RECORD_LIMIT)?, Vec::new());
        read_more(&mut self.records, count, &mut encoded)?;
        let record = Record::decode(&encoded)?;
        let unused = self.history.len().checked_sub(record.history);
        let mut text =
            self.history.split_off(unused.ok_or_else(|| malformed("a segment lacks its history"))?);
        read_more(&mut self.text, record.text_len(), &mut text)?;
        self.history = text[text.len().saturating_sub(HISTORY)..].to_vec();
        Ok(Some((text, record)))
    }
}
