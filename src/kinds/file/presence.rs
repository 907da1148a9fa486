//! Whether the mirror has a file as a document names it, with the content that the document expects.

use std::collections::BTreeMap;

use super::{
    local::is_local,
    pins::{FilePin, Want},
};
use crate::{
    base::{Blob, Checksum, ChecksumKind},
    kinds::{
        need::Need,
        presence::{self, Found, served_paths},
        tree::Resource,
    },
};

type Inquiry<'a> = presence::Inquiry<'a, BTreeMap<String, FilePin>, ()>;

pub(super) fn find(inquiry: &Inquiry, need: &Need<Want>) -> Found {
    let (url, tree) = (&need.want.url, inquiry.tree);
    let fits = |blob: Blob| need.checksums.iter().all(|checksum| has_checksum(inquiry, blob, checksum));
    let pins: Vec<_> = inquiry.releases.iter().filter_map(|pins| pins.get(url)).collect();
    if !pins.is_empty() {
        let on_disk =
            need.on_disk.as_ref().map(|file| std::fs::File::open(file).and_then(Blob::of_reader).ok());
        let is_held =
            pins.iter().any(|pin| fits(pin.blob) && on_disk.is_none_or(|blob| blob == Some(pin.blob)));
        return match (is_held, is_local(url)) {
            (false, _) => Found::Lacking,
            (true, true) => Found::Here,
            (true, false) => Found::Upstream,
        };
    }
    let serves = |path: String| match tree.get(&path).map(|file| &file.resource) {
        Some(Resource::Blob(blob)) => fits(*blob),
        _ => path
            .strip_suffix('/')
            .is_some_and(|folder| tree.obstacle(folder).is_some_and(|it| it.starts_with(&path))),
    };
    if served_paths(url, "files").any(serves) { Found::At(url.clone()) } else { Found::Lacking }
}

fn has_checksum(inquiry: &Inquiry, blob: Blob, checksum: &Checksum) -> bool {
    if checksum.kind == ChecksumKind::Sha256 {
        return checksum.hex == blob.digest.hex();
    }
    let mut pins = inquiry.releases.iter().flat_map(|pins| pins.values());
    if pins.any(|pin| pin.blob == blob && pin.checksums.contains(checksum)) {
        return true;
    }
    let Ok(content) = inquiry.store.open(blob) else { return false };
    checksum.kind.hex_of(content).is_ok_and(|hex| hex == checksum.hex)
}
