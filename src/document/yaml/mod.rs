//! YAML as a tree that remembers where each value was written.

mod cursor;
mod json;
mod node;
mod parse;
mod scalar;

pub use cursor::Cursor;
pub use json::yaml_to_json;
pub use node::{Entry, Id, Map, Node, Position, Value};
pub use parse::{MAX_BYTES, SyntaxError, decode, parse, parse_bytes};
pub use scalar::{Scalar, Style, Type, is_ambiguous};
