//! A patch from the first half of the bytes gives back the second, whether or not they are programs.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (old, new) = bytes.split_at(bytes.len() / 2);
    stowage::trial::patch_round_trip(old, new);
});
