//! Configuration that points a machine at the mirror, for workloads whose own references cannot be rewritten.
//! None of it falls back to the original host. Pure.

mod git;
mod runtimes;

use std::collections::BTreeMap;

use crate::{
    apt,
    catalog::Release,
    error::Result,
    layout::{self, Target},
};

/// Lists the images that `--discover` took, with their names at the mirror.
pub const DISCOVERED: &str = "discovered-images.tsv";

/// By path under the folder of rewritten documents.
pub fn files(release: &Release, target: &Target) -> Result<BTreeMap<String, String>> {
    let lock = &release.lock;
    let mut files = runtimes::files(lock, target);
    if let Some((pin, mirror)) = lock.apt.as_ref().zip(release.contents.apt.as_ref()) {
        let url = |id: Option<&str>, name: &str, archive: &crate::catalog::AptArchive| {
            target.url(&layout::apt_path(name, id.unwrap_or(&archive.id)))
        };
        files.insert(
            "stowage.sources".to_owned(),
            apt::sources_file(pin, mirror, |name, it| url(None, name, it))?,
        );
        files.insert("stowage.asc".to_owned(), mirror.public_key.clone());
        let following = apt::sources_file(pin, mirror, |name, it| url(Some("current"), name, it))?;
        files.insert("node/apt/stowage.sources".to_owned(), following);
    }
    if !release.contents.git.is_empty() {
        files.insert("node/gitconfig".to_owned(), git::config(release.contents.git.keys(), target)?);
    }
    let discovered = lock.images.iter().filter_map(|(image, pin)| {
        let chart = pin.discovered_in.as_ref()?;
        Some(format!("{image}\t{}\t{}\n", target.image(image, pin), chart.escape_debug()))
    });
    let discovered: String = discovered.collect();
    if !discovered.is_empty() {
        files.insert(DISCOVERED.to_owned(), format!("original\tmirror\tchart\n{discovered}"));
    }
    Ok(files)
}
