//! Which of a repository's files travel, and which of them can run code.

use std::{collections::BTreeSet, sync::LazyLock};

use globset::{Glob, GlobSet};
use regex::Regex;

use super::hub::Listed;
use crate::base::{Error, Result};

/// The largest tokenizers are half of this.
const LARGEST_SMALL_FILE: u64 = 64 << 20;
const PICKLES: [&str; 7] = ["bin", "pt", "pth", "ckpt", "pkl", "pickle", "joblib"];
const OTHER_WEIGHTS: [&str; 13] = [
    "safetensors",
    "h5",
    "keras",
    "msgpack",
    "ot",
    "onnx",
    "onnx_data",
    "gguf",
    "tflite",
    "mlmodel",
    "pb",
    "npz",
    "nemo",
];

/// As in the stock client, `*` crosses folders, and a final slash means all of a folder.
pub(crate) fn globs(patterns: &[String]) -> Result<GlobSet> {
    let mut all = GlobSet::builder();
    for pattern in patterns {
        let rest = if pattern.ends_with('/') { "*" } else { "" };
        all.add(Glob::new(&format!("{pattern}{rest}")).map_err(Error::input)?);
    }
    all.build().map_err(Error::input)
}

/// The files that the patterns match, or with none the usual ones.
pub(super) fn choose<'a>(files: &'a [Listed], patterns: &[String]) -> Result<Vec<&'a Listed>> {
    if patterns.is_empty() {
        return usual(files);
    }
    let globs = globs(patterns)?;
    let chosen: Vec<_> = files.iter().filter(|file| globs.is_match(&file.path)).collect();
    if chosen.is_empty() {
        return Err(Error::missing("`include` matches none of its files"));
    }
    // A tokenizer alone is a fair choice, but a glob that finds nothing was then most likely meant for the weights.
    if let Some(weights) = files.iter().find(|file| is_weights(file))
        && !chosen.iter().any(|file| is_weights(file))
    {
        let matched: BTreeSet<_> = chosen.iter().flat_map(|file| globs.matches(&file.path)).collect();
        if let Some(idle) = (0..patterns.len()).find(|index| !matched.contains(index)) {
            let message =
                format!("{:?} in `include` matches nothing, and no weights are chosen", patterns[idle]);
            return Err(Error::missing(message)
                .hint(format!("it has {}; if no weights are wanted, take that glob out", weights.path)));
        }
    }
    Ok(chosen)
}

/// Weights in several files load only together.
pub(super) fn check_shards(files: &[Listed], is_chosen: impl Fn(&str) -> bool) -> Result<()> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"-[0-9]+(-of-[0-9]+\.)").expect("a valid pattern"));
    let (chosen, left): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_chosen(&file.path));
    let sets: BTreeSet<_> = chosen.iter().map(|file| NUMBER.replace(&file.path, "-N$1")).collect();
    match left.iter().find(|file| is_weights(file) && sets.contains(&NUMBER.replace(&file.path, "-N$1"))) {
        Some(shard) => {
            Err(Error::missing(format!("`include` leaves out {}, and takes its other shards", shard.path)))
        }
        None => Ok(()),
    }
}

/// The small files, and the weights in one format: safetensors, and PyTorch's own in a folder that has none.
fn usual(files: &[Listed]) -> Result<Vec<&Listed>> {
    let is_safetensors = |file: &&Listed| extension(&file.path) == "safetensors";
    let safe_folders: BTreeSet<_> =
        files.iter().filter(is_safetensors).map(|file| folder(&file.path)).collect();
    let is_usual = |file: &&Listed| {
        let is_pytorch = extension(&file.path) == "bin"
            && (file.path.contains("pytorch_model") || file.path.contains("adapter_model"));
        is_safetensors(file) || is_pytorch && !safe_folders.contains(folder(&file.path))
    };
    let (weights, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_weights(file));
    let mut chosen: Vec<_> = weights.iter().copied().filter(is_usual).collect();
    if chosen.is_empty() {
        if let [first, second, ..] = weights[..] {
            let message = format!(
                "it has no safetensors, and several other weights, such as {} and {}",
                first.path, second.path
            );
            return Err(Error::input(message).hint("choose its files with `include`"));
        }
        chosen = weights;
    }
    chosen.extend(others);
    Ok(chosen)
}

fn is_weights(file: &Listed) -> bool {
    let extension = extension(&file.path);
    file.size > LARGEST_SMALL_FILE || PICKLES.contains(&extension) || OTHER_WEIGHTS.contains(&extension)
}

/// By its name. A few other formats share `.bin` with PyTorch.
pub(super) fn is_pickle(path: &str) -> bool {
    let is_other_bin = extension(path) == "bin"
        && ["openvino_", "ggml-", ".mlpackage/", ".mlmodelc/"].iter().any(|mark| path.contains(mark));
    PICKLES.contains(&extension(path)) && !is_other_bin
}

fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}
