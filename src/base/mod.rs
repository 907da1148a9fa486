//! What everything else is written in: errors, digests, problems, stores and durable files.

mod checksum;
mod digest;
pub(crate) mod durable;
mod error;
mod json;
mod left_out;
mod path;
mod problem;
mod progress;
pub(crate) mod raw_frame;
mod store;
mod tasks;
mod token;
mod words;

pub(crate) use checksum::{Checksum, ChecksumKind};
pub(crate) use digest::{Blob, Digest, Hasher};
pub use error::{Class, Error, Result};
pub(crate) use json::{parse_versioned, serde_as_text, to_json};
pub(crate) use left_out::{Doubt, Excuse, LeftOut};
pub(crate) use path::{
    OUTPUT_LIST, check_relative, encode_path, is_hidden, join_relative, location_path, path_segment,
    without_scheme,
};
pub use problem::Problem;
pub(crate) use problem::{Cause, Place};
pub use progress::Progress;
pub(crate) use progress::{Activity, Counter, Phase, Task, Tasks};
pub(crate) use store::{
    ByteStream, Content, METADATA_LIMIT, Source, Store, Verified, read_cached, sought, stream,
    stream_in_chunks,
};
pub(crate) use tasks::{blocking, on_all_cores};
pub(crate) use token::{Links, SecretUrl, has_secret_user, without_tokens};
pub(crate) use words::{count, inert, size};
