//! From a plan to a release: settling the needs, running them, and describing the result.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::join_all;

use super::{
    builds,
    chart_images::ChartWork,
    destination::Destination,
    images,
    imports::{self, Unread},
    installations,
    options::Options,
    own_checkout::OwnCheckout,
    run::Run,
    schedule::Schedule,
};
use crate::{
    base::{Class, Doubt, Error, LeftOut, Problem, Result},
    cache::Cache,
    families::{reading::Uncarriable, writing::Mirror},
    kinds::{
        Failure, Group, Label, Need, Orders, Sealed, Target, Trouble, Upstream, Want, git::GitPack,
        image::Sources,
    },
    oci::{ImageRef, check_names},
    pgp::SigningKey,
    plan::{Documents, Plan, rewrite},
    release::{Contents, Lock, RENDERING, Release, unreachable},
    render::{Helm, Kustomize},
};

/// A plan whose needs are settled, ready to be fetched.
pub(crate) struct Job {
    pub upstream: Upstream,
    pub options: Arc<Options>,
    pub plan: Plan,
    pub problems: Vec<Problem>,
    documents: Documents,
    schedule: Schedule,
    /// Absent if nothing is to be rendered.
    helm: Option<Arc<Helm>>,
    kustomize: Option<Arc<Kustomize>>,
    registries: Sources,
    needs: Vec<Need>,
    checkout: OwnCheckout,
    left_out: BTreeSet<LeftOut>,
    /// What came up while the needs were settled.
    trouble: Trouble,
}

/// What a run got.
pub(crate) struct Gathered {
    pub lock: Lock,
    packs: BTreeMap<String, GitPack>,
    pub failures: Vec<Failure>,
    /// The warnings and doubts that came up while fetching.
    pub warnings: Vec<Problem>,
}

impl Job {
    /// Fetches remote imports, expands followed repositories, and applies the selection. All problems, from
    /// the documents too, end up in `problems`. Nothing large has been transferred yet.
    pub(crate) async fn prepare(
        upstream: Upstream,
        options: Options,
        documents: &mut Documents,
    ) -> Result<Self> {
        let (plan, unread) = imports::plan(&upstream, &options, documents).await?;
        let problems = plan.problems.clone();
        let mut job = Self {
            documents: documents.clone(),
            schedule: Schedule::default(),
            helm: None,
            kustomize: None,
            registries: Sources::new(&upstream),
            upstream,
            options: Arc::new(options),
            plan,
            problems,
            needs: Vec::new(),
            checkout: OwnCheckout::default(),
            left_out: BTreeSet::new(),
            trouble: Trouble::default(),
        };
        if !job.problems.iter().any(Problem::is_error) {
            let followed = job.followed().await;
            job.select(followed, unread);
            job.review();
            job.schedule_renderings();
        }
        Ok(job)
    }

    async fn followed(&mut self) -> Vec<Need> {
        if self.options.follow.is_empty() || !self.options.selection.takes(Group::Images) {
            return Vec::new();
        }
        let (rules, seen) = (&self.options.follow, self.options.followed_in_lock());
        let found = join_all(rules.iter().map(|rule| rule.images(&self.registries, seen.as_deref()))).await;
        let mut needs = Vec::new();
        for (rule, images) in rules.iter().zip(found) {
            match images {
                Ok(images) => needs.extend(images.into_iter().map(|image| Need::new(Want::Image(image)))),
                Err(error) => {
                    let name = rule.repository.clone();
                    self.trouble.failures.push(Failure {
                        kind: Label::Image.as_str(),
                        name,
                        place: None,
                        error,
                    });
                }
            }
        }
        needs
    }

