//! Finds the fewest variables with which the carried documents name what the originals name.
//!
//! A variable can shape a template without being part of a reference, and a secret can be entangled with a
//! reference. Where either may be so, the carried documents are read back and compared.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{
    Carried, Documents, Plan,
    jinja::{Template, Variables},
};
use crate::artifact::Problem;

impl Plan {
    pub(super) fn prove_carried(&mut self, variables: &Variables) {
        let at_risk = self.sources.iter().zip(&self.needed.copies).find(|(source, copy)| match copy {
            Some(_) => source.template.is_some(),
            None => source.roots().any(|root| self.needed.roots.contains(&root.id())),
        });
        let Some(place) = at_risk.map(|(source, _)| source.place(0, String::new())) else { return };
        let carried = self.carried().documents;
        let (mut controls, mut spare) = (BTreeSet::new(), BTreeSet::new());
        for source in self.sources.iter().filter(|source| source.template.is_some()) {
            let text = carried.get(&source.path).and_then(|bytes| str::from_utf8(bytes).ok());
            if let Some(template) = text.and_then(|text| Template::render(text, variables).ok()) {
                spare.extend(template.all_names());
                controls.extend(template.controls);
            }
        }
        for names in [&mut controls, &mut spare] {
            names.retain(|name| {
                !self.needed.variables.contains(name) && variables.get(variables.owner(name)).is_some()
            });
        }
        let (mut kept, mut emptied) = (&self.needed.variables | &controls, BTreeSet::new());
        if !self.suffices(variables, &kept, &emptied) {
            if !self.suffices(variables, &(&kept | &spare), &emptied) {
                let message = "without its secrets, the bundle's copy of the documents lacks some references";
                let hint = "at the site, give your own copies to `stowage rewrite`";
                self.problems.push(Problem::warning(message).at(place).hint(hint));
                self.needed.reading.variables = variables.subset(&kept, &emptied);
                return;
            }
            kept.extend(spare.iter().cloned());
            for name in spare.difference(&controls) {
                kept.remove(name);
                if !self.suffices(variables, &kept, &emptied) {
                    kept.insert(name.clone());
                }
            }
        }
        for name in if self.needed.unrolled.is_empty() { controls } else { BTreeSet::new() } {
            let only = BTreeSet::from([name]);
            if self.suffices(variables, &(&kept - &only), &(&emptied | &only)) {
                (kept, emptied) = (&kept - &only, &emptied | &only);
            }
        }
        self.needed.reading.variables = variables.subset(&kept, &emptied);
    }

    /// Cuts the carried variables down to what the site needs and may have, and says what stays behind.
    pub(super) fn prune_fields(&mut self) {
        self.drop_unused_fields();
        self.withhold_variables();
        self.announce_withheld();
    }

    /// A loop takes a list or a map whole. This drops the fields of its items that change nothing.
    fn drop_unused_fields(&mut self) {
        let mut fields = BTreeSet::new();
        for (name, value) in self.needed.reading.variables.as_object().into_iter().flatten() {
            list_fields(value, 0, &mut |depth, key| {
                fields.insert((name.clone(), depth, key.to_owned()));
            });
        }
        if fields.is_empty() {
            return;
        }
        let mut carried = self.carried();
        let texts = carried.documents.values().filter_map(|bytes| str::from_utf8(bytes).ok());
        let words: BTreeSet<_> =
            texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
        // The fields that no document mentions are tried together, so a long map takes one trial.
        let mut trials: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for (name, depth, key) in fields {
            let is_mentioned =
                key.split(|c: char| !c.is_alphanumeric() && c != '_').all(|it| words.contains(it));
            trials.entry((name, depth, is_mentioned.then(|| key.clone()))).or_default().insert(key);
        }
        let before = self.outcome(&carried);
        for ((name, depth, _), keys) in trials {
            let mut fewer = self.needed.reading.variables.clone();
            drop_fields(&mut fewer[&name], depth, &keys);
            carried.reading["variables"] = fewer.clone();
            if self.outcome(&carried) == before {
                self.needed.reading.variables = fewer;
            }
        }
    }

    /// All that a rewrite at the site depends on.
    fn outcome(&self, carried: &Carried) -> Option<String> {
        let inside = Documents::from_carried(carried).ok()?.read();
        let templates =
            inside.sources.iter().filter(|it| !self.needed.unrolled.is_empty() && it.template.is_some());
        let rendered: Vec<_> = templates.map(|source| source.text()).collect();
        let errors = inside.problems.iter().filter(|problem| problem.is_error()).count();
        Some(format!("{:?}", (&inside.needs, &inside.apt, errors, rendered)))
    }

    /// What the carried documents name, when they are read back.
    pub(super) fn named_in(carried: &Carried) -> Option<String> {
        let inside = Documents::from_carried(carried).ok()?.read();
        let errors = inside.problems.iter().filter(|problem| problem.is_error()).count();
        let wants: Vec<_> = inside.needs.iter().map(|need| (&need.want, &need.checksums)).collect();
        Some(format!("{:?}", (wants, inside.usages.len(), inside.apt_usages.len(), errors)))
    }

    fn suffices(
        &mut self,
        variables: &Variables,
        kept: &BTreeSet<String>,
        emptied: &BTreeSet<String>,
    ) -> bool {
        self.needed.reading.variables = variables.subset(kept, emptied);
        Documents::from_carried(&self.carried()).is_ok_and(|documents| {
            let inside = documents.read();
            let uses = |plan: &Plan| (plan.usages.len(), plan.apt_usages.len());
            uses(&inside) == uses(self)
                && inside.needs.iter().map(|need| &need.want).eq(self.needs.iter().map(|need| &need.want))
                && !inside.problems.iter().any(Problem::is_error)
        })
    }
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
