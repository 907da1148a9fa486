//! Whatever the bytes are, they come back exact from compaction: as a blob, and as the body of a gzip member and of a
//! zstd frame.

#![no_main]

const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
const ZSTD_HEADER: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let base = &bytes[..bytes.len() / 2];
    let [gzip, zstd] = [GZIP_HEADER, ZSTD_HEADER].map(|header| [header, bytes].concat());
    stowage::trial::round_trip(&[bytes, &gzip, &zstd], &[base]);
});
