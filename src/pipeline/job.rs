//! From a plan to a release: settling the needs, running them, and describing the result.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use futures_util::future::{join_all, try_join_all};

use super::{Destination, Gathered, Options, Run, each};
use crate::{
    apt::SigningKey,
    artifact::{Cause, Kind, Need, Problem, Want},
    catalog::{Contents, Release, Store, check_names, unreachable},
    document::{Documents, Plan},
    error::{Class, Error, Result, blocking},
    lock::{Doubt, LeftOut, Lock},
    source::{Failure, Upstream},
};

/// Enough to keep every queue full, and memory flat for a list of thousands.
const IMAGES_AT_ONCE: usize = 128;
/// Rounds of imports that import more.
const DEEPEST_IMPORT: usize = 32;

/// A plan whose needs are settled, ready to be fetched.
pub struct Job {
    pub upstream: Arc<Upstream>,
    pub options: Arc<Options>,
    pub plan: Plan,
    pub problems: Vec<Problem>,
    needs: Vec<Need>,
    left_out: BTreeSet<LeftOut>,
}

impl Job {
    /// Fetches remote imports, expands followed repositories, and applies the selection. All problems, from
    /// the documents too, end up in `problems`. Nothing large has been transferred yet.
    pub async fn prepare(
        upstream: Arc<Upstream>,
        options: Options,
        documents: &mut Documents,
    ) -> Result<Self> {
        let plan = plan_with_imports(&upstream, &options, documents).await?;
        let problems = if documents.files().next().is_some() { plan.problems.clone() } else { Vec::new() };
        let mut job = Self {
            upstream,
            options: Arc::new(options),
            plan,
            problems,
            needs: Vec::new(),
            left_out: BTreeSet::new(),
        };
        if !job.problems.iter().any(Problem::is_error) {
            let followed = job.followed().await;
            job.select(followed);
        }
        Ok(job)
    }

    async fn followed(&self) -> Vec<Need> {
        let rules = self.options.follow.iter().filter(|_| self.options.selection.takes(Kind::Images));
        let found = join_all(rules.map(|rule| async {
            rule.images(&self.upstream, self.options.pinned.as_ref()).await.unwrap_or_else(|error| {
                self.upstream.fail(Failure {
                    kind: "image",
                    name: rule.repository.clone(),
                    place: None,
                    error,
                });
                Vec::new()
            })
        }));
        found.await.into_iter().flatten().map(|image| Need::new(Want::Image(image))).collect()
    }

    fn select(&mut self, followed: Vec<Need>) {
        let options = self.options.clone();
        let all: BTreeMap<_, _> = followed
            .into_iter()
            .chain(self.plan.needs.clone())
            .map(|need| (need.want.clone(), need))
            .collect();
        let names = all.values().filter(|need| options.selection.excludes_by_name(need).is_none());
        self.problems.extend(check_names(names.filter_map(|need| options.naming.of_want(&need.want))));
        for need in all.into_values() {
            match options.reason_to_leave(&need) {
                Ok(None) => self.needs.push(need),
                Ok(Some(excuse)) => drop(self.left_out.insert(LeftOut::excused(&need.want, excuse))),
                Err(error) if error.class == Class::Input => {
                    self.problems.push(Problem::from(error.about(&need.want)).at(need.place()));
                }
                Err(error) => self.upstream.fail(Failure::of(&need, error)),
            }
        }
        self.left_out.extend(self.plan.ignored.iter().cloned().map(LeftOut::ignored));
        if options.selection.takes(Kind::Packages)
            && !self.plan.needs.iter().any(|need| need.kind() == Kind::Packages)
        {
            for archive in &self.plan.apt {
                let message =
                    format!("no package is named, so the apt archive {} stays upstream", archive.name);
                let doubt = Problem::doubt(Cause::NotCarried, message).at(archive.place.clone());
                self.upstream.warn(doubt.hint("name the packages that the hosts will install from it"));
            }
        }
        if self.takes(Kind::Packages)
            && options.pinned.is_none()
            && self.plan.apt.is_empty()
            && options.apt_sources.is_empty()
        {
            let place = self.needs.iter().find(|need| need.kind() == Kind::Packages).and_then(Need::place);
            let problem =
                Problem::error("packages are named, and no apt archive to take them from").at(place);
            self.problems.push(problem.hint("give the site's sources with --apt-sources FILE"));
        }
    }

    pub fn takes(&self, kind: Kind) -> bool {
        self.needs.iter().any(|need| need.kind() == kind)
    }

    /// Whether `--only` or `--skip` left something out.
    pub fn is_partial(&self) -> bool {
        self.left_out.iter().any(LeftOut::is_by_flag)
    }

    pub fn is_empty(&self) -> bool {
        self.needs.is_empty() && !self.upstream.has_failures()
    }

    /// Whether anything that it takes is served outside the registry.
    pub fn needs_web(&self) -> bool {
        self.needs.iter().any(|need| match &need.want {
            Want::Image(_) => false,
            Want::Helm { repository, .. } => !repository.starts_with("oci://"),
            _ => true,
        })
    }

