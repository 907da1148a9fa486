//! From a plan to a release: settling the needs, running them, and describing the result.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use futures_util::future::{join_all, try_join_all};

use super::{Destination, Gathered, Options, Run, each};
use crate::{
    apt::SigningKey,
    artifact::{Kind, Need, Problem, Want},
    catalog::{Contents, Release, Store, check_names},
    document::{Documents, Plan},
    error::{Class, Error, Result, blocking},
    lock::{LeftOut, Lock},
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
                Ok(Some(reason)) => drop(self.left_out.insert(LeftOut::unselected(&need.want, reason))),
                Err(error) if error.class == Class::Input => {
                    self.problems.push(Problem::from(error.about(&need.want)).at(need.place()));
                }
                Err(error) => self.upstream.fail(Failure::of(&need, error)),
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
        !self.left_out.is_empty()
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
        let mut failures = self.upstream.take_failures();
        failures.sort_by(|a, b| (&a.place, &a.name).cmp(&(&b.place, &b.name)));
        let mut lock = std::mem::take(&mut *run.lock.lock().unwrap());
        // An error's text can name a remap, which a lock must not hold.
        let failed = |failure: &Failure| LeftOut {
            kind: failure.kind.to_owned(),
            name: failure.name.clone(),
            reason: "it could not be fetched".to_owned(),
            failed: true,
        };
        lock.left_out.extend(failures.iter().map(failed));
        Gathered { lock, packs: std::mem::take(&mut run.packs.lock().unwrap()), failures }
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
        Ok(Release { contents, lock: gathered.lock, git_support: Vec::new() })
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
