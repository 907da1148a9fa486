//! What `doctor` asks an archive for.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::scope::Options;
use crate::kinds::{
    apt::{
        path::{file_url, suite_folder},
        repository::AptRepository,
    },
    upstream::{Probe, Upstream},
};

pub(crate) async fn probe(
    upstream: &Upstream,
    declared: &[AptRepository],
    options: &Options,
    architectures: &[String],
) -> Vec<Probe> {
    let suites = release_urls(declared, options, architectures);
    let probes = suites.iter().map(async |[inline, detached]| {
        let first = upstream.probe(inline).await;
        if first.answer.is_ok() {
            return first;
        }
        let second = upstream.probe(detached).await;
        if second.answer.is_ok() { second } else { first }
    });
    join_all(probes).await
}

/// For each suite, the two URLs of which one must exist.
fn release_urls(
    declared: &[AptRepository],
    options: &Options,
    architectures: &[String],
) -> BTreeSet<[String; 2]> {
    let architecture = architectures.first().map_or("amd64", String::as_str);
    let mut all = BTreeSet::new();
    for repository in declared.iter().chain(&options.sources) {
        for folder in
            repository.suites.iter().flat_map(|suite| suite_folder(&suite.replace("$(ARCH)", architecture)))
        {
            let archive = repository.url.replace("$(ARCH)", architecture);
            let url = |file| file_url(&archive, &format!("{folder}{file}"));
            if let (Ok(inline), Ok(detached)) = (url("InRelease"), url("Release")) {
                all.insert([inline, detached]);
            }
        }
    }
    all
}
