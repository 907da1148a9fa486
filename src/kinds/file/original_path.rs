//! `files/HOST/PATH`, where the active release's files lie as they do upstream.

use std::collections::BTreeMap;

use super::pins::FilePin;
use crate::base::location_path;

/// A site lays each path out on disk, below a folder of its own.
const LONGEST_PATH: usize = 2048;

/// The URL of the file at each path. Where URLs with different content share a path, it goes to the one without a
/// query, and else to none: an installer can report a file that is absent, but would run a wrong one.
pub(super) fn original_paths(pins: &BTreeMap<String, FilePin>) -> BTreeMap<String, &String> {
    let mut rivals = BTreeMap::<String, Vec<&String>>::new();
    for url in pins.keys() {
        let path = format!("files/{}", location_path(url.split(['?', '#']).next().unwrap_or(url)));
        if path.len() <= LONGEST_PATH {
            rivals.entry(path).or_default().push(url);
        }
    }
    let mut paths = BTreeMap::new();
    for (path, mut urls) in rivals {
        if urls.iter().any(|url| !url.contains('?')) {
            urls.retain(|url| !url.contains('?'));
        }
        if urls.iter().all(|url| pins[*url].blob == pins[urls[0]].blob) {
            paths.insert(path, urls[0]);
        }
    }
    paths
}
