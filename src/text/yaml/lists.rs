//! Reads a file that is mostly long lists, such as a chart repository's index, without holding it as a tree.

use std::collections::HashMap;

use granit_parser::Event;

use super::{
    Id, Node, SyntaxError,
    parse::{Builder, Spanned, parse_first},
};

type Lists<T> = HashMap<String, Vec<T>>;

/// The lists in the map under the top-level `key`, by name, with only what `keep` takes of each item. It may
/// look only at the item's `fields`.
pub(crate) fn lists_under<T>(
    text: &str,
    key: &str,
    fields: &[&str],
    keep: fn(&Node) -> T,
) -> Result<Lists<T>, SyntaxError> {
    let mut stream = Stream { builder: Builder::new(text, Id { file: 0, serial: 0 }, 0), fields, keep };
    if let Some(lists) = stream.document(key)? {
        return Ok(lists);
    }
    let root = parse_first(text)?;
    let entries = root.iter().filter_map(|root| root.get(key)).flat_map(Node::entries);
    let kept = |list: &Node| Some(list.list()?.iter().map(keep).collect());
    Ok(entries.filter_map(|(name, list)| Some((name.to_owned(), kept(list)?))).collect())
}

/// Each item is built, kept in part and dropped. A method gives `None` where only the whole tree can tell what the
/// text means, as when the map of lists has an anchor or a `<<`.
struct Stream<'a, T> {
    builder: Builder<'a>,
    fields: &'a [&'a str],
    keep: fn(&Node) -> T,
}

impl<T> Stream<'_, T> {
    fn document(&mut self, key: &str) -> Result<Option<Lists<T>>, SyntaxError> {
        if !self.builder.next_document()?.is_some_and(|root| opens_plain_map(&root)) {
            return Ok(None);
        }
        let mut lists = None;
        while let Some(event) = self.builder.inside(&mut 0)? {
            let Some(name) = plain_key(event) else { return Ok(None) };
            let value = self.builder.next()?;
            if name != key {
                self.builder.node(value, 1)?;
                continue;
            }
            lists = if opens_plain_map(&value) { self.lists()? } else { None };
            if lists.is_none() {
                break;
            }
        }
        Ok(lists)
    }

    fn lists(&mut self) -> Result<Option<Lists<T>>, SyntaxError> {
        let mut lists = Lists::new();
        while let Some(event) = self.builder.inside(&mut 0)? {
            let Some(name) = plain_key(event) else { return Ok(None) };
            match self.list()? {
                Some(items) => lists.insert(name, items),
                None => lists.remove(&name),
            };
        }
        Ok(Some(lists))
    }

    /// The next value. Here `None` says that it is no list.
    fn list(&mut self) -> Result<Option<Vec<T>>, SyntaxError> {
        let start = self.builder.next()?;
        if !matches!(start.0, Event::SequenceStart { .. }) || start.0.anchor_id().is_some() {
            let whole = self.builder.node(start, 2)?;
            return Ok(whole.list().map(|items| items.iter().map(self.keep).collect()));
        }
        let mut items = Vec::new();
        while let Some(event) = self.builder.inside(&mut 0)? {
            items.push((self.keep)(&self.builder.part(event, 3, self.fields)?));
        }
        items.shrink_to_fit();
        Ok(Some(items))
    }
}

fn opens_plain_map((event, _): &Spanned) -> bool {
    matches!(event, Event::MappingStart { .. }) && event.anchor_id().is_none()
}

fn plain_key((event, _): Spanned) -> Option<String> {
    let has_anchor = event.anchor_id().is_some();
    match event {
        Event::Scalar { value, .. } if value != "<<" && !has_anchor => Some(value.into_owned()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchors_merges_and_repeated_keys_mean_what_they_do_in_a_tree() {
        let spellings = [
            "entries: {a: [{v: 1}, {v: 2}], b: [{v: 1}]}",
            "\u{feff}---\n---\nentries:\r\n  a: [{v: 1}, {v: 2}]\r\n  b:\r\n  - v: 1\r\n",
            "entries: {a: [&one {v: 1}, {<<: *one, v: 2}], b: [*one], c: text}\ngenerated: today",
            "spare: &list [{v: 1}]\nentries: {a: [], b: *list, a: [{v: 1}, {v: 2}], c: [], c: null}",
            "entries: {b: &list [{v: 1}], a: [{<<: *list}, {v: 2}]}",
            "entries: {a: [{v: 1, more: [x, {y: &two 2}]}, {v: *two}], b: [{v: 1, v2: 2}]}",
            "entries: {<<: {a: [], b: [{v: 1}]}, a: [{v: 1}, {v: 2}]}",
            "spare: &all {a: [{v: 1}, {v: 2}], b: [{v: 1}]}\nentries: *all",
            "entries: {c: []}\nentries: &all {a: [{v: 1}, {v: 2}], b: [{v: 1}]}\nagain: *all",
        ];
        let expected = Lists::from([("a".to_owned(), vec![1, 2]), ("b".to_owned(), vec![1])]);
        for text in spellings {
            let lists = lists_under(text, "entries", &["v"], |item| {
                item.text_at("v").unwrap().parse::<u8>().unwrap()
            });
            assert_eq!(lists.unwrap(), expected, "{text}");
        }
    }
}
