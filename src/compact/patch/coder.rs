//! A binary arithmetic coder and the adaptive models that feed it. All of it is integer arithmetic, so it gives
//! the same bits on every machine.
//!
//! One function describes both directions: it passes the value that it knows, and goes on with the one returned.

use std::sync::LazyLock;

pub(super) trait Coder {
    /// Whether the values passed in are the real ones.
    const WRITES: bool;

    /// Codes a bit whose chance of being set is `chance` in 65,536.
    fn bit(&mut self, chance: u16, bit: bool) -> bool;
}

/// The interval that both directions narrow.
struct Interval {
    low: u32,
    high: u32,
}

impl Interval {
    const WHOLE: Self = Self { low: 0, high: u32::MAX };

    #[inline(always)]
    fn middle(&self, chance: u16) -> u32 {
        self.low + ((u64::from(self.high - self.low) * u64::from(chance)) >> 16) as u32
    }

    /// Keeps the bit's side of `middle`, and hands over each byte that this settles.
    #[inline(always)]
    fn narrow(&mut self, middle: u32, bit: bool, mut settled: impl FnMut(u8)) {
        if bit {
            self.high = middle;
        } else {
            self.low = middle + 1;
        }
        while (self.low ^ self.high) >> 24 == 0 {
            settled((self.low >> 24) as u8);
            self.low <<= 8;
            self.high = self.high << 8 | 0xff;
        }
    }
}

pub(super) struct Encoder {
    interval: Interval,
    out: Vec<u8>,
}

impl Encoder {
    /// Appends to `out`.
    pub(super) fn new(out: Vec<u8>) -> Self {
        Self { interval: Interval::WHOLE, out }
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.out.extend(self.interval.low.to_be_bytes());
        self.out
    }
}

impl Coder for Encoder {
    const WRITES: bool = true;

    #[inline(always)]
    fn bit(&mut self, chance: u16, bit: bool) -> bool {
        self.interval.narrow(self.interval.middle(chance), bit, |byte| self.out.push(byte));
        bit
    }
}

/// Reads zeros past the end of its input. What it then decodes is wrong, and fails the blob's digest.
pub(super) struct Decoder<'a> {
    interval: Interval,
    value: u32,
    input: std::slice::Iter<'a, u8>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(input: &'a [u8]) -> Self {
        let mut input = input.iter();
        let value = u32::from_be_bytes([(); 4].map(|()| input.next().copied().unwrap_or(0)));
        Self { interval: Interval::WHOLE, value, input }
    }
}

impl Coder for Decoder<'_> {
    const WRITES: bool = false;

    #[inline(always)]
    fn bit(&mut self, chance: u16, _: bool) -> bool {
        let middle = self.interval.middle(chance);
        let bit = self.value <= middle;
        self.interval.narrow(middle, bit, |_| {
            self.value = self.value << 8 | u32::from(self.input.next().copied().unwrap_or(0));
        });
        bit
    }
}

/// The chance of a set bit in one context. It learns fast at first, and then settles.
#[derive(Clone, Copy)]
pub(super) struct Chance {
    value: u16,
    seen: u16,
}

impl Default for Chance {
    fn default() -> Self {
        Self { value: 1 << 15, seen: 0 }
    }
}

impl Chance {
    /// In 65,536ths, how far each of the first bits moves the chance.
    const RATES: [i32; 64] = {
        let mut rates = [0; 64];
        let mut seen = 0;
        while seen < 64 {
            rates[seen] = 131_072 / (2 * seen as i32 + 4);
            seen += 1;
        }
        rates
    };

    /// Whether a set bit has become rare.
    #[inline(always)]
    pub(super) fn is_slight(self) -> bool {
        self.value < 1024
    }

    #[inline(always)]
    pub(super) fn learn(&mut self, bit: bool) {
        let (value, goal) = (i32::from(self.value), if bit { 65_535 } else { 1 });
        self.value = (value + (goal - value) * Self::RATES[usize::from(self.seen % 64)] / 65_536) as u16;
        self.seen += u16::from(self.seen < 63);
    }

    #[inline(always)]
    pub(super) fn code(&mut self, coder: &mut impl Coder, bit: bool) -> bool {
        let bit = coder.bit(self.value, bit);
        self.learn(bit);
        bit
    }
}

/// Log odds are in 256ths, and lie within this of zero.
const ODDS_LIMIT: i32 = 2559;

/// The logistic function and its inverse, as tables.
struct Curves {
    chances: [u16; 2 * ODDS_LIMIT as usize + 1],
    odds: [i16; 4096],
}

