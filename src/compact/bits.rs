//! Reading and writing bits in the order of DEFLATE and zstd, lowest first.

/// At least 57 bits, starting at bit `at`. Zeros follow the end of `bytes`.
#[inline(always)]
pub(crate) fn peek(bytes: &[u8], at: usize) -> u64 {
    let word = match bytes.get(at / 8..at / 8 + 8) {
        Some(eight) => u64::from_le_bytes(eight.try_into().expect("eight bytes")),
        None => last_bytes(bytes, at / 8),
    };
    word >> (at % 8)
}

#[cold]
fn last_bytes(bytes: &[u8], from: usize) -> u64 {
    bytes.iter().skip(from).rev().fold(0, |word, byte| word << 8 | u64::from(*byte))
}

#[inline(always)]
pub(crate) fn low(word: u64, count: u32) -> u64 {
    word & ((1 << count) - 1)
}

/// A string of bits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Bits {
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Bits {
    pub(crate) fn copy(source: &[u8], from: usize, to: usize) -> Self {
        let byte = |at| low(peek(source, at), (to - at).min(8) as u32) as u8;
        Self { bytes: (from..to).step_by(8).map(byte).collect(), count: to - from }
    }
}

/// Writes into a buffer that has eight bytes more room than it will be given.
pub(crate) struct Writer<'a> {
    out: &'a mut [u8],
    /// The whole bytes written so far.
    pub len: usize,
    held: u64,
    count: u32,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(out: &'a mut [u8]) -> Self {
        Self { out, len: 0, held: 0, count: 0 }
    }

    /// Takes up to 56 bits. Storing a whole word each time costs less than asking whether one is full.
    #[inline(always)]
    pub(crate) fn put(&mut self, bits: u64, count: u32) {
        self.held |= bits << self.count;
        self.count += count;
        self.out[self.len..self.len + 8].copy_from_slice(&self.held.to_le_bytes());
        self.len += (self.count / 8) as usize;
        self.held >>= self.count & 56;
        self.count %= 8;
    }

    #[inline(always)]
    pub(crate) fn put_bits(&mut self, bytes: &[u8], count: usize) {
        for at in (0..count).step_by(56) {
            let step = (count - at).min(56) as u32;
            self.put(low(peek(bytes, at), step), step);
        }
    }
}
