//! Prints each operation's result, as lines and as fields of the `--json` report.

use serde_json::{Value, json};

use super::{
    console::Console,
    summary::{self, tally},
};
use crate::{
    base::{LeftOut, Result, count, size},
    kinds::Need,
    ops::{
        Status,
        bundle::Bundled,
        diff::Diff,
        export::Exported,
        lock::Locked,
        mirror::Mirrored,
        plan::Planned,
        prune::{Pruned, PrunedFrom},
        push::{self, Pushed, PushedImages},
        push_git::Filled,
        releases::Releases,
        rewrite::Rewritten,
        serve::Listening,
        sign::Signed,
        validate::Validated,
        verify::{Checked, Verified},
    },
    release::short_pin,
};

pub(crate) fn plan(console: &Console, planned: Planned) -> Result<Status> {
    let Planned { plan, left_out, problems, status } = planned;
    if console.json {
        console.record("left_out", &left_out);
        console.record("withheld", plan.withheld());
        console.record("artifacts", plan.needs.iter().map(need_as_json).collect::<Vec<_>>());
        let attached =
            plan.attached.iter().map(|(path, used_at)| json!({ "path": path, "used_at": used_at }));
        let installations = plan.installations.iter().map(|one| json!({ "name": one.key, "chart": one.chart.name(), "release": one.release, "namespace": one.namespace, "used_at": [one.place] }));
        console.record("installations", installations.collect::<Vec<_>>());
        console.record("attached", attached.collect::<Vec<_>>());
    } else {
        let attached = plan.attached.keys().map(|path| ["local".to_owned(), path.clone()]);
        console.table(plan.needs.iter().map(need_as_row).chain(attached));
        console.print(tally(plan.needs.iter().map(|need| need.want.label()).map(|kind| (kind, kind.noun()))));
        let to_render = plan.installations.iter().filter(|one| one.chart.needs_fetching()).count();
        if to_render > 0 {
            console.print(format!(
                "{} to render once fetched, which may name more images",
                count(to_render, "chart")
            ));
        }
        summary::left_out(console, &left_out);
    }
    console.print_problems(problems);
    status
}

fn need_as_json(need: &Need) -> Value {
    let mut artifact =
        json!({ "kind": need.want.label(), "name": need.want.to_string(), "used_at": need.used_at });
    if !need.checksums.is_empty() {
        artifact["checksums"] = json!(need.checksums);
    }
    artifact
}

fn need_as_row(need: &Need) -> [String; 2] {
    let checksums: String = need.checksums.iter().map(|checksum| format!("  {checksum}")).collect();
    [need.want.label().to_string(), format!("{}{checksums}", need.want)]
}

pub(crate) fn export(console: &Console, exported: &Exported) -> Status {
    let Exported { path, artifacts, files, verdict, .. } = exported;
    console.record("output", path.to_string_lossy());
    console.record("artifacts", artifacts);
    console.record("size", exported.size);
    console.print(tally(artifacts.iter().map(|artifact| (artifact.kind, artifact.noun()))));
    console.print(format!(
        "exported: {} ({}, {})",
        path.display(),
        count(*files, "file"),
        size(exported.size)
    ));
    summary::conclude(console, verdict)
}

pub(crate) fn lock(console: &Console, locked: &Locked) -> Status {
    summary::warn_if_beside(console, &locked.asked, &locked.path);
    summary::contents(console, &locked.lock, &locked.lock.artifacts());
    console.record("lock", locked.path.to_string_lossy());
    console.print(format!("lock: {}", locked.path.display()));
    locked.status
}

/// The bundle itself was told of as soon as it was written.
pub(crate) fn bundle(console: &Console, bundled: &Bundled) -> Status {
    summary::manifests(console, &bundled.manifests);
    bundled.status
}

