//! The file form of Stowage's own JSON documents.

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

/// Reads one of Stowage's JSON documents, and tells a newer format from a damaged one.
pub(crate) fn parse_versioned<T: serde::de::DeserializeOwned>(
    bytes: &[u8],
    what: &str,
    newest: u32,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    // A lock is kept in version control, where an editor may have given it a byte-order mark.
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    let invalid = |cause| Error::input(format!("not a valid {what}: {cause}"));
    let Versioned { format } = serde_json::from_slice(bytes).map_err(invalid)?;
    if format > newest {
        return Err(Error::input(format!(
            "the {what} has format {format}, and this Stowage reads up to {newest}"
        ))
        .hint("install the version of Stowage that wrote it, or a later one"));
    }
    serde_json::from_slice(bytes).map_err(|cause| {
        if cause.to_string().starts_with("unknown ") {
            Error::input(format!("the {what} holds something that this Stowage does not know: {cause}"))
                .hint("if a later version of Stowage wrote it, upgrade to that one")
        } else {
            invalid(cause)
        }
    })
}

/// The file form of Stowage's JSON documents.
pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).expect("every key is a string");
    bytes.push(b'\n');
    bytes
}

/// Implements serde for a type through its `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
