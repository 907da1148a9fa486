//! No bytes make a parser panic: as a file, an index, or the input of any step.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| stowage::trial::parse(bytes));
