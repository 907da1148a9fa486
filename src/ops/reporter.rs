//! What an operation tells its caller while it runs.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    base::{Problem, Progress, Result},
    bundle::signature::Provenance,
    kinds::Failure,
    oci::TagChange,
    plan::Plan,
    release::{Release, Verdict},
    site::Site,
};

pub trait Reporter: Send + Sync {
    /// The counters that the work adds to.
    fn progress(&self) -> Arc<Progress>;

    /// Warnings, doubts and errors that came up together, in order.
    fn problems(&self, problems: Vec<Problem>);

    fn event(&self, event: Event<'_>);

    /// The settings ask for metrics in this file, however the run ends. An error stops the run.
    fn write_metrics_to(&self, path: &Path) -> Result<()>;
}

/// A fact that is told at once, since it stays true if a later step fails.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The signature of a bundle or a site was looked at.
    Signature(&'a Provenance),
    /// The documents were read, with their imports.
    Planned(&'a Plan),
    /// A bundle is being drafted in this folder, which may be removed if the run is interrupted.
    Drafting(&'a Path),
    /// Fetching has ended, with these failures.
    Fetched(&'a [Failure]),
    /// Names are flat, so containerd gets no configuration for the original hosts.
    FlatNames,
    /// A mirror run has all that it will get.
    Pinned(&'a Release),
    BundleWritten(&'a Release, &'a WrittenBundle),
    /// A site is about to stop serving these names.
    Withdrawing(&'a BTreeSet<String>),
    /// A site has switched to its active release.
    Activated(&'a Site),
    TagsSet(&'a [TagChange]),
    /// The registry and the web server were asked for everything, and lack these.
    CheckedLive(&'a BTreeSet<String>),
    /// The verdict on a release that is about to be served.
    Verdict(&'a Verdict),
}

pub struct WrittenBundle {
    pub path: PathBuf,
    /// It differs from `path` when an incomplete bundle went beside a complete one.
    pub asked: PathBuf,
    /// The bundle itself, or its volumes.
    pub files: Vec<PathBuf>,
    pub size: u64,
    pub is_split: bool,
    pub is_signed: bool,
}
