//! The charts of a run, from git, archives and Helm repositories, and what they turn out to need.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::try_join_all;

use super::{Run, each};
use crate::{
    artifact::{Blob, Cause, ImageRef, Need, Place, Problem, Want},
    catalog::check_names,
    error::{Class, Error, Result, blocking},
    lock::LeftOut,
    source::{
        Failure, git,
        helm::{
            self,
            discover::{Findings, look_inside},
        },
    },
};

/// Rounds of dependencies that have dependencies.
const DEEPEST_DEPENDENCY: usize = 16;

/// One fetched chart, and what is in it.
struct Opened {
    name: String,
    place: Option<Place>,
    findings: Findings,
}

impl Run {
    /// `named` is all that the documents name, selected or not.
    pub(super) async fn charts(self: &Arc<Self>, needs: Vec<Need>, named: &BTreeSet<Want>) {
        let mut groups = BTreeMap::<_, Vec<Need>>::new();
        for need in needs {
            let key = if let Want::Git { location, .. } = &need.want {
                location.clone()
            } else {
                need.want.to_string()
            };
            groups.entry((need.want.label(), key)).or_default().push(need);
        }
        let (mut round, mut seen): (Vec<_>, _) = (groups.into_values().collect(), named.clone());
        let mut images = BTreeMap::<ImageRef, (String, Option<Place>)>::new();
        for depth in 0.. {
            let opened = each(std::mem::take(&mut round), |needs| self.clone().chart_source(needs)).await;
            for Opened { name, place, findings } in opened.into_iter().flatten() {
                for image in
                    findings.images.into_iter().filter(|image| !named.contains(&Want::Image(image.clone())))
                {
                    images.entry(image).or_insert_with(|| (name.clone(), place.clone()));
                }
                for want in findings.dependencies.into_iter().filter(|want| seen.insert(want.clone())) {
                    let message = format!("{name} depends on {want}, and does not hold it");
                    let hint = "it travels as a chart of its own; point `helm dependency build` at the mirror's copy";
                    self.upstream.warn(Problem::doubt(Cause::NotMoved, message).at(place.clone()).hint(hint));
                    let need = Need { used_at: place.iter().cloned().collect(), ..Need::new(want) };
                    if depth == DEEPEST_DEPENDENCY {
                        let error =
                            Error::failed(format!("dependencies nest deeper than the limit of {depth}"));
                        self.upstream.fail(Failure::of(&need, error));
                    } else {
                        round.extend(self.admit(need).map(|need| vec![need]));
                    }
                }
            }
            if round.is_empty() {
                break;
            }
        }
        self.discovered(images, seen).await;
    }

    /// Applies the selection and the lock to a need that no document names.
    fn admit(&self, need: Need) -> Option<Need> {
        match self.options.reason_to_leave(&need) {
            Ok(None) => return Some(need),
            Ok(Some(excuse)) => {
                self.lock.lock().unwrap().left_out.insert(LeftOut::excused(&need.want, excuse));
            }
            Err(error) => self.upstream.fail(Failure::of(&need, error)),
        }
        None
    }

