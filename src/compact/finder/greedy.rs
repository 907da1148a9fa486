//! The finder for level 1 of zlib and GNU gzip: short hash chains, no lazy matching, and positions inside
//! all but the shortest matches left out of the chains.

use super::{
    BIAS, LONGEST, Match, Run, WINDOW, bytes_at,
    chain::{ZLIB_WINDOW, zlib_hash},
    common, table,
};

const TRIES: usize = 4;
/// A match this long ends the search.
const NICE: usize = 8;
/// The longest match whose positions all join their chains.
const CHAINED: usize = 4;

pub(crate) fn guess(run: &Run, out: &mut Vec<Match>) {
    let (mut heads, mut earlier) = (table::<u32, { 1 << 15 }>(), table::<u32, WINDOW>());
    let (mut at, mut chained) = (0, 0);
    // The first stretch is the history, which is parsed only to bring the chains into step.
    for &end in run.cuts {
        let text = &run.text[..end];
        while at + 3 <= end {
            for position in chained..=at {
                let head = &mut heads[zlib_hash(bytes_at(text, position))];
                earlier[position % WINDOW] = std::mem::replace(head, (position + BIAS) as u32);
            }
            let (mut best, mut distance) = (Match::new(at, 1, 0), 0);
            for tried in 0..TRIES {
                distance = at + BIAS - earlier[(at - distance) % WINDOW] as usize;
                // The encoder takes position zero for an empty slot, and lets its first try reach one further.
                let reach = (ZLIB_WINDOW + usize::from(tried == 0)).min(at.saturating_sub(1));
                if distance > reach || usize::from(best.length) >= NICE {
                    break;
                }
                let length = common(text, at, distance, LONGEST);
                if length > usize::from(best.length.max(2)) {
                    best = Match::new(at, length, distance);
                }
            }
            if best.distance > 0 && at >= run.cuts[0] {
                out.push(best);
            }
            chained = if usize::from(best.length) > CHAINED { best.end() } else { at + 1 };
            at = best.end();
        }
        at = end;
    }
}