    pub async fn gather(&self, destination: Destination) -> Gathered {
        let run = Arc::new(Run {
            upstream: self.upstream.clone(),
            options: self.options.clone(),
            destination,
            images_at_once: tokio::sync::Semaphore::new(IMAGES_AT_ONCE),
            lock: Mutex::new(Lock { left_out: self.left_out.clone(), ..Lock::default() }),
            packs: Mutex::default(),
        });
        let of = |kind| self.needs.iter().filter(|need| need.kind() == kind).cloned().collect::<Vec<_>>();
        let repositories = self.plan.apt.iter().chain(&self.options.apt_sources).cloned().collect();
        let named = self.plan.needs.iter().chain(&self.needs).map(|need| need.want.clone()).collect();
        let files = each(of(Kind::Files), |need| {
            let run = run.clone();
            async move { run.file(&need).await }
        });
        tokio::join!(
            run.images(of(Kind::Images)),
            each([(run.clone(), of(Kind::Packages), repositories)], |(run, needs, repositories)| run
                .packages(needs, repositories)),
            run.charts(of(Kind::Charts), &named),
            files,
        );
        let mut lock = std::mem::take(&mut *run.lock.lock().unwrap());
        let mut failures = self.upstream.take_failures();
        failures.extend(self.unaccounted(&lock, &failures));
        failures.sort_by(|a, b| (&a.place, &a.name).cmp(&(&b.place, &b.name)));
        for failure in &failures {
            // An error's text can name a remap, which a lock must not hold.
            lock.left_out.insert(LeftOut::gap(failure.kind, failure.name.clone(), "it could not be fetched"));
        }

        let warnings = self.upstream.take_warnings();
        let doubts = self.plan.doubts(self.plan.problems.iter().chain(&warnings));
        if self.options.strict {
            lock.left_out.extend(doubts.into_iter().map(Doubt::into_gap));
        } else {
            lock.doubts = doubts;
        }
        Gathered { lock, packs: std::mem::take(&mut run.packs.lock().unwrap()), failures, warnings }
    }

    /// A failure for each need that came back neither pinned nor failed. No fault in a source may lose one.
    fn unaccounted(&self, lock: &Lock, failures: &[Failure]) -> Vec<Failure> {
        let failed: BTreeSet<_> = failures.iter().map(|failure| (failure.kind, &failure.name[..])).collect();
        let mut lost = Vec::new();
        for need in &self.needs {
            if !lock.holds(&need.want) && !failed.contains(&(need.want.label(), &need.want.to_string())) {
                let error =
                    Error::failed("it was neither pinned nor refused").hint("this is a fault in Stowage");
                lost.push(Failure::of(need, error));
            }
        }
        lost
    }

    /// Signs the apt archives, and puts them, the lock and the documents into the cache. It blocks.
    pub fn release(
        &self,
        gathered: Gathered,
        apt_key: Option<&SigningKey>,
        images_elsewhere: bool,
    ) -> Result<Release> {
        let (cache, carried) = (&self.upstream.cache, self.plan.carried());
        let mut apt = None;
        if let Some((pin, key)) = gathered.lock.apt.as_ref().zip(apt_key) {
            let (mirror, files) = crate::apt::publish(pin, key)?;
            files.iter().try_for_each(|bytes| cache.put(bytes).map(drop))?;
            apt = Some(mirror);
        }
        let documents = carried.documents.into_iter().map(|(path, bytes)| Ok((path, cache.put(&bytes)?)));
        let contents = Contents {
            naming: self.options.naming,
            lock: cache.put(&gathered.lock.to_bytes())?,
            documents: documents.collect::<Result<_>>()?,
            reading: carried.reading,
            git: gathered.packs,
            apt,
            images_elsewhere,
        };
        let release = Release { contents, lock: gathered.lock, git_support: Vec::new() };
        let clashes: Vec<_> = unreachable(&release, cache)?
            .iter()
            .map(|it| format!("\n  {}: {}", it.name, it.reason))
            .collect();
        if !clashes.is_empty() {
            let message = format!("the mirror cannot serve all of these side by side:{}", clashes.concat());
            return Err(
                Error::input(message).hint("spell each address one way, or leave one out with --skip")
            );
        }
        Ok(release)
    }
}

async fn plan_with_imports(
    upstream: &Arc<Upstream>,
    options: &Options,
    documents: &mut Documents,
) -> Result<Plan> {
    for _ in 0..DEEPEST_IMPORT {
        let plan = documents.plan();
        upstream.add_tokens(&plan.tokens);
        if plan.imports.is_empty() {
            return Ok(plan);
        }
        let fetched = try_join_all(plan.imports.iter().map(|url| async {
            let pin = options.fetch_file(upstream, url, &Need::new(Want::File { url: url.clone() })).await;
            let (cache, pin) =
                (upstream.cache.clone(), pin.map_err(|error| error.about(format!("the import {}", &**url)))?);
            blocking(move || cache.read(pin.blob)).await
        }));
        plan.imports.iter().zip(fetched.await?).for_each(|(url, bytes)| documents.supply(url, bytes));
    }
    Err(Error::input(format!("imports nest deeper than the limit of {DEEPEST_IMPORT}")))
}
