//! Looking inside a fetched chart for the images and the other charts that it needs.

use std::{collections::BTreeSet, process::Command};

use crate::{
    base::{Blob, Error, Result, Store},
    cache::Cache,
    families::{ChartImages, images_in_manifests, images_in_values},
    kinds::{
        Want,
        helm::{self, archive},
    },
    oci::ImageRef,
};

#[derive(Default)]
pub(crate) struct Findings {
    pub images: BTreeSet<ImageRef>,
    /// The paths of values that may name more.
    pub unclear: BTreeSet<String>,
    /// Declared, from a repository, and not packed inside it.
    pub dependencies: BTreeSet<Want>,
    /// Declared from a repository that only its author's `helm` knows, such as `@stable`.
    pub unreachable: Vec<String>,
    /// Why the list of images may be short.
    pub unread: Vec<Error>,
}

/// `subpath` is the chart's folder in the archive; a packaged chart needs none. It blocks.
pub(crate) fn look_inside(
    cache: &Cache,
    archive: Blob,
    subpath: Option<&str>,
    render: bool,
) -> Result<Findings> {
    let mut findings = Findings::default();
    let charts = archive::read(cache.open(archive)?, subpath)?;
    let from_values = charts
        .iter()
        .filter_map(|chart| Some(images_in_values(chart.values.as_ref()?, chart.field("appVersion"))));
    for found in from_values.chain(render.then(|| rendered(cache, archive, subpath))) {
        match found {
            Ok(found) => {
                findings.images.extend(found.images);
                findings.unclear.extend(found.unclear);
            }
            Err(error) => findings.unread.push(error),
        }
    }
    for dependency in charts.into_iter().flat_map(|chart| chart.absent) {
        let remote =
            ["http://", "https://", "oci://"].iter().any(|scheme| dependency.repository.starts_with(scheme));
        // Port 8879 is Helm 2's `helm serve` on the author's own machine. Armada supplies those charts itself.
        if remote && !dependency.repository.contains(":8879") {
            let repository = dependency.repository.trim_end_matches('/').to_owned();
            findings.dependencies.insert(Want::Helm(helm::Want {
                repository,
                name: dependency.name,
                version: dependency.version,
            }));
        } else if dependency.repository.starts_with('@') || dependency.repository.starts_with("alias:") {
            findings.unreachable.push(format!("{} from {}", dependency.name, dependency.repository));
        }
    }
    Ok(findings)
}

fn rendered(cache: &Cache, blob: Blob, subpath: Option<&str>) -> Result<ChartImages> {
    let folder = tempfile::tempdir_in(cache.scratch())?;
    let chart = match subpath {
        Some(subpath) => {
            archive::open(cache.open(blob)?)?.unpack(folder.path())?;
            let chart = fs_err::canonicalize(folder.path().join(subpath.trim_start_matches('/')))?;
            if !chart.starts_with(fs_err::canonicalize(folder.path())?) {
                return Err(Error::failed(format!("{subpath} leads out of its archive")));
            }
            chart
        }
        None => std::path::absolute(cache.path(blob.digest))?,
    };
    let output = Command::new("helm").args(["template", "release"]).arg(chart).output();
    let output = output
        .map_err(|cause| Error::failed(format!("--render needs helm, which cannot be run: {cause}")))?;
    if !output.status.success() {
        return Err(Error::failed(format!(
            "helm template failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    images_in_manifests(&output.stdout)
}
