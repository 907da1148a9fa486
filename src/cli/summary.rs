//! The lines that several commands print about what they did.

use std::collections::BTreeMap;

use super::{
    console::{Status, count},
    session::Session,
};
use crate::{
    artifact::Problem,
    bundle::signature::Provenance,
    catalog::{Release, Store, TagChange, Verdict, tag_moves},
    error::Result,
    lock::{Artifact, Assurance, Excuse, LeftOut, Lock},
    site::Site,
};

const EXCUSES_SHOWN: usize = 10;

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
        let verdict = Verdict::of_lock(lock);
        self.console.print(verdict.to_string());
        self.console.record("verdict", verdict);
    }

    /// Names each gap, and the first few of what is excused. Another shard's images are not news.
    pub fn tell_left_out(&self, lock: &Lock) {
        let line = |left: &LeftOut| format!("left out: {} {} ({})", left.kind, left.name, left.reason);
        let mut lines: Vec<_> = lock.left_out.iter().filter(|left| left.failed).map(line).collect();
        let is_news = |left: &&LeftOut| left.excuse().is_some_and(|excuse| excuse != Excuse::Shard);
        let excused: Vec<_> = lock.left_out.iter().filter(is_news).collect();
        lines.extend(excused.iter().copied().take(EXCUSES_SHOWN).map(line));
        if excused.len() > EXCUSES_SHOWN {
            lines.push(format!("left out: {} more, which --json lists", excused.len() - EXCUSES_SHOWN));
        }
        self.console.print(lines.join("\n"));
    }

    pub fn tell_provenance(&self, provenance: &Provenance) {
        self.console.record("signature", provenance);
        self.console.print(format!("signature: {provenance}"));
    }

    /// Warns of the release's gaps and doubts, as the run that made it did.
    pub fn tell_verdict(&self, verdict: Verdict) -> Status {
        self.console.problems(verdict.doubts.iter().cloned().map(Problem::from));
        self.console.record("verdict", &verdict);
        if verdict.is_complete() {
            return Status::Done;
        }
        let gaps: String =
            verdict.gaps.iter().map(|gap| format!("\n  {} ({})", gap.name, gap.reason)).collect();
        let lacking = count(verdict.gaps.len(), "artifact");
        self.console.problem(Problem::warning(format!("it was made without {lacking}:{gaps}")));
        Status::Incomplete
    }

    /// [`Self::tell_verdict`], with the verdict as a line of the result.
    pub fn conclude(&self, release: &Release, store: &dyn Store) -> Result<Status> {
        let verdict = Verdict::of(release, store)?;
        self.console.print(verdict.to_string());
        Ok(self.tell_verdict(verdict))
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
