//! Strategic merge patches and JSON patches.

use super::{
    nodes::{self, child_mut, text_at_path},
    object::{Object, Selector},
};
use crate::text::yaml::Node;

/// `documents` are what one entry of `patches` holds.
pub(super) fn apply(objects: &mut Vec<Object>, documents: &[Node], target: Option<&Node>) {
    let selector = target.map(Selector::new);
    for patch in documents {
        let picks = |object: &Object| match &selector {
            Some(selector) => selector.picks(object),
            None => {
                patch.text_at("kind") == Some(object.kind())
                    && text_at_path(patch, "metadata.name").is_some_and(|name| object.has_name(name))
                    && text_at_path(patch, "metadata.namespace").is_none_or(|it| object.has_namespace(it))
            }
        };
        if directive(patch) == Some("delete") {
            objects.retain(|object| !picks(object));
            continue;
        }
        for object in objects.iter_mut().filter(|object| picks(object)) {
            match patch.list() {
                // kustomize refuses an operation that does not fit, and the real build reports that.
                Some(operations) => operations.iter().for_each(|one| _ = operate(&mut object.root, one)),
                None => merge_object(object, patch),
            }
        }
    }
}

fn directive(patch: &Node) -> Option<&str> {
    patch.text_at("$patch")
}

fn merge_object(object: &mut Object, patch: &Node) {
    let mut patch = patch.clone();
    nodes::remove(&mut patch, "apiVersion");
    nodes::remove(&mut patch, "kind");
    if let Some(metadata) = child_mut(&mut patch, "metadata") {
        nodes::remove(metadata, "name");
        nodes::remove(metadata, "namespace");
    }
    // kustomize has no schema for a custom resource, and so replaces its lists.
    let has_schema = !object.group().contains('.') || object.group().ends_with(".k8s.io");
    merge(&mut object.root, &patch, "", has_schema);
}

fn merge(base: &mut Node, patch: &Node, key: &str, has_schema: bool) {
    if base.map().is_some() && patch.map().is_some() && directive(patch) != Some("replace") {
        for (key, value) in patch.entries().filter(|(key, _)| !key.starts_with("$patch")) {
            if value.is_null() || directive(value) == Some("delete") {
                nodes::remove(base, key);
            } else if let Some(child) = child_mut(base, key) {
                merge(child, value, key, has_schema);
            } else {
                nodes::put(base, key, value.clone());
            }
        }
    } else if let (Some(old), Some(new), Some(id)) = (base.list(), patch.list(), merge_key(key, patch))
        && has_schema
    {
        let merged = merge_items(old, new, id);
        base.edit_list(|items| *items = merged);
    } else {
        *base = patch.clone();
        nodes::remove(base, "$patch");
    }
}

/// The key that tells the items of a list apart, if the list is merged.
fn merge_key(list: &str, patch: &Node) -> Option<&'static str> {
    match list {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "webhooks" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "ports" if patch.children().any(|item| item.get("port").is_some()) => Some("port"),
        "ports" => Some("containerPort"),
        _ => None,
    }
}

/// The patch's items come first, which matters to a later patch that counts them.
fn merge_items(old: &[Node], new: &[Node], id: &str) -> Vec<Node> {
    let is_replaced = new.iter().any(|item| directive(item) == Some("replace") && item.get(id).is_none());
    let mut rest = if is_replaced { Vec::new() } else { old.to_vec() };
    let mut merged = Vec::new();
    for item in new.iter().filter(|item| item.get(id).is_some()) {
        let twin =
            rest.iter().position(|other| other.text_at(id) == item.text_at(id)).map(|at| rest.remove(at));
        match twin {
            _ if directive(item) == Some("delete") => {}
            Some(mut twin) => {
                merge(&mut twin, item, "", true);
                merged.push(twin);
            }
            None => merged.push(item.clone()),
        }
    }
    merged.extend(rest);
    merged
}

fn operate(root: &mut Node, operation: &Node) -> Option<()> {
    let path = operation.text_at("path")?;
    let value = match operation.text_at("op")? {
        "add" => operation.get("value")?.clone(),
        "remove" => return take(root, path).map(drop),
        "replace" => {
            let (parent, last) = parent_of(root, path)?;
            let value = operation.get("value")?.clone();
            match child_mut(parent, &last) {
                Some(old) => *old = value,
                None => nodes::put(parent, &last, value),
            }
            return Some(());
        }
        "move" => take(root, operation.text_at("from")?)?,
        "copy" => take(&mut root.clone(), operation.text_at("from")?)?,
        _ => return None,
    };
    let (parent, last) = parent_of(root, path)?;
    if let Some(length) = parent.list().map(<[Node]>::len) {
        let index = if last == "-" { length } else { last.parse().ok()? };
        parent.edit_list(|items| items.insert(index.min(length), value));
    } else {
        nodes::put(parent, &last, value);
    }
    Some(())
}

fn take(root: &mut Node, pointer: &str) -> Option<Node> {
    let (parent, last) = parent_of(root, pointer)?;
    if let Some(length) = parent.list().map(<[Node]>::len) {
        let index = last.parse().ok().filter(|&index: &usize| index < length)?;
        return parent.edit_list(|items| items.remove(index));
    }
    nodes::remove(parent, &last)
}

/// The node that holds what a JSON pointer names, and the last step.
fn parent_of<'a>(root: &'a mut Node, pointer: &str) -> Option<(&'a mut Node, String)> {
    let mut steps: Vec<_> =
        pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    let last = steps.pop()?;
    Some((steps.iter().try_fold(root, |node, step| child_mut(node, step))?, last))
}
