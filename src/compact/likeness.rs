//! Tells which pieces resemble each other, whatever their names, from samples that their content picks.

use std::collections::BTreeMap;

/// A smaller piece has too few samples.
pub(crate) const SMALLEST: u64 = 16 << 10;
/// A sample that more pieces share says little, so only so many are counted.
const HOLDERS: usize = 16;

/// The hashes of about one place in 2,048, ascending and distinct.
#[derive(Default)]
pub(crate) struct Sketch(Vec<u32>);

impl Sketch {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8]| u64::from_le_bytes(*bytes.first_chunk().expect("eight bytes"));
        let hash = |word: u64| (word ^ 0x5851_f42d_4c95_7f2d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut samples = Vec::new();
        for window in bytes.windows(16) {
            let first = hash(word(window));
            if first >> 53 == 0 {
                samples.push((hash(first.rotate_left(32) ^ word(&window[8..])) >> 32) as u32);
                // Content that repeats could otherwise give a sample for every byte.
                if samples.len() > bytes.len() / 256 {
                    break;
                }
            }
        }
        samples.sort_unstable();
        samples.dedup();
        samples.shrink_to_fit();
        Self(samples)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().copied().filter(|sample| other.0.binary_search(sample).is_err()).collect())
    }
}

/// Finds numbered pieces by their samples.
#[derive(Default)]
pub(crate) struct Sketches(Vec<(u32, u32)>);

impl Sketches {
    pub(crate) fn extend<'a>(&mut self, sketches: impl IntoIterator<Item = (u32, &'a Sketch)>) {
        for (number, sketch) in sketches {
            self.0.extend(sketch.0.iter().map(|sample| (*sample, number)));
        }
        self.0.sort_unstable();
    }

    /// How many of its samples `sketch` shares with each piece that has any.
    pub(crate) fn shared(&self, sketch: &Sketch) -> BTreeMap<u32, usize> {
        let mut shared = BTreeMap::new();
        for sample in &sketch.0 {
            let holders = &self.0[self.0.partition_point(|(held, _)| held < sample)..];
            for (_, number) in holders.iter().take(HOLDERS).take_while(|(held, _)| held == sample) {
                *shared.entry(*number).or_default() += 1;
            }
        }
        shared
    }
}
