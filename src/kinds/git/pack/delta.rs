//! Git's deltas: instructions that build an object by copying from a base and inserting new bytes.

use super::{MEMORY_LIMIT, push_size, take_size};

/// The bytes that are hashed to find a match, and so the shortest match.
const WORD: usize = 8;
const LONGEST_COPY: usize = 0x10000;
const LONGEST_INSERT: usize = 0x7f;

/// The most bytes that the two sizes at the start of a delta take.
pub(crate) const LONGEST_SIZES: usize = 16;

/// The size of the object that a delta builds, from the delta's first bytes.
pub(crate) fn built_size(mut start: &[u8]) -> Option<u64> {
    take_size(&mut start)?;
    take_size(&mut start)
}

/// `None` when the delta is malformed, or is for another base.
pub(crate) fn apply(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let (base_size, size) = (take_size(&mut delta)?, take_size(&mut delta)?);
    if base_size != base.len() as u64 || size > MEMORY_LIMIT {
        return None;
    }
    let size = size as usize;
    let mut out = Vec::with_capacity(size);
    while let Some(&code) = delta.split_off_first() {
        let piece = if code & 0x80 == 0 {
            delta.split_off(..usize::from(code)).filter(|_| code != 0)?
        } else {
            let mut fields = 0;
            for byte in (0..7).filter(|byte| code >> byte & 1 == 1) {
                fields |= u64::from(*delta.split_off_first()?) << (8 * byte);
            }
            let (start, length) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(start..)?.get(..if length == 0 { LONGEST_COPY } else { length })?
        };
        if piece.len() > size - out.len() {
            return None;
        }
        out.extend_from_slice(piece);
    }
    (out.len() == size).then_some(out)
}

/// Keeps its buffers from one delta to the next.
#[derive(Default)]
pub(crate) struct Differ {
    table: Vec<u32>,
    out: Vec<u8>,
}

impl Differ {
    /// Most changes touch a small part of a file, so only what lies between the common ends is searched.
    pub(crate) fn diff(&mut self, base: &[u8], target: &[u8]) -> &[u8] {
        self.out.clear();
        push_size(&mut self.out, base.len() as u64);
        push_size(&mut self.out, target.len() as u64);
        let worthwhile = |length| if length < WORD / 2 { 0 } else { length };
        let head = worthwhile(common_prefix(base, target));
        let tail = worthwhile(common_suffix(&base[head..], &target[head..]));
        self.copy(0, head);
        self.search(base, head..base.len() - tail, &target[head..target.len() - tail]);
        self.copy(base.len() - tail, tail);
        &self.out
    }

    fn search(&mut self, base: &[u8], changed: std::ops::Range<usize>, target: &[u8]) {
        if target.len() < WORD || changed.len() < WORD {
            return self.insert(target);
        }
        let step = (changed.len() >> 12).clamp(WORD / 2, 2 * WORD);
        let bits = (2 * changed.len() / step).ilog2() + 1;
        let word = |bytes: &[u8], at: usize| u64::from_le_bytes(bytes[at..at + WORD].try_into().unwrap());
        let slot = |word: u64| (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize;
        self.table.clear();
        self.table.resize(1 << bits, 0);
        for at in (changed.start..changed.end + 1 - WORD).step_by(step).rev() {
            self.table[slot(word(base, at))] = at as u32;
        }
        let (mut done, mut at, mut resume) = (0, 0, changed.start);
        while at + WORD <= target.len() {
            // Text repeats itself, so the table may know a worse place than the one where the last copy ended.
            let sought = word(target, at);
            let best = [resume + (at - done), self.table[slot(sought)] as usize]
                .into_iter()
                .filter(|&from| from + WORD <= base.len() && word(base, from) == sought)
                .map(|from| (common_prefix(&base[from..], &target[at..]), from))
                .max();
            let Some((ahead, from)) = best else {
                // Unrelated content is crossed in ever longer strides.
                at += 1 + ((at - done) >> 10 << 1);
                continue;
            };
            let behind = common_suffix(&base[..from], &target[done..at]);
            if ahead + behind < 2 * WORD {
                at += 1;
                continue;
            }
            self.insert(&target[done..at - behind]);
            self.copy(from - behind, behind + ahead);
            (done, at, resume) = (at + ahead, at + ahead, from + ahead);
        }
        self.insert(&target[done..]);
    }

    fn insert(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(LONGEST_INSERT) {
            self.out.push(piece.len() as u8);
            self.out.extend_from_slice(piece);
        }
    }

    fn copy(&mut self, start: usize, length: usize) {
        for from in (start..start + length).step_by(LONGEST_COPY) {
            let length = (start + length - from).min(LONGEST_COPY) % LONGEST_COPY;
            let code = self.out.len();
            self.out.push(0x80);
            for (place, byte) in (from as u64 | (length as u64) << 32).to_le_bytes().into_iter().enumerate() {
                if byte != 0 {
                    self.out[code] |= 1 << place;
                    self.out.push(byte);
                }
            }
        }
    }
}

/// Whole blocks are compared first, which the compiler does with vector instructions.
const BLOCK: usize = 32;

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<BLOCK>().0.iter().zip(b.as_chunks::<BLOCK>().0);
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_rchunks::<BLOCK>().1.iter().rev().zip(b.as_rchunks::<BLOCK>().1.iter().rev());
    let same = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    let bytes = a.iter().rev().skip(same).zip(b.iter().rev().skip(same));
    same + bytes.take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_delta_rebuilds_its_target(
            pieces in vec(vec(0..4u8, 0..90), 6),
            from in vec(0..6usize, 0..12),
            to in vec(0..6usize, 0..12),
        ) {
            let join = |order: &[usize]| order.iter().flat_map(|&n| pieces[n].clone()).collect::<Vec<_>>();
            let (base, target) = (join(&from), join(&to));
            prop_assert_eq!(apply(&base, Differ::default().diff(&base, &target)), Some(target));
        }

        #[test]
        fn any_instructions_give_the_stated_size_or_nothing(size in 0..40u8, code in vec(any::<u8>(), 0..12)) {
            let built = apply(&[7; 100], &[&[100, size], &code[..]].concat());
            prop_assert!(built.is_none_or(|built| built.len() == usize::from(size)));
        }
    }

    #[test]
    fn scattered_edits_to_a_long_file_make_a_short_delta() {
        let base: Vec<u8> = (0..60_000).flat_map(|n| format!("line {n}\n").into_bytes()).collect();
        let mut target = base.clone();
        for at in [500_000, 2 * LONGEST_COPY, 40] {
            target.insert(at, b'!');
        }
        let delta = Differ::default().diff(&base, &target).to_vec();
        assert!(delta.len() < 200, "{}", delta.len());
        assert_eq!(apply(&base, &delta), Some(target));
    }
}
