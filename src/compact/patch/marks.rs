//! Where the converted addresses of some files lie.

use super::{
    branches::{Direction, convert, fixed_bits, set_word, word_at},
    matcher::Span,
    shape::{Content, Shape},
};

/// One bit for each byte, set where a converted address starts.
pub(super) struct Marks(Vec<u64>);

impl Marks {
    /// Converts the addresses in some files, which lie end to end.
    pub(super) fn convert(files: &mut [u8], shapes: &[Shape]) -> Self {
        let (mut bits, mut start) = (vec![0; files.len() / 64 + 2], 0);
        for shape in shapes {
            convert(&mut files[start..start + shape.len], shape, Direction::ToAbsolute, |at| {
                bits[(start + at) / 64] |= 1 << ((start + at) % 64);
            });
            start += shape.len;
        }
        Self(bits)
    }

    /// How far it is to the next mark, or 64 if that is less.
    #[inline(always)]
    pub(super) fn distance(&self, at: usize) -> usize {
        let both = u128::from(self.0[at / 64]) | u128::from(self.0[at / 64 + 1]) << 64;
        ((both >> (at % 64)) as u64).trailing_zeros() as usize
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(number, bits)| {
            let rests = std::iter::successors(Some(*bits), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|rest| *rest != 0).map(move |rest| number * 64 + rest.trailing_zeros() as usize)
        })
    }

    /// Blanks the addresses, so that code looks the same wherever it lies. Gives what was there.
    pub(super) fn blank(&self, files: &mut [u8], shapes: &[Shape]) -> Vec<u32> {
        let is_arm =
            shapes.iter().flat_map(|shape| &shape.regions).any(|region| region.content == Content::Arm64);
        let content = if is_arm { Content::Arm64 } else { Content::X86 };
        let blank = |at| {
            let word = word_at(files, at);
            set_word(files, at, fixed_bits(content, word));
            word
        };
        self.places().map(blank).collect()
    }

    pub(super) fn refill(&self, files: &mut [u8], words: Vec<u32>) {
        self.places().zip(words).for_each(|(at, word)| set_word(files, at, word));
    }

    /// Shortens a span that would cut an address in two.
    pub(super) fn trim(&self, span: &mut Span) {
        let cut = |at: usize| (at.saturating_sub(3)..at).find(|start| self.distance(*start) == 0);
        let start = cut(span.from).map_or(span.from, |mark| mark + 4);
        let end = cut(span.from + span.len).unwrap_or(span.from + span.len);
        *span = Span { to: span.to + start - span.from, from: start, len: end.saturating_sub(start) };
    }
}
