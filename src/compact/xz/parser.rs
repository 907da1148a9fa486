//! Chooses tokens as xz's normal mode does: the cheapest path through the next stretch of text, at present prices.
//!
//! Ties decide the bytes, so the order in which paths are offered matters as much as their prices.

use super::{
    matches::Matches,
    model::{Context, Model, Token},
    search::{Found, Search},
};
use crate::compact::finder::common;

/// A path covers less text than this.
const HORIZON: usize = 4096;
const LONGEST: usize = 273;

const SAME_BYTE: Token = Token::Repeat { rank: 0, len: 1 };

/// The cheapest known way to a place: a token from an earlier one, then perhaps a literal and a repeat.
#[derive(Clone, Copy)]
struct Arrival {
    price: u32,
    from: u16,
    first: Token,
    /// The length of that repeat, or zero. If `first` is a literal, it is the only one.
    resumed: u16,
}

impl Arrival {
    const NONE: Self = Self { price: u32::MAX, from: 0, first: Token::Literal, resumed: 0 };

    #[inline(always)]
    fn tokens(self) -> impl DoubleEndedIterator<Item = Token> {
        let tokens = [self.first, Token::Literal, Token::Repeat { rank: 0, len: self.resumed }];
        let used = match self.resumed {
            0 => 0..1,
            _ => usize::from(self.first == Token::Literal)..3,
        };
        used.map(move |number| tokens[number])
    }
}

