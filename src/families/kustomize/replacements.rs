//! `replacements`, which copy a value from one object into others. The copy is still the node that was written.

use super::{
    nodes::{self, child_mut, children_mut, text_at_path},
    object::{Object, Selector},
};
use crate::text::yaml::Node;

pub(super) fn apply(objects: &mut [Object], replacement: &Node) -> Option<()> {
    let value = match replacement.get("source") {
        Some(source) => {
            let selector = Selector::new(source);
            let object = objects.iter().find(|object| selector.picks(object))?;
            let value = field(object, source.text_at("fieldPath").unwrap_or("metadata.name"))?;
            match delimiter(source) {
                Some((sign, index)) => {
                    nodes::text(&value, value.text()?.split(sign).nth(index.try_into().ok()?)?)
                }
                None => value,
            }
        }
        None => replacement.get("sourceValue")?.clone(),
    };
    for target in replacement.get("targets")?.children() {
        let selector = Selector::new(target.get("select")?);
        let rejected: Vec<_> =
            target.get("reject").into_iter().flat_map(Node::children).map(Selector::new).collect();
        let creates = text_at_path(target, "options.create") == Some("true");
        for object in objects.iter_mut() {
            if !selector.picks(object) || rejected.iter().any(|it| it.picks(object)) {
                continue;
            }
            for path in target.get("fieldPaths").into_iter().flat_map(Node::children).filter_map(Node::text) {
                visit(&mut object.root, &steps(path), creates, &mut |old| {
                    *old = replaced(old, &value, target)
                });
            }
        }
    }
    Some(())
}

/// The value at a path such as `spec.containers.[name=app].image`.
pub(super) fn field(object: &Object, path: &str) -> Option<Node> {
    let mut found = None;
    visit(&mut object.root.clone(), &steps(path), false, &mut |node| found = Some(node.clone()));
    found
}

fn delimiter(holder: &Node) -> Option<(&str, isize)> {
    let index = text_at_path(holder, "options.index").and_then(|index| index.parse().ok());
    Some((text_at_path(holder, "options.delimiter")?, index.unwrap_or(0)))
}

fn replaced(old: &Node, value: &Node, target: &Node) -> Node {
    let Some((sign, index)) = delimiter(target) else { return value.clone() };
    let mut parts: Vec<_> = old.text().unwrap_or_default().split(sign).collect();
    let new = value.text().unwrap_or_default();
    match usize::try_from(index) {
        Ok(index) if index < parts.len() => parts[index] = new,
        Ok(_) => parts.push(new),
        Err(_) => parts.insert(0, new),
    }
    nodes::reworded(old, &parts.join(sign))
}

fn steps(path: &str) -> Vec<&str> {
    let mut in_brackets = false;
    let parts = path.split(|c| {
        in_brackets = c == '[' || in_brackets && c != ']';
        c == '.' && !in_brackets
    });
    parts.filter(|step| !step.is_empty()).map(|step| step.trim_matches(['[', ']'])).collect()
}

fn visit(node: &mut Node, steps: &[&str], creates: bool, action: &mut impl FnMut(&mut Node)) {
    let Some((&step, rest)) = steps.split_first() else { return action(node) };
    if node.list().is_some() && step.parse::<usize>().is_err() {
        for (_, item) in children_mut(node) {
            let is_picked = step.split_once('=').is_none_or(|(key, value)| {
                (if key.is_empty() { item.text() } else { item.text_at(key) }) == Some(value)
            });
            if is_picked {
                visit(item, rest, creates, action);
            }
        }
        return;
    }
    if creates && node.get(step).is_none() {
        let empty = nodes::map_of(node, []);
        nodes::put(node, step, empty);
    }
    if let Some(child) = child_mut(node, step) {
        visit(child, rest, creates, action);
    }
}
