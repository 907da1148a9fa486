//! Published lists of checksums: those of `sha256sum` and its kin, the BSD form, and a hash alone.

use std::{collections::BTreeSet, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::base::{Checksum, Error, Result};

/// The checksums that `list` gives for the file at `url`, at most one of each algorithm.
pub(super) fn checksums_for(list: &str, url: &str) -> Result<BTreeSet<Checksum>> {
    let entries: Vec<_> = list.trim_start_matches('\u{feff}').lines().filter_map(entry).collect();
    if entries.is_empty() {
        return Err(Error::failed("it holds no MD5, SHA-1, SHA-256 or SHA-512 checksum"));
    }
    let path = percent_decode_str(url.split(['?', '#']).next().unwrap_or(url)).decode_utf8_lossy();
    let name = path.rsplit('/').next().unwrap_or_default();
    let is_nameless = entries.iter().all(|(_, listed)| matches!(*listed, "" | "-"));
    let fit = |listed: &str| if is_nameless { Some((0, true)) } else { fit(listed, &path) };

    let Some(best) = entries.iter().filter_map(|(_, listed)| fit(listed)).max() else {
        return Err(Error::missing(format!("it has no checksum for {name}"))
            .hint("name the list of this file's release, or write the checksum itself"));
    };
    let fitting = entries.iter().filter(|(_, listed)| fit(listed) == Some(best));
    let checksums: BTreeSet<_> = fitting.map(|(checksum, _)| checksum.clone()).collect();
    if checksums.iter().map(|checksum| checksum.kind).collect::<BTreeSet<_>>().len() < checksums.len() {
        return Err(Error::failed(format!("it has several checksums that may be that of {name}"))
            .hint("write the checksum itself"));
    }
    Ok(checksums)
}

/// How many last parts a listed name shares with `path`, and whether those are all that it has. A list may tell
/// `amd64/tool` from `arm64/tool`, and may as well keep the folder that the file was built in.
fn fit(listed: &str, path: &str) -> Option<(usize, bool)> {
    let parts = || listed.rsplit('/').filter(|part| *part != ".");
    let shared = parts().zip(path.rsplit('/')).take_while(|(one, other)| one == other).count();
    (shared > 0).then(|| (shared, shared == parts().count()))
}

/// A checksum and its file's name. Other lines are passed over, such as those of a signature around the list.
fn entry(line: &str) -> Option<(Checksum, &str)> {
    static BSD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([\w-]+) ?\((.*)\) ?= ?([[:xdigit:]]+)$").expect("a valid pattern"));
    let line = line.trim();
    if let Some(found) = BSD.captures(line) {
        let (_, [algorithm, name, hex]) = found.extract();
        // OpenSSL 3 writes SHA2-256.
        return Some((format!("{}:{hex}", algorithm.replace("SHA2-", "SHA")).parse().ok()?, name));
    }
    let (hash, name) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let name = name.trim_start();
    Some((hash.parse().ok()?, name.strip_prefix('*').unwrap_or(name)))
}
