//! The charts of a run, and the other charts that they turn out to need.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    chart_sources::{Fetched, fetch_all},
    remote_folders,
    run::Run,
};
use crate::{
    base::{Blob, Cause, Error, Place, Problem, Result, Store, blocking, on_all_cores},
    families::reading::{Chart, ChartOrigin, Deployer, Installation},
    kinds::{
        Need, Want,
        helm::{self, archive},
    },
    render::Archive,
};

/// Rounds of dependencies that have dependencies.
const DEEPEST_DEPENDENCY: usize = 16;

/// A want, and a chart's folder in it. A local chart has no want.
pub(super) type ChartKey = (Option<Want>, Option<String>);

/// A chart in the cache.
pub(super) struct Opened {
    pub name: String,
    pub need: Option<Need>,
    pub place: Option<Place>,
    pub blob: Blob,
    /// It and its subcharts.
    pub charts: Vec<archive::Chart>,
    /// Those that it declares from a repository, and does not hold.
    dependencies: Vec<Want>,
    /// Whether only another chart asks for it.
    pub is_dependency: bool,
}

impl Opened {
    fn new(name: String, place: Option<Place>, (blob, charts): (Blob, Vec<archive::Chart>)) -> Self {
        Self { name, need: None, place, blob, charts, dependencies: Vec::new(), is_dependency: false }
    }
}

#[derive(Default)]
pub(super) struct Shelf {
    pub opened: BTreeMap<ChartKey, Opened>,
    /// Those that travel, and cannot be read as charts.
    pub unopened: BTreeMap<ChartKey, Unopened>,
}

pub(super) struct Unopened {
    pub name: String,
    pub place: Option<Place>,
    pub error: Error,
}

type Outcome = (ChartKey, Result<Opened, Box<Unopened>>);

pub(super) fn key_of(chart: &Chart) -> ChartKey {
    (chart.want().cloned(), chart.subpath.clone())
}

impl Shelf {
    /// Fetches the charts and their dependencies. `admit` applies the selection to a dependency.
    pub(super) async fn fill(
        &mut self,
        run: &Arc<Run>,
        needs: Vec<Need>,
        installations: &[&Installation],
        admit: impl Fn(Need) -> Option<Need>,
    ) {
        let by_armada = installations.iter().filter(|installation| installation.deployer == Deployer::Armada);
        let supplied: BTreeSet<_> =
            by_armada.flat_map(|installation| installation.chart.all()).map(key_of).collect();
        let folders = installations.iter().filter(|one| one.chart.moves_dependencies);
        let rewritten: BTreeSet<_> = folders.map(|one| key_of(&one.chart)).collect();
        let mut seen: BTreeSet<_> = needs.iter().map(|need| need.want.clone()).collect();
        let mut round = open_all(run, fetch_all(run, needs).await).await;
        for installation in installations.iter().filter(|one| !self.opened.contains_key(&key_of(&one.chart)))
        {
            round.extend(open_local(run, installation).await);
            round.extend(open_artifact(run, installation).await);
        }
        for depth in 0.. {
            let mut next = Vec::new();
            for (key, outcome) in round {
                let mut opened = match outcome {
                    Ok(opened) => opened,
                    Err(unopened) => {
                        self.unopened.insert(key, *unopened);
                        continue;
                    }
                };
                opened.is_dependency = depth > 0;
                if !supplied.contains(&key) {
                    opened.dependencies = dependencies(run, &opened, rewritten.contains(&key));
                }
                for want in opened.dependencies.iter().filter(|want| seen.insert(Want::clone(want))) {
                    let need =
                        Need { used_at: opened.place.iter().cloned().collect(), ..Need::new(want.clone()) };
                    if depth == DEEPEST_DEPENDENCY {
                        run.fail(need.failure(Error::failed(format!(
                            "dependencies nest deeper than the limit of {depth}"
                        ))));
                    } else {
                        next.extend(admit(need));
                    }
                }
                self.opened.insert(key, opened);
            }
            if next.is_empty() {
                break;
            }
            round = open_all(run, fetch_all(run, next).await).await;
        }
    }

    /// The chart with all that it needs to render. `None` if any of that is not here.
    pub(super) fn assemble(&self, chart: &Chart) -> Option<Archive> {
        let mut archive = self.with_dependencies(&key_of(chart))?;
        for supplied in &chart.supplied {
            archive.supplied.push(self.assemble(supplied)?);
        }
        Some(archive)
    }

    pub(super) fn lacks_dependency(&self, chart: &Chart) -> bool {
        let key = key_of(chart);
        self.opened.contains_key(&key) && self.with_dependencies(&key).is_none()
    }

    /// Whether `chart` is rendered with `other` as a dependency.
    pub(super) fn is_dependency_of(&self, other: &ChartKey, chart: &Chart) -> bool {
        let dependencies = self.opened.get(&key_of(chart)).map_or(&[][..], |opened| &opened.dependencies);
        matches!(other, (Some(want), None) if dependencies.contains(want))
    }

