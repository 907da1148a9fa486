//! The lines that several commands print about what they did.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::console::Console;
use crate::{
    base::{Excuse, LeftOut, Problem, count},
    kinds::{Artifact, Assurance, Label},
    oci::TagChange,
    ops::{Status, WrittenManifests, in_order},
    release::{Lock, Verdict},
};

const EXCUSES_SHOWN: usize = 10;

/// Says what a lock holds, what it holds on trust, and what it lacks.
pub(crate) fn contents(console: &Console, lock: &Lock, artifacts: &[Artifact]) {
    console.record("artifacts", artifacts);
    console.record("left_out", &lock.left_out);
    console.print(tally(artifacts.iter().map(|artifact| (artifact.kind, artifact.noun()))));
    for artifact in artifacts {
        if artifact.kind == Label::File && artifact.assurance == Assurance::FirstUse {
            console.print(format!("pinned on first use, with no checksum: {}", artifact.name));
        }
        for caution in &artifact.cautions {
            console.print(format!("{}: {caution}", artifact.name));
        }
    }
    private(console, lock, artifacts);
    left_out(console, &lock.left_out);
    let verdict = Verdict::of_lock(lock);
    console.print(verdict.to_string());
    console.record("verdict", verdict);
}

/// Names the first few origins that needed a login, and every such git repository.
fn private(console: &Console, lock: &Lock, artifacts: &[Artifact]) {
    if lock.private.is_empty() {
        return;
    }
    console.record("private", &lock.private);
    let is_git = |origin: &&String| artifacts.iter().any(|it| it.kind == Label::Git && it.origin == **origin);
    let (git, others): (Vec<_>, Vec<_>) = lock.private.iter().partition(is_git);
    git.iter().for_each(|origin| console.print(format!("private, with its whole history: {origin}")));
    others.iter().take(EXCUSES_SHOWN).for_each(|origin| console.print(format!("private: {origin}")));
    if others.len() > EXCUSES_SHOWN {
        console.print(format!("private: {} more, which --json lists", others.len() - EXCUSES_SHOWN));
    }
}

/// Names each gap, and the first few of what is excused. Another shard's images are not news.
pub(crate) fn left_out(console: &Console, all: &BTreeSet<LeftOut>) {
    let line = |left: &LeftOut| format!("left out: {} {} ({})", left.kind, left.name, left.reason);
    let mut lines: Vec<_> = all.iter().filter(|left| left.failed).map(line).collect();
    let is_news = |left: &&LeftOut| left.excuse().is_some_and(|excuse| excuse != Excuse::Shard);
    let excused: Vec<_> = all.iter().filter(is_news).collect();
    lines.extend(excused.iter().copied().take(EXCUSES_SHOWN).map(line));
    if excused.len() > EXCUSES_SHOWN {
        lines.push(format!("left out: {} more, which --json lists", excused.len() - EXCUSES_SHOWN));
    }
    console.print(lines.join("\n"));
}

/// Warns of a release's gaps and doubts, as the run that made it did.
pub(crate) fn gaps_and_doubts(console: &Console, verdict: &Verdict) {
    console.print_problems(in_order(verdict.doubts.iter().cloned().map(Problem::from)));
    console.record("verdict", verdict);
    if !verdict.is_complete() {
        let gaps: String =
            verdict.gaps.iter().map(|gap| format!("\n  {} ({})", gap.name, gap.reason)).collect();
        let lacking = count(verdict.gaps.len(), "artifact");
        console.problem(Problem::warning(format!("it was made without {lacking}:{gaps}")));
    }
}

/// Ends a result with the verdict, and its gaps and doubts.
pub(crate) fn conclude(console: &Console, verdict: &Verdict) -> Status {
    console.print(verdict.to_string());
    gaps_and_doubts(console, verdict);
    Status::of_verdict(verdict)
}

/// Prints each tag that moved, and in a dry run the new ones too.
pub(crate) fn tags(console: &Console, changes: &[TagChange], with_new: bool) {
    console.record("tags", changes);
    for TagChange { repository, tag, from, to } in changes {
        match from {
            Some(from) => {
                console.print(format!("moved: {repository}:{tag} {} -> {}", from.short(), to.short()))
            }
            None if with_new => console.print(format!("new: {repository}:{tag} {}", to.short())),
            None => {}
        }
    }
}

pub(crate) fn manifests(console: &Console, written: &WrittenManifests) {
    let folder = &written.folder;
    console.record("manifests", folder.to_string_lossy());
    console.print(format!("rewritten documents: {}", folder.display()));
    if !written.commands.is_empty() {
        console.record("commands", &written.commands);
        console.print(format!("install from that folder with:\n  {}", written.commands.join("\n  ")));
    }
    if let Some(list) = &written.discovered {
        console.print(format!(
            "no document points at the discovered images: set them in the charts' values as {} lists, or give the nodes the configuration in {}",
            list.display(),
            folder.join("node").display(),
        ));
    }
    warn_if_beside(console, &written.asked, folder);
}

/// Names the first few of the files that a bundle was made from and does not carry.
pub(crate) fn left_behind(console: &Console, files: &[String]) {
    let mut names = files[..files.len().min(EXCUSES_SHOWN)].join(", ");
    if files.len() > EXCUSES_SHOWN {
        names += &format!(" and {} more, which --json lists", files.len() - EXCUSES_SHOWN);
    }
    let message = format!("the bundle does not carry these files, as no reference needs them: {names}");
    let hint = "deploy the site's own copies too, or give them all: stowage rewrite BUNDLE DOC... -o DIR";
    console.problem(Problem::warning(message).hint(hint));
}

pub(crate) fn warn_if_beside(console: &Console, asked: &Path, written: &Path) {
    if asked != written {
        console.problem(Problem::warning(format!(
            "the result is incomplete, so it is in {}, and {} is left as it was",
            written.display(),
            asked.display()
        )));
    }
}

/// Such as `36 images, 12 commits, 1 file`.
pub(crate) fn tally(kinds: impl Iterator<Item = (Label, &'static str)>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for kind in kinds {
        *counts.entry(kind).or_default() += 1;
    }
    let parts: Vec<_> = counts.into_iter().map(|((_, noun), number)| count(number, noun)).collect();
    parts.join(", ")
}
