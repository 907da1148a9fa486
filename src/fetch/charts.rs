//! The charts of a run, from git, archives and Helm repositories, and what they turn out to need.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::try_join_all;

use super::{
    discover::{Findings, look_inside},
    endorsements::{attachments, enforce_policy},
    images,
    mirroring::copy_cached,
    run::Run,
};
use crate::{
    base::{Blob, Cause, Class, Error, LeftOut, Place, Problem, Result, blocking, on_all_cores},
    kinds::{Failure, Label, Need, Outcome, Want, git, helm},
    oci::{ImageRef, check_names},
};

/// Rounds of dependencies that have dependencies.
const DEEPEST_DEPENDENCY: usize = 16;

/// One fetched chart, and what is in it.
struct Opened {
    name: String,
    place: Option<Place>,
    findings: Findings,
}

/// `named` is all that the documents name, selected or not.
pub(crate) async fn take(run: &Arc<Run>, needs: Vec<Need>, named: &BTreeSet<Want>) {
    let mut groups = BTreeMap::<_, Vec<Need>>::new();
    for need in needs {
        let key = if let Want::Git(git::Want { location, .. }) = &need.want {
            location.clone()
        } else {
            need.want.to_string()
        };
        groups.entry((need.want.label(), key)).or_default().push(need);
    }
    let (mut round, mut seen): (Vec<_>, _) = (groups.into_values().collect(), named.clone());
    let mut images = BTreeMap::<ImageRef, (String, Option<Place>)>::new();
    for depth in 0.. {
        let opened = on_all_cores(std::mem::take(&mut round), |needs| chart_source(run.clone(), needs)).await;
        for Opened { name, place, findings } in opened.into_iter().flatten() {
            for image in
                findings.images.into_iter().filter(|image| !named.contains(&Want::Image(image.clone())))
            {
                images.entry(image).or_insert_with(|| (name.clone(), place.clone()));
            }
            for want in findings.dependencies.into_iter().filter(|want| seen.insert(want.clone())) {
                let message = format!("{name} depends on {want}, and does not hold it");
                let hint =
                    "it travels as a chart of its own; point `helm dependency build` at the mirror's copy";
                run.warn(Problem::doubt(Cause::NotMoved, message).at(place.clone()).hint(hint));
                let need = Need { used_at: place.iter().cloned().collect(), ..Need::new(want) };
                if depth == DEEPEST_DEPENDENCY {
                    let error = Error::failed(format!("dependencies nest deeper than the limit of {depth}"));
                    run.fail(need.failure(error));
                } else {
                    round.extend(run.admit(need).map(|need| vec![need]));
                }
            }
        }
        if round.is_empty() {
            break;
        }
    }
    discovered(run, images, seen).await;
}

