//! LZMA's adaptive model, with the usual three bits of literal context and four positions.
//!
//! Each part of a token is described once, as a series of binary choices. Writing follows them, and pricing adds them up.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token {
    Literal,
    /// At one of the four latest distances. Only the latest may have a length of one.
    Repeat {
        rank: u8,
        len: u16,
    },
    Match {
        distance: u32,
        len: u16,
    },
}

impl Token {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Literal => 1,
            Self::Repeat { len, .. } | Self::Match { len, .. } => len.into(),
        }
    }
}

/// What the tokens so far leave behind.
#[derive(Clone, Copy)]
pub(super) struct Context {
    state: u8,
    pub distances: [u32; 4],
}

impl Context {
    pub(super) const START: Self = Self { state: 0, distances: [1; 4] };

    fn follows_literal(self) -> bool {
        self.state < 7
    }

    #[inline(always)]
    pub(super) fn after(self, token: Token) -> Self {
        let [a, b, c, d] = self.distances;
        let state = |after_literal, otherwise| if self.follows_literal() { after_literal } else { otherwise };
        let (state, distances) = match token {
            Token::Literal => ([0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 4, 5][usize::from(self.state)], self.distances),
            Token::Repeat { len: 1, .. } => (state(9, 11), self.distances),
            Token::Repeat { rank, .. } => {
                (state(8, 11), [[a, b, c, d], [b, a, c, d], [c, a, b, d], [d, a, b, c]][usize::from(rank)])
            }
            Token::Match { distance, .. } => (state(7, 10), [distance, a, b, c]),
        };
        Self { state, distances }
    }
}

// Where each group of probabilities starts.
const IS_MATCH: usize = 0;
const IS_LONG: usize = IS_MATCH + 48;
const RANKS: usize = IS_LONG + 48;
const SLOTS: usize = RANKS + 48;
const NEAR: usize = SLOTS + 4 * 64;
const ALIGN: usize = NEAR + 128;
const LENGTHS: usize = ALIGN + 16;
const LENGTHS_SIZE: usize = 2 + 64 + 256;
const LITERALS: usize = LENGTHS + 2 * LENGTHS_SIZE;
const ALL: usize = (LITERALS + 8 * 0x300).next_power_of_two();

/// Takes binary choices, each with the number of its probability.
pub(super) trait Choices: FnMut(usize, bool) {}

impl<T: FnMut(usize, bool)> Choices for T {}

#[inline(always)]
fn tree(start: usize, bits: u32, value: usize, choose: &mut impl Choices) {
    for place in (0..bits).rev() {
        choose(start + ((value | 1 << bits) >> (place + 1)), value >> place & 1 == 1);
    }
}

fn reversed_tree(start: usize, bits: u32, value: usize, choose: &mut impl Choices) {
    tree(start, bits, value.reverse_bits() >> (usize::BITS - bits), choose);
}

/// The choices that say which kind of token comes at `at`, and for a literal its value.
#[inline(always)]
fn head(token: Token, context: Context, text: &[u8], at: usize, choose: &mut impl Choices) {
    let state = 4 * usize::from(context.state);
    choose(IS_MATCH + state + at % 4, token != Token::Literal);
    match token {
        Token::Literal => {
            let start = LITERALS + 0x300 * at.checked_sub(1).map_or(0, |last| usize::from(text[last] >> 5));
            let byte = usize::from(text[at]) | 0x100;
            let mut agrees = !context.follows_literal();
            let expected = if agrees { usize::from(text[at - context.distances[0] as usize]) } else { 0 };
            for place in (0..8).rev() {
                let (bit, expected) = (byte >> place & 1, expected >> place & 1);
                choose(start + usize::from(agrees) * (0x100 << expected) + (byte >> (place + 1)), bit == 1);
                agrees &= bit == expected;
            }
        }
        Token::Match { .. } => choose(RANKS + state, false),
        Token::Repeat { rank, len } => {
            let rank = usize::from(rank);
            (0..=(rank + 1).min(3)).for_each(|step| choose(RANKS + state + step, step <= rank));
            if rank == 0 {
                choose(IS_LONG + state + at % 4, len > 1);
            }
        }
    }
}

fn length(is_repeat: bool, position: usize, len: usize, choose: &mut impl Choices) {
    let start = LENGTHS + usize::from(is_repeat) * LENGTHS_SIZE;
    choose(start, len >= 10);
    if len >= 10 {
        choose(start + 1, len >= 18);
    }
    match len {
        ..18 => tree(start + 2 + 16 * position + ((len - 2) & 8), 3, (len - 2) % 8, choose),
        _ => tree(start + 66, 8, len - 18, choose),
    }
}

/// The slot of a distance less one, and how many bits follow it.
#[inline(always)]
fn slot(far: usize) -> (usize, u32) {
    let bits = (far | 2).ilog2() - 1;
    (2 * bits as usize + (far >> bits), bits)
}

#[inline(always)]
fn length_class(len: usize) -> usize {
    (len - 2).min(3)
}

/// The bits after the slot of a distance less one that is under 128.
fn near(far: usize, choose: &mut impl Choices) {
    if let (slot, bits @ 1..) = slot(far) {
        reversed_tree(NEAR + (far >> bits << bits) - slot, bits, far % (1 << bits), choose);
    }
}

