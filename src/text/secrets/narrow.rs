//! Gives the ASCII of a file that is not UTF-8, which is all that the search for secrets needs.

use memchr::memmem;

/// One byte for another keeps the spans true in any encoding that ASCII is part of.
pub(crate) fn as_ascii(bytes: &[u8]) -> String {
    let ascii = |byte: &u8| match *byte {
        0 => '\n',
        byte if byte.is_ascii() => char::from(byte),
        _ => '_',
    };
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    std::iter::repeat_n('\n', bytes.len() - unmarked.len()).chain(unmarked.iter().map(ascii)).collect()
}

/// The ASCII of a text that is partly or wholly in UTF-16, as it is once PowerShell and another shell have both
/// written to it. `None` for any other text, and for a binary file.
pub(crate) fn narrowed(bytes: &[u8]) -> Option<Vec<u8>> {
    let has_mark = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    let is_wide = has_mark || bytes.contains(&0) && !is_binary(bytes);
    let kept = bytes.iter().filter(|byte| ![0, 0xfe, 0xff].contains(*byte));
    is_wide.then(|| kept.map(|&byte| if is_printable(byte) { byte } else { b'?' }).collect())
}

/// Programs and archives have runs of zeros before their end, and under half of a compressed file is legible.
fn is_binary(bytes: &[u8]) -> bool {
    let end = bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0);
    let is_legible = |&&byte: &&u8| byte == 0 || !byte.is_ascii() || is_printable(byte);
    let legible = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().as_bytes()).filter(is_legible).count();
    memmem::find(&bytes[..end], &[0; 4]).is_some() || legible * 2 < bytes.len()
}

fn is_printable(byte: u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}
