//! Deckhand's substitutions. A copied value keeps its identity, so it is rewritten where it is written.
//! A secret is never copied.

use fancy_regex::Regex;

use super::{
    path,
    schema::{is_secret, is_secret_kind, kind},
};
use crate::{
    base::Cause,
    families::reading::{Link, Reader},
    text::{
        secrets::STAND_IN,
        yaml::{Cursor, MAX_BYTES, Node, Scalar, Style, Value},
    },
};

/// What all of a site's substitutions may copy: each value counts as one, and so does each 64 bytes of text.
const MAX_COPIED: usize = 20_000_000;
const MAX_DEPTH: usize = 128;

/// The documents of a site, from which substitutions take their values.
pub(crate) trait Sources {
    /// A deployed document, with its index.
    fn find(&self, schema: &str, name: &str) -> Option<(usize, Cursor)>;

    /// A document's data, after its own layering and substitutions.
    fn rendered(&mut self, reader: &mut Reader, index: usize) -> Option<Node>;

    /// How much the site's substitutions have copied so far.
    fn copied(&mut self) -> &mut usize;
}

pub(crate) fn apply(site: &mut impl Sources, reader: &mut Reader, document: &Cursor, mut data: Node) -> Node {
    for rule in document.at("metadata").map(|metadata| metadata.each_at("substitutions")).unwrap_or_default()
    {
        if *site.copied() <= MAX_COPIED && follow(site, reader, document, &rule, &mut data).is_none() {
            if *site.copied() > MAX_COPIED {
                let message = format!(
                    "substitutions copy more than the limit of {MAX_COPIED} values or {MAX_DEPTH} levels"
                );
                reader.error::<()>(&rule, message, "copy smaller parts");
            } else {
                reader.doubt(
                    &rule,
                    Cause::Unread,
                    "this substitution cannot be followed",
                    "check its `src` and `dest`, and their paths and patterns",
                );
            }
        }
    }
    data
}

fn follow(
    site: &mut impl Sources,
    reader: &mut Reader,
    document: &Cursor,
    rule: &Cursor,
    data: &mut Node,
) -> Option<()> {
    let (src, dest) = (rule.get("src")?, rule.get("dest")?);
    let (schema, name, from) = (src.text_at("schema")?, src.text_at("name")?, src.text_at("path")?);
    let source = site.find(schema, name).filter(|(_, source)| !is_secret(source));
    let whole = source.as_ref().and_then(|(index, _)| site.rendered(reader, *index));
    let mut value = whole.as_ref().and_then(|data| path::get(data, &path::parse(from)?)).cloned();
    let taken = value.clone();
    let from_versions = schema.contains("SoftwareVersions");
    let origin = format!("{from} of {schema} {name}");
    if value.is_none() && (from_versions || kind(document) == "SoftwareVersions") {
        reader.doubt(
            rule,
            Cause::Unread,
            format!("{origin} is not among the documents, or is a secret"),
            "give the whole Airship site",
        );
    }
    if let Some(pattern) = src.text_at("pattern") {
        let group = src.text_at("match_group").map_or(Some(0), |group| group.parse().ok())?;
        let pattern = Regex::new(pattern).ok()?;
        // The whole image is read, and rewritten, in the versions document.
        value = value.filter(|_| !(from_versions && from.contains("images"))).and_then(|whole| {
            let text = whole.text()?;
            let part = pattern
                .captures(text)
                .ok()?
                .and_then(|found| found.get(group))
                .map_or(text, |part| part.as_str());
            Some(Node::unwritten(rule, Value::Scalar(Scalar::new(part, Style::Double))))
        });
    }
    let mut through = Vec::new();
    for dest in dest.list().unwrap_or(std::slice::from_ref(dest)) {
        let steps = path::parse(dest.text_at("path")?)?;
        if let Some(pattern) = dest.text_at("pattern") {
            let depth = dest
                .get("recurse")
                .and_then(|it| it.text_at("depth"))
                .map_or(Some(0), |it| it.parse().ok())?;
            let mut fill = Fill {
                pattern: Regex::new(pattern).ok()?,
                text: value.as_ref().and_then(Node::text),
                filled: Vec::new(),
                bytes: 0,
            };
            if let Some(new) = path::get(data, &steps).and_then(|old| fill.node(old, depth)) {
                *path::slot(data, &steps, rule)? = new;
            }
            *site.copied() += if fill.bytes > MAX_BYTES { MAX_COPIED + 1 } else { fill.bytes / 64 };
            if fill.text.is_none() {
                for node in &fill.filled {
                    reader.mark_unfilled(node.id(), &origin);
                }
            }
            through.append(&mut fill.filled);
        } else if let Some(value) = &value {
            count(value, 0, site.copied())?;
            *path::slot(data, &steps, rule)? = value.clone();
            through.push(value.clone());
        } else if from_versions && path::get(data, &steps).is_some() {
            // What stands there is only a stand-in.
            *path::slot(data, &steps, rule)? = Node::null(rule);
        } else if kind(document) == "Chart"
            && is_secret_kind(schema)
            && path::get(data, &steps).is_none_or(Node::is_null)
        {
            // The chart will be given a secret here, and may not render with none.
            let stand_in = Value::Scalar(Scalar::new(STAND_IN, Style::Double));
            *path::slot(data, &steps, rule)? = Node::unwritten(rule, stand_in);
        }
    }
    if let Some((_, source)) = source {
        reader.provenance.links.push(Link {
            from: document.id(),
            to: source.id(),
            through: Some(through),
            taken,
        });
    }
    (*site.copied() <= MAX_COPIED).then_some(())
}

fn count(node: &Node, depth: usize, copied: &mut usize) -> Option<()> {
    *copied += if depth > MAX_DEPTH { MAX_COPIED + 1 } else { 1 + node.text().map_or(0, str::len) / 64 };
    (*copied <= MAX_COPIED).then_some(())?;
    node.children().try_for_each(|child| count(child, depth + 1, copied))
}

/// Puts `text` in place of a pattern. With no text, it only finds the scalars that hold the pattern.
struct Fill<'a> {
    pattern: Regex,
    text: Option<&'a str>,
    filled: Vec<Node>,
    bytes: usize,
}

impl Fill<'_> {
    /// The new node, if anything changes. A negative depth has no end.
    fn node(&mut self, node: &Node, depth: i64) -> Option<Node> {
        if let Some(old) = node.text() {
            let matches = self.pattern.find_iter(old).map_while(Result::ok).count();
            self.filled.extend((matches > 0).then(|| node.clone()));
            let text = self.text.filter(|_| matches > 0)?;
            self.bytes += old.len() + matches * text.len();
            let new = (self.bytes <= MAX_BYTES)
                .then(|| self.pattern.try_replacen(old, 0, fancy_regex::NoExpand(text)))?;
            return Some(node.with_value(Value::Scalar(Scalar::new(&new.ok()?, Style::Double))));
        }
        let children = node.children().take_while(|_| depth != 0).map(|child| self.node(child, depth - 1));
        let children: Vec<_> = children.collect();
        if children.iter().all(Option::is_none) {
            return None;
        }
        let mut node = node.clone();
        let slots: Vec<&mut Node> = match node.value_mut() {
            Value::Map(map) => map.visible_mut().iter_mut().map(|entry| &mut entry.value).collect(),
            Value::List(items) => items.iter_mut().collect(),
            Value::Scalar(_) => Vec::new(),
        };
        for (slot, new) in slots.into_iter().zip(children) {
            if let Some(new) = new {
                *slot = new;
            }
        }
        Some(node)
    }
}
