//! Finding the values that lead to each image, by experiment: candidates get marks, and a rendering shows where the
//! marks come out.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value as Json;

use super::rendering::{Rendering, Spot};
use crate::{
    release::overrides::{name_part, replace_names},
    text::values::{self, Step, ValuePath, is_about_images},
};

/// What an empty value is given, after its mark. It reads as a host.
const FILLER: &str = "mark.invalid";

/// How a value may take part in an image's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// It is this piece of the name, or all of the reference.
    Piece(String),
    /// It is longer text, with names in it.
    Text(String),
    /// It is empty or absent, and may win over the chart's own default once it is set.
    Empty,
}

#[derive(Clone, Debug)]
pub(super) struct Candidate {
    pub path: ValuePath,
    pub role: Role,
}

/// One image in a marked rendering.
#[derive(Clone, Debug)]
pub(super) struct Trace {
    /// The reference, with the marks taken out.
    pub text: String,
    /// The values in its name, in order, each with the bytes that it gave.
    pub slots: Vec<(Candidate, Range<usize>)>,
}

impl Trace {
    /// Whether a value gives the start of the name, which is where the mirror's address must go.
    pub(super) fn can_move(&self) -> bool {
        self.slots.first().is_some_and(|(_, range)| range.start == 0)
    }
}

/// The values whose text is in the name of one of the rendering's images, or the other way round.
pub(super) fn filled_candidates(rendering: &Rendering) -> Vec<Candidate> {
    let references: BTreeSet<_> = rendering.images.values().map(|seen| &seen.written[..]).collect();
    let names: BTreeSet<_> = references.iter().map(|written| name_part(written)).collect();
    let mut found = Vec::new();
    values::each_scalar(&rendering.values, &mut |path, value| {
        let Some(text) =
            value.as_str().filter(|text| !text.is_empty() && !is_copy_of_global(path, &rendering.values))
        else {
            return;
        };
        let is_piece = |name: &&str| name.starts_with(text) || name.contains(&format!("/{text}"));
        // A plain word may as well be the name of a service or an account.
        let is_likely = text.contains(['/', '.', ':']) || path.iter().any(|step| is_about_images(step.key()));
        let role = if is_likely && (references.contains(text) || names.iter().any(is_piece)) {
            Role::Piece(text.to_owned())
        } else if names.iter().any(|name| text.contains(name)) && marked_text(text, &names, 0) != text {
            Role::Text(text.to_owned())
        } else {
            return;
        };
        found.push(Candidate { path: path.to_vec(), role });
    });
    found
}

/// The empty and absent values that are named like a registry or an image: the global ones, or the others.
pub(super) fn empty_candidates(
    rendering: &Rendering,
    read: &BTreeSet<ValuePath>,
    filled: &[Candidate],
    global: bool,
) -> Vec<Candidate> {
    let mut paths = BTreeSet::new();
    values::each_scalar(&rendering.values, &mut |path, _| paths.extend([path.to_vec()]));
    let is_leaf =
        |path: &&ValuePath| !read.iter().any(|other| other.len() > path.len() && other.starts_with(path));
    paths.extend(read.iter().filter(is_leaf).cloned());
    // A template may read a group's `registry` through a helper, with `values.yaml` naming it only in a comment.
    for Candidate { path, .. } in filled {
        if let [group @ .., last] = &path[..]
            && matches!(last.key(), "repository" | "name" | "repo")
        {
            paths.insert([group, &values::keys("registry")].concat());
        }
    }
    let is_candidate = |path: &ValuePath| {
        let is_empty =
            values::get(&rendering.values, path).is_none_or(|value| value.is_null() || value == "");
        let has_room = (1..path.len()).all(|end| {
            values::get(&rendering.values, &path[..end])
                .is_none_or(|above| above.is_object() || above.is_array() || above.is_null())
        });
        let is_global = path[0].key() == "global";
        is_empty
            && has_room
            && is_global == global
            && names_a_start(path, global)
            && !is_copy_of_global(path, &rendering.values)
    };
    paths
        .into_iter()
        .filter(|path| !path.is_empty() && is_candidate(path))
        .map(|path| Candidate { path, role: Role::Empty })
        .collect()
}

/// Whether the key is one that gives a registry, or else, outside `global`, a repository or a whole image.
fn names_a_start(path: &[Step], global: bool) -> bool {
    let key = path[path.len() - 1].key().to_ascii_lowercase();
    let in_group = path.len() > 1 && is_about_images(path[path.len() - 2].key());
    let is_registry =
        key == "hub" || ["registry", "registryoverride", "imageprefix"].iter().any(|end| key.ends_with(end));
    let is_name = ["image", "imagename", "imageref", "imageoverride", "imagerepository"]
        .iter()
        .any(|end| key.ends_with(end))
        || in_group && matches!(&key[..], "repository" | "repo" | "override");
    is_registry || is_name && !global
}

/// helm shows the top chart's globals in each subchart too.
fn is_copy_of_global(path: &[Step], all: &Json) -> bool {
    let at = path.iter().rposition(|step| step.key() == "global");
    at.is_some_and(|at| at > 0 && values::get(all, &path[at..]).is_some())
}

fn mark(number: usize) -> String {
    // It leaves a host a host, and a path a path.
    format!("mk{number}x-")
}

fn marked_text(text: &str, names: &BTreeSet<&str>, number: usize) -> String {
    replace_names(text, |name| names.contains(name).then(|| mark(number) + name))
}

/// The site's values, with a mark in each candidate.
pub(super) fn marked(given: &Json, rendering: &Rendering, candidates: &[Candidate]) -> Json {
    let names = rendering.images.values().map(|seen| name_part(&seen.written)).collect();
    let settings = candidates.iter().enumerate().map(|(number, Candidate { path, role })| {
        let text = match role {
            Role::Piece(text) => mark(number) + text,
            Role::Text(text) => marked_text(text, &names, number),
            Role::Empty => mark(number) + FILLER,
        };
        (path.clone(), text.into())
    });
    let mut marked = given.clone();
    values::merge(&mut marked, &values::layer(&rendering.values, &settings.collect::<Vec<_>>()));
    marked
}

/// Where the marks came out.
pub(super) fn traces(marked: &Rendering, candidates: &[Candidate]) -> BTreeMap<Spot, Trace> {
    static MARK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"mk([0-9]+)x-").expect("a valid pattern"));
    let mut traces = BTreeMap::new();
    for (spot, seen) in &marked.images {
        let text = MARK.replace_all(&seen.written, "").into_owned();
        let (mut slots, mut removed) = (Vec::new(), 0);
        for found in MARK.captures_iter(&seen.written) {
            let start = found.get_match().start() - removed;
            removed += found[0].len();
            let Some(candidate) = found[1].parse().ok().and_then(|number: usize| candidates.get(number))
            else {
                continue;
            };
            let piece = match &candidate.role {
                Role::Piece(piece) => piece,
                Role::Text(_) => name_part(&text),
                Role::Empty => FILLER,
            };
            // A template may trim a final slash.
            let piece = if text[start..].starts_with(piece) { piece } else { piece.trim_end_matches('/') };
            if text[start..].starts_with(piece) && start < name_part(&text).len() {
                slots.push((candidate.clone(), start..start + piece.len()));
            }
        }
        traces.insert(spot.clone(), Trace { text, slots });
    }
    traces
}
