//! YAML as JSON, for the files in which positions do not matter.

use serde_json::Value as Json;

use super::{Node, Scalar, Type, Value, decode_any_size, parse::parse_first};
use crate::base::Result;

/// A stream's first document. A number that JSON would spell differently, such as `1.10`, stays text.
pub(crate) fn yaml_to_json(bytes: &[u8]) -> Result<Json> {
    Ok(parse_first(decode_any_size(bytes)?)?.map_or(Json::Null, |root| root.to_json()))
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
        match self.value() {
            Value::Scalar(scalar) => scalar.to_json(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Map(_) => self.entries().map(|(key, value)| (key, value.to_json())).collect(),
        }
    }
}
