//! The canonical bytes of a bundle's tar headers and padding.

use crate::base::{Blob, raw_frame};

/// The content of one compressed frame, and so the most that a random read must decompress.
pub(crate) const FRAME: u64 = 4 << 20;
/// The frame with an entry's tar header.
pub(crate) const HEAD: u64 = raw_frame::length(512);

pub(crate) fn tar_header(kind: tar::EntryType, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

pub(crate) fn blob_path(blob: Blob) -> String {
    format!("blobs/sha256/{}", blob.digest.hex())
}

pub(crate) fn head(path: &str, size: u64) -> Vec<u8> {
    let mut header = tar_header(tar::EntryType::Regular, size);
    header.set_path(path).expect("entries have short names");
    header.set_cksum();
    raw_frame::of(header.as_bytes())
}

fn padding(size: u64) -> u64 {
    size.next_multiple_of(512) - size
}

pub(crate) fn tail(size: u64) -> Vec<u8> {
    raw_frame::of(&vec![0; padding(size) as usize])
}

pub(crate) fn tail_length(size: u64) -> u64 {
    raw_frame::length(padding(size))
}

/// The root's entry and the end of the tar.
pub(crate) fn root_section(root: &[u8]) -> Vec<u8> {
    let size = root.len() as u64;
    [head("stowage.json", size), raw_frame::of(root), tail(size), raw_frame::of(&[0; 1024])].concat()
}

pub(crate) fn root_section_length(size: u64) -> u64 {
    HEAD + raw_frame::length(size) + tail_length(size) + raw_frame::length(1024)
}
