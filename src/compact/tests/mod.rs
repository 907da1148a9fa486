//! Tests of the whole engine, and the inputs that they share.

mod exact;
mod finders;
mod hostile;
mod nested;
mod patches;
mod sharing;
mod zstandard;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use flate2::{Compression, write::GzEncoder};

use super::{Budget, DEFAULT_LEVEL, Options, POLICY, Packed, trial::Memory};

/// Bytes that do not compress, the same on every run.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let block = |number: usize| crate::base::Digest::of(format!("{seed} {number}").as_bytes()).0;
    (0..).flat_map(block).take(len).collect()
}

/// Bytes that compress about as well as text does.
fn prose(seed: u64, len: usize) -> Vec<u8> {
    let words = noise(0, 1300);
    let word = |pick: u8| &words[usize::from(pick) * 5..][..2 + usize::from(pick % 7)];
    noise(seed, len / 2 + 1).into_iter().flat_map(word).map(|byte| b'a' + byte % 16).take(len).collect()
}

fn flate(text: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn gnu_gzip(text: &[u8], level: u32) -> Vec<u8> {
    let file = tempfile::tempfile().unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, text, 0).unwrap();
    let output = Command::new("gzip").arg(format!("-n{level}")).stdin(Stdio::from(file)).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

fn tar_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn options() -> Options {
    Options { level: DEFAULT_LEVEL, scratch: std::env::temp_dir(), budget: Budget::default() }
}

/// Packs as the product does, and checks that what it claims to rebuild comes back.
fn packed(blobs: &[&[u8]], base: &[&[u8]]) -> Packed {
    let (mut blobs, base) = (Memory::of(blobs), Memory::of(base));
    let packed = blobs.pack(&base, &options(), POLICY).unwrap();
    blobs.0.retain(|blob, _| packed.rebuilt.contains(&blob.digest));
    assert!(Memory::restored(&packed.recipe, &packed.parts, &base, &packed.rebuilt).unwrap() == blobs);
    packed
}

fn size(packed: &Packed) -> usize {
    packed.recipe.parts.iter().map(|part| part.size as usize).sum()
}
