//! What a body's own format shows: that it is a server's message in place of an archive, or an archive cut short.

use std::io::{self, ErrorKind, Read};

/// The extensions of formats that are never text, and never empty.
const BINARY: [&str; 28] = [
    "gz",
    "tgz",
    "xz",
    "txz",
    "bz2",
    "tbz2",
    "zst",
    "lz4",
    "tar",
    "zip",
    "7z",
    "jar",
    "war",
    "whl",
    "csar",
    "deb",
    "rpm",
    "apk",
    "iso",
    "qcow2",
    "vmdk",
    "ova",
    "exe",
    "msi",
    "dmg",
    "pdf",
    "safetensors",
    "gguf",
];
const TAR_BLOCK: u64 = 512;
/// A zip file's last record, with the longest comment that it can have.
const ZIP_END: u64 = 22 + 65_535;

pub(super) fn is_binary(file_name: &str) -> bool {
    file_name.rsplit_once('.').is_some_and(|(_, extension)| BINARY.contains(&extension))
}

/// Whether a body that begins with `start` is empty, or is text as a server writes its errors: JSON, markup, or
/// anything that it has `labelled` as text.
pub(super) fn is_message(start: &[u8], labelled: bool) -> bool {
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    let is_text = text.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    is_text && (labelled || text.first().is_none_or(|first| b"<{[".contains(first)))
}

/// Whether content of `size` bytes is an archive or a compressed stream that lacks its end. It blocks.
pub(super) fn ends_early(mut content: impl Read, size: u64) -> io::Result<bool> {
    let mut start = Vec::new();
    content.by_ref().take(TAR_BLOCK).read_to_end(&mut start)?;
    let mut whole = start.as_slice().chain(content);
    let mut decoder: Box<dyn Read + '_> = match start[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(liblzma::read::XzDecoder::new_multi_decoder(whole)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::read::MultiBzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(whole)?),
        [b'P', b'K', 3, 4, ..] => {
            let end = last_bytes(&mut whole, size, ZIP_END)?;
            return Ok(memchr::memmem::rfind(&end, b"PK\x05\x06").is_none());
        }
        _ if start.get(257..262) == Some(b"ustar") => {
            let end = last_bytes(&mut whole, size, TAR_BLOCK)?;
            return Ok(!size.is_multiple_of(TAR_BLOCK) || end.iter().any(|byte| *byte != 0));
        }
        _ => return Ok(false),
    };
    Ok(io::copy(&mut decoder, &mut io::sink()).is_err_and(|error| error.kind() == ErrorKind::UnexpectedEof))
}

fn last_bytes(content: &mut impl Read, size: u64, count: u64) -> io::Result<Vec<u8>> {
    io::copy(&mut content.by_ref().take(size.saturating_sub(count)), &mut io::sink())?;
    let mut end = Vec::new();
    content.read_to_end(&mut end)?;
    Ok(end)
}
