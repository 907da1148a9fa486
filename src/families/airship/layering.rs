//! Deckhand's layering: which document is whose parent, and what a child makes of its parent's data.

use std::collections::HashMap;

use super::{
    path::{self, Step},
    schema::kind,
    substitution::{self, Sources},
};
use crate::{
    base::Cause,
    families::reading::{Link, Reader},
    text::yaml::{Cursor, Node},
};

/// The documents that one may wait on, each for the next.
const MAX_CHAIN: usize = 64;

pub(crate) struct Site<'a> {
    documents: &'a [Cursor],
    /// Each document's layer, counted from the top.
    ranks: Vec<usize>,
    parents: Vec<Option<usize>>,
    replaced_by: Vec<Option<usize>>,
    by_name: HashMap<(&'a str, &'a str), usize>,
    states: Vec<State>,
    depth: usize,
    /// The values that substitution has copied so far.
    copied: usize,
}

#[derive(Clone)]
enum State {
    Waiting,
    Rendering,
    Done(Option<Node>),
}

fn metadata<'a>(document: &'a Node, keys: &[&str]) -> Option<&'a Node> {
    keys.iter().try_fold(document.get("metadata")?, |node, key| node.get(key))
}

fn is_set(document: &Node, keys: &[&str]) -> bool {
    let text = metadata(document, keys).and_then(Node::text);
    text.is_some_and(|text| ["true", "yes", "on"].iter().any(|word| text.eq_ignore_ascii_case(word)))
}

fn schema(document: &Node) -> &str {
    document.text_at("schema").unwrap_or_default()
}

fn labels<'a>(document: &'a Node, keys: &[&str]) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let entries = metadata(document, keys).into_iter().flat_map(Node::entries);
    entries.map(|(key, value)| (key, value.text().unwrap_or_default()))
}

fn definition(document: &Cursor) -> Option<Cursor> {
    document.at("metadata")?.at("layeringDefinition")
}

impl<'a> Site<'a> {
    /// A parent that is missing or ambiguous is reported only for a document that `matters`.
    pub(crate) fn new(reader: &mut Reader, documents: &'a [Cursor], matters: fn(&Node) -> bool) -> Self {
        let policy = documents.iter().find(|document| kind(document) == "LayeringPolicy");
        let listed = policy.and_then(|policy| policy.get("data")?.get("layerOrder"));
        let order = listed.map_or(vec!["global", "type", "site"], |order| {
            order.children().filter_map(Node::text).collect()
        });
        let rank = |document: &Cursor| {
            let layer = metadata(document, &["layeringDefinition", "layer"]).and_then(Node::text);
            layer.map_or(0, |layer| order.iter().position(|known| *known == layer).unwrap_or(order.len()))
        };
        let mut site = Self {
            documents,
            ranks: documents.iter().map(rank).collect(),
            parents: vec![None; documents.len()],
            replaced_by: vec![None; documents.len()],
            by_name: HashMap::new(),
            states: vec![State::Waiting; documents.len()],
            depth: 0,
            copied: 0,
        };
        site.find_parents(reader, matters);
        for (child, parent) in documents.iter().zip(&site.parents) {
            let Some(parent) = parent.map(|index| &documents[index]) else { continue };
            let mut link = |from: &Cursor, to: &Cursor| {
                reader.provenance.links.push(Link {
                    from: from.id(),
                    to: to.id(),
                    through: None,
                    taken: None,
                });
            };
            // A child can delete or override what its parent names, so each travels with the other.
            link(child, parent);
            link(parent, child);
            if let Some(policy) = policy {
                link(child, policy);
            }
        }
        for index in site.in_layer_order(|_| true) {
            let name = metadata(&documents[index], &["name"]).and_then(Node::text).unwrap_or_default();
            site.by_name.insert((schema(&documents[index]), name), index);
        }
        site
    }

