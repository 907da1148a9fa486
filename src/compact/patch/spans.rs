//! Codes a patch's list of spans. This model is part of the format.

use super::{
    coder::{Chance, Coder, Numbers, tree},
    matcher::Span,
};

/// Codes each span as the gap before it, its length, and its alignment as a step from a recent one.
#[derive(Default)]
pub(super) struct SpanModel {
    end: usize,
    shifts: [u32; 8],
    choices: [[Chance; 8]; 2],
    gaps: Numbers,
    steps: [Numbers; 3],
    lengths: [Numbers; 2],
}

impl SpanModel {
    pub(super) fn code(&mut self, coder: &mut impl Coder, span: Span) -> Span {
        let gap = self.gaps.code(coder, span.to.wrapping_sub(self.end) as u32);
        let to = self.end + gap as usize;
        let shift = span.from.wrapping_sub(to) as u32;
        let distance = |rank: &usize| (shift.wrapping_sub(self.shifts[*rank]) as i32).unsigned_abs();
        let nearest = (0..8).min_by_key(distance).filter(|rank| distance(rank) < 1 << 16).unwrap_or(0);
        let rank = tree(coder, &mut self.choices[usize::from(gap == 0)], 3, nearest as u32) as usize;
        let steps = &mut self.steps[if rank > 0 { 2 } else { usize::from(gap == 0) }];
        let step = steps.code_signed(coder, shift.wrapping_sub(self.shifts[rank]));
        let shift = self.shifts[rank].wrapping_add(step);
        let is_far = (step as i32).unsigned_abs() >= 1024;
        self.shifts.copy_within(..if is_far { 7 } else { rank }, 1);
        self.shifts[0] = shift;
        let len = self.lengths[usize::from(is_far)].code(coder, span.len as u32) as usize;
        self.end = to + len;
        Span { to, from: (to as u32).wrapping_add(shift) as usize, len }
    }
}
