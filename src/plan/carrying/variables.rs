//! Keeps secrets out of the variables that a bundle carries for its templates and Compose files.

use serde_json::Value as Json;

use super::{proof, scan};
use crate::{
    plan::Plan,
    text::secrets::{self, Omission, Redaction, STAND_IN},
};

/// A value among the settings of a reading, and what would take its place.
struct Candidate {
    pointer: String,
    replacement: String,
    omission: Omission,
}

/// A value that a reference is made of stays, since the lock shows it anyway.
pub(crate) fn withhold_variables(plan: &mut Plan) {
    let mut reading = serde_json::to_value(&plan.selection.reading).expect("every key is a string");
    let tokens = &plan.selection.tokens;
    let mut withheld = candidates(&reading, &|_, value| {
        if tokens.contains(value) {
            vec![Redaction::new(0..value.len(), Omission::UrlToken)]
        } else {
            scan::tokens_in_part(value, tokens)
        }
    });
    replace(&mut reading, &withheld);
    let others =
        if plan.selection.carry_secrets { Vec::new() } else { candidates(&reading, &secrets::in_value) };
    if !others.is_empty() {
        let mut carried = plan.carried();
        let mut named_with = |changes: &[Candidate]| {
            for part in PARTS.iter().filter(|part| reading.get(part).is_some()) {
                carried.reading[part] = reading[part].clone();
            }
            replace(&mut carried.reading, changes);
            proof::named_in(&carried)
        };
        let before = named_with(&[]);
        let all_go = named_with(&others) == before;
        for candidate in others {
            if all_go || named_with(std::slice::from_ref(&candidate)) == before {
                withheld.push(candidate);
            }
        }
    }
    if !withheld.is_empty() {
        replace(&mut reading, &withheld);
        plan.selection.reading = serde_json::from_value(reading).expect("only texts have changed");
        plan.selection.withheld_variables =
            withheld.into_iter().map(|it| (name(&it.pointer), it.omission)).collect();
    }
}

const PARTS: [&str; 3] = ["variables", "environments", "image_url"];

fn candidates(reading: &Json, find: &dyn Fn(&str, &str) -> Vec<Redaction>) -> Vec<Candidate> {
    let mut all = Vec::new();
    for part in PARTS {
        visit(&reading[part], &format!("/{part}"), "", &mut |pointer, key, value| {
            let found = find(key, value);
            if let Some(omission) = found.first().map(|first| first.omission) {
                let replacement = secrets::without(value, found);
                all.push(Candidate { pointer: pointer.to_owned(), replacement, omission });
            }
        });
    }
    all
}

fn replace(reading: &mut Json, candidates: &[Candidate]) {
    for candidate in candidates {
        if let Some(value) = reading.pointer_mut(&candidate.pointer) {
            *value = candidate.replacement.clone().into();
        }
    }
}

/// Calls `found` with each scalar's JSON pointer, the key that says most about it, and its text.
fn visit(value: &Json, pointer: &str, key: &str, found: &mut dyn FnMut(&str, &str, &str)) {
    match value {
        Json::String(text) => found(pointer, key, text),
        Json::Number(number) => found(pointer, key, &number.to_string()),
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit(item, &format!("{pointer}/{index}"), key.strip_suffix('s').unwrap_or(key), found);
            }
        }
        Json::Object(map) => {
            for (name, member) in map {
                let label = map.get("name").or_else(|| map.get("key")).and_then(Json::as_str);
                let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
                visit(member, &pointer, secrets::names::telling_key(key, name, label), found);
            }
        }
        Json::Null | Json::Bool(_) => {}
    }
}

/// `db.password` for `/variables/db/password`.
fn name(pointer: &str) -> String {
    let path = pointer.strip_prefix("/variables").unwrap_or(pointer);
    path[1..].replace('/', ".").replace("~1", "/").replace("~0", "~")
}

/// The variables with another text for each stand-in, and the names of those that had one.
pub(crate) fn with_other_stand_ins(variables: &Json) -> (Json, Vec<String>) {
    // Of the same length, so that a rendering keeps its spans.
    let other: String = STAND_IN.chars().rev().collect();
    let mut changes = Vec::new();
    visit(variables, "", "", &mut |pointer, _, text| {
        if text.contains(STAND_IN) {
            let replacement = text.replace(STAND_IN, &other);
            changes.push(Candidate { pointer: pointer.to_owned(), replacement, omission: Omission::Token });
        }
    });
    let mut changed = variables.clone();
    replace(&mut changed, &changes);
    (changed, changes.iter().map(|change| name(&change.pointer)).collect())
}
