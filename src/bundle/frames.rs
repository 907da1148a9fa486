//! The canonical bytes of raw zstd frames and tar headers.

use crate::base::Blob;

/// The most that one zstd block holds.
pub(crate) const BLOCK: u64 = 128 << 10;
/// The content of one compressed frame, and so the most that a random read must decompress.
pub(crate) const FRAME: u64 = 4 << 20;
/// No content size, no checksum, a window of one block.
pub(crate) const FRAME_HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38];
/// The frame with an entry's tar header.
pub(crate) const HEAD: u64 = raw_length(512);

const fn blocks(size: u64) -> u64 {
    if size == 0 { 1 } else { size.div_ceil(BLOCK) }
}

pub(crate) const fn raw_length(size: u64) -> u64 {
    FRAME_HEADER.len() as u64 + 3 * blocks(size) + size
}

/// Where byte `position` of the content lies in its raw frame.
pub(crate) fn raw_offset(position: u64) -> u64 {
    FRAME_HEADER.len() as u64 + 3 * (position / BLOCK + 1) + position
}

/// The header and the content length of each block in a raw frame of `size` bytes.
pub(crate) fn raw_blocks(size: u64) -> impl Iterator<Item = ([u8; 3], usize)> {
    (0..blocks(size)).map(move |block| {
        let length = (size - block * BLOCK).min(BLOCK) as u32;
        let [a, b, c, _] = (length << 3 | u32::from(block + 1 == blocks(size))).to_le_bytes();
        ([a, b, c], length as usize)
    })
}

pub(crate) fn raw_frame(mut content: &[u8]) -> Vec<u8> {
    let mut frame = FRAME_HEADER.to_vec();
    for (header, length) in raw_blocks(content.len() as u64) {
        frame.extend(header);
        frame.extend(content.split_off(..length).unwrap_or_default());
    }
    frame
}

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
    raw_frame(header.as_bytes())
}

fn padding(size: u64) -> u64 {
    size.next_multiple_of(512) - size
}

pub(crate) fn tail(size: u64) -> Vec<u8> {
    raw_frame(&vec![0; padding(size) as usize])
}

pub(crate) fn tail_length(size: u64) -> u64 {
    raw_length(padding(size))
}

/// The root's entry and the end of the tar.
pub(crate) fn root_section(root: &[u8]) -> Vec<u8> {
    let size = root.len() as u64;
    [head("stowage.json", size), raw_frame(root), tail(size), raw_frame(&[0; 1024])].concat()
}

pub(crate) fn root_section_length(size: u64) -> u64 {
    HEAD + raw_length(size) + tail_length(size) + raw_length(1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_frames_have_their_stated_length_and_zstd_reads_them() {
        for size in [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK] {
            let content: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let frame = raw_frame(&content);
            assert_eq!(frame.len() as u64, raw_length(size));
            assert_eq!(zstd::decode_all(&frame[..]).unwrap(), content);
            assert!((0..size).all(|at| frame[raw_offset(at) as usize] == content[at as usize]));
        }
    }
}
