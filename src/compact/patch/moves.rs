//! Says where a place in the old content lies in the new file, and so what a word that points to it becomes.

use super::{matcher::Span, shape::Shape};

const GRAIN: usize = 16;

/// One of the old files.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub number: u32,
    pub start: usize,
    pub shape: &'a Shape,
}

pub(super) struct Moves<'a> {
    spans: &'a [Span],
    /// For each `GRAIN` old bytes, one more than the number of the longest span that copies the first of them.
    owners: Vec<u32>,
    new: &'a Shape,
}

impl<'a> Moves<'a> {
    pub(super) fn new(spans: &'a [Span], old_len: usize, new: &'a Shape) -> Self {
        let mut order: Vec<_> = (0..spans.len() as u32).collect();
        order.sort_by_key(|number| spans[*number as usize].len);
        let mut owners = vec![0; old_len / GRAIN + 2];
        for number in order {
            let Span { from, len, .. } = spans[number as usize];
            owners[from.div_ceil(GRAIN)..(from + len).div_ceil(GRAIN)].fill(number + 1);
        }
        Self { spans, owners, new }
    }

    #[inline(always)]
    fn place(&self, source: Source, offset: usize) -> Option<usize> {
        let old = (offset < source.shape.len).then_some(source.start + offset)?;
        self.owners[old / GRAIN..][..2].iter().find_map(|owner| {
            let span = self.spans.get((*owner as usize).wrapping_sub(1))?;
            let within = old.wrapping_sub(span.from);
            (within < span.len).then(|| span.to + within)
        })
    }

    pub(super) fn address(&self, source: Source, address: u32) -> Option<u32> {
        self.new.address_of(self.place(source, source.shape.offset_of(address)?)?)
    }

    /// For a word that counts from the start of a table.
    pub(super) fn in_table(&self, source: Source, table: usize, word: u32) -> Option<u32> {
        let start = Some(source.shape.tables[table]).filter(|start| *start != 0)?;
        let place = self.place(source, start as usize + word as usize)?;
        (place as u32).checked_sub(self.new.tables[table])
    }

    /// For a word that counts from its own place, which moves `from` the old content `to` the new file.
    pub(super) fn relative(&self, source: Source, from: usize, to: usize, word: u32) -> Option<u32> {
        let target = (from.wrapping_sub(source.start) as u32).wrapping_add(word);
        Some((self.place(source, target as usize)? as u32).wrapping_sub(to as u32))
    }
}
