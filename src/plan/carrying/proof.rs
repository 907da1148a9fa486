//! Finds the fewest variables with which the carried documents name what the originals name.
//!
//! A variable can shape a template without being part of a reference, and a secret can be entangled with a
//! reference. Where either may be so, the carried documents are read back and compared.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use crate::{
    base::Problem,
    plan::{Plan, carried::Carried, documents::Documents},
    text::jinja::{Template, Variables},
};

pub(crate) fn choose_variables(plan: &mut Plan, variables: &Variables) {
    let at_risk = plan.sources.iter().zip(&plan.selection.copies).find(|(source, copy)| match copy {
        Some(_) => source.template.is_some(),
        None => source.roots().any(|root| plan.selection.roots.contains(&root.id())),
    });
    let Some(place) = at_risk.map(|(source, _)| source.place(0, String::new())) else { return };
    let carried = plan.carried().documents;
    let (mut controls, mut spare) = (BTreeSet::new(), BTreeSet::new());
    for source in plan.sources.iter().filter(|source| source.template.is_some()) {
        let text = carried.get(&source.path).and_then(|bytes| str::from_utf8(bytes).ok());
        if let Some(template) = text.and_then(|text| Template::render(text, variables).ok()) {
            spare.extend(template.all_names());
            controls.extend(template.controls);
        }
    }
    for names in [&mut controls, &mut spare] {
        names.retain(|name| {
            !plan.selection.variables.contains(name) && variables.get(variables.owner(name)).is_some()
        });
    }
    let mut kept = &plan.selection.variables | &controls;
    let mut emptied = BTreeSet::new();
    if !suffices(plan, variables, &kept, &emptied) {
        if !suffices(plan, variables, &(&kept | &spare), &emptied) {
            let message = "without its secrets, the bundle's copy of the documents lacks some references";
            let hint = "inside the gap, give your own copies to `stowage rewrite`";
            plan.problems.push(Problem::warning(message).at(place).hint(hint));
            plan.selection.reading.variables = variables.subset(&kept, &emptied);
            return;
        }
        kept.extend(spare.iter().cloned());
        for name in spare.difference(&controls) {
            kept.remove(name);
            if !suffices(plan, variables, &kept, &emptied) {
                kept.insert(name.clone());
            }
        }
    }
    // A template that is written out as rendered needs the true values of its loops and conditions.
    if !plan.selection.unrolled.is_empty() {
        controls.clear();
    }
    for name in controls {
        let only = BTreeSet::from([name]);
        if suffices(plan, variables, &(&kept - &only), &(&emptied | &only)) {
            (kept, emptied) = (&kept - &only, &emptied | &only);
        }
    }
    plan.selection.reading.variables = variables.subset(&kept, &emptied);
}

/// A loop takes a list or a map whole. This drops the fields of its items that change nothing.
pub(crate) fn drop_unused_fields(plan: &mut Plan) {
    let mut fields = BTreeSet::new();
    for (name, value) in plan.selection.reading.variables.as_object().into_iter().flatten() {
        list_fields(value, 0, &mut |depth, key| {
            fields.insert((name.clone(), depth, key.to_owned()));
        });
    }
    if fields.is_empty() {
        return;
    }
    let mut carried = plan.carried();
    let texts = carried.documents.values().filter_map(|bytes| str::from_utf8(bytes).ok());
    let words: BTreeSet<_> =
        texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    // The fields that no document mentions are tried together, so a long map takes one trial.
    let mut trials: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
    for (name, depth, key) in fields {
        let is_mentioned = key.split(|c: char| !c.is_alphanumeric() && c != '_').all(|it| words.contains(it));
        trials.entry((name, depth, is_mentioned.then(|| key.clone()))).or_default().insert(key);
    }
    let before = outcome(plan, &carried);
    for ((name, depth, _), keys) in trials {
        let mut fewer = plan.selection.reading.variables.clone();
        drop_fields(&mut fewer[&name], depth, &keys);
        carried.reading["variables"] = fewer.clone();
        if outcome(plan, &carried) == before {
            plan.selection.reading.variables = fewer;
        }
    }
}

/// All that a rewrite at the site depends on.
fn outcome(plan: &Plan, carried: &Carried) -> Option<String> {
    let inside = Documents::from_carried(carried).ok()?.read();
    let templates =
        inside.sources.iter().filter(|it| !plan.selection.unrolled.is_empty() && it.template.is_some());
    let rendered: Vec<_> = templates.map(|source| source.text()).collect();
    let errors = inside.problems.iter().filter(|problem| problem.is_error()).count();
    Some(format!("{:?}", (&inside.needs, &inside.declared, errors, rendered)))
}

/// What the carried documents name, when they are read back.
pub(crate) fn named_in(carried: &Carried) -> Option<String> {
    let inside = Documents::from_carried(carried).ok()?.read();
    let errors = inside.problems.iter().filter(|problem| problem.is_error()).count();
    let wants: Vec<_> = inside.needs.iter().map(|need| (&need.want, &need.checksums)).collect();
    Some(format!("{:?}", (wants, inside.usages.len(), inside.repository_usages.len(), errors)))
}

/// Whether the carried documents name the same with only the variables in `kept`, and empty maps for `emptied`.
fn suffices(
    plan: &mut Plan,
    variables: &Variables,
    kept: &BTreeSet<String>,
    emptied: &BTreeSet<String>,
) -> bool {
    plan.selection.reading.variables = variables.subset(kept, emptied);
    Documents::from_carried(&plan.carried()).is_ok_and(|documents| {
        let inside = documents.read();
        let uses = |plan: &Plan| (plan.usages.len(), plan.repository_usages.len());
        uses(&inside) == uses(plan)
            && inside.needs.iter().map(|need| &need.want).eq(plan.needs.iter().map(|need| &need.want))
            && !inside.problems.iter().any(Problem::is_error)
    })
}

/// `depth` counts the maps above a field.
fn list_fields(value: &Json, depth: usize, found: &mut impl FnMut(usize, &str)) {
    value.as_array().into_iter().flatten().for_each(|item| list_fields(item, depth, found));
    for (key, value) in value.as_object().into_iter().flatten() {
        found(depth, key);
        list_fields(value, depth + 1, found);
    }
}

fn drop_fields(value: &mut Json, depth: usize, keys: &BTreeSet<String>) {
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| drop_fields(item, depth, keys)),
        Json::Object(map) if depth == 0 => map.retain(|key, _| !keys.contains(key)),
        Json::Object(map) => map.values_mut().for_each(|value| drop_fields(value, depth - 1, keys)),
        _ => {}
    }
}
