//! From the traces of a marked rendering to the fewest overrides that give each image its name at the mirror.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{
    marks::{Role, Trace},
    rendering::Seen,
};
use crate::{
    oci::ImageRef,
    release::overrides::{Override, Part, name_part},
    text::values::{self, ValuePath},
};

/// The overrides so far, each with the value that it gives.
type Chosen = BTreeMap<ValuePath, (String, Vec<Override>)>;

/// One place where an image is rendered.
pub(super) struct Goal<'a> {
    pub seen: &'a Seen,
    pub trace: &'a Trace,
    /// Its name at the mirror, with no tag.
    pub name: String,
    /// The length of the mirror's address at the start of that.
    pub address: usize,
}

/// `given` are the site's values, and `defaults` those that helm made of them and the chart's own.
pub(super) fn solve(goals: &[Goal], given: &Json, defaults: &Json) -> Vec<Override> {
    let mut by_start = BTreeMap::<_, Vec<_>>::new();
    for goal in goals.iter().filter(|goal| goal.trace.can_move()) {
        by_start.entry(&goal.trace.slots[0].0.path).or_default().push(goal);
    }
    let mut chosen = Chosen::new();
    for mut group in by_start.into_values() {
        // An override is written only if its image travels, so it goes by the surest.
        group.sort_by_key(|goal| !goal.seen.is_certain);
        // One value can start many names. It gets the start that suits the most, with the fewest other values set.
        let mut starts: Vec<_> = group.iter().filter_map(|goal| own_start(goal)).collect();
        starts.push(&group[0].name[..group[0].address]);
        starts.dedup();
        let attempts = starts.into_iter().rev().map(|start| {
            let mut attempt = chosen.clone();
            let moved = group.iter().filter(|goal| add(&mut attempt, ways(goal, start))).count();
            (moved, attempt)
        });
        if let Some((_, best)) =
            attempts.max_by_key(|(moved, attempt)| (*moved, std::cmp::Reverse(attempt.len())))
        {
            chosen = best;
        }
    }
    let mut overrides: Vec<_> = chosen.into_values().flat_map(|(_, overrides)| overrides).collect();
    for one in &mut overrides {
        let whole = values::merged_part(&one.path);
        let needs_more = one.takes == Part::Mention || whole.len() < one.path.len();
        if needs_more && values::get(given, whole).is_none_or(Json::is_null) {
            one.default = values::get(defaults, whole).cloned();
        }
    }
    overrides
}

/// What the first value must be if no other changes.
fn own_start<'a>(goal: &'a Goal) -> Option<&'a str> {
    let name = name_part(&goal.trace.text);
    let rest = name.get(goal.trace.slots[0].1.end..).unwrap_or_default();
    goal.name.strip_suffix(rest).filter(|start| start.len() >= goal.address)
}

/// The values that give the goal its name, if the first of them is to be `start`.
fn ways(goal: &Goal, start: &str) -> Option<Vec<(String, Override)>> {
    let Trace { text, slots } = goal.trace;
    let (first, range) = &slots[0];
    let name = name_part(text);
    let set = |path: &ValuePath, takes| Override {
        path: path.clone(),
        image: goal.seen.image.clone(),
        takes,
        default: None,
    };
    if matches!(first.role, Role::Text(_)) {
        return Some(vec![(String::new(), set(&first.path, Part::Mention))]);
    }
    let has_own_tag = name_part(&goal.seen.written) != goal.seen.written;
    let is_whole =
        range.end == text.len() && (range.end > name.len() || first.role == Role::Empty && has_own_tag);
    if is_whole {
        return Some(vec![(goal.seen.image.to_string(), set(&first.path, Part::Whole))]);
    }
    if range.end > name.len() {
        return None;
    }
    let after = goal.name.strip_prefix(start)?;
    let mut found = vec![(start.to_owned(), set(&first.path, Part::AllBut(after.len())))];
    if after == &name[range.end..] {
        return Some(found);
    }
    // The next value takes up the difference.
    let (second, next) =
        slots.get(1).filter(|(_, next)| next.end <= name.len() && next.start >= range.end)?;
    let (between, rest) = (&name[range.end..next.start], &name[next.end..]);
    let piece = after.strip_prefix(between)?.strip_suffix(rest).filter(|piece| !piece.is_empty())?;
    found.push((piece.to_owned(), set(&second.path, Part::Between(piece.len() + rest.len(), rest.len()))));
    Some(found)
}

/// Adds all of them, or none if one is at odds with what is chosen.
fn add(chosen: &mut Chosen, ways: Option<Vec<(String, Override)>>) -> bool {
    let Some(ways) = ways else { return false };
    if ways.iter().any(|(value, way)| chosen.get(&way.path).is_some_and(|(other, _)| other != value)) {
        return false;
    }
    for (value, way) in ways {
        let (_, overrides) = chosen.entry(way.path.clone()).or_insert((value, Vec::new()));
        let is_another_mention = way.takes == Part::Mention
            && overrides.iter().all(|other| other.image.name() != way.image.name());
        if overrides.is_empty() || is_another_mention {
            overrides.push(way);
        }
    }
    true
}

/// The switch that a chart's refusal names, if it is one that allows other images than the chart's own.
pub(super) fn consent(refusal: &str, values: &Json, image: &ImageRef) -> Option<Override> {
    let allows_images = |path: &[values::Step]| {
        let key = path.last().map(|step| step.key().to_ascii_lowercase()).unwrap_or_default();
        is_among(&key, &["image", "registr"]) && is_among(&key, &["allow", "skip"])
    };
    let mut paths = Vec::new();
    values::each_scalar(values, &mut |path, value| {
        if value == false && allows_images(path) {
            paths.push(path.to_vec());
        }
    });
    let named = refusal
        .split(|c: char| !c.is_alphanumeric() && c != '.')
        .map(|word| values::keys(word.trim_matches('.')));
    let mut named = named.filter(|path| path.len() > 1 && allows_images(path));
    let path = named.next().or_else(|| paths.into_iter().min_by_key(Vec::len))?;
    Some(Override { path, image: image.clone(), takes: Part::Consent, default: None })
}

fn is_among(key: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| key.contains(part))
}
