//! `configMapGenerator`. Each value of a generated ConfigMap is still the text that was written.

use std::ops::Range;

use super::{
    nodes::{self, map_of},
    object::Object,
};
use crate::{families::reading::Reader, text::yaml::Node};

/// The pairs in a literal, or in the lines of an environment file.
pub(super) fn pairs(reader: &mut Reader, scalar: &Node, is_literal: bool) -> Vec<(String, Node)> {
    let text = reader.text_in(scalar).unwrap_or_default();
    let lines = if is_literal { vec![text] } else { text.split_inclusive('\n').collect() };
    let (mut keys, mut ranges, mut start) = (Vec::new(), Vec::<Range<usize>>::new(), 0);
    for line in lines {
        if let Some((key, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) {
            let value = value.trim_end_matches(['\r', '\n']);
            let is_quoted = |quote| value.len() > 1 && value.starts_with(quote) && value.ends_with(quote);
            let quotes = usize::from(is_literal && (is_quoted('"') || is_quoted('\'')));
            let from = start + key.len() + 1;
            keys.push(key.trim_start_matches('\u{feff}').trim().to_owned());
            ranges.push(from + quotes..from + value.len() - quotes);
        }
        start += line.len();
    }
    keys.into_iter().zip(reader.parts_of(scalar, &ranges)).collect()
}

/// The key and the path in an item of `files`.
pub(super) fn key_and_path(item: &str) -> (&str, &str) {
    item.split_once('=').unwrap_or((item.rsplit('/').next().unwrap_or(item), item))
}

/// Adds the ConfigMap, or merges it into the one that a base has.
pub(super) fn add_config_map(
    objects: &mut Vec<Object>,
    entry: &Node,
    data: Vec<(String, Node)>,
    is_fetched: bool,
) {
    let name = entry.text_at("name").unwrap_or_default();
    let behavior = entry.text_at("behavior").unwrap_or("create");
    let earlier = objects.iter_mut().find(|object| object.kind() == "ConfigMap" && object.has_name(name));
    if let Some(object) = earlier.filter(|_| behavior != "create") {
        if behavior == "replace" {
            nodes::remove(&mut object.root, "data");
        }
        data.into_iter().for_each(|(key, value)| nodes::put_at(&mut object.root, &["data", &key], value));
        return;
    }
    let metadata = ["name", "namespace"].into_iter().filter_map(|key| Some((key, entry.get(key)?.clone())));
    let fields = [
        ("apiVersion", nodes::text(entry, "v1")),
        ("kind", nodes::text(entry, "ConfigMap")),
        ("metadata", map_of(entry, metadata)),
        ("data", map_of(entry, data.iter().map(|(key, value)| (&key[..], value.clone())))),
    ];
    objects.extend(Object::all_in(&[map_of(entry, fields)], is_fetched));
}
