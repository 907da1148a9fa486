//! The difference between the matches that a finder guessed and those that the encoder chose.
//!
//! It is a list of edits: keep so many guesses, drop so many, then add these matches. Any encoder mostly
//! takes a recent place with the same four bytes, and matches as far as it can. So an added match usually
//! needs no length, and a small count of such places in place of its distance.

use crate::{
    base::Result,
    compact::{
        finder::{LONGEST, Match, Recent, WINDOW, common},
        wire::{at_most, malformed, put},
    },
};

/// Numbers of one kind stay together, where they compress best.
pub(crate) type Columns<T> = [T; 4];

/// Decoding takes this many steps at most. A place further back is given by its distance.
const STEPS: usize = 1023;

pub(crate) fn between(text: &[u8], mut guessed: &[Match], mut actual: &[Match]) -> Columns<Vec<u8>> {
    let [mut counts, mut gaps, mut codes, mut spelled] = Columns::default();
    let (mut recent, mut end) = (Recent::new(text), 0);
    while !(guessed.is_empty() && actual.is_empty()) {
        let kept = guessed.iter().zip(actual).take_while(|(guess, real)| guess == real).count();
        end = actual[..kept].last().map_or(end, Match::end);
        (guessed, actual) = (&guessed[kept..], &actual[kept..]);
        let (dropped, added) = until_agreed(guessed, actual);
        for count in [kept, dropped, added] {
            put(&mut counts, count as u64);
        }
        for real in &actual[..added] {
            let (length, distance) = (usize::from(real.length), usize::from(real.distance));
            let full = common(text, real.start(), distance, LONGEST);
            let steps =
                (full >= 4).then(|| recent.steps(real.start(), distance)).filter(|steps| *steps <= STEPS);
            put(&mut gaps, (real.start() - end) as u64);
            put(&mut codes, 2 * steps.unwrap_or(0) as u64 + u64::from(length < full));
            if steps.is_none() {
                put(&mut spelled, distance as u64 - 1);
            }
            if length < full {
                put(&mut spelled, (full - length) as u64);
            }
            end = real.end();
        }
        (guessed, actual) = (&guessed[dropped..], &actual[added..]);
    }
    [counts, gaps, codes, spelled]
}

/// How many of each come before the next match that they share.
fn until_agreed(guessed: &[Match], actual: &[Match]) -> (usize, usize) {
    let (mut dropped, mut added) = (0, 0);
    loop {
        match (guessed.get(dropped), actual.get(added)) {
            (guess, real) if guess == real => return (dropped, added),
            (Some(guess), Some(real)) if guess.start() <= real.start() => dropped += 1,
            (_, Some(_)) => added += 1,
            (_, None) => dropped += 1,
        }
    }
}

pub(crate) fn apply(text: &[u8], mut guessed: &[Match], mut columns: Columns<&[u8]>) -> Result<Vec<Match>> {
    let [counts, gaps, codes, spelled] = &mut columns;
    let (mut recent, mut actual) = (Recent::new(text), Vec::with_capacity(guessed.len()));
    let misplaced = || malformed("a match does not fit its text");
    while !counts.is_empty() {
        let (kept, rest) = guessed.split_at(at_most(counts, guessed.len())?);
        if kept.first().zip(actual.last()).is_some_and(|(next, last): (_, &Match)| next.start() < last.end())
        {
            return Err(misplaced());
        }
        actual.extend_from_slice(kept);
        guessed = &rest[at_most(counts, rest.len())?..];
        for _ in 0..at_most(counts, text.len())? {
            let end = actual.last().map_or(0, Match::end);
            let start = end + at_most(gaps, text.len() - end)?;
            let code = at_most(codes, 2 * STEPS + 1)?;
            let distance = match code / 2 {
                0 => Some(at_most(spelled, WINDOW - 1)? + 1).filter(|distance| *distance <= start),
                steps => recent.distance(start, steps),
            };
            let distance = distance.ok_or_else(misplaced)?;
            let full = common(text, start, distance, LONGEST);
            let length = full - if code % 2 == 1 { at_most(spelled, full)? } else { 0 };
            if length < 3 {
                return Err(misplaced());
            }
            actual.push(Match::new(start, length, distance));
        }
    }
    Ok(actual)
}
