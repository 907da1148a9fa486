//! A zstd frame that holds its content as it is, in blocks. Every byte's place follows from its position.

/// The most that one zstd block holds.
pub(crate) const BLOCK: u64 = 128 << 10;
/// No content size, no checksum, a window of one block.
pub(crate) const HEADER: [u8; 6] = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x38];
const BLOCK_HEADER: u64 = 3;

const fn block_count(size: u64) -> u64 {
    if size == 0 { 1 } else { size.div_ceil(BLOCK) }
}

/// Of the frame for `size` bytes of content.
pub(crate) const fn length(size: u64) -> u64 {
    HEADER.len() as u64 + BLOCK_HEADER * block_count(size) + size
}

/// Where byte `position` of the content lies in its frame.
pub(crate) fn offset(position: u64) -> u64 {
    HEADER.len() as u64 + BLOCK_HEADER * (position / BLOCK + 1) + position
}

/// The header and the content length of block `number`, in a frame for `size` bytes.
pub(crate) fn block(number: u64, size: u64) -> ([u8; 3], usize) {
    let length = (size - number * BLOCK).min(BLOCK) as u32;
    let is_last = number + 1 == block_count(size);
    let [a, b, c, _] = (length << 3 | u32::from(is_last)).to_le_bytes();
    ([a, b, c], length as usize)
}

pub(crate) fn blocks(size: u64) -> impl Iterator<Item = ([u8; 3], usize)> {
    (0..block_count(size)).map(move |number| block(number, size))
}

pub(crate) fn of(mut content: &[u8]) -> Vec<u8> {
    let mut frame = HEADER.to_vec();
    for (header, length) in blocks(content.len() as u64) {
        frame.extend(header);
        frame.extend(content.split_off(..length).unwrap_or_default());
    }
    frame
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_frames_have_their_stated_length_and_zstd_reads_them() {
        for size in [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK] {
            let content: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
            let frame = of(&content);
            assert_eq!(frame.len() as u64, length(size));
            assert_eq!(zstd::decode_all(&frame[..]).unwrap(), content);
            assert!((0..size).all(|at| frame[offset(at) as usize] == content[at as usize]));
        }
    }
}
