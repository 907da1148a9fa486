//! The vocabulary: digests, references, what the documents want and what is wrong with them. No I/O.

mod digest;
mod image;
mod problem;
mod reference;
mod token;
mod want;

pub use digest::{Blob, Digest, Hasher};
pub use image::{ImageRef, Platform};
pub use problem::{Cause, Place, Problem, Severity};
pub use token::{SecretUrl, without_tokens};
pub use want::{AptRepository, Checksum, ChecksumKind, Kind, Need, Want};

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
