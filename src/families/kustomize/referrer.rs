//! A fetched source is never edited. What must change in its objects becomes a patch in the document that refers to it.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::object::Object;
use crate::{
    base::Result,
    families::writing::{Finish, Output},
    text::{
        editor::{Changes, Intended, on_one_line},
        source::Role,
        yaml::Node,
    },
};

#[derive(Debug)]
pub(super) struct Referrer {
    holder: Node,
    /// The keys that lead from `holder` to its list of patches.
    keys: &'static [&'static str],
    /// Each object as a further patch would find it, with the `target` that picks it.
    objects: Vec<(Json, Node)>,
}

impl Referrer {
    /// Takes on the objects that no other document has.
    pub(super) fn adopting(
        holder: &Node,
        keys: &'static [&'static str],
        objects: &mut [Object],
    ) -> Option<Self> {
        let mut namesakes = HashMap::<_, usize>::new();
        for object in &*objects {
            *namesakes.entry((object.kind(), &object.names[0])).or_default() += 1;
        }
        // A first name also picks the renamed copies of its object, so their own patches must come later.
        let mut fetched: Vec<_> = objects.iter().filter(|object| object.is_fetched).collect();
        fetched.sort_by_key(|object| object.name() != object.names[0]);
        let mut adopted = Vec::new();
        for object in fetched {
            let mut target = json!({ "kind": object.kind(), "name": object.names[0] });
            if namesakes[&(object.kind(), &object.names[0])] > 1 {
                target["name"] = object.name().into();
                target["namespace"] = object.namespace().into();
            }
            adopted.push((target, object.root.clone()));
        }
        objects.iter_mut().for_each(|object| object.is_fetched = false);
        (!adopted.is_empty()).then(|| Self { holder: holder.clone(), keys, objects: adopted })
    }
}

impl Finish for Referrer {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let mut patches = Vec::new();
        for (target, root) in &self.objects {
            let mut lines = Vec::new();
            operations(root, "", output, &mut lines);
            if !lines.is_empty() {
                patches.push(Intended::of_json(&json!({ "target": target, "patch": lines.join("\n") })));
            }
        }
        append_at(&mut output.changes, &self.holder, self.keys, patches)
    }
}

/// Adds items to the list that `keys` lead to, and makes what is absent of the way.
pub(crate) fn append_at(
    changes: &mut Changes,
    holder: &Node,
    keys: &[&str],
    items: Vec<Intended>,
) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let nested = |keys: &[&str], items| {
        let wrap = |inner, key: &&str| Intended::Map([((*key).to_owned(), inner)].into());
        keys.iter().rev().fold(Intended::List(items), wrap)
    };
    match keys.split_first() {
        _ if holder.is_null() || keys.is_empty() && holder.children().next().is_none() => {
            changes.replace(holder, nested(keys, items))
        }
        None => items.into_iter().try_for_each(|item| changes.append(holder, item)),
        Some((key, rest)) => match holder.get(key) {
            Some(child) => append_at(changes, child, rest, items),
            None => changes.add(holder, key, nested(rest, items)),
        },
    }
}

/// The lines of a JSON patch that makes the changes to the fetched values under `node`.
fn operations(node: &Node, pointer: &str, output: &Output, lines: &mut Vec<String>) {
    let changes = &output.changes;
    let below = |key: &str| format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
    if output.sources[node.id().file as usize].role == Role::Remote {
        let mut add = |operation, path: &str, value: &Intended| {
            lines.push(format!(
                "- op: {operation}\n  path: {}\n  value: {}",
                Json::from(path),
                on_one_line(value)
            ));
        };
        if changes.is_replaced(node) {
            return add("replace", pointer, &changes.intended(node));
        }
        changes.additions(node).for_each(|(key, value)| add("add", &below(key), value));
        changes.appended(node).iter().for_each(|item| add("add", &below("-"), item));
        let removed = node.entries().filter(|(_, value)| changes.is_removed(value));
        lines.extend(removed.map(|(key, _)| format!("- op: remove\n  path: {}", Json::from(below(key)))));
    }
    for (index, item) in node.list().unwrap_or_default().iter().enumerate() {
        operations(item, &below(&index.to_string()), output, lines);
    }
    for (key, value) in node.entries() {
        operations(value, &below(key), output, lines);
    }
}