pub(super) struct Parser<'a> {
    text: &'a [u8],
    nice: usize,
    matches: Matches<'a>,
    /// Where the present stretch starts, and for each place in it the way there and the context that this leaves.
    start: usize,
    arrivals: Vec<Arrival>,
    contexts: Vec<Context>,
    /// The chosen tokens that are still to come, last first.
    chosen: Vec<Token>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a [u8], search: Search) -> Self {
        Self {
            text,
            nice: search.nice,
            matches: Matches::new(text, search),
            start: 0,
            arrivals: Vec::new(),
            contexts: Vec::new(),
            chosen: Vec::new(),
        }
    }

    /// Forgets what was chosen ahead, and says where the next token will start.
    pub(super) fn restart(&mut self) -> usize {
        self.chosen.clear();
        self.matches.next
    }

    /// The token at `at`, which is where the last one ended.
    pub(super) fn next(&mut self, at: usize, model: &mut Model) -> Token {
        if let Some(token) = self.chosen.pop() {
            return token;
        }
        if at == 0 {
            self.matches.skip_to(1);
            return Token::Literal;
        }
        if self.matches.next == at {
            model.refresh_distances();
            self.matches.enter();
        }
        if let Some(token) = self.obvious(at, model.context) {
            self.matches.skip_to(at + token.len());
            return token;
        }
        self.choose(at, model);
        self.chosen.pop().expect("a path has a token")
    }

    fn nice_match(&self) -> Option<Found> {
        self.matches.found.last().copied().filter(|found| found.len == self.nice)
    }

    /// The token that needs no weighing: a long one, or the last byte.
    fn obvious(&self, at: usize, context: Context) -> Option<Token> {
        if at + 1 == self.text.len() {
            return Some(Token::Literal);
        }
        let len = |distance: usize| common(self.text, at, distance, LONGEST) as u16;
        let repeats = (0..4)
            .rev()
            .map(|rank| Token::Repeat { rank, len: len(context.distances[usize::from(rank)] as usize) });
        let repeat = repeats.max_by_key(|token| token.len()).filter(|token| token.len() >= self.nice);
        let found = |Found { distance, .. }| Token::Match { distance: distance as u32, len: len(distance) };
        repeat.or_else(|| self.nice_match().map(found))
    }

    fn choose(&mut self, start: usize, model: &Model) {
        self.start = start;
        self.arrivals.clear();
        self.arrivals.push(Arrival { price: 0, ..Arrival::NONE });
        self.contexts.clear();
        self.contexts.push(model.context);
        self.leave(0, model);
        let mut place = 1;
        while place + 1 < self.arrivals.len() {
            self.matches.enter();
            if self.nice_match().is_some() {
                break;
            }
            let arrival = self.arrivals[place];
            self.contexts
                .push(arrival.tokens().fold(self.contexts[usize::from(arrival.from)], Context::after));
            self.leave(place, model);
            place += 1;
        }
        while place > 0 {
            self.chosen.extend(self.arrivals[place].tokens().rev());
            place = self.arrivals[place].from.into();
        }
    }

    /// Says whether the way was the cheapest so far.
    #[inline(always)]
    fn offer(&mut self, end: usize, arrival: Arrival) -> bool {
        if end >= self.arrivals.len() {
            self.arrivals.resize(end + 1, Arrival::NONE);
        }
        let is_cheaper = arrival.price < self.arrivals[end].price;
        if is_cheaper {
            self.arrivals[end] = arrival;
        }
        is_cheaper
    }

    /// Offers every way on from `place`.
    fn leave(&mut self, place: usize, model: &Model) {
        let (text, at, context) = (self.text, self.start + place, self.contexts[place]);
        let so_far = self.arrivals[place].price;
        let head = |token| so_far + model.head_price(token, context, text, at);
        let way = |first, price| Arrival { price, from: place as u16, first, resumed: 0 };

        let literal = way(Token::Literal, head(Token::Literal));
        let is_literal_best = self.offer(place + 1, literal);
        let is_same_byte = text[at] == text[at - context.distances[0] as usize];
        let rival = self.arrivals[place + 1];
        if is_same_byte && rival.resumed == 0 && !matches!(rival.first, Token::Repeat { rank: 0, .. }) {
            let price = head(SAME_BYTE);
            if price < rival.price || (price == rival.price && place > 0) {
                self.arrivals[place + 1] = way(SAME_BYTE, price);
            }
        }
        let room = (text.len() - at).min(HORIZON - 1 - place);
        if room < 2 {
            return;
        }
        if !is_literal_best && !is_same_byte {
            self.resume(literal, room, model);
        }

        let (longest, mut shortest) = (room.min(self.nice), 2);
        for (rank, distance) in (0..).zip(context.distances) {
            let full = common(text, at, distance as usize, longest);
            if full < 2 {
                continue;
            }
            let (head, mut last) = (head(Token::Repeat { rank, len: 2 }), Arrival::NONE);
            for len in 2..=full {
                let token = Token::Repeat { rank, len: len as u16 };
                last = way(token, head + model.tail_price(token, at));
                self.offer(place + len, last);
            }
            self.resume(last, room, model);
            if rank == 0 {
                shortest = full + 1;
            }
        }
        let head = head(Token::Match { distance: 1, len: 2 });
        for number in 0..self.matches.found.len() {
            let Found { len: full, distance } = self.matches.found[number];
            let mut last = None;
            for len in shortest..=full.min(longest) {
                let token = Token::Match { distance: distance as u32, len: len as u16 };
                self.offer(place + len, *last.insert(way(token, head + model.tail_price(token, at))));
            }
            shortest = shortest.max(full.min(longest) + 1);
            if let Some(last) = last {
                self.resume(last, room, model);
            }
        }
    }

    /// Offers `way` again, followed by one differing byte and more text at the same distance.
    #[inline(always)]
    fn resume(&mut self, way: Arrival, room: usize, model: &Model) {
        let (text, place) = (self.text, usize::from(way.from));
        let skipped = if way.first == Token::Literal { 1 } else { way.first.len() + 1 };
        if place == 0 || skipped + 2 > room {
            return;
        }
        let (at, mut context, mut price) =
            (self.start + place + skipped, self.contexts[place].after(way.first), way.price);
        let len = common(text, at, context.distances[0] as usize, self.nice.min(room - skipped));
        if len < 2 {
            return;
        }
        if way.first != Token::Literal {
            price += model.head_price(Token::Literal, context, text, at - 1);
            context = context.after(Token::Literal);
        }
        let repeat = Token::Repeat { rank: 0, len: len as u16 };
        price += model.head_price(repeat, context, text, at) + model.tail_price(repeat, at);
        self.offer(place + skipped + len, Arrival { price, resumed: len as u16, ..way });
    }
}