pub(crate) fn mirror(console: &Console, mirrored: &Mirrored) -> Status {
    let written: Vec<_> = mirrored.registries.iter().map(|registry| &registry.written).collect();
    console.record("written", written);
    for registry in &mirrored.registries {
        let blobs = count(registry.written.uploaded.get() as usize, "blob");
        let manifests = count(registry.written.manifests.get() as usize, "manifest");
        let tags = count(registry.written.tags.get() as usize, "tag");
        console.print(format!("sent to {}: {blobs}, {manifests} and {tags}", registry.address));
    }
    if let Some(filled) = &mirrored.git {
        pushed_git(console, filled, false);
    }
    if let Some(manifests) = &mirrored.manifests {
        summary::manifests(console, manifests);
    }
    mirrored.status
}

pub(crate) fn verify(console: &Console, verified: &Verified) -> Status {
    let Verified { release, checked, verdict } = verified;
    let state = if matches!(checked, Checked::Live) { "all there" } else { "intact" };
    let result = if !verdict.is_complete() {
        format!("{state}, but {verdict}")
    } else if let Checked::DeltaAlone { base } = checked {
        format!("{state}; it is a delta on {base}, which --base would check it against; with that, {verdict}")
    } else if !verdict.doubts.is_empty() {
        // A script that looks for "intact and complete" must not find it beside a doubt.
        format!("{state}; {verdict}")
    } else {
        format!("{state} and {verdict}")
    };
    let id = release.contents.id();
    let contents = tally(release.artifacts().iter().map(|artifact| (artifact.kind, artifact.noun())));
    console.record("release", &id);
    console.record("left_out", &release.lock.left_out);
    summary::gaps_and_doubts(console, verdict);
    console.print(format!("release {id}: {contents}: {result}"));
    summary::left_out(console, &release.lock.left_out);
    Status::of_verdict(verdict)
}

pub(crate) fn rewrite(console: &Console, rewritten: Rewritten) -> Status {
    summary::manifests(console, &rewritten.manifests);
    console.print_problems(rewritten.set_aside);
    console.record("left_behind", &rewritten.left_behind);
    let mut result = rewritten.verdict.to_string();
    if rewritten.lacks_documents && rewritten.verdict.is_complete() {
        "incomplete: the release has every artifact, but the documents are not whole".clone_into(&mut result);
    }
    if !rewritten.left_behind.is_empty() {
        summary::left_behind(console, &rewritten.left_behind);
        result += &format!("; {} stayed behind", count(rewritten.left_behind.len(), "file"));
    }
    console.print(result);
    summary::gaps_and_doubts(console, &rewritten.verdict);
    rewritten.status
}

pub(crate) fn push(console: &Console, outcome: &push::Outcome) -> Status {
    match outcome {
        push::Outcome::Pushed(result) => pushed(console, result),
        push::Outcome::Listed(repositories) => {
            console.record("repositories", repositories);
            console.print(repositories.join("\n"));
            Status::Done
        }
    }
}

fn pushed_images(console: &Console, pushed: &PushedImages, dry_run: bool) {
    let bytes = pushed.new_blobs.iter().map(|blob| blob.size).sum();
    summary::tags(console, &pushed.tags, dry_run);
    console.record("new_bytes", bytes);
    console.record("written", &pushed.registry.written);
    console.print(format!(
        "{} {}: {} ({}), {} and {}",
        if dry_run { "would send to" } else { "sent to" },
        pushed.registry.address,
        count(pushed.new_blobs.len(), "blob"),
        size(bytes),
        count(pushed.new_manifests, "manifest"),
        count(pushed.tags.len(), "tag"),
    ));
}

fn pushed_git(console: &Console, filled: &Filled, dry_run: bool) {
    let all = &filled.repositories;
    console.record("git", all);
    for pushed in all.iter().filter(|pushed| pushed.made) {
        console.print(format!("{} {}", if dry_run { "would make" } else { "made" }, pushed.address));
    }
    console.print(format!(
        "{} {}: {} and {} ({})",
        if dry_run { "would send to" } else { "sent to" },
        filled.server,
        count(all.iter().map(|pushed| pushed.refs.len()).sum(), "ref"),
        count(all.iter().map(|pushed| pushed.lfs_files).sum(), "LFS file"),
        size(all.iter().map(|pushed| pushed.bytes).sum()),
    ));
    for gap in filled.gaps() {
        console.print(format!("not sent: {}: {}", gap.name, gap.reason));
    }
}

