//! Bringing charts into the cache, from git, archives and Helm repositories.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::{
    endorsements::{attachments, enforce_policy},
    mirroring::copy_cached,
    repositories,
    run::Run,
};
use crate::{
    base::{Blob, Phase, Result, on_all_cores},
    kinds::{Need, Want, git, helm},
};

/// One chart of a need.
pub(super) struct Fetched {
    pub need: Need,
    /// Its folder in the archive. A packaged chart has none.
    pub subpath: Option<String>,
    pub archive: Result<Blob>,
}

/// Pins the needs. One that fails is reported, and gives no chart.
pub(super) async fn fetch_all(run: &Arc<Run>, needs: Vec<Need>) -> Vec<Fetched> {
    let (in_git, others): (Vec<_>, Vec<_>) =
        needs.into_iter().partition(|need| matches!(need.want, Want::Git(_)));
    let in_git = async {
        on_all_cores(repositories::take(run, in_git).await, |(need, commit)| {
            charts_in_commit(run.clone(), need, commit)
        })
        .await
    };
    let (in_git, others) = tokio::join!(in_git, on_all_cores(others, |need| fetch_source(run.clone(), need)));
    in_git.into_iter().chain(others).flatten().collect()
}

/// What a chart's archive lacks has been reported with its repository.
async fn charts_in_commit(run: Arc<Run>, need: Need, commit: String) -> Vec<Fetched> {
    let mut charts = Vec::new();
    let Want::Git(want) = &need.want else { return charts };
    for subpath in &need.subpaths {
        let archive = git::chart_archive(&run.upstream, &want.location, &commit, subpath).await;
        charts.push(Fetched {
            need: need.clone(),
            subpath: Some(subpath.clone()),
            archive: archive.map(|it| it.blob),
        });
    }
    charts
}

/// A packaged chart, or an archive with charts in it.
async fn fetch_source(run: Arc<Run>, need: Need) -> Vec<Fetched> {
    let need = &need;
    let _task = run.upstream.tasks().start(Phase::Downloading, &need.want);
    let archives = match &need.want {
        Want::Helm(want) => helm_chart(&run, want).await.map(|archive| vec![(need, None, Ok(archive))]),
        other => run.options.pin_file(&run.upstream, &other.to_string(), need).await.map(|pin| {
            let charts =
                need.subpaths.iter().map(|subpath| (need, Some(subpath.clone()), Ok(pin.blob))).collect();
            run.lock.lock().unwrap().pins.files.insert(other.to_string(), pin);
            charts
        }),
    };
    let archives = archives.unwrap_or_else(|error| {
        run.fail(need.failure(error));
        Vec::new()
    });
    archives
        .into_iter()
        .map(|(need, subpath, archive)| Fetched { need: need.clone(), subpath, archive })
        .collect()
}

async fn helm_chart(run: &Run, want: &helm::Want) -> Result<Blob> {
    let pinned = run.options.pins().and_then(|pins| pins.charts.get(&want.to_string()));
    let (mut pin, mut graph, in_registry) = run.chart_sources.fetch(want, pinned).await?;
    if let Some((source, image)) = in_registry {
        let (locked, digest) = (pinned.map(|pin| &pin.endorsements), image.digest.unwrap_or(pin.manifest));
        pin.endorsements.signed_by = enforce_policy(run, &image, digest, &source, locked).await?;
        // A chart that an HTTP index lists gets a manifest of its own, which nothing is attached to.
        if want.is_oci() {
            pin.endorsements.attachments = attachments(run, &source, &mut graph, None, locked).await?;
            try_join_all(graph.blobs().into_iter().map(|blob| source.download(blob, &graph))).await?;
        }
    }
    for target in &run.destination.registries {
        let name = want.at_mirror(run.options.naming);
        copy_cached(run, target, &name, pin.endorsements.tops(pin.manifest), &graph).await?;
    }
    let mut lock = run.lock.lock().unwrap();
    graph.add_to(&mut lock.pins.manifests);
    Ok(lock.pins.charts.entry(want.to_string()).or_insert(pin).archive)
}
