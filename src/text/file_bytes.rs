//! A file's bytes, which may also be text.

use std::ops::Deref;

/// They are checked for UTF-8 only once, because the text is asked for again with each value that is edited.
#[derive(Clone, Debug)]
pub(crate) enum FileBytes {
    Text(String),
    Binary(Vec<u8>),
}

impl FileBytes {
    pub(crate) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Binary(_) => None,
        }
    }
}

impl From<Vec<u8>> for FileBytes {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Binary(error.into_bytes()), Self::Text)
    }
}

impl Deref for FileBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }
}
