//! YAML as JSON, for the files in which positions do not matter.

use granit_parser::{Event, Span};
use serde_json::Value as Json;

use super::{
    Node, Scalar, SyntaxError, Type, Value, decode,
    parse::{Events, check_depth, parse, scalar},
};
use crate::base::Result;

/// A stream's first document. A number that JSON would spell differently, such as `1.10`, stays text.
pub(crate) fn yaml_to_json(bytes: &[u8]) -> Result<Json> {
    // A chart repository's index can pass the limit for documents; its caller has bounded it.
    let text = str::from_utf8(bytes).or_else(|_| decode(bytes))?;
    let mut events = Events::new(text);
    loop {
        match events.next()? {
            (Event::StreamEnd { .. }, _) => return Ok(Json::Null),
            (Event::DocumentStart { .. }, _) => {
                let first = events.next()?;
                match direct(&mut events, first, 0)? {
                    Some(Json::Null) => {}
                    Some(json) => return Ok(json),
                    None => {
                        return Ok(parse(text, 0)?.first().map_or(Json::Null, |(root, _)| root.to_json()));
                    }
                }
            }
            _ => {}
        }
    }
}

/// Converts with no tree in between, for a large index. Gives up at an alias or a merge.
fn direct(
    events: &mut Events,
    (event, span): (Event, Span),
    depth: usize,
) -> Result<Option<Json>, SyntaxError> {
    check_depth(depth, span)?;
    Ok(Some(match event {
        Event::Scalar { value, style, tag, .. } => scalar(&value, style, tag.as_deref(), span).to_json(),
        Event::SequenceStart { .. } => {
            let mut items = Vec::new();
            loop {
                let event = events.next()?;
                if matches!(event.0, Event::SequenceEnd { .. }) {
                    items.shrink_to_fit();
                    break Json::Array(items);
                }
                let Some(item) = direct(events, event, depth + 1)? else { return Ok(None) };
                items.push(item);
            }
        }
        Event::MappingStart { .. } => {
            // Collected first, so that the map has no spare room.
            let mut entries = Vec::new();
            loop {
                let key = match events.next()?.0 {
                    Event::MappingEnd { .. } => break Json::from_iter(entries),
                    Event::Scalar { value, .. } if value != "<<" => value.into_owned(),
                    _ => return Ok(None),
                };
                let event = events.next()?;
                let Some(value) = direct(events, event, depth + 1)? else { return Ok(None) };
                entries.push((key, value));
            }
        }
        _ => return Ok(None),
    }))
}

impl Scalar {
    fn to_json(&self) -> Json {
        let exact = match self.kind() {
            Type::Null => Some(Json::Null),
            Type::Bool => Some(self.text.eq_ignore_ascii_case("true").into()),
            Type::Integer => {
                self.text.parse::<i64>().ok().filter(|n| n.to_string() == *self.text).map(Json::from)
            }
            Type::Float | Type::Timestamp | Type::String => None,
        };
        exact.unwrap_or_else(|| Json::from(&*self.text))
    }
}

impl Node {
    pub(crate) fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar(scalar) => scalar.to_json(),
            Value::List { items, .. } => items.iter().map(Node::to_json).collect(),
            Value::Map(_) => self.entries().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }
}