    fn find_parents(&mut self, reader: &mut Reader, matters: fn(&Node) -> bool) {
        let documents = self.documents;
        let mut labelled: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, document) in documents.iter().enumerate() {
            labels(document, &["labels"])
                .for_each(|label| labelled.entry((schema(document), label)).or_default().push(index));
        }
        for (index, document) in documents.iter().enumerate() {
            let selector: Vec<_> = labels(document, &["layeringDefinition", "parentSelector"]).collect();
            let holders = selector
                .iter()
                .map(|label| labelled.get(&(schema(document), *label)).map_or(&[][..], |it| it));
            let Some(candidates) = holders.min_by_key(|holders| holders.len()) else { continue };
            let matches = |other: &&usize| {
                let has =
                    |label: &(&str, &str)| labels(&documents[**other], &["labels"]).any(|own| own == *label);
                self.ranks[**other] < self.ranks[index] && selector.iter().all(has)
            };
            let mut found: Vec<usize> = candidates.iter().filter(matches).copied().collect();
            let nearest = found.iter().map(|&other| self.ranks[other]).max();
            found.retain(|&other| Some(self.ranks[other]) == nearest);
            let at = definition(document)
                .and_then(|it| it.at("parentSelector"))
                .unwrap_or_else(|| document.clone());
            match found[..] {
                [parent] => self.parents[index] = Some(parent),
                _ if !matters(document) => {}
                [] => reader.doubt(
                    &at,
                    Cause::Unread,
                    "the parent is not among the documents, so only this layer is read",
                    "give the parent as well",
                ),
                [first, second, ..] => {
                    let (first, second) = (reader.place(&documents[first]), reader.place(&documents[second]));
                    reader.error::<()>(
                        &at,
                        format!("both {first} and {second} match as the parent"),
                        "give one of them",
                    );
                }
            }
            if let Some(parent) = self.parents[index].filter(|_| is_set(document, &["replacement"]))
                && let Some(other) = self.replaced_by[parent].replace(index)
            {
                let message = format!("{} replaces the same parent", reader.place(&documents[other]));
                reader.error::<()>(&at, message, "if they belong to different sites, pass --site");
            }
        }
    }

    /// The documents that are deployed, parents first.
    fn in_layer_order(&self, wanted: impl Fn(&Cursor) -> bool) -> Vec<usize> {
        let deployed = |&index: &usize| {
            let document = &self.documents[index];
            wanted(document)
                && self.replaced_by[index].is_none()
                && !is_set(document, &["layeringDefinition", "abstract"])
        };
        let mut indexes: Vec<_> = (0..self.documents.len()).filter(deployed).collect();
        indexes.sort_by_key(|&index| self.ranks[index]);
        indexes
    }

    pub(crate) fn concrete(&self, wanted: &str) -> Vec<usize> {
        self.in_layer_order(|document| kind(document) == wanted)
    }

    /// The documents whose data nothing has asked for.
    pub(crate) fn unread(&self) -> impl Iterator<Item = &'a Cursor> {
        self.documents
            .iter()
            .zip(&self.states)
            .filter(|(_, state)| matches!(state, State::Waiting))
            .map(|(document, _)| document)
    }

    /// A document's effective data.
    pub(crate) fn data(&mut self, reader: &mut Reader, index: usize) -> Option<Node> {
        let document = &self.documents[index];
        match &self.states[index] {
            State::Done(data) => return data.clone(),
            State::Rendering => {
                return reader.error(
                    document,
                    "the document's substitutions lead back to itself",
                    "break the circle",
                );
            }
            State::Waiting if self.depth == MAX_CHAIN => {
                let message = format!(
                    "a chain of parents and substitutions is over the limit of {MAX_CHAIN} documents"
                );
                return reader.error(document, message, "take the value from where it is written");
            }
            State::Waiting => {}
        }
        self.states[index] = State::Rendering;
        self.depth += 1;
        let data = self.layered(reader, index).map(|data| substitution::apply(self, reader, document, data));
        self.depth -= 1;
        self.states[index] = State::Done(data.clone());
        data
    }

    fn layered(&mut self, reader: &mut Reader, index: usize) -> Option<Node> {
        let document = &self.documents[index];
        let own = document.get("data").cloned().unwrap_or_else(|| Node::null(document));
        let actions = definition(document).map(|it| it.each_at("actions")).unwrap_or_default();
        let Some(parent) = self.parents[index].filter(|_| !actions.is_empty()) else { return Some(own) };
        let mut data =
            self.data(reader, self.replaced_by[parent].filter(|&other| other != index).unwrap_or(parent))?;
        for action in &actions {
            if act(&mut data, &own, action).is_none() {
                let hint = "`method` is merge, replace or delete; `path` must exist in the child, or for delete in the parent";
                return reader.error(action, "the layering action cannot be applied", hint);
            }
        }
        Some(data)
    }
}

impl Sources for Site<'_> {
    fn find(&self, schema: &str, name: &str) -> Option<(usize, Cursor)> {
        let index = *self.by_name.get(&(schema, name))?;
        Some((index, self.documents[index].clone()))
    }

    fn rendered(&mut self, reader: &mut Reader, index: usize) -> Option<Node> {
        self.data(reader, index)
    }

    fn copied(&mut self) -> &mut usize {
        &mut self.copied
    }
}

fn act(data: &mut Node, own: &Node, action: &Node) -> Option<()> {
    let written = action.text_at("path")?;
    let mut steps = path::parse(written)?;
    // Deckhand lets an action's path start at the document, and not only at its data.
    if written.starts_with(['.', '$']) && matches!(steps.first(), Some(Step::Key("data"))) {
        steps.remove(0);
    }
    match (action.text_at("method")?, steps.split_last()) {
        ("delete", _) => path::delete(data, &steps, action)?,
        ("replace", _) => *path::slot(data, &steps, action)? = path::get(own, &steps)?.clone(),
        // Merging at an index adds the child's list to the parent's.
        ("merge", Some((Step::Index(_), list))) => {
            let more = path::get(own, list)?.list()?;
            path::slot(data, list, action)?.edit_list(|items| items.extend_from_slice(more))?;
        }
        ("merge", _) if own.is_null() && steps.is_empty() => {}
        ("merge", _) => {
            let slot = path::slot(data, &steps, action)?;
            *slot = path::merge(slot, path::get(own, &steps)?);
        }
        _ => return None,
    }
    Some(())
}