fn pushed(console: &Console, pushed: &Pushed) -> Status {
    let mut unsent = Vec::new();
    if let Some(images) = &pushed.images {
        pushed_images(console, images, pushed.dry_run);
    }
    if let Some(filled) = &pushed.git {
        pushed_git(console, filled, pushed.dry_run);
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

pub(crate) fn serve(console: &Console, listening: &Listening) {
    console.end_progress();
    console.record("release", &listening.release);
    console.record("url", &listening.url);
    console.report_now();
    console.print(format!("serving release {} at {}", listening.release, listening.url));
}

pub(crate) fn releases(console: &Console, releases: &Releases) -> Status {
    let site = match releases {
        Releases::Listed(site) => site,
        Releases::Activated(verdict) => return summary::conclude(console, verdict),
    };
    let state = &site.state;
    console.record("active", site.active_id());
    console.record("streams", state.streams().collect::<std::collections::BTreeMap<_, _>>());
    console.record("releases", &state.releases);
    console.table(state.releases.iter().map(|loaded| {
        let mark = if state.is_active(&loaded.id) { "*" } else { " " };
        [
            format!("{mark} {}", loaded.id),
            loaded.at.clone(),
            match &loaded.stream {
                Some(stream) => format!("{} (stream {stream})", loaded.from),
                None => loaded.from.clone(),
            },
            loaded.serial.map(|serial| format!("serial {serial}")).unwrap_or_default(),
            format!("signature when loaded: {}", loaded.signature),
        ]
    }));
    Status::Done
}

pub(crate) fn diff(console: &Console, diff: &Diff) -> Status {
    console.table(diff.changes.iter().map(|change| {
        let pins: Vec<_> = change.from.iter().chain(&change.to).map(|pin| short_pin(pin)).collect();
        let what = format!("{} {}", change.name, pins.join(" -> "));
        [change.verb().to_owned(), change.kind.clone(), format!("{:>8}", size(change.bytes)), what]
    }));
    let counts = ["added", "removed", "moved"].map(|verb| {
        let number = diff.changes.iter().filter(|change| change.verb() == verb).count();
        format!("{number} {verb}")
    });
    console.print(format!("{}; {} of new content", counts.join(", "), size(diff.new_bytes)));
    console.record("changes", &diff.changes);
    console.record("new_bytes", diff.new_bytes);
    Status::Done
}

pub(crate) fn sign(console: &Console, signed: &Signed) -> Status {
    console.record("signature", signed.signature.to_string_lossy());
    console.print(format!("signed release {}: {}", signed.release, signed.signature.display()));
    summary::conclude(console, &signed.verdict)
}

pub(crate) fn validate(console: &Console, validated: &Validated) -> Status {
    let result = if validated.errors == 0 { "valid".to_owned() } else { count(validated.errors, "error") };
    console.print(format!("{}: {result}", count(validated.files, "file")));
    validated.status
}

pub(crate) fn prune(console: &Console, pruned: &Pruned) -> Status {
    match &pruned.from {
        PrunedFrom::Site { dropped } => {
            console.table(dropped.iter().map(|loaded| {
                [format!("drop release {}", loaded.id), loaded.at.clone(), loaded.from.clone()]
            }));
            console.record("releases", dropped);
        }
        PrunedFrom::Cache { folder, kept_bytes } => {
            console.print(format!("{} keeps {}", folder.display(), size(*kept_bytes)));
        }
    }
    let bytes: u64 = pruned.items.iter().map(|(_, size)| size).sum();
    let paths: Vec<_> = pruned.items.iter().map(|(path, _)| path.to_string_lossy()).collect();
    console.record("pruned", json!({ "deleted": pruned.deleted, "bytes": bytes, "paths": paths }));
    let what = format!("{} ({})", count(pruned.items.len(), "item"), size(bytes));
    if pruned.deleted {
        console.print(format!("removed {what}"));
    } else {
        console.print(format!("would remove {what}; pass --yes to do it"));
    }
    Status::Done
}
