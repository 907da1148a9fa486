//! Prints what went to a registry and a git server.

use super::{console::Console, summary};
use crate::{
    base::{LeftOut, count, size},
    ops::{
        Status,
        push::{Outcome, Pushed, PushedImages},
        push_git::Filled,
    },
};

pub(crate) fn print(console: &Console, outcome: &Outcome) -> Status {
    match outcome {
        Outcome::Pushed(result) => print_pushed(console, result),
        Outcome::Listed(repositories) => {
            console.record("repositories", repositories);
            console.print(repositories.join("\n"));
            Status::Done
        }
    }
}

fn print_images(console: &Console, pushed: &PushedImages, dry_run: bool) {
    let bytes = pushed.new_blobs.iter().map(|blob| blob.size).sum();
    summary::tags(console, &pushed.tags, dry_run);
    console.record("new_bytes", bytes);
    console.record("written", &pushed.registry.written);
    console.print(format!(
        "{} {}: {} ({}), {} and {}",
        sent_to(dry_run),
        pushed.registry.address,
        count(pushed.new_blobs.len(), "blob"),
        size(bytes),
        count(pushed.new_manifests, "manifest"),
        count(pushed.tags.len(), "tag"),
    ));
}

pub(crate) fn print_git(console: &Console, filled: &Filled, dry_run: bool) {
    let all = &filled.repositories;
    console.record("git", all);
    for pushed in all.iter().filter(|pushed| pushed.made) {
        console.print(format!("{} {}", if dry_run { "would make" } else { "made" }, pushed.address));
    }
    console.print(format!(
        "{} {}: {} and {} ({})",
        sent_to(dry_run),
        filled.server,
        count(all.iter().map(|pushed| pushed.refs.len()).sum(), "ref"),
        count(all.iter().map(|pushed| pushed.lfs_files).sum(), "LFS file"),
        size(all.iter().map(|pushed| pushed.bytes).sum()),
    ));
    for gap in filled.gaps() {
        console.print(format!("not sent: {}: {}", gap.name, gap.reason));
    }
}

fn print_pushed(console: &Console, pushed: &Pushed) -> Status {
    let mut unsent = Vec::new();
    if let Some(images) = &pushed.images {
        print_images(console, images, pushed.dry_run);
    }
    if let Some(filled) = &pushed.git {
        print_git(console, filled, pushed.dry_run);
        unsent = filled.gaps();
    }
    if pushed.unsent > 0 {
        console.print(format!(
            "no registry was given, so {} stayed behind",
            count(pushed.unsent, "OCI artifact")
        ));
    }
    console.record("still_to_serve", &pushed.still_to_serve);
    if !pushed.still_to_serve.is_empty() {
        let folders: Vec<_> = pushed.still_to_serve.iter().map(String::as_str).collect();
        console.print(format!(
            "a registry cannot hold these, which `stowage serve` or a loaded site must serve: {}",
            folders.join(", ")
        ));
    }
    let refused = pushed.images.iter().flat_map(|images| &images.refused);
    if unsent.is_empty() && refused.clone().next().is_none() {
        return summary::conclude(console, &pushed.verdict);
    }
    let mut verdict = pushed.verdict.clone();
    summary::gaps_and_doubts(console, &verdict);
    for name in refused {
        console.print(format!("not sent: {name}"));
        unsent.push(LeftOut::gap("image", name.clone(), "the registry refused it"));
    }
    console.record("failed", Vec::from_iter(unsent.iter().map(|gap| &gap.name)));
    verdict.gaps.extend(unsent);
    console.print(verdict.to_string());
    console.record("verdict", verdict);
    Status::Incomplete
}

fn sent_to(dry_run: bool) -> &'static str {
    if dry_run { "would send to" } else { "sent to" }
}
