//! Pinning and packing git repositories, with their LFS files and, round by round, their submodules.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::run::Run;
use crate::{
    base::{Blob, Cause, Excuse, LeftOut, Phase, Problem, Result, on_all_cores},
    kinds::{
        Cloner, Failure, Need, Outcome, Sink, Want,
        git::{self, GitPin, Outside, Submodule, lfs},
    },
};

/// Takes all the git needs of a run. Gives each need that is pinned to one commit, with that commit.
pub(super) async fn take(run: &Arc<Run>, mut needs: Vec<Need>) -> Vec<(Need, String)> {
    let named = needs.clone();
    let mut seen = BTreeSet::new();
    for depth in 1.. {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for need in needs {
            if let Want::Git(want) = &need.want {
                groups.entry(want.location.clone()).or_default().push(need);
            }
        }
        if groups.is_empty() {
            break;
        }
        let rounds = on_all_cores(groups, |(location, needs)| {
            let run = run.clone();
            async move { Round { run: &run, location: &location, needs: &needs, depth }.take().await }
        });
        let mut next = BTreeMap::<Want, Need>::new();
        for need in rounds.await.into_iter().flatten() {
            if seen.insert((need.want.clone(), need.cloners.clone())) {
                next.entry(need.want.clone()).or_insert(need.clone()).cloners.extend(need.cloners);
            }
        }
        needs = next.into_values().filter_map(|need| run.admit(need)).collect();
    }
    let lock = run.lock.lock().unwrap();
    let commit = |need: &Need| match &need.want {
        Want::Git(want) => {
            Some(lock.pins.git.get(&want.location)?.references.get(&want.reference)?.commit.clone())
        }
        _ => None,
    };
    named.into_iter().filter_map(|need| commit(&need).map(|commit| (need, commit))).collect()
}

/// What one round asks of one repository. An earlier round may have pinned other commits of it.
struct Round<'a> {
    run: &'a Run,
    location: &'a str,
    needs: &'a [Need],
    /// That of the submodules which it finds.
    depth: usize,
}

