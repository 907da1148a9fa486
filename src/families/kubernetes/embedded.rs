//! Images that YAML or JSON inside a ConfigMap spreads over several keys.

use std::ops::Range;

use super::products::Rule;
use crate::{
    families::reading::images::{Defaults, Group, is_complete, is_image_key},
    oci::ImageRef,
    text::yaml::{self, Cursor, Node},
};

/// An image whose name starts at `range` of the text, and goes on elsewhere.
pub(super) struct Spread {
    pub range: Range<usize>,
    pub written: String,
    /// Whether a program is known to use it.
    pub is_certain: bool,
}

pub(super) fn images(text: &str, rule: Option<&Rule>) -> Vec<Spread> {
    let may_hold_group = text.contains("image") && ["tag", "Tag"].iter().any(|key| text.contains(key));
    let mut found = Vec::new();
    if !may_hold_group {
        return found;
    }
    // Text that is neither YAML nor JSON has no keys to join.
    for (root, _) in yaml::parse(text, 0).unwrap_or_default() {
        match rule {
            Some(rule) if built(text, &root, rule, &mut found).is_some() => {}
            _ => groups(text, &Cursor::root(&root), &mut found),
        }
    }
    found
}

fn built(text: &str, root: &Node, rule: &Rule, found: &mut Vec<Spread>) -> Option<()> {
    let Rule::Builds { hub, names, tag, variant } = rule else { return None };
    let node = |path: &str| path.split('.').try_fold(root, |node, key| node.get(key));
    let value = |path: &str| node(path)?.text().filter(|text| !text.is_empty());
    let range = place(text, node(hub)?)?;
    let tag = match value(variant) {
        Some(variant) if !value(tag)?.ends_with(variant) => format!("{}-{variant}", value(tag)?),
        _ => value(tag)?.to_owned(),
    };
    // A name with a slash is a whole reference, which is found as a word.
    for name in names.iter().filter_map(|path| value(path)).filter(|name| !name.contains('/')) {
        let written = format!("{}/{name}:{tag}", &text[range.clone()]);
        if written.parse::<ImageRef>().is_ok() && found.iter().all(|other| other.written != written) {
            found.push(Spread { range: range.clone(), written, is_certain: true });
        }
    }
    Some(())
}

fn groups(text: &str, at: &Cursor, found: &mut Vec<Spread>) {
    let defaults = Defaults::default();
    if at.text_at("enabled") == Some("false") {
        return;
    }
    if let Some(group) = Group::of(at, is_image_key(at.key()), &defaults)
        && !group.name.text().is_some_and(is_complete)
        && let Some(written) = group.written(at, &defaults).filter(|name| name.contains('/'))
        && let Some(range) = place(text, group.start())
    {
        found.push(Spread { range, written, is_certain: false });
    }
    at.inside().for_each(|child| groups(text, &child, found));
}

/// Where a scalar's text stands, inside its quotes.
fn place(text: &str, scalar: &Node) -> Option<Range<usize>> {
    let (span, value) =
        (scalar.origin(), scalar.text().map(|it| it.trim_end_matches('/')).filter(|it| !it.is_empty())?);
    let start = span.start + text.get(span)?.find(value)?;
    Some(start..start + value.len())
}
