//! What the tests share: a private home to run Stowage in, real peers, and a server that does as it is told.

mod gitea;
mod home;
mod image;
mod peer;
mod web;
mod wire;

use std::sync::LazyLock;

pub use gitea::*;
pub use home::*;
pub use image::*;
pub use peer::*;
use sha2::{Digest, Sha256};
pub use web::*;
pub use wire::*;

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    rustls::crypto::aws_lc_rs::default_provider().install_default().unwrap();
    tokio::runtime::Runtime::new().unwrap()
});

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
    RUNTIME.spawn(task)
}

/// Replaces the matches of each pattern in turn.
pub fn mask(text: &str, masks: &[(&str, &str)]) -> String {
    let mut text = text.to_owned();
    for (pattern, replacement) in masks {
        text = regex::Regex::new(pattern).unwrap().replace_all(&text, *replacement).into_owned();
    }
    text
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let blocks = (0_u64..).flat_map(|block| Sha256::digest(format!("{seed} {block}")));
    let tile: Vec<u8> = blocks.take(length.min(1_000_003)).collect();
    let mut bytes = tile.repeat(length.div_ceil(tile.len().max(1)));
    bytes.truncate(length);
    bytes
}

/// As PowerShell's `>` saves it.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// An Airship versions document with this under `data`, indented by two.
pub fn versions(data: &str) -> String {
    format!(
        "---\nschema: pegleg/SoftwareVersions/v1\nmetadata:\n  schema: metadata/Document/v1\n  name: software-versions\ndata:\n{data}"
    )
}

/// A versions document that names these images and files.
pub fn naming(images: &[impl AsRef<str>], files: &[&str]) -> String {
    let section = |key: &str, names: Vec<&str>| {
        let lines: String =
            names.iter().enumerate().map(|(at, name)| format!("    n{at}: {name}\n")).collect();
        if names.is_empty() { lines } else { format!("  {key}:\n{lines}") }
    };
    versions(
        &(section("images", images.iter().map(AsRef::as_ref).collect()) + &section("files", files.to_vec())),
    )
}

/// The values in a document that `naming` made, after rewriting.
pub fn named_in(document: &str) -> Vec<String> {
    let values =
        document.lines().filter(|line| line.starts_with("    n")).filter_map(|line| line.split_once(": "));
    values.map(|(_, value)| value.trim_matches(['"', '\'']).to_owned()).collect()
}
