//! Text as it was written: parsing that remembers where each value stands, and edits that change nothing else.
//! Nothing here knows a family of document.

pub(crate) mod dotenv;
pub(crate) mod editor;
pub(crate) mod envsubst;
pub(crate) mod file_bytes;
pub(crate) mod jinja;
pub(crate) mod kwalify;
pub(crate) mod lines;
pub(crate) mod secrets;
pub(crate) mod source;
pub(crate) mod span;
pub(crate) mod toml;
pub(crate) mod values;
pub(crate) mod yaml;
