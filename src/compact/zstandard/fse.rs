//! zstd's finite state entropy codes (RFC 8878, 4.1), in both directions.

use crate::compact::bits::{low, peek};

/// Reads a stream of bits from its end.
pub(super) struct Backward<'a> {
    bytes: &'a [u8],
    /// Negative once more has been taken than there was.
    pub left: isize,
}

impl<'a> Backward<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Option<Self> {
        let before_mark = bytes.last()?.checked_ilog2()?;
        Some(Self { bytes, left: 8 * (bytes.len() as isize - 1) + before_mark as isize })
    }

    #[inline(always)]
    pub(super) fn take(&mut self, count: u32) -> usize {
        self.left -= count as isize;
        let bits = match usize::try_from(self.left) {
            Ok(at) => peek(self.bytes, at),
            Err(_) => peek(self.bytes, 0).unbounded_shl(self.left.unsigned_abs() as u32),
        };
        low(bits, count) as usize
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    symbol: u8,
    /// The next state is `base` plus this many bits.
    width: u8,
    base: u16,
}

#[derive(Clone)]
pub(super) struct Table {
    /// A state has this many bits.
    pub width: u32,
    states: Vec<State>,
    /// Each symbol's states, ascending.
    by_symbol: Vec<Vec<u16>>,
}

impl Table {
    /// The `shares` add up to 2 to the `width`. One of -1 counts as 1, and takes a state at the end.
    pub(super) fn new(width: u32, shares: &[i16]) -> Self {
        let size = 1 << width;
        let (mut states, mut end) = (vec![State::default(); size], size);
        for (symbol, _) in shares.iter().enumerate().filter(|(_, share)| **share < 0) {
            end -= 1;
            states[end].symbol = symbol as u8;
        }
        let stride = size / 2 + size / 8 + 3;
        let mut places = (0..size).map(|step| step * stride % size).filter(|place| *place < end);
        for (symbol, share) in shares.iter().enumerate() {
            for place in places.by_ref().take((*share).max(0) as usize) {
                states[place].symbol = symbol as u8;
            }
        }
        let mut by_symbol = vec![Vec::new(); shares.len()];
        for (number, state) in states.iter_mut().enumerate() {
            let own = &mut by_symbol[usize::from(state.symbol)];
            let rank = usize::from(shares[usize::from(state.symbol)].unsigned_abs()) + own.len();
            state.width = (width - rank.ilog2()) as u8;
            state.base = ((rank << state.width) - size) as u16;
            own.push(number as u16);
        }
        Self { width, states, by_symbol }
    }

    /// Reads the description of a table of at most this many `symbols`.
    pub(super) fn read(input: &mut &[u8], widest: u32, symbols: usize) -> Option<Self> {
        let width = Some(5 + low(peek(input, 0), 4) as u32).filter(|width| *width <= widest)?;
        let (mut shares, mut left, mut at) = (Vec::new(), 1u64 << width, 4);
        while left > 0 {
            // The smallest values are written with one bit less.
            let bits = (left + 1).ilog2();
            let short = (2 << bits) - 2 - left;
            let mut value = low(peek(input, at), bits);
            at += bits as usize;
            if value >= short {
                value += low(peek(input, at), 1) * ((1 << bits) - short);
                at += 1;
            }
            shares.push(value as i16 - 1);
            left -= value.abs_diff(1);
            let mut more_zeros = value == 1;
            while more_zeros && shares.len() <= symbols {
                let zeros = low(peek(input, at), 2) as usize;
                shares.resize(shares.len() + zeros, 0);
                (more_zeros, at) = (zeros == 3, at + 2);
            }
            if shares.len() > symbols {
                return None;
            }
        }
        input.split_off(..at.div_ceil(8))?;
        Some(Self::new(width, &shares))
    }

    #[inline(always)]
    pub(super) fn symbol(&self, state: usize) -> usize {
        self.states[state].symbol.into()
    }

    #[inline(always)]
    pub(super) fn next(&self, state: usize, bits: &mut Backward) -> usize {
        let State { width, base, .. } = self.states[state];
        usize::from(base) + bits.take(width.into())
    }

    /// The one state of `symbol` that can lead to `next`, and the bits that lead there, with their count.
    #[inline(always)]
    pub(super) fn before(&self, next: usize, symbol: usize) -> Option<(usize, u64, u32)> {
        let own = self.by_symbol.get(symbol)?;
        let goal = next + self.states.len();
        let most = self.width - own.len().checked_ilog2()?;
        let count = most - u32::from(goal >> most < own.len());
        let state = *own.get((goal >> count) - own.len())?;
        Some((state.into(), low(goal as u64, count), count))
    }
}
