//! Prints what an operation reports while it runs.

use std::{path::Path, sync::Arc};

use serde_json::json;

use super::{console::Console, summary};
use crate::{
    base::{Problem, Progress, Result, count, size},
    ops::{Event, Reporter, WrittenBundle},
    release::{DEFAULT_STREAM, Release},
};

impl Reporter for Console {
    fn progress(&self) -> Arc<Progress> {
        self.progress.clone()
    }

    fn problems(&self, problems: Vec<Problem>) {
        self.print_problems(problems);
    }

    fn write_metrics_to(&self, path: &Path) -> Result<()> {
        self.set_metrics_file(path)
    }

    fn event(&self, event: Event<'_>) {
        match event {
            Event::Signature(provenance) => {
                self.record("signature", provenance);
                self.print(format!("signature: {provenance}"));
            }
            Event::Planned(plan) => self.record("withheld", plan.withheld()),
            Event::Drafting(folder) => self.remove_if_interrupted(folder.to_owned()),
            Event::Fetched(failures) => {
                let names: Vec<_> = failures.iter().map(|failure| &failure.name).collect();
                self.record("failed", names);
            }
            Event::FlatNames => self.say(
                "note: containerd cannot be configured for flat names, so no hosts.toml is written for the original hosts",
            ),
            Event::Pinned(release) => summary::contents(self, &release.lock, &release.artifacts()),
            Event::BundleWritten(release, bundle) => print_bundle(self, release, bundle),
            Event::Activated(site) => {
                self.record("release", site.active_id());
                let stream = if site.stream() == DEFAULT_STREAM { String::new() } else { format!(", stream {}", site.stream()) };
                self.print(format!("release {} is active in {}{stream}", site.active_id(), site.folder().display()));
            }
            Event::Withdrawing(names) => {
                self.record("withdrawn", names);
                names.iter().for_each(|name| self.print(format!("stop serving: {name}")));
            }
            Event::TagsSet(changes) => summary::tags(self, changes, false),
            Event::CheckedLive(gone) => self.record("gone", gone),
            Event::Verdict(verdict) => summary::gaps_and_doubts(self, verdict),
        }
    }
}

fn print_bundle(console: &Console, release: &Release, bundle: &WrittenBundle) {
    summary::warn_if_beside(console, &bundle.asked, &bundle.path);
    summary::contents(console, &release.lock, &release.artifacts());
    let id = release.contents.id();
    let files: Vec<_> = bundle.files.iter().map(|file| file.to_string_lossy()).collect();
    let facts = json!({
        "path": bundle.path.to_string_lossy(),
        "files": files,
        "size": bundle.size,
        "release": id,
        "signed": bundle.is_signed,
    });
    console.record("bundle", facts);
    let volumes =
        if bundle.is_split { format!(" in {}", count(files.len(), "volume")) } else { String::new() };
    let signed = if bundle.is_signed { "signed" } else { "not signed" };
    console.print(format!("bundle: {} ({}{volumes}, release {id}, {signed})", files[0], size(bundle.size)));
}