    fn select(&mut self, followed: Vec<Need>, mut unread: Unread) {
        let options = self.options.clone();
        let mut all: BTreeMap<_, _> = followed
            .into_iter()
            .chain(self.plan.needs.clone())
            .map(|need| (need.want.clone(), need))
            .collect();
        if options.selection.takes(Group::Charts) {
            self.checkout = OwnCheckout::of(&self.plan, &options.selection);
            for need in std::mem::take(&mut self.checkout.needs) {
                all.entry(need.want.clone()).or_insert(need.clone()).cloners.extend(need.cloners);
            }
            self.left_out.append(&mut self.checkout.left_out);
            self.trouble.append(std::mem::take(&mut self.checkout.trouble));
        }
        let names = all.values().filter(|need| options.selection.excludes_by_name(need).is_none());
        self.problems.extend(check_names(names.filter_map(|need| need.want.repository(options.naming))));
        for need in all.into_values() {
            if let Some(error) = unread.remove(&need.want) {
                self.trouble.failures.push(need.failure(error));
                continue;
            }
            match options.reason_to_leave(&need) {
                Ok(None) => self.needs.push(need),
                Ok(Some(excuse)) => drop(self.left_out.insert(need.want.excused(excuse))),
                Err(error) if error.class == Class::Input => {
                    self.problems.push(Problem::from(error.about(&need.want)).at(need.place()));
                }
                Err(error) => self.trouble.failures.push(need.failure(error)),
            }
        }
        for gap in &self.plan.gaps {
            match options.selection.excuses(gap) {
                Some(excuse) => {
                    self.left_out.insert(LeftOut::excused(Uncarriable::KIND, gap.name.clone(), excuse));
                }
                None => self.trouble.failures.push(gap.failure()),
            }
        }
        self.left_out.extend(self.plan.ignored.iter().cloned().map(LeftOut::ignored));
    }

    fn review(&mut self) {
        for problem in self.orders().review(&self.plan.needs, |group| self.options.selection.takes(group)) {
            if problem.is_error() {
                self.problems.push(problem);
            } else {
                self.trouble.warnings.push(problem);
            }
        }
    }

    fn schedule_renderings(&mut self) {
        self.schedule = Schedule::of(&self.plan, &self.options);
        self.kustomize = builds::program(&self.plan, &self.options, &mut self.schedule.problems);
        let (errors, doubts): (Vec<_>, Vec<_>) =
            self.schedule.problems.drain(..).partition(Problem::is_error);
        self.problems.extend(errors);
        self.trouble.warnings.extend(doubts);
        let renders_bare = self.options.render && self.takes(Group::Charts);
        if renders_bare || !self.schedule.to_render.is_empty() {
            match Helm::find(&self.options.cluster) {
                Ok(helm) => self.helm = Some(Arc::new(helm)),
                Err(error) => self.problems.push(error.into()),
            }
        }
    }