/// In sixteenths of a bit, for each sixteen values of a probability. xz rounds them this way.
const PRICES: [u8; 128] = {
    let mut prices = [0; 128];
    let mut slot = 0;
    while slot < 128 {
        let (mut power, mut logarithm, mut round) = (16 * slot as u32 + 8, 0, 0);
        while round < 4 {
            let excess = ((power * power).ilog2() + 1).saturating_sub(16);
            (power, logarithm, round) = ((power * power) >> excess, 2 * logarithm + excess, round + 1);
        }
        prices[slot] = (161 - logarithm) as u8;
        slot += 1;
    }
    prices
};

/// Where a token's bits go.
pub(super) trait Output {
    fn bit(&mut self, probability: &mut u16, bit: bool);
    fn even_bits(&mut self, value: usize, count: u32);
}

/// The prices of lengths and distances are refreshed only now and then, on xz's schedule, since they decide its choices.
pub(super) struct Model {
    probabilities: [u16; ALL],
    pub context: Context,
    nice: usize,
    length_prices: [[[u32; 274]; 4]; 2],
    lengths_left: [[usize; 4]; 2],
    slot_prices: [[u32; 64]; 4],
    near_prices: [u32; 128],
    align_prices: [u32; 16],
    matches: usize,
    far_matches: usize,
}

/// The price of the choices that `$describe` gives to `$choose`.
macro_rules! price {
    ($model:expr, |$choose:ident| $describe:expr) => {{
        let mut sum = 0;
        let $choose = &mut |number: usize, bit: bool| {
            let probability = $model.probabilities[number % ALL] ^ (2047 * u16::from(bit));
            sum += u32::from(PRICES[usize::from(probability >> 4) % 128]);
        };
        $describe;
        sum
    }};
}

impl Model {
    pub(super) fn new(nice: usize) -> Self {
        let mut model = Self {
            probabilities: [1024; ALL],
            context: Context::START,
            nice,
            length_prices: [[[0; 274]; 4]; 2],
            lengths_left: [[0; 4]; 2],
            slot_prices: [[0; 64]; 4],
            near_prices: [0; 128],
            align_prices: [0; 16],
            matches: 128,
            far_matches: 16,
        };
        (0..8).for_each(|table| model.refresh_lengths(table >= 4, table % 4));
        model
    }

    fn refresh_lengths(&mut self, is_repeat: bool, position: usize) {
        self.lengths_left[usize::from(is_repeat)][position] = self.nice - 1;
        for len in 2..=self.nice {
            let price = price!(self, |choose| length(is_repeat, position, len, choose));
            self.length_prices[usize::from(is_repeat)][position][len] = price;
        }
    }

    pub(super) fn refresh_distances(&mut self) {
        if self.matches >= 128 {
            self.matches = 0;
            for (class, slot) in (0..4).flat_map(|class| (0..64).map(move |slot| (class, slot))) {
                let even = if slot >= 14 { 16 * (slot as u32 / 2 - 5) } else { 0 };
                self.slot_prices[class][slot] =
                    even + price!(self, |choose| tree(SLOTS + 64 * class, 6, slot, choose));
            }
            self.near_prices = std::array::from_fn(|far| price!(self, |choose| near(far, choose)));
        }
        if self.far_matches >= 16 {
            self.far_matches = 0;
            self.align_prices =
                std::array::from_fn(|low| price!(self, |choose| reversed_tree(ALIGN, 4, low, choose)));
        }
    }

    /// All of a literal's price, and of any other token's what does not depend on its length or distance.
    #[inline(always)]
    pub(super) fn head_price(&self, token: Token, context: Context, text: &[u8], at: usize) -> u32 {
        price!(self, |choose| head(token, context, text, at, choose))
    }

    /// The rest of the price of a token that is longer than one.
    #[inline(always)]
    pub(super) fn tail_price(&self, token: Token, at: usize) -> u32 {
        let len = token.len();
        let Token::Match { distance, .. } = token else { return self.length_prices[1][at % 4][len] };
        let far = distance as usize - 1;
        let low = self.near_prices.get(far).unwrap_or(&self.align_prices[far % 16]);
        self.length_prices[0][at % 4][len] + self.slot_prices[length_class(len)][slot(far).0] + low
    }

    pub(super) fn write(&mut self, token: Token, text: &[u8], at: usize, out: &mut impl Output) {
        let (context, len) = (self.context, token.len());
        self.context = context.after(token);
        let is_repeat = matches!(token, Token::Repeat { .. });
        let choose = &mut |number: usize, bit| out.bit(&mut self.probabilities[number], bit);
        head(token, context, text, at, choose);
        if len == 1 {
            return;
        }
        let mut far_bits = None;
        // xz queues a token's bits, so a refresh that the token sets off does not see them yet.
        let left = &mut self.lengths_left[usize::from(is_repeat)][at % 4];
        *left -= 1;
        if *left == 0 {
            self.refresh_lengths(is_repeat, at % 4);
        }
        let choose = &mut |number: usize, bit| out.bit(&mut self.probabilities[number], bit);
        length(is_repeat, at % 4, len, choose);
        if let Token::Match { distance, .. } = token {
            let far = distance as usize - 1;
            let (slot, bits) = slot(far);
            tree(SLOTS + 64 * length_class(len), 6, slot, choose);
            if far < 128 {
                near(far, choose);
            } else {
                far_bits = Some((far, bits));
            }
            self.matches += 1;
        }
        if let Some((far, bits)) = far_bits {
            out.even_bits(far >> 4, bits - 4);
            reversed_tree(ALIGN, 4, far % 16, &mut |number: usize, bit| {
                out.bit(&mut self.probabilities[number], bit)
            });
            self.far_matches += 1;
        }
    }
}
