//! YAML as a tree that remembers where each value was written.

mod cursor;
mod entries;
mod json;
mod lists;
mod node;
mod parse;
mod scalar;

pub(crate) use cursor::Cursor;
pub(crate) use json::yaml_to_json;
pub(crate) use lists::lists_under;
pub(crate) use node::{Entry, Id, Map, Node, Position, Value};
pub(crate) use parse::{MAX_BYTES, SyntaxError, decode, decode_any_size, parse, parse_after, parse_bytes};
pub(crate) use scalar::{Scalar, Style, Type, is_ambiguous};
