//! Finding the files of a bundle, by their footers.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    footer::Footer,
    volumes::{Volumes, bundle_name, number_of, volume_path, volumes_of},
};
use crate::base::{Error, Result};

/// Finds all the volumes from the bundle's name or from any one of them.
pub(crate) fn find_volumes(path: &Path, folders: &[PathBuf]) -> Result<Volumes> {
    let bundle = bundle_name(path);
    if path.exists() && (bundle == path || is_whole_bundle(path)) {
        return Volumes::of([path.to_owned()]);
    }
    let mut found = volumes_of(&bundle, folders)?;
    // Whatever has a higher number than the last volume is someone else's.
    if let Some((last, _)) = last_volumes(&found).pop() {
        found.split_off(&(last + 1));
    }
    if path.exists() && number_of(path).is_none_or(|number| !found.contains_key(&number)) {
        found.clear();
    }
    let Some(&last) = found.keys().last() else { return Volumes::of([path.to_owned()]) };
    let absent = (1..last).filter(|number| !found.contains_key(number));
    let absent: Vec<_> = absent.map(|number| volume_path(&bundle, number).display().to_string()).collect();
    if !absent.is_empty() {
        return Err(Error::failed(format!("missing volumes: {}", absent.join(", ")))
            .hint("bring them, or name the folders that hold them with --volumes DIR"));
    }
    Volumes::of(found.into_values())
}

/// Those of the numbered files that are the last volume of a split bundle, in order, each with its footer.
pub(crate) fn last_volumes(found: &BTreeMap<u64, PathBuf>) -> Vec<(u64, Footer)> {
    let numbers: Vec<u64> = found.keys().copied().collect();
    let mut last = Vec::new();
    // A footer may begin in an earlier volume.
    for run in numbers.chunk_by(|a, b| a + 1 == *b) {
        let Ok(volumes) = Volumes::of(run.iter().map(|number| found[number].clone())) else { continue };
        for (&number, volume) in run.iter().zip(&volumes.list) {
            if let Some(footer) = Footer::ending_at(&volumes, volume.range.end)
                && footer.volume_length(number) > 0
                && footer.volume_length(number + 1) == 0
            {
                last.push((number, footer));
            }
        }
    }
    last
}

/// Whether this one file holds a bundle from its start to its end.
pub(crate) fn is_whole_bundle(path: &Path) -> bool {
    let Ok(file) = Volumes::of([path.to_owned()]) else { return false };
    Footer::read(&file).is_some_and(|footer| footer.bundle_length() == file.length())
}
