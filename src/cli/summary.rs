//! The lines that several commands print about what they did.

use std::collections::BTreeMap;

use super::{console::count, session::Session};
use crate::{
    artifact::Problem,
    bundle::signature::Provenance,
    catalog::{Release, TagChange, tag_moves},
    error::Result,
    lock::{Artifact, Assurance, Lock},
    site::Site,
};

impl Session {
    /// Says what a lock holds, what it holds on trust, and what it lacks.
    pub fn summarise(&self, lock: &Lock, artifacts: &[Artifact]) {
        self.console.record("artifacts", artifacts);
        self.console.record("left_out", &lock.left_out);
        self.console.print(tally(artifacts.iter().map(|artifact| artifact.kind)));
        for file in artifacts.iter().filter(|it| it.kind == "file" && it.assurance == Assurance::FirstUse) {
            self.console.print(format!("pinned on first use, with no checksum: {}", file.name));
        }
        self.tell_left_out(lock);
    }

    /// Another shard's images are not news.
    pub fn tell_left_out(&self, lock: &Lock) {
        let listed = lock.left_out.iter().filter(|left| left.reason != "--shard");
        self.console.print(
            listed
                .map(|it| format!("left out: {} {} ({})", it.kind, it.name, it.reason))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }

    pub fn tell_provenance(&self, provenance: &Provenance) {
        self.console.record("signature", provenance);
        self.console.print(format!("signature: {provenance}"));
    }

    /// Warns if the release was made with `--keep-going` and lacks something. True if it does.
    pub fn warn_if_incomplete(&self, release: &Release) -> bool {
        let failed: Vec<_> =
            release.lock.left_out.iter().filter(|left| left.failed).map(|left| &left.name[..]).collect();
        if !failed.is_empty() {
            let lacking = count(failed.len(), "artifact");
            self.console
                .problem(Problem::warning(format!("it was made without {lacking}: {}", failed.join(", "))));
        }
        !failed.is_empty()
    }

    /// Prints each tag that moved, and in a dry run the new ones too.
    pub fn tell_tags(&self, changes: &[TagChange], with_new: bool) {
        self.console.record("tags", changes);
        for TagChange { repository, tag, from, to } in changes {
            match from {
                Some(from) => self.console.print(format!(
                    "moved: {repository}:{tag} {} -> {}",
                    from.short(),
                    to.short()
                )),
                None if with_new => self.console.print(format!("new: {repository}:{tag} {}", to.short())),
                None => {}
            }
        }
    }

    /// Prints each tag that moved between two states of a site, and the release that is now active.
    pub fn tell_switch(&self, before: &Site, after: &Site) -> Result<()> {
        self.tell_provenance(&after.provenance(None)?);
        let old = (!before.state.releases.is_empty()).then(|| before.catalog().ok()).flatten();
        let old = old.map(|catalog| catalog.repositories()).unwrap_or_default();
        self.tell_tags(&tag_moves(&old, &after.catalog()?.repositories()), false);
        self.tell_active(after);
        Ok(())
    }

    pub fn tell_active(&self, site: &Site) {
        self.console.record("release", &site.state.active);
        self.console.print(format!("release {} is active in {}", site.state.active, site.folder().display()));
    }
}

/// Such as `36 images, 12 commits, 1 file`.
pub fn tally<'a>(kinds: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    kinds.for_each(|kind| *counts.entry(kind).or_default() += 1);
    let nouns = [
        ("image", "image"),
        ("git", "commit"),
        ("helm", "Helm chart"),
        ("file", "file"),
        ("package", "package"),
    ];
    nouns
        .iter()
        .filter_map(|(kind, noun)| Some(count(*counts.get(kind)?, noun)))
        .collect::<Vec<_>>()
        .join(", ")
}
