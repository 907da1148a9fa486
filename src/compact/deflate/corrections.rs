//! The difference between the matches that a finder guessed and those that the encoder chose.
//!
//! It is a list of edits: keep so many guesses, drop so many, then add these matches.

use crate::{
    compact::{
        finder::{LONGEST, Match, WINDOW},
        wire::{at_most, malformed, put},
    },
    error::Result,
};

pub fn between(mut guessed: &[Match], mut actual: &[Match]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut end = 0;
    while !(guessed.is_empty() && actual.is_empty()) {
        let kept = guessed.iter().zip(actual).take_while(|(guess, real)| guess == real).count();
        end = actual[..kept].last().map_or(end, Match::end);
        (guessed, actual) = (&guessed[kept..], &actual[kept..]);
        let (mut dropped, mut added) = (0, 0);
        loop {
            match (guessed.get(dropped), actual.get(added)) {
                (guess, real) if guess == real => break,
                (Some(guess), Some(real)) if guess.start() <= real.start() => dropped += 1,
                (_, Some(_)) => added += 1,
                (_, None) => dropped += 1,
            }
        }
        for count in [kept, dropped, added] {
            put(&mut out, count as u64);
        }
        for real in &actual[..added] {
            put(&mut out, (real.start() - end) as u64);
            put(&mut out, u64::from(real.length) - 3);
            put(&mut out, u64::from(real.distance) - 1);
            end = real.end();
        }
        (guessed, actual) = (&guessed[dropped..], &actual[added..]);
    }
    out
}

/// The matches in a text of `text_len` bytes.
pub fn apply(mut guessed: &[Match], mut edits: &[u8], text_len: usize) -> Result<Vec<Match>> {
    let edits = &mut edits;
    let mut actual = Vec::with_capacity(guessed.len());
    while !edits.is_empty() {
        let (kept, rest) = guessed.split_at(at_most(edits, guessed.len())?);
        actual.extend_from_slice(kept);
        guessed = &rest[at_most(edits, rest.len())?..];
        for _ in 0..at_most(edits, text_len)? {
            let start = actual.last().map_or(0, Match::end) + at_most(edits, text_len)?;
            let added = Match::new(start, at_most(edits, LONGEST - 3)? + 3, at_most(edits, WINDOW - 1)? + 1);
            if added.end() > text_len {
                return Err(malformed("a match runs past its text"));
            }
            actual.push(added);
        }
    }
    Ok(actual)
}
