//! What `doctor` asks an archive for.

use super::scope::Options;
use crate::kinds::apt::{
    path::{file_url, suite_folder},
    sources::AptRepository,
};

/// For each suite, the two URLs of which one must exist.
pub(crate) fn release_urls(
    declared: &[AptRepository],
    options: &Options,
    architectures: &[String],
) -> Vec<Vec<String>> {
    let architecture = architectures.first().map_or("amd64", String::as_str);
    let mut all = Vec::new();
    for repository in declared.iter().chain(&options.sources) {
        for folder in
            repository.suites.iter().flat_map(|suite| suite_folder(&suite.replace("$(ARCH)", architecture)))
        {
            let archive = repository.url.replace("$(ARCH)", architecture);
            let urls = ["InRelease", "Release"]
                .iter()
                .flat_map(|file| file_url(&archive, &format!("{folder}{file}")));
            all.push(urls.collect());
        }
    }
    all
}
