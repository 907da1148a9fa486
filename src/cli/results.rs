//! Prints each operation's result, as lines and as fields of the `--json` report.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    console::Console,
    push,
    summary::{self, tally},
};
use crate::{
    base::{Result, count, size},
    families::reading::Installation,
    kinds::Need,
    ops::{
        Status,
        bundle::Bundled,
        export::Exported,
        lock::Locked,
        mirror::Mirrored,
        plan::Planned,
        prune::{Pruned, PrunedFrom},
        releases::Releases,
        rewrite::Rewritten,
        serve::Listening,
        sign::Signed,
        validate::Validated,
        verify::{Checked, Verified},
    },
};

pub(crate) fn plan(console: &Console, planned: Planned) -> Result<Status> {
    let Planned { plan, left_out, problems, status } = planned;
    if console.json {
        console.record("left_out", &left_out);
        console.record("withheld", plan.withheld());
        console.record("artifacts", plan.needs.iter().map(need_as_json).collect::<Vec<_>>());
        console.record("installations", Vec::from_iter(plan.installations.iter().map(installation_as_json)));
        let attached =
            plan.attached.iter().map(|(path, used_at)| json!({ "path": path, "used_at": used_at }));
        console.record("attached", attached.collect::<Vec<_>>());
    } else {
        let attached = plan.attached.keys().map(|path| ["local".to_owned(), path.clone()]);
        console.table(plan.needs.iter().map(need_as_row).chain(attached));
        console.print(summary::tally_needs(&plan.needs));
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

fn installation_as_json(installation: &Installation) -> Value {
    json!({
        "name": installation.key,
        "chart": installation.chart.name(),
        "release": installation.release,
        "namespace": installation.namespace,
        "used_at": [installation.place],
    })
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
    console.print(tally(artifacts));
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
        push::print_git(console, filled, false);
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
    let contents = tally(&release.artifacts());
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
    console.record("streams", state.streams().collect::<BTreeMap<_, _>>());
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