impl Round<'_> {
    /// Gives the needs for its submodules.
    async fn take(&self) -> Vec<Need> {
        let Self { run, location, .. } = *self;
        let _task = run.upstream.tasks().start(Phase::Downloading, location);
        let pinned = run.options.pins().and_then(|pins| pins.git.get(location));
        let as_archives = run.options.chart_archives
            || pinned.is_some_and(|pin| pin.references.values().any(|it| !it.archives.is_empty()));
        let own: Vec<_> = self.wants().map(|(need, want)| need.with_want(want.clone())).collect();
        let (Outcome { pins: mut pin, trouble }, mut of_charts) =
            git::resolve(&run.upstream, location, &own, pinned).await;
        run.note(trouble);
        if as_archives {
            self.add_archives(&mut pin).await;
            of_charts.clear();
        }
        if pin.all().next().is_none() {
            return Vec::new();
        }
        match self.carry(&mut pin, &of_charts).await {
            Ok(submodules) => {
                run.lock.lock().unwrap().pins.git.insert(location.to_owned(), pin);
                submodules
            }
            Err(error) => {
                let held = self.wants().filter(|(_, want)| pin.holds(&want.reference));
                held.for_each(|(need, _)| run.fail(need.failure(error.clone())));
                Vec::new()
            }
        }
    }

    fn wants(&self) -> impl Iterator<Item = (&Need, &git::Want)> {
        self.needs.iter().filter_map(|need| match &need.want {
            Want::Git(want) => Some((need, want)),
            _ => None,
        })
    }

    /// `--charts tar`. A reference whose archive cannot be made is no longer pinned.
    async fn add_archives(&self, pin: &mut GitPin) {
        let mut lacking = BTreeMap::new();
        for (need, want) in self.wants() {
            for subpath in &need.subpaths {
                let Some(reference) = pin.references.get_mut(&want.reference) else { break };
                match git::chart_archive(&self.run.upstream, self.location, &reference.commit, subpath).await
                {
                    Ok(archive) => {
                        reference.archives.insert(subpath.clone(), archive.blob);
                        pin.embedded.extend(archive.embedded);
                        let placed =
                            archive.failures.into_iter().map(|it| Failure { place: need.place(), ..it });
                        lacking.extend(placed.map(|failure| (failure.name.clone(), failure)));
                    }
                    Err(error) => {
                        pin.references.remove(&want.reference);
                        self.run.fail(need.failure(error));
                    }
                }
            }
        }
        lacking
            .into_values()
            .filter(|it| !self.is_skipped(it.kind, &it.name))
            .for_each(|it| self.run.fail(it));
    }

    /// `of_charts` is what the charts at each reference need from outside the repository.
    async fn carry(&self, pin: &mut GitPin, of_charts: &BTreeMap<String, Outside>) -> Result<Vec<Need>> {
        let Self { run, location, .. } = *self;
        if !pin.needs_history() {
            return Ok(Vec::new());
        }
        let mut outside = git::outside(&run.upstream, location, pin).await?;
        let submodules = self.submodules(pin, &outside, of_charts)?;
        let for_charts = of_charts.values().flat_map(|chart| &chart.lfs);
        let mut known: BTreeSet<Blob> = outside.lfs.values().flatten().copied().collect();
        for (path, blobs) in for_charts {
            outside
                .lfs
                .entry(path.clone())
                .or_default()
                .extend(blobs.iter().filter(|blob| known.insert(**blob)));
        }
        if let Some(earlier) = run.lock.lock().unwrap().pins.git.get(location) {
            pin.add_earlier(earlier.clone());
        }
        let pack = async {
            if !run.destination.download {
                return Ok(None);
            }
            let base = run.destination.base.as_ref().and_then(|base| base.git.get(location));
            git::pack(&run.upstream, location, pin, base).await.map(Some)
        };
        let (pack, files) = tokio::join!(pack, self.lfs_files(&outside, of_charts));
        run.packs.lock().unwrap().extend(pack?.map(|pack| (location.to_owned(), pack)));
        if !files.is_empty() {
            pin.lfs_servers.extend(outside.named_lfs_servers());
            self.doubt_lfs_servers(pin);
        }
        for (path, blobs) in files {
            pin.lfs.entry(path).or_default().extend(blobs);
        }
        Ok(submodules)
    }

    /// Notes their URLs in the pin, and reports those that cannot travel.
    fn submodules(
        &self,
        pin: &mut GitPin,
        outside: &Outside,
        of_charts: &BTreeMap<String, Outside>,
    ) -> Result<Vec<Need>> {
        let (mut needs, mut reported) = (Vec::new(), BTreeSet::new());
        for (need, want) in self.wants().filter(|(_, want)| pin.holds(&want.reference)).collect::<Vec<_>>() {
            let mut taken = BTreeSet::new();
            if need.takes_submodules() {
                let of_commit = |commit: &String| outside.submodules.get(commit);
                taken.extend(pin.commits_of(&want.reference)?.iter().filter_map(of_commit).flatten());
                taken.retain(|submodule: &&Submodule| submodule.is_cloned);
            }
            taken.extend(
                of_charts.get(&want.reference).iter().flat_map(|it| it.submodules.values().flatten()),
            );
            let cloner = need.cloners.get(&Cloner::Deployer).copied().unwrap_or(Cloner::Git);
            for submodule in taken {
                let name = lfs::file_name(self.location, &submodule.path);
                if self.is_skipped(Submodule::KIND, &name) {
                    continue;
                }
                let inner = match submodule.want(self.location, self.depth) {
                    Ok(inner) => inner,
                    Err(error) => {
                        if reported.insert(name.clone()) {
                            self.run.fail(Failure {
                                kind: Submodule::KIND,
                                name,
                                place: need.place(),
                                error,
                            });
                        }
                        continue;
                    }
                };
                let url = submodule.url.clone().unwrap_or_default();
                if cloner == Cloner::Deployer && !git::is_relative(&url) && reported.insert(url.clone()) {
                    let message = format!(
                        "{} names its submodule {} by the absolute URL {url}",
                        self.location, submodule.path
                    );
                    self.doubt_deployer(need, message);
                }
                pin.submodules.insert(url);
                let (used_at, cloners) = (need.used_at.clone(), BTreeSet::from([cloner]));
                needs.push(Need { used_at, cloners, ..Need::new(Want::Git(inner)) });
            }
        }
        Ok(needs)
    }

    /// Fetches what the destination lacks. Gives the files that travel.
    async fn lfs_files(&self, outside: &Outside, of_charts: &BTreeMap<String, Outside>) -> lfs::Files {
        let Self { run, location, .. } = *self;
        let mut files = outside.lfs.clone();
        files.retain(|path, blobs| {
            !blobs.is_empty() && !self.is_skipped(lfs::KIND, &lfs::file_name(location, path))
        });
        if files.is_empty() {
            return files;
        }
        let wanted = files.values().flatten().copied().filter(|blob| run.destination.wants(*blob)).collect();
        let failed = lfs::download(&run.upstream, location, &outside.lfs_servers, wanted).await;
        let for_charts: BTreeSet<_> =
            of_charts.values().flat_map(|chart| chart.lfs.values().flatten()).collect();
        let is_only_for_charts =
            self.needs.iter().all(|need| !need.subpaths.is_empty() && need.cloners.is_empty());
        for (path, blobs) in &mut files {
            let Some(error) = blobs.iter().find_map(|blob| failed.get(blob)).cloned() else { continue };
            let (name, place) = (lfs::file_name(location, path), self.needs[0].place());
            if is_only_for_charts && !blobs.iter().any(|blob| for_charts.contains(blob)) {
                // An error's text can name a remap, which a lock must not hold.
                tracing::warn!("{name}: {error}");
                let message = format!("the LFS file {name}, which no chart needs, could not be fetched");
                run.warn(Problem::doubt(Cause::NotCarried, message).at(place));
            } else {
                run.fail(Failure { kind: lfs::KIND, name, place, error });
            }
            blobs.retain(|blob| !failed.contains_key(blob));
        }
        files.retain(|_, blobs| !blobs.is_empty());
        files
    }

    /// Whether `--skip` leaves it out, or did when the lock was made. The new lock then says so too.
    fn is_skipped(&self, kind: &str, name: &str) -> bool {
        let (options, excused) = (&self.run.options, LeftOut::excused(kind, name.to_owned(), Excuse::Skip));
        let is_skipped = options.selection.skips_name(name)
            || options.fixed_lock().is_some_and(|lock| lock.left_out.contains(&excused));
        if is_skipped {
            self.run.lock.lock().unwrap().left_out.insert(excused);
        }
        is_skipped
    }

    fn doubt_lfs_servers(&self, pin: &GitPin) {
        let Some(need) = self.needs.iter().find(|need| need.cloners.contains(&Cloner::Deployer)) else {
            return;
        };
        for url in &pin.lfs_servers {
            self.doubt_deployer(
                need,
                format!("{} names its LFS server by the absolute URL {url}", self.location),
            );
        }
    }

    fn doubt_deployer(&self, need: &Need, message: String) {
        let hint = "a commit cannot be edited; give the deployer's git node/gitconfig (Flux reads none), \
            or make that address lead to the mirror";
        self.run.warn(Problem::doubt(Cause::NotMoved, message).at(need.place()).hint(hint));
    }
}
