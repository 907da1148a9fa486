//! Writes a block's text as LZMA2 chunks, cut where xz cuts them.

use super::{
    model::{Model, Output},
    parser::Parser,
    search::Search,
};

/// A chunk ends once it has this much text, or this many bytes.
const FULL_TEXT: usize = (2 << 20) - 273;
const FULL: usize = (64 << 10) - 4097;

const PROPERTIES: u8 = 0x5d;

/// What a chunk's header can tell the decoder to start afresh, each with all before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reset {
    Nothing = 0,
    State = 1,
    Properties = 2,
    Dictionary = 3,
}

/// Gives `out` the bytes for as long as it returns true, and says whether it took them all.
pub(super) fn write(text: &[u8], search: Search, mut out: impl FnMut(&[u8]) -> bool) -> bool {
    let (mut parser, mut model) = (Parser::new(text, search), Model::new(search.nice));
    let (mut at, mut reset) = (0, Reset::Dictionary);
    let size = |len: usize| ((len - 1) as u16).to_be_bytes();
    while at < text.len() {
        let (start, mut coder) = (at, RangeCoder::default());
        while at < text.len().min(start + FULL_TEXT) && coder.bytes.len() + 4 < FULL {
            let token = parser.next(at, &mut model);
            model.write(token, text, at, &mut coder);
            at += token.len();
        }
        let coded = coder.finish();
        let is_taken = if coded.len() < at - start {
            let control = 0x80 | (reset as u8) << 5 | ((at - start - 1) >> 16) as u8;
            let properties = &[PROPERTIES][..usize::from(reset >= Reset::Properties)];
            reset = Reset::Nothing;
            out(&[&[control][..], &size(at - start), &size(coded.len()), properties, &coded].concat())
        } else {
            (at, model) = (parser.restart(), Model::new(search.nice));
            let control = if reset == Reset::Dictionary { 1 } else { 2 };
            reset = reset.clamp(Reset::State, Reset::Properties);
            out(&[&[control][..], &size(at - start), &text[start..at]].concat())
        };
        if !is_taken {
            return false;
        }
    }
    out(&[0])
}

struct RangeCoder {
    low: u32,
    range: u32,
    bytes: Vec<u8>,
}

impl Default for RangeCoder {
    fn default() -> Self {
        Self { low: 0, range: u32::MAX, bytes: vec![0] }
    }
}

impl RangeCoder {
    #[inline(always)]
    fn widen(&mut self) {
        if self.range < 1 << 24 {
            self.bytes.push((self.low >> 24) as u8);
            self.low <<= 8;
            self.range <<= 8;
        }
    }

    #[inline(always)]
    fn raise(&mut self, step: u32) {
        let mut carries;
        (self.low, carries) = self.low.overflowing_add(step);
        let mut bytes = self.bytes.iter_mut();
        while carries && let Some(byte) = bytes.next_back() {
            (*byte, carries) = byte.overflowing_add(1);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.widen();
        self.bytes.extend(self.low.to_be_bytes());
        self.bytes
    }
}

impl Output for RangeCoder {
    #[inline(always)]
    fn bit(&mut self, probability: &mut u16, bit: bool) {
        self.widen();
        let bound = (self.range >> 11) * u32::from(*probability);
        if bit {
            self.raise(bound);
            self.range -= bound;
            *probability -= *probability >> 5;
        } else {
            self.range = bound;
            *probability += (2048 - *probability) >> 5;
        }
    }

    fn even_bits(&mut self, value: usize, count: u32) {
        for place in (0..count).rev() {
            self.widen();
            self.range >>= 1;
            self.raise(self.range * (value >> place & 1) as u32);
        }
    }
}
