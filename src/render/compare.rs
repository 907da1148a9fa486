//! The proof: with its images moved, a chart must render the mirror's names for them, and nothing else may differ.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::rendering::{Field, Rendering, words};
use crate::{
    oci::ImageRef,
    release::overrides::name_part,
    text::values::{self, Step},
};

/// How the rendering with the moved values differs from the one without.
#[derive(Default)]
pub(super) struct Comparison {
    /// The images that have not moved.
    pub upstream: BTreeSet<ImageRef>,
    /// Those that became something else than their name at the mirror.
    pub garbled: BTreeSet<ImageRef>,
    /// The fields that differ for no reason, each with the words that it gained.
    pub fields: BTreeMap<Field, Vec<String>>,
}

impl Comparison {
    /// `is_at_mirror` tells whether the second name is the mirror's for the first image.
    pub(super) fn of(
        before: &Rendering,
        after: &Rendering,
        is_at_mirror: impl Fn(&ImageRef, &ImageRef) -> bool,
    ) -> Self {
        let mut comparison = Self::default();
        let mut moves = Moves::of_values(before, after);
        for (spot, old) in &before.images {
            let Some(new) = after.images.get(spot) else {
                comparison.garbled.insert(old.image.clone());
                continue;
            };
            if is_at_mirror(&old.image, &new.image) {
                moves.old.insert(name_part(&old.written).to_owned());
                moves.new.insert(name_part(&new.written).to_owned());
            } else if new.image == old.image {
                comparison.upstream.insert(old.image.clone());
            } else {
                comparison.garbled.insert(old.image.clone());
            }
        }
        for (field, changes) in changed_words(before, after) {
            // A name that a value of an image's also happens to give must stay.
            let last = field.1.rsplit('.').next().unwrap_or_default();
            let is_identity = field.1.contains("abels.")
                || field.1.contains(".selector.")
                || matches!(last, "name" | "namespace" | "serviceAccountName") && !field.1.contains(".from.");
            let is_explained = |(word, gained): &(&str, bool)| {
                is_checksum(word, &changes) || !is_identity && moves.explain(word, *gained)
            };
            if !changes.iter().all(is_explained) {
                let gained = changes.iter().filter(|(_, gained)| *gained).map(|(word, _)| (*word).to_owned());
                comparison.fields.insert(field.clone(), gained.collect());
            }
        }
        comparison
    }

    /// Forgets the fields that differ between two renderings of one input, such as generated certificates.
    pub(super) fn discount(&mut self, before: &Rendering, again: &Rendering) {
        for (field, _) in changed_words(before, again) {
            self.fields.remove(field);
        }
    }

    /// It quotes no value.
    pub(super) fn fault(&self) -> Option<String> {
        if let Some(image) = self.garbled.first() {
            return Some(format!("{image} comes out under a name that the mirror does not have"));
        }
        let (template, path) = self.fields.keys().next()?;
        Some(format!("more than images changes, such as {} in {template}", path.trim_start_matches('.')))
    }
}

/// For each field that differs, the words that it gained (`true`) and lost.
fn changed_words<'a>(before: &'a Rendering, after: &'a Rendering) -> Vec<(&'a Field, Vec<(&'a str, bool)>)> {
    let mut changed = Vec::new();
    for field in
        before.words.keys().chain(after.words.keys().filter(|field| !before.words.contains_key(*field)))
    {
        let (old, new) = (before.words.get(field), after.words.get(field));
        if old == new {
            continue;
        }
        let mut balance = BTreeMap::<&str, i32>::new();
        for (counts, sign) in [(old, -1), (new, 1)] {
            for (word, count) in counts.into_iter().flatten() {
                *balance.entry(word).or_default() += sign * count;
            }
        }
        let words: Vec<_> = balance
            .into_iter()
            .filter(|(_, count)| *count != 0)
            .map(|(word, count)| (word, count > 0))
            .collect();
        if !words.is_empty() {
            changed.push((field, words));
        }
    }
    changed
}

/// Whether the word ends in a hash, and has only changed places with another that is the same but for its hash.
fn is_checksum(word: &str, changes: &[(&str, bool)]) -> bool {
    const SHORTEST: usize = 5;
    let stem = |word: &str| word.trim_end_matches(|c: char| c.is_ascii_hexdigit()).to_owned();
    let own = stem(word);
    let is_twin = |other: &str| other != word && other.len().abs_diff(word.len()) <= 1 && stem(other) == own;
    word.len() >= own.len() + SHORTEST && changes.iter().any(|(other, _)| is_twin(other))
}

/// The words that the moves take away and bring. Many charts repeat their values in a ConfigMap.
#[derive(Default)]
struct Moves {
    old: BTreeSet<String>,
    new: BTreeSet<String>,
    /// The keys of the values that were not set before.
    keys: BTreeSet<String>,
}

impl Moves {
    fn of_values(before: &Rendering, after: &Rendering) -> Self {
        let mut moves = Self::default();
        let spelled = |value: &Json| {
            words(value.as_str().map_or(&value.to_string(), |text| text))
                .map(str::to_owned)
                .collect::<BTreeSet<_>>()
        };
        values::each_scalar(&after.given_values, &mut |path, new| {
            let old = values::get(&before.values, path).unwrap_or(&Json::Null);
            if old != new {
                let (old_words, new_words) = (spelled(old), spelled(new));
                moves.old.extend(&old_words - &new_words);
                moves.new.extend(&new_words - &old_words);
                if values::get(&before.given_values, path).is_none_or(|old| old.is_null() || old == "") {
                    moves.keys.extend(path.iter().map(Step::key).map(str::to_owned));
                }
            }
        });
        moves
    }

    fn explain(&self, word: &str, gained: bool) -> bool {
        let parts = if gained { &self.new } else { &self.old };
        parts.iter().any(|part| word.contains(part)) || gained && self.keys.contains(word)
    }
}
