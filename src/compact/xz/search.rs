//! The terms of a search for matches: how far it goes, what it finds, and how places are hashed.

#[derive(Clone, Copy)]
pub(super) struct Search {
    pub dictionary: usize,
    /// A match this long ends the search.
    pub nice: usize,
    pub depth: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub len: usize,
    pub distance: usize,
}

/// CRC-32's table, which xz hashes with.
const SCRAMBLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let value = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = value >> 1 ^ (0xedb8_8320 * (value & 1));
        step += 1;
    }
    table
};

/// Of the first two, three and four bytes.
#[inline(always)]
pub(super) fn hashes([a, b, c, d]: [u8; 4]) -> [u32; 3] {
    let two = SCRAMBLE[usize::from(a)] ^ u32::from(b);
    let three = two ^ u32::from(c) << 8;
    [two, three, three ^ SCRAMBLE[usize::from(d)] << 5]
}
