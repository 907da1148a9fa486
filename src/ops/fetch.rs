//! The steps that `lock`, `bundle` and `mirror` share: the checks before anything is fetched, and the judgement
//! on what was.

use std::path::PathBuf;

use super::{
    fetch_settings::FetchSettings,
    manifests::Rewriter,
    read_settings::{ReadSettings, load_schema, schema_errors},
    reporter::Event,
    session::Session,
    status::{Status, count_doubts, stop_after, stop_for_doubts},
};
use crate::{
    base::{Class, Error, Problem, Result, durable::Inputs},
    fetch::{Gathered, Job, Shard},
    kinds::{Target, Upstream},
    plan::{Documents, Settings},
    release::Verdict,
};

const NOTHING_FETCHED: &str = "nothing was fetched";

/// A job whose documents and settings have passed every check that needs no transfer.
pub(crate) struct Prepared {
    pub job: Job,
    pub inputs: Inputs,
    pub rewriter: Rewriter,
    keep_going: bool,
    /// The patterns that `--skip` gave. Those of the settings file may be meant for other documents.
    skipped_by_flag: Vec<String>,
}

impl Prepared {
    pub(crate) async fn new(
        session: &Session,
        paths: &[PathBuf],
        reading: &ReadSettings,
        fetching: &FetchSettings,
        shard: Option<Shard>,
    ) -> Result<Self> {
        if let Some(path) = &fetching.metrics {
            session.write_metrics_to(path)?;
        }
        if paths.is_empty() && fetching.follow.is_empty() {
            return Err(Error::input("no document was given")
                .hint("name one, or [[follow]] a repository in stowage.toml"));
        }
        let options = fetching.options(shard)?;
        let schema = load_schema(&reading.schema)?;
        let remaps = fetching.remaps()?;
        let settings =
            Settings { renders: options.renders(), ..reading.for_documents(fetching.carry_secrets)? };
        let _step = session.reading(paths);
        let mut documents = Documents::load(paths, &settings)?;
        session.stop_on_errors(schema_errors(schema.as_ref(), &documents), Class::Input, NOTHING_FETCHED)?;

        let upstream = Upstream::new(session.upstream_net(), session.cache()?, remaps);
        if let Some(lock) = &options.pinned {
            upstream.spares.add_pinned_manifests(lock.pins.manifests.blobs());
        }
        let mut job = Job::prepare(upstream, options, &mut documents).await?;
        session.tell(Event::Planned(&job.plan));
        let problems = std::mem::take(&mut job.problems);
        let doubts = count_doubts(&problems);
        session.stop_on_errors(problems, Class::Input, NOTHING_FETCHED)?;
        if fetching.strict && doubts > 0 && !fetching.keep_going {
            return Err(stop_for_doubts(doubts, NOTHING_FETCHED));
        }
        if job.is_empty() && shard.is_none() {
            return Err(Error::input("--only and --skip leave nothing to take"));
        }

        let mut inputs = Inputs::new(&reading.schema);
        inputs.add(fetching.inputs());
        inputs.add(session.settings_path());
        inputs.add(&job.plan.inputs);
        Ok(Self {
            job,
            inputs,
            rewriter: Rewriter::new(&documents, schema),
            keep_going: fetching.keep_going,
            skipped_by_flag: fetching.skip.clone(),
        })
    }

    /// Fails now, and not after the download, if the documents cannot be rewritten for the target.
    pub(crate) fn check_target(&self, target: &Target) -> Result<()> {
        if self.job.needs_web(target) {
            target.web()?;
        }
        Ok(())
    }

    /// Reports all that went wrong, and stops unless the run is complete or may go on without.
    pub(crate) fn judge(&self, session: &Session, gathered: &Gathered, consequence: &str) -> Result<Status> {
        let failures = &gathered.failures;
        session.tell(Event::Fetched(failures));
        let errors = failures.iter().map(|failure| {
            Problem::from(failure.error.clone().about(&failure.name)).at(failure.place.clone())
        });
        let unmatched = self.job.options.selection.unmatched().filter(|it| self.skipped_by_flag.contains(it));
        let unmatched =
            unmatched.map(|pattern| Problem::warning(format!("--skip {pattern} left nothing out")));
        let warnings = gathered.warnings.iter().cloned().chain(self.job.upstream.spares.warnings());
        session.report(warnings.chain(unmatched).chain(errors));

        if failures.is_empty() {
            // With no failure, a gap can only be a doubt that `--strict` counts as one.
            return match Verdict::of_lock(&gathered.lock).gaps.len() {
                0 => Ok(Status::Done),
                _ if self.keep_going => Ok(Status::Incomplete),
                doubts => Err(stop_for_doubts(doubts, consequence)),
            };
        }
        let any_is = |class| failures.iter().any(|failure| failure.error.class == class);
        if any_is(Class::Input) {
            return Err(stop_after(failures.len(), Class::Input, consequence));
        }
        if any_is(Class::Forbidden) {
            return Err(stop_after(failures.len(), Class::Failed, consequence));
        }
        if self.keep_going && !gathered.lock.artifacts().is_empty() {
            return Ok(Status::Incomplete);
        }
        Err(stop_after(failures.len(), Class::Failed, consequence)
            .hint("the cache keeps what was fetched; --keep-going goes on without the rest"))
    }
}