    /// A packaged dependency holds its own.
    pub(super) fn with_dependencies(&self, key: &ChartKey) -> Option<Archive> {
        let opened = self.opened.get(key)?;
        let packaged = |want: &Want| {
            Some(Archive {
                blob: self.opened.get(&(Some(want.clone()), None))?.blob,
                subpath: None,
                supplied: Vec::new(),
            })
        };
        let supplied = opened.dependencies.iter().map(packaged).collect::<Option<_>>()?;
        Some(Archive { blob: opened.blob, subpath: key.1.clone(), supplied })
    }
}

async fn open_all(run: &Arc<Run>, fetched: Vec<Fetched>) -> Vec<Outcome> {
    on_all_cores(fetched, |one| open(run.clone(), one)).await.into_iter().flatten().collect()
}

async fn open(run: Arc<Run>, Fetched { need, subpath, archive }: Fetched) -> Option<Outcome> {
    let key = (Some(need.want.clone()), subpath.clone());
    let name = Chart::fetched(need.want.clone(), subpath.clone()).name();
    let cache = run.upstream.cache.clone();
    let read =
        blocking(move || Ok((archive.clone()?, archive::read(cache.open(archive?)?, subpath.as_deref())?)))
            .await;
    match (read, &need.want) {
        (Ok(read), _) => {
            let opened = Opened::new(name, need.place(), read);
            Some((key, Ok(Opened { need: Some(need), ..opened })))
        }
        // Nothing else has looked into a `type: tar` archive, so it may be anything.
        (Err(error), Want::File(file)) => {
            if run.lock.lock().unwrap().pins.files.remove(&file.url).is_some() {
                run.fail(need.failure(error));
            }
            None
        }
        (Err(error), _) => Some((key, Err(Box::new(Unopened { name, place: need.place(), error })))),
    }
}

async fn open_local(run: &Run, installation: &Installation) -> Option<Outcome> {
    let ChartOrigin::Local(files) = installation.chart.origin.clone() else { return None };
    let (cache, subpath) = (run.upstream.cache.clone(), installation.chart.subpath.clone());
    let read = blocking(move || -> Result<_> {
        let mut tar = tar::Builder::new(Vec::new());
        for file in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(file.bytes.len() as u64);
            header.set_mode(0o644);
            tar.append_data(&mut header, &file.path, &file.bytes[..])?;
        }
        let bytes = tar.into_inner()?;
        Ok((cache.put(&bytes)?, archive::read(&bytes[..], subpath.as_deref())?))
    });
    Some(outcome_for(installation, read.await))
}

/// A chart that is named by its digest travels as an image does, and is opened only to be rendered.
async fn open_artifact(run: &Run, installation: &Installation) -> Option<Outcome> {
    let want = installation.chart.want().filter(|want| !run.options.selection.skips(want))?;
    let Want::Image(image) = want else { return None };
    let read = async {
        let (blob, cache) =
            (remote_folders::artifact(&run.upstream, &run.options, image).await?, run.upstream.cache.clone());
        blocking(move || Ok((blob, archive::read(cache.open(blob)?, None)?))).await
    };
    Some(outcome_for(installation, read.await))
}

fn outcome_for(installation: &Installation, read: Result<(Blob, Vec<archive::Chart>)>) -> Outcome {
    let (name, place) = (installation.chart.name(), Some(installation.place.clone()));
    let outcome = match read {
        Ok(read) => Ok(Opened::new(name, place, read)),
        Err(error) => Err(Box::new(Unopened { name, place, error })),
    };
    (key_of(&installation.chart), outcome)
}

/// What the top chart declares and lacks. helm does not ask for what a subchart declares.
fn dependencies(run: &Run, chart: &Opened, is_rewritten: bool) -> Vec<Want> {
    let mut wants = Vec::new();
    for dependency in &chart.charts[0].absent {
        let repository = dependency.repository.trim_end_matches('/');
        let is_remote = ["http://", "https://", "oci://"].iter().any(|scheme| repository.starts_with(scheme));
        // Port 8879 is Helm 2's `helm serve` on the author's own machine. Armada supplies those charts itself.
        if is_remote && !repository.contains(":8879") {
            let (name, version) = (dependency.name.clone(), dependency.version.clone());
            let want = Want::Helm(helm::Want { repository: repository.to_owned(), name, version });
            let message = format!("{} depends on {want}, and does not hold it", chart.name);
            let hint = "it travels as a chart of its own; point `helm dependency build` at the mirror's copy";
            if !is_rewritten {
                run.warn(Problem::doubt(Cause::NotMoved, message).at(chart.place.clone()).hint(hint));
            }
            wants.push(want);
        } else if repository.starts_with('@') || repository.starts_with("alias:") {
            let message = format!(
                "{} depends on {} from {repository}, which is no URL, so that is not carried",
                chart.name, dependency.name
            );
            run.warn(
                Problem::doubt(Cause::NotCarried, message)
                    .at(chart.place.clone())
                    .hint("name that chart in a document"),
            );
        }
    }
    wants
}
