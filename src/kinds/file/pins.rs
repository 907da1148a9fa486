//! A file's want, its pin and its path at the mirror.

use std::{collections::BTreeSet, fmt};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::{
    base::{Blob, Checksum, Digest, path_segment},
    kinds::component::last_segment,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Want {
    pub url: String,
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePin {
    #[serde(flatten)]
    pub blob: Blob,
    /// The published hashes that it matched. With none, it was pinned on first use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub checksums: BTreeSet<Checksum>,
}

pub(crate) fn path_of(url: &str, digest: Digest) -> String {
    let name = percent_decode_str(last_segment(url));
    format!("files/{}/{}", digest.hex(), path_segment(&name.decode_utf8_lossy()))
}

/// The digest in `.../files/DIGEST/NAME`.
pub(crate) fn served_digest(url: &str) -> Option<Digest> {
    let [_, digest, "files"] = url.rsplit('/').take(3).collect::<Vec<_>>()[..] else { return None };
    Digest::from_hex(digest).ok()
}
