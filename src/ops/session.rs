//! What every operation works with: the general settings, the settings file, and whom to report to.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    general_settings::GeneralSettings,
    reporter::{Event, Reporter},
    status::{count_errors, in_order, stop_after},
};
use crate::{
    base::{
        Class, Error, Phase, Problem, Progress, Result, Task,
        durable::{Guard, Inputs},
    },
    cache::Cache,
    net::{Net, NetSettings},
    release::Release,
    setting::{Settings, SettingsFile},
};

pub struct Session {
    general: GeneralSettings,
    file: Option<SettingsFile>,
    reporter: Arc<dyn Reporter>,
    pub(super) progress: Arc<Progress>,
}

impl Session {
    pub fn new(
        mut general: GeneralSettings,
        file: Option<SettingsFile>,
        reporter: Arc<dyn Reporter>,
    ) -> Result<Self> {
        if let Some(file) = &file {
            file.fill(&mut general)?;
        }
        Ok(Self { general, file, progress: reporter.progress(), reporter })
    }

    /// The flags, laid over the settings file.
    pub(super) fn with_file<T: Settings>(&self, mut flags: T) -> Result<T> {
        if let Some(file) = &self.file {
            file.fill(&mut flags)?;
        }
        Ok(flags)
    }

    pub(super) fn settings_path(&self) -> Option<&Path> {
        self.file.as_ref().map(SettingsFile::path)
    }

    pub(super) fn guard<'a>(&self, inputs: &'a Inputs) -> Guard<'a> {
        Guard { inputs, force: self.general.force }
    }

    pub(super) fn cache_folder(&self) -> Result<PathBuf> {
        if let Some(folder) = &self.general.cache {
            return Ok(folder.clone());
        }
        match dirs::cache_dir() {
            Some(folder) => Ok(folder.join("stowage")),
            None => {
                Err(Error::input("there is no home folder to keep a cache in")
                    .hint("name one with --cache DIR"))
            }
        }
    }

    pub(super) fn cache(&self) -> Result<Cache> {
        Cache::open(&self.cache_folder()?)
    }

    /// For upstream hosts.
    pub(super) fn upstream_net(&self) -> Net {
        Net::new(self.general.net(), self.progress.clone())
    }

    /// For the site's own hosts, which `--offline` does not concern. Its queues are apart from upstream's, so an
    /// upload never waits for a place that its own download holds.
    pub(super) fn target_net(&self) -> Net {
        Net::new(NetSettings { offline: false, ..self.general.net() }, self.progress.clone())
    }

    /// Shows that the documents are being read.
    pub(super) fn reading(&self, documents: &[PathBuf]) -> Task {
        let first = documents.first().map_or(Path::new("the documents"), PathBuf::as_path);
        self.progress.tasks.step(Phase::Reading, first.display())
    }

    /// Lets progress show each blob by the name of an artifact that it belongs to.
    pub(super) fn name_blobs_of(&self, release: &Release) {
        if self.progress.tasks.is_watched() {
            let release = release.clone();
            self.progress.tasks.name_blobs(move || release.blob_names().into_iter().collect());
        }
    }

    pub(super) fn tell(&self, event: Event<'_>) {
        self.reporter.event(event);
    }

    pub(super) fn write_metrics_to(&self, path: &Path) -> Result<()> {
        self.reporter.write_metrics_to(path)
    }

    /// Reports the problems, and counts the errors among them.
    pub(super) fn report(&self, problems: impl IntoIterator<Item = Problem>) -> usize {
        let problems = in_order(problems);
        let errors = count_errors(&problems);
        self.reporter.problems(problems);
        errors
    }

    /// Reports the problems, and stops the run if any is an error.
    pub(super) fn stop_on_errors(
        &self,
        problems: impl IntoIterator<Item = Problem>,
        class: Class,
        consequence: &str,
    ) -> Result<()> {
        match self.report(problems) {
            0 => Ok(()),
            errors => Err(stop_after(errors, class, consequence)),
        }
    }
}