    async fn discovered(
        self: &Arc<Self>,
        mut images: BTreeMap<ImageRef, (String, Option<Place>)>,
        mut all: BTreeSet<Want>,
    ) {
        let locked = self.options.pinned.iter().flat_map(|lock| &lock.images);
        let locked: BTreeMap<_, _> =
            locked.filter_map(|(image, pin)| Some((image, pin.discovered_in.clone()?))).collect();
        for (image, chart) in
            locked.iter().filter(|(image, _)| !all.contains(&Want::Image(ImageRef::clone(image))))
        {
            images.entry(ImageRef::clone(image)).or_insert((chart.clone(), None));
        }
        let (mut taken, mut unnamed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (image, (chart, place)) in images {
            let need =
                Need { used_at: place.iter().cloned().collect(), ..Need::new(Want::Image(image.clone())) };
            if self.options.discover || locked.contains_key(&image) {
                if let Some(need) = self.admit(need) {
                    let message = format!("{image} travels, and no document points {chart} at it");
                    self.upstream.warn(Problem::doubt(Cause::NotMoved, message));
                    taken.push((need, chart));
                }
            } else {
                let reason = format!("only the chart {chart} names it");
                self.lock.lock().unwrap().left_out.insert(LeftOut::unselected(&need.want, reason));
                unnamed.entry((chart, place)).or_default().push(image.to_string());
            }
        }
        for ((chart, place), images) in unnamed {
            let message = format!("{chart} uses images that no document names: {}", images.join(", "));
            self.upstream.warn(
                Problem::doubt(Cause::ChartImage, message)
                    .at(place)
                    .hint("name them, or take them with --discover"),
            );
        }
        all.retain(|want| self.options.selection.excludes_by_name(&Need::new(want.clone())).is_none());
        let wants = all.iter().chain(taken.iter().map(|(need, _)| &need.want));
        let clashes = check_names(wants.filter_map(|want| self.options.naming.of_want(want)));
        if let Some(clash) = clashes.into_iter().next() {
            // Input, so that --keep-going does not pass over it.
            let error = Error { class: Class::Input, message: clash.message, hint: clash.hint };
            return self.upstream.fail(Failure {
                kind: "image",
                name: "what the charts need".to_owned(),
                place: None,
                error,
            });
        }
        each(taken, |(need, chart)| self.clone().image(need, Some(chart), None)).await;
    }

    /// One git repository with all its references, or one other chart.
    async fn chart_source(self: Arc<Self>, needs: Vec<Need>) -> Vec<Opened> {
        let need = &needs[0];
        let archives = match &need.want {
            Want::Git { location, .. } => self.repository(location, &needs).await,
            Want::Helm { repository, name, version } => {
                let pinned =
                    self.options.pinned.as_ref().and_then(|lock| lock.charts.get(&need.want.to_string()));
                let fetched =
                    self.helm_chart(need, &helm::Wanted { repository, name, version, pinned }).await;
                let fetched = fetched.map_err(|error| self.upstream.fail(Failure::of(need, error))).ok();
                fetched.map(|archive| (need, None, Ok(archive))).into_iter().collect()
            }
            _ => match self.file(need).await {
                Some(blob) => {
                    need.subpaths.iter().map(|subpath| (need, Some(subpath.clone()), Ok(blob))).collect()
                }
                None => Vec::new(),
            },
        };
        let mut opened = Vec::new();
        for (need, subpath, archive) in archives {
            let name = subpath
                .as_ref()
                .map_or_else(|| need.want.to_string(), |subpath| format!("{} ({subpath})", need.want));
            let (cache, render) = (self.upstream.cache.clone(), self.options.render);
            let found = blocking(move || look_inside(&cache, archive?, subpath.as_deref(), render)).await;
            let findings = match (found, &need.want) {
                (Ok(findings), _) => findings,
                // Nothing else has looked into a `type: tar` archive, so it may be anything.
                (Err(error), Want::File { url }) => {
                    self.lock.lock().unwrap().files.remove(url);
                    self.upstream.fail(Failure::of(need, error));
                    break;
                }
                (Err(error), _) => Findings { unread: vec![error], ..Findings::default() },
            };
            for error in &findings.unread {
                let error = error.clone().about("cannot look for its images");
                if self.options.discover {
                    self.upstream.fail(Failure {
                        kind: "images of chart",
                        name: name.clone(),
                        place: need.place(),
                        error,
                    });
                } else {
                    // The cause can name this machine's paths, so it stays out of the message that travels.
                    let doubt = Problem::doubt(Cause::Unread, format!("{name} could not be looked into"));
                    self.upstream.warn(doubt.at(need.place()).hint(error));
                }
            }
            if !findings.unclear.is_empty() && !render {
                let message = format!(
                    "{name} may use more images, at {}",
                    Vec::from_iter(findings.unclear.iter().cloned()).join(", ")
                );
                self.upstream.warn(
                    Problem::doubt(Cause::Unclear, message)
                        .at(need.place())
                        .hint("--render finds those that its templates use"),
                );
            }
            for dependency in &findings.unreachable {
                let message =
                    format!("{name} depends on {dependency}, which is no URL, so that is not carried");
                self.upstream.warn(
                    Problem::doubt(Cause::NotCarried, message)
                        .at(need.place())
                        .hint("name that chart in a document"),
                );
            }
            opened.push(Opened { name, place: need.place(), findings });
        }
        opened
    }

    async fn helm_chart(&self, need: &Need, wanted: &helm::Wanted<'_>) -> Result<Blob> {
        let (mut pin, mut graph, in_registry) = helm::fetch(&self.upstream, wanted).await?;
        if let Some((source, image)) = in_registry {
            let (locked, digest) =
                (wanted.pinned.map(|pin| &pin.endorsements), image.digest.unwrap_or(pin.manifest));
            pin.endorsements.signed_by = self.enforce_policy(&image, digest, &source, locked).await?;
            // A chart that an HTTP index lists gets a manifest of its own, which nothing is attached to.
            if wanted.repository.starts_with("oci://") {
                pin.endorsements.attachments = self.attachments(&source, &mut graph, None, locked).await?;
                try_join_all(graph.blobs().into_iter().map(|blob| source.download(blob, &graph))).await?;
            }
        }
        for target in &self.destination.registries {
            let name = self.options.naming.chart_repository(&pin);
            self.copy_cached(target, &name, pin.endorsements.tops(pin.manifest), &graph).await?;
        }
        let mut lock = self.lock.lock().unwrap();
        graph.add_to(&mut lock);
        Ok(lock.charts.entry(need.want.to_string()).or_insert(pin).archive)
    }

    /// Pins and packs a repository. Gives an archive of each chart in it.
    async fn repository<'a>(
        &self,
        location: &str,
        needs: &'a [Need],
    ) -> Vec<(&'a Need, Option<String>, Result<Blob>)> {
        let pinned = self.options.pinned.as_ref().and_then(|lock| lock.git.get(location));
        let as_archives = self.options.chart_archives
            || pinned.is_some_and(|pin| pin.references.values().any(|it| !it.archives.is_empty()));
        let pin = git::resolve(&self.upstream, location, needs, pinned, as_archives).await;
        let mut resolved = Vec::new();
        for need in needs {
            if let Want::Git { reference, .. } = &need.want {
                resolved.extend(pin.references.get(reference).map(|pin| (need, pin.commit.clone())));
            }
        }
        if resolved.is_empty() {
            return Vec::new();
        }
        if self.destination.download && pin.needs_history() {
            let base = self.destination.base.as_ref().and_then(|base| base.git.get(location));
            match git::pack(&self.upstream, location, &pin, base).await {
                Ok(pack) => drop(self.packs.lock().unwrap().insert(location.to_owned(), pack)),
                Err(error) => {
                    resolved
                        .iter()
                        .for_each(|(need, _)| self.upstream.fail(Failure::of(need, error.clone())));
                    return Vec::new();
                }
            }
        }
        self.lock.lock().unwrap().git.insert(location.to_owned(), pin);
        let mut archives = Vec::new();
        for (need, commit) in resolved {
            for subpath in &need.subpaths {
                archives.push((
                    need,
                    Some(subpath.clone()),
                    git::chart_archive(&self.upstream, location, &commit, subpath).await,
                ));
            }
        }
        archives
    }
}
