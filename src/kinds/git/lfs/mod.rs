//! Git LFS: the pointers in a commit, and the batch API from both ends.

mod answer;
mod client;
mod download;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use answer::answer;
pub(crate) use client::Server;
pub(crate) use download::download;
pub(super) use download::is_plain_address;

use super::config::Config;
use crate::base::{Blob, Digest};

/// The kind of a failure or a gap.
pub(crate) const KIND: &str = "git-lfs";
pub(crate) const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// A pointer has fewer bytes than this.
pub(super) const POINTER_LIMIT: u64 = 1024;
const VERSIONS: [&str; 3] =
    ["https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1", "http://git-media.io/v/2"];

/// Each object, under one path that has it.
pub(crate) type Files = BTreeMap<String, BTreeSet<Blob>>;

/// The object that a file's content stands for, if it is a pointer.
pub(super) fn pointed_at(content: &[u8]) -> Option<Blob> {
    let mut lines = str::from_utf8(content).ok()?.trim().lines();
    let version = lines.next()?.strip_prefix("version ")?;
    let field = |key: &str| lines.clone().find_map(|line| line.strip_prefix(key));
    let digest = Digest::from_hex(field("oid sha256:")?).ok()?;
    let size = field("size ")?.parse().ok()?;
    // git-lfs never asks a server for an empty file.
    (VERSIONS.contains(&version) && size > 0).then_some(Blob { digest, size })
}

/// The server that `.lfsconfig` names in place of the repository's own.
pub(super) fn named_server(config: &Config) -> Option<String> {
    let url = config.get("lfs", "", "url").or_else(|| config.get("remote", "origin", "lfsurl"))?;
    Some(url.trim_end_matches('/').to_owned())
}

/// Where the batch API of the repository at an HTTP address is.
pub(crate) fn endpoint(address: &str) -> String {
    let address = address.trim_end_matches('/');
    format!("{}.git/info/lfs", address.strip_suffix(".git").unwrap_or(address))
}

/// An object's place in the served tree.
pub(crate) fn object_path(digest: Digest) -> String {
    format!("lfs/{}", digest.hex())
}

/// Where git-lfs keeps an object, within a repository's own folder.
pub(super) fn path_in_repository(digest: Digest) -> String {
    let name = digest.hex();
    format!("lfs/objects/{}/{}/{name}", &name[..2], &name[2..4])
}

/// What reports, `--skip` and the lock's gaps call a file.
pub(crate) fn file_name(location: &str, path: &str) -> String {
    format!("{location}:{path}")
}