    fn orders(&self) -> Orders<'_> {
        Orders {
            upstream: &self.upstream,
            options: &self.options.kinds,
            declared: &self.plan.declared,
            needs: &self.needs,
            pinned: self.options.pins(),
            update: self.options.update.as_ref(),
        }
    }

    pub(crate) fn takes(&self, group: Group) -> bool {
        self.needs.iter().any(|need| need.group() == group)
    }

    /// Whether making its release will take the mirror's key.
    pub(crate) fn needs_signing(&self) -> bool {
        self.orders().need_signing()
    }

    /// Whether `--only` or `--skip` left something out.
    pub(crate) fn is_partial(&self) -> bool {
        self.left_out.iter().any(LeftOut::is_by_flag)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.needs.is_empty() && !self.schedule.takes_any && self.trouble.failures.is_empty()
    }

    /// Whether anything that it takes is served outside the registry.
    pub(crate) fn needs_web(&self, target: &Target) -> bool {
        self.needs.iter().any(|need| match &need.want {
            Want::Git(_) => target.git.is_none() || self.options.chart_archives,
            Want::Image(_) => false,
            Want::Helm(chart) => !chart.is_oci(),
            _ => true,
        })
    }

    pub(crate) async fn gather(&self, destination: Destination, target: &Target) -> Gathered {
        let run = Arc::new(Run::new(&self.upstream, &self.registries, &self.options, destination));
        run.note(self.trouble.clone());
        let of = |group| self.needs.iter().filter(|need| need.group() == group).cloned().collect::<Vec<_>>();
        let named = self.plan.needs.iter().chain(&self.needs).map(|need| need.want.clone()).collect();
        let orders = self.orders();
        let charts = ChartWork {
            run: &run,
            plan: &self.plan,
            schedule: &self.schedule,
            helm: self.helm.as_ref(),
            target,
            named,
        };
        let (downloaded, (), renderers) = tokio::join!(
            orders.fetch(&run.destination),
            images::take_named(&run, of(Group::Images)),
            charts.take(of(Group::Charts)),
        );
        run.note(downloaded.trouble);

        let mut lock = std::mem::take(&mut *run.lock.lock().unwrap());
        let chart_archives = std::mem::take(&mut lock.pins.files);
        lock.pins.take_downloaded(downloaded.pins);
        lock.pins.files.extend(chart_archives);
        lock.left_out.extend(self.left_out.iter().cloned());
        // A shard holds too few of the images to rewrite anything.
        if !self.options.selection.is_shard() {
            if !renderers.is_empty() {
                installations::prove(&run, &self.documents, &self.plan, &renderers, target, &mut lock).await;
            }
            if let Some(kustomize) = &self.kustomize {
                builds::prove(&run, kustomize, &self.documents, &self.plan, target, &mut lock).await;
            }
            builds::repeat(&run, &self.plan, &mut lock);
            builds::report_gaps(&run, &self.plan, &lock);
            let must_move =
                |image: &ImageRef| !self.options.node_mirrors && lock.pins.images.contains_key(image);
            for installation in &self.plan.installations {
                if let Some(pin) =
                    lock.renderings.as_ref().and_then(|all| all.installations.get(&installation.key))
                {
                    run.note(installations::judge(installation, pin, must_move, run.destination.download));
                }
            }
        }
        let Trouble { mut failures, mut warnings } = std::mem::take(&mut *run.trouble.lock().unwrap());
        failures.extend(self.unaccounted(&lock, &failures));
        failures.sort_by(|a, b| (&a.place, &a.name).cmp(&(&b.place, &b.name)));
        for failure in &failures {
            // An error's text can name a remap, which a lock must not hold.
            let reason = if failure.kind == RENDERING {
                "it will not deploy from the mirror"
            } else {
                "it could not be fetched"
            };
            lock.left_out.insert(LeftOut::gap(failure.kind, failure.name.clone(), reason));
        }

        if !self.options.selection.is_shard() {
            warnings.extend(self.doubts_in_rewriting(&lock, target));
        }
        let doubts = self.plan.doubts(self.plan.problems.iter().chain(&warnings));
        if self.options.strict {
            lock.left_out.extend(doubts.into_iter().map(Doubt::into_gap));
        } else {
            lock.doubts = doubts;
        }
        lock.private = super::private::origins(&run, &lock).await;
        Gathered { lock, packs: std::mem::take(&mut run.packs.lock().unwrap()), failures, warnings }
    }

    /// The lock is sealed before the documents are written, so a trial must find these. The real rewrite reports the
    /// other problems.
    fn doubts_in_rewriting(&self, lock: &Lock, target: &Target) -> Vec<Problem> {
        let mut rewritten = rewrite(&self.plan, &Mirror::new(lock, &Sealed::default(), target));
        rewritten.problems.retain(|problem| problem.doubt.is_some());
        rewritten.problems.extend(self.checkout.doubts(&self.plan, &rewritten.files, target));
        rewritten.problems
    }

    /// A failure for each need that came back neither pinned nor failed. No fault in a source may lose one.
    fn unaccounted(&self, lock: &Lock, failures: &[Failure]) -> Vec<Failure> {
        let failed: BTreeSet<_> = failures.iter().map(|failure| (failure.kind, &failure.name[..])).collect();
        let mut lost = Vec::new();
        for need in &self.needs {
            if !lock.pins.holds(&need.want)
                && !failed.contains(&(need.want.label().as_str(), &need.want.to_string()))
            {
                let error =
                    Error::failed("it was neither pinned nor refused").hint("this is a fault in Stowage");
                lost.push(need.failure(error));
            }
        }
        lost
    }

    /// Seals the kinds' indexes, and puts them, the lock and the documents into the cache. It blocks.
    pub(crate) fn release(
        &self,
        gathered: Gathered,
        key: Option<&SigningKey>,
        images_elsewhere: bool,
    ) -> Result<Release> {
        let (cache, carried) = (&self.upstream.cache, self.plan.carried());
        let mut sealed = Sealed { git: gathered.packs, ..Sealed::default() };
        sealed.seal(&gathered.lock.pins, key, cache)?;
        let put = if self.options.carry_secrets { Cache::put_private } else { Cache::put };
        let documents = carried.documents.into_iter().map(|(path, bytes)| Ok((path, put(cache, &bytes)?)));
        let contents = Contents {
            naming: self.options.naming,
            lock: cache.put(&gathered.lock.to_bytes())?,
            documents: documents.collect::<Result<_>>()?,
            reading: carried.reading,
            sealed,
            images_elsewhere,
            stream: None,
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
