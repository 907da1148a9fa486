//! Bringing charts into the cache, from git, archives and Helm repositories.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::try_join_all;

use super::{
    endorsements::{attachments, enforce_policy},
    mirroring::copy_cached,
    run::Run,
};
use crate::{
    base::{Blob, Result, on_all_cores},
    kinds::{Need, Outcome, Want, git, helm},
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
    let mut groups = BTreeMap::<_, Vec<Need>>::new();
    for need in needs {
        let key =
            if let Want::Git(want) = &need.want { want.location.clone() } else { need.want.to_string() };
        groups.entry((need.want.label(), key)).or_default().push(need);
    }
    on_all_cores(groups.into_values(), |needs| fetch_source(run.clone(), needs))
        .await
        .into_iter()
        .flatten()
        .collect()
}

/// One git repository with all its references, or one other chart.
async fn fetch_source(run: Arc<Run>, needs: Vec<Need>) -> Vec<Fetched> {
    let need = &needs[0];
    let archives = match &need.want {
        Want::Git(want) => Ok(repository(&run, &want.location, &needs).await),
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

/// Pins and packs a repository. Gives an archive of each chart in it.
async fn repository<'a>(
    run: &Run,
    location: &str,
    needs: &'a [Need],
) -> Vec<(&'a Need, Option<String>, Result<Blob>)> {
    let pinned = run.options.pinned.as_ref().and_then(|lock| lock.pins.git.get(location));
    let as_archives = run.options.chart_archives
        || pinned.is_some_and(|pin| pin.references.values().any(|it| !it.archives.is_empty()));
    let own = needs.iter().filter_map(|need| match &need.want {
        Want::Git(want) => Some(need.with_want(want.clone())),
        _ => None,
    });
    let Outcome { pins: pin, trouble } =
        git::resolve(&run.upstream, location, &own.collect::<Vec<_>>(), pinned, as_archives).await;
    run.note(trouble);
    let mut resolved = Vec::new();
    for need in needs {
        if let Want::Git(git::Want { reference, .. }) = &need.want {
            resolved.extend(pin.references.get(reference).map(|pin| (need, pin.commit.clone())));
        }
    }
    if pin.all().next().is_none() {
        return Vec::new();
    }
    if run.destination.download && pin.needs_history() {
        let base = run.destination.base.as_ref().and_then(|base| base.git.get(location));
        match git::pack(&run.upstream, location, &pin, base).await {
            Ok(pack) => drop(run.packs.lock().unwrap().insert(location.to_owned(), pack)),
            Err(error) => {
                let is_held =
                    |need: &&Need| matches!(&need.want, Want::Git(want) if pin.holds(&want.reference));
                needs.iter().filter(is_held).for_each(|need| run.fail(need.failure(error.clone())));
                return Vec::new();
            }
        }
    }
    run.lock.lock().unwrap().pins.git.insert(location.to_owned(), pin);
    let mut archives = Vec::new();
    for (need, commit) in resolved {
        for subpath in &need.subpaths {
            archives.push((
                need,
                Some(subpath.clone()),
                git::chart_archive(&run.upstream, location, &commit, subpath).await,
            ));
        }
    }
    archives
}