static CURVES: LazyLock<Curves> = LazyLock::new(|| {
    /// e to the power of -1/256, times 2 to the 32.
    const DECAY: u128 = 4_278_222_805;
    let mut chances = [0; 2 * ODDS_LIMIT as usize + 1];
    let mut power = 1u128 << 32;
    for step in 0..=ODDS_LIMIT as usize {
        let chance = ((1 << 48) / ((1 << 32) + power)) as u16;
        chances[ODDS_LIMIT as usize + step] = chance;
        chances[ODDS_LIMIT as usize - step] = chance.wrapping_neg();
        power = (power * DECAY) >> 32;
    }
    let odds = std::array::from_fn(|slot| {
        (chances.partition_point(|chance| usize::from(*chance) < slot * 16 + 8) as i32 - ODDS_LIMIT) as i16
    });
    Curves { chances, odds }
});

/// Predicts a bit from `N` contexts at once, and learns how far to trust each.
pub(super) struct Mixer<const N: usize> {
    curves: &'static Curves,
    chances: Vec<Chance>,
    shift: u32,
    weights: Vec<[i32; N]>,
}

impl<const N: usize> Mixer<N> {
    /// The contexts share a table of 2 to the `bits` entries. There are `sets` sets of weights.
    pub(super) fn new(bits: u32, sets: usize) -> Self {
        let weights = vec![[80_000 / N as i32; N]; sets];
        Self { curves: &CURVES, chances: vec![Chance::default(); 1 << bits], shift: 32 - bits, weights }
    }

    #[inline(always)]
    pub(super) fn code(&mut self, coder: &mut impl Coder, set: usize, contexts: [u32; N], bit: bool) -> bool {
        let weights = &mut self.weights[set];
        let (mut slots, mut inputs, mut sum) = ([0; N], [0; N], 0);
        for n in 0..N {
            let context = contexts[n].wrapping_add((n as u32).wrapping_mul(0x3c6e_f372));
            slots[n] = (context.wrapping_mul(0x9e37_79b1) >> self.shift) as usize;
            inputs[n] = i32::from(self.curves.odds[usize::from(self.chances[slots[n]].value >> 4)]);
            sum += i64::from(inputs[n]) * i64::from(weights[n]);
        }
        let odds = (sum >> 16).clamp(-i64::from(ODDS_LIMIT), ODDS_LIMIT.into());
        let chance = self.curves.chances[(odds + i64::from(ODDS_LIMIT)) as usize];
        let bit = coder.bit(chance, bit);
        let error = (i32::from(bit) << 16) - i32::from(chance);
        // Most bits are all but certain, and teach nothing.
        if error.abs() > 48 {
            for n in 0..N {
                weights[n] = weights[n].saturating_add((inputs[n] * error) >> 15);
                self.chances[slots[n]].learn(bit);
            }
        }
        bit
    }
}

/// Codes numbers as a count of bits, and then the bits. Those of a small number are all modelled.
pub(super) struct Numbers {
    widths: [Chance; 64],
    bits: [[Chance; 128]; 33],
}

impl Default for Numbers {
    fn default() -> Self {
        Self { widths: [Chance::default(); 64], bits: [[Chance::default(); 128]; 33] }
    }
}

impl Numbers {
    pub(super) fn code(&mut self, coder: &mut impl Coder, number: u32) -> u32 {
        let width = tree(coder, &mut self.widths, 6, 32 - number.leading_zeros()).min(32);
        let Some(rest) = width.checked_sub(1) else { return 0 };
        // Lowest first, since addresses are aligned.
        let modelled = rest.min(7);
        let mut node = 1;
        let mut value = 1 << rest;
        for place in 0..rest {
            let mut bit = number >> place & 1 == 1;
            if place < modelled {
                bit = self.bits[width as usize][node].code(coder, bit);
                node = 2 * node + usize::from(bit);
            } else {
                bit = coder.bit(1 << 15, bit);
            }
            value |= u32::from(bit) << place;
        }
        value
    }

    /// For a difference, which may be negative.
    pub(super) fn code_signed(&mut self, coder: &mut impl Coder, difference: u32) -> u32 {
        let folded = self.code(coder, difference << 1 ^ (difference as i32 >> 31) as u32);
        folded >> 1 ^ (folded & 1).wrapping_neg()
    }
}

/// Codes the lowest `bits` of `value`, highest first, each in the context of those before it.
pub(super) fn tree(coder: &mut impl Coder, chances: &mut [Chance], bits: u32, value: u32) -> u32 {
    let mut node = 1;
    for place in (0..bits).rev() {
        node = 2 * node + usize::from(chances[node].code(coder, value >> place & 1 == 1));
    }
    node as u32 - (1 << bits)
}
