//! The finder for Go's level 1, up to Go 1.26: one table of the last position seen with each hash, the
//! first match taken, and longer strides the longer nothing matches.

use super::{BATCH, BIAS, LONGEST, Match, Run, WINDOW, batches, common, four, table};

/// No match starts this near the end of a batch.
const MARGIN: usize = 15;

pub(crate) fn guess(run: &Run, out: &mut Vec<Match>) {
    let (mut seen, start) = (table(), run.cuts[0]);
    for batch in batches(start % BATCH..start) {
        parse(&mut seen, &run.text[..batch.end], batch.start, &mut Vec::new());
    }
    for batch in run.between_flushes().flat_map(batches) {
        parse(&mut seen, &run.text[..batch.end], batch.start, out);
    }
}

fn parse(seen: &mut [u32; 1 << 14], text: &[u8], mut at: usize, out: &mut Vec<Match>) {
    // Notes a position, and gives the distance to the one that it displaces if the two match.
    let mut visit = |at: usize| {
        let word = four(text, at);
        let slot = &mut seen[(word.wrapping_mul(0x1e35_a7bd) >> 18) as usize];
        let distance = at + BIAS - std::mem::replace(slot, (at + BIAS) as u32) as usize;
        (distance <= WINDOW && four(text, at - distance) == word).then_some(distance)
    };
    let limit = text.len().saturating_sub(MARGIN);
    let mut skip = 32;
    while at + skip / 32 <= limit {
        let mut candidate = visit(at);
        if candidate.is_none() {
            at += skip / 32;
            skip += skip / 32;
            continue;
        }
        while let Some(distance) = candidate {
            let length = common(text, at, distance, LONGEST);
            out.push(Match::new(at, length, distance));
            at += length;
            if at >= limit {
                return;
            }
            visit(at - 1);
            candidate = visit(at);
        }
        at += 1;
        skip = 32;
    }
}