async fn discovered(
    run: &Arc<Run>,
    mut images: BTreeMap<ImageRef, (String, Option<Place>)>,
    mut all: BTreeSet<Want>,
) {
    let locked = run.options.pinned.iter().flat_map(|lock| &lock.pins.images);
    let locked: BTreeMap<_, _> =
        locked.filter_map(|(image, pin)| Some((image, pin.discovered_in.clone()?))).collect();
    for (image, chart) in
        locked.iter().filter(|(image, _)| !all.contains(&Want::Image(ImageRef::clone(image))))
    {
        images.entry(ImageRef::clone(image)).or_insert((chart.clone(), None));
    }
    let (mut taken, mut unnamed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (image, (chart, place)) in images {
        let need = Need { used_at: place.iter().cloned().collect(), ..Need::new(Want::Image(image.clone())) };
        if run.options.discover || locked.contains_key(&image) {
            if let Some(need) = run.admit(need) {
                let message = format!("{image} travels, and no document points {chart} at it");
                run.warn(Problem::doubt(Cause::NotMoved, message));
                taken.push((need, chart));
            }
        } else {
            let reason = format!("only the chart {chart} names it");
            run.lock.lock().unwrap().left_out.insert(LeftOut::unselected(
                Label::Image.as_str(),
                need.want.to_string(),
                reason,
            ));
            unnamed.entry((chart, place)).or_default().push(image.to_string());
        }
    }
    for ((chart, place), images) in unnamed {
        let message = format!("{chart} uses images that no document names: {}", images.join(", "));
        run.warn(
            Problem::doubt(Cause::ChartImage, message)
                .at(place)
                .hint("name them, or take them with --discover"),
        );
    }
    all.retain(|want| run.options.selection.excludes_by_name(&Need::new(want.clone())).is_none());
    let wants = all.iter().chain(taken.iter().map(|(need, _)| &need.want));
    let clashes = check_names(wants.filter_map(|want| want.repository(run.options.naming)));
    if let Some(clash) = clashes.into_iter().next() {
        // Input, so that --keep-going does not pass over it.
        let error = Error { class: Class::Input, message: clash.message, hint: clash.hint };
        return run.fail(Failure {
            kind: "image",
            name: "what the charts need".to_owned(),
            place: None,
            error,
        });
    }
    on_all_cores(taken, |(need, chart)| images::take(run.clone(), need, Some(chart), None)).await;
}

/// One git repository with all its references, or one other chart.
async fn chart_source(run: Arc<Run>, needs: Vec<Need>) -> Vec<Opened> {
    let need = &needs[0];
    let archives = match &need.want {
        Want::Git(want) => repository(&run, &want.location, &needs).await,
        Want::Helm(want) => match helm_chart(&run, want).await {
            Ok(archive) => vec![(need, None, Ok(archive))],
            Err(error) => {
                run.fail(need.failure(error));
                Vec::new()
            }
        },
        other => match run.options.pin_file(&run.upstream, &other.to_string(), need).await {
            Ok(pin) => {
                let blob = pin.blob;
                run.lock.lock().unwrap().pins.files.insert(other.to_string(), pin);
                need.subpaths.iter().map(|subpath| (need, Some(subpath.clone()), Ok(blob))).collect()
            }
            Err(error) => {
                run.fail(need.failure(error));
                Vec::new()
            }
        },
    };
    let mut opened = Vec::new();
    for (need, subpath, archive) in archives {
        let name = subpath
            .as_ref()
            .map_or_else(|| need.want.to_string(), |subpath| format!("{} ({subpath})", need.want));
        let (cache, render) = (run.upstream.cache.clone(), run.options.render);
        let found = blocking(move || look_inside(&cache, archive?, subpath.as_deref(), render)).await;
        let findings = match (found, &need.want) {
            (Ok(findings), _) => findings,
            // Nothing else has looked into a `type: tar` archive, so it may be anything.
            (Err(error), Want::File(file)) => {
                run.lock.lock().unwrap().pins.files.remove(&file.url);
                run.fail(need.failure(error));
                break;
            }
            (Err(error), _) => Findings { unread: vec![error], ..Findings::default() },
        };
        for error in &findings.unread {
            let error = error.clone().about("cannot look for its images");
            if run.options.discover {
                run.fail(Failure { kind: "images of chart", name: name.clone(), place: need.place(), error });
            } else {
                // The cause can name this machine's paths, so it stays out of the message that travels.
                let doubt = Problem::doubt(Cause::Unread, format!("{name} could not be looked into"));
                run.warn(doubt.at(need.place()).hint(error));
            }
        }
        if !findings.unclear.is_empty() && !render {
            let message = format!(
                "{name} may use more images, at {}",
                Vec::from_iter(findings.unclear.iter().cloned()).join(", ")
            );
            run.warn(
                Problem::doubt(Cause::Unclear, message)
                    .at(need.place())
                    .hint("--render finds those that its templates use"),
            );
        }
        for dependency in &findings.unreachable {
            let message = format!("{name} depends on {dependency}, which is no URL, so that is not carried");
            run.warn(
                Problem::doubt(Cause::NotCarried, message)
                    .at(need.place())
                    .hint("name that chart in a document"),
            );
        }
        opened.push(Opened { name, place: need.place(), findings });
    }
    opened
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
