//! The `target` of a patch that is meant for one object.
//!
//! kustomize picks an object by its first name as well as its present one, and likewise by namespace. So a target for
//! one copy of a base may pick the other copies too.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::object::Object;

#[derive(Debug)]
pub(super) struct Target {
    pub selector: Json,
    /// The places of the other objects that it picks.
    pub others: Vec<usize>,
}

pub(super) struct Targets<'a> {
    objects: &'a [Object],
    by_kind_and_name: HashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> Targets<'a> {
    pub(super) fn new(objects: &'a [Object]) -> Self {
        let mut by_kind_and_name = HashMap::<_, Vec<_>>::new();
        for (place, object) in objects.iter().enumerate() {
            for name in object.first_and_present_name() {
                let places = by_kind_and_name.entry((object.kind(), name)).or_default();
                if places.last() != Some(&place) {
                    places.push(place);
                }
            }
        }
        Self { objects, by_kind_and_name }
    }

    /// The target that picks the object at `place`, and as few others as any can.
    pub(super) fn narrowest(&self, place: usize) -> Target {
        let [first, present] =
            self.objects[place].first_and_present_name().map(|name| self.narrowed(place, name));
        if present.others.len() < first.others.len() { present } else { first }
    }

    fn narrowed(&self, place: usize, name: &'a str) -> Target {
        let object = &self.objects[place];
        let mut others = self.by_kind_and_name[&(object.kind(), name)].clone();
        others.retain(|&other| other != place);
        let mut selector = json!({ "kind": object.kind(), "name": literally(name) });
        let mut narrow = |key: &str, value: &str, still_picks: &dyn Fn(&Object) -> bool| {
            let before = others.len();
            others.retain(|&other| still_picks(&self.objects[other]));
            if others.len() < before {
                selector[key] = literally(value).into();
            }
        };
        let [_, namespace] = object.first_and_present_namespace();
        narrow("namespace", namespace, &|other| other.first_and_present_namespace().contains(&namespace));
        // An empty group picks any.
        if !object.group().is_empty() {
            narrow("group", object.group(), &|other| other.group() == object.group());
        }
        Target { selector, others }
    }
}

/// Each field of a target is a regular expression. A hyphen is common in names, and needs no escape.
fn literally(text: &str) -> String {
    regex::escape(text).replace(r"\-", "-")
}
