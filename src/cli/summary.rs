//! The lines that several commands print about what they did.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
};

use super::console::Console;
use crate::{
    base::{Excuse, LeftOut, Problem, count},
    kinds::{Artifact, Assurance, Label, Need},
    oci::TagChange,
    ops::{Status, WrittenManifests, in_order},
    release::{Lock, Verdict},
};

const NAMES_SHOWN: usize = 10;

/// The first few of the names, and then how many more there are.
fn first_few(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut names = Vec::from_iter(names);
    if names.len() > NAMES_SHOWN {
        let more = names.split_off(NAMES_SHOWN).len();
        names.push(format!("{more} more, which --json lists"));
    }
    names
}

/// Says what a lock holds, what it holds on trust, and what it lacks.
pub(crate) fn contents(console: &Console, lock: &Lock, artifacts: &[Artifact]) {
    console.record("artifacts", artifacts);
    console.record("left_out", &lock.left_out);
    console.print(tally(artifacts));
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
    let repositories: BTreeSet<_> =
        artifacts.iter().filter(|it| it.kind == Label::Git).map(|it| &it.origin).collect();
    let (git, others): (Vec<_>, Vec<_>) = lock.private.iter().partition(|it| repositories.contains(it));
    git.iter().for_each(|origin| console.print(format!("private, with its whole history: {origin}")));
    for line in first_few(others.into_iter().cloned()) {
        console.print(format!("private: {line}"));
    }
}

/// Names each gap, and the first few of what is excused. Another shard's images are not news.
pub(crate) fn left_out(console: &Console, all: &BTreeSet<LeftOut>) {
    let describe = |left: &LeftOut| format!("{} {} ({})", left.kind, left.name, left.reason);
    let is_news = |left: &&LeftOut| left.excuse().is_some_and(|excuse| excuse != Excuse::Shard);
    let gaps = all.iter().filter(|left| left.failed).map(describe);
    for line in gaps.chain(first_few(all.iter().filter(is_news).map(describe))) {
        console.print(format!("left out: {line}"));
    }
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
    let names = first_few(files.iter().cloned()).join(", ");
    let message = format!("the bundle does not carry these files, as no reference needs them: {names}");
    let hint = "deploy your own copies too, or give them all: stowage rewrite BUNDLE DOC... -o DIR";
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
pub(crate) fn tally(artifacts: &[Artifact]) -> String {
    // A branch and a tag can name one commit.
    let mut commits = HashSet::new();
    let distinct = artifacts
        .iter()
        .filter(|artifact| !artifact.is_commit() || commits.insert((&artifact.origin, &artifact.pin)));
    tally_nouns(distinct.map(|artifact| (artifact.kind, artifact.noun())))
}

pub(crate) fn tally_needs(needs: &[Need]) -> String {
    tally_nouns(needs.iter().map(|need| need.want.label()).map(|kind| (kind, kind.noun())))
}

fn tally_nouns(kinds: impl Iterator<Item = (Label, &'static str)>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for kind in kinds {
        *counts.entry(kind).or_default() += 1;
    }
    let parts: Vec<_> = counts.into_iter().map(|((_, noun), number)| count(number, noun)).collect();
    parts.join(", ")
}
