//! Whatever the bytes are, they come back exact from compaction: as a blob, and as a gzip member's body.

#![no_main]

const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let base = &bytes[..bytes.len() / 2];
    stowage::trial::round_trip(&[bytes, &[GZIP_HEADER, bytes].concat()], &[base]);
});
