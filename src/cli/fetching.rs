//! The steps that `lock`, `bundle` and `mirror` share.

use std::{path::PathBuf, sync::Arc};

use super::{
    console::{Status, count},
    flags::{AptKey, Charts, Fetching, Reading, or_else},
    outputs::{Inputs, Rewriter},
    session::{Session, misfits},
    stop_after,
};
use crate::{
    apt::{self, SigningKey},
    artifact::{Kind, Problem},
    catalog::Verdict,
    document::{Documents, Settings},
    error::{Class, Error, Result},
    layout::Target,
    lock::Lock,
    pipeline::{Gathered, Job, Options, Selection, Shard},
    source::{self, Remap, Upstream, image::policy::SignatureRule},
};

/// A job whose documents and settings have passed every check that needs no transfer.
pub struct Prepared {
    pub job: Job,
    pub inputs: Inputs,
    pub rewriter: Rewriter,
    /// Where each document goes, under the output folder.
    pub document_paths: Vec<String>,
    keep_going: bool,
}

impl Session {
    pub fn selection(&self, flags: &Fetching, shard: Option<Shard>) -> Result<Selection> {
        let skip = [&flags.skip[..], &self.config.skip].concat();
        Selection::new(&or_else(&flags.only, &self.config.only), &skip, shard)
    }

    fn options(&self, flags: &Fetching, shard: Option<Shard>, inputs: &mut Vec<PathBuf>) -> Result<Options> {
        let config = &self.config;
        let (lock, sources) =
            (flags.lock.as_ref().or(config.lock.as_ref()), or_else(&flags.apt_sources, &config.apt_sources));
        let keyrings = or_else(&flags.apt_keyring, &config.apt_keyring);
        inputs.extend(lock.into_iter().chain(&sources).chain(&keyrings).chain(&config.path).cloned());
        let read_lock = |path: &PathBuf| {
            Lock::parse(&fs_err::read(path).map_err(Error::input)?)
                .map_err(|error| error.about(path.display()))
        };
        let rules = config.policy.signatures.iter().map(|(prefix, key)| SignatureRule::new(prefix, key));
        Ok(Options {
            selection: self.selection(flags, shard)?,
            pinned: lock.map(read_lock).transpose()?,
            naming: flags.naming.or(config.naming).unwrap_or_default(),
            platforms: or_else(&flags.platform, &config.platform),
            attachments: !(flags.no_attachments || config.no_attachments),
            chart_archives: flags.charts.or(config.charts) == Some(Charts::Tar),
            discover: flags.discover || config.discover,
            render: flags.render || config.render,
            strict: flags.strict || config.strict,
            follow: config.follow.clone(),
            signature_rules: rules.collect::<Result<_>>()?,
            checksums: config.policy.checksums.clone(),
            apt: source::apt::Options {
                architectures: or_else(&flags.arch, &config.arch),
                allow_expired: flags.apt_allow_expired || config.apt_allow_expired,
                keyrings,
            },
            apt_sources: sources
                .iter()
                .map(|path| apt::read_sources(path))
                .collect::<Result<Vec<_>>>()?
                .concat(),
        })
    }

    pub async fn prepare(
        &self,
        paths: &[PathBuf],
        reading: &Reading,
        flags: &Fetching,
        shard: Option<Shard>,
    ) -> Result<Prepared> {
        self.console.write_metrics_to(flags.metrics.clone().or(self.config.metrics.clone()))?;
        if paths.is_empty() && self.config.follow.is_empty() {
            return Err(Error::input("no document was given")
                .hint("name one, or [[follow]] a repository in stowage.toml"));
        }
        let mut inputs = or_else(&reading.schema, &self.config.schema);
        let (options, schema) = (self.options(flags, shard, &mut inputs)?, self.schema(&reading.schema)?);
        let from_file = self.config.remap.iter().map(|(from, to)| Remap::new(from, to));
        let remaps = from_file.chain(flags.remap.iter().map(|text| text.parse())).collect::<Result<_>>()?;
        let settings = Settings { carry_secrets: flags.carry_secrets, ..self.reading(reading)? };
        let mut documents = Documents::load(paths, &settings)?;
        self.refuse_if_wrong(misfits(schema.as_ref(), &documents), "nothing was fetched")?;
        let upstream = Arc::new(Upstream::new(self.upstream_net(), self.cache()?, remaps));
        let mut job = Job::prepare(upstream, options, &mut documents).await?;
        self.console.record("withheld", job.plan.withheld());
        let keep_going = flags.keep_going || self.config.keep_going;
        let problems = std::mem::take(&mut job.problems);
        let doubts = problems.iter().filter(|problem| problem.doubt.is_some()).count();
        self.refuse_if_wrong(problems, "nothing was fetched")?;
        if job.options.strict && doubts > 0 && !keep_going {
            return Err(strictly(doubts, "nothing was fetched"));
        }
        if job.is_empty() && shard.is_none() {
            return Err(Error::input("--only and --skip leave nothing to take"));
        }
        inputs.extend(job.plan.inputs.iter().cloned());
        let document_paths: Vec<_> = documents.files().map(|(_, path, _)| path.to_owned()).collect();
        let rewriter = Rewriter { schema: schema.map(|schema| (schema, document_paths.clone())) };
        Ok(Prepared { job, inputs: Inputs::new(inputs), rewriter, document_paths, keep_going })
    }

    /// The key, if the job has packages to sign for. `known` are the keys that the far side has seen.
    pub fn apt_key<'a>(
        &self,
        job: &Job,
        flags: &AptKey,
        known: impl IntoIterator<Item = &'a String>,
    ) -> Result<Option<SigningKey>> {
        if !job.takes(Kind::Packages) {
            return Ok(None);
        }
        let key = match flags.apt_key.as_ref().or(self.config.apt_key.as_ref()) {
            Some(path) => SigningKey::load(path)?,
            None => {
                let homeless = || {
                    Error::input("there is no home folder to keep the apt key in")
                        .hint("give one with --apt-key")
                };
                let path = dirs::data_dir().ok_or_else(homeless)?.join("stowage/apt-key.asc");
                let (key, new) = SigningKey::load_or_create(&path)?;
                if new {
                    let message =
                        format!("made the apt signing key {} at {}", key.fingerprint(), path.display());
                    self.console.problem(
                        Problem::warning(message).hint("back it up: sites expect the same key every time"),
                    );
                }
                key
            }
        };
        match known.into_iter().find(|known| **known != key.fingerprint() && !flags.new_apt_key) {
            Some(known) => Err(crate::bundle::apt_key_changed(&key.fingerprint(), known)),
            None => Ok(Some(key)),
        }
    }

    /// Reports all that went wrong, and stops unless the run is complete or may go on without.
    pub fn judge(&self, prepared: &Prepared, gathered: &Gathered, consequence: &str) -> Result<Status> {
        let failures = &gathered.failures;
        self.console.record("failed", failures.iter().map(|failure| &failure.name).collect::<Vec<_>>());
        let errors =
            failures.iter().map(|it| Problem::from(it.error.clone().about(&it.name)).at(it.place.clone()));
        self.console.problems(gathered.warnings.iter().cloned().chain(errors));
        if failures.iter().any(|failure| failure.error.class == Class::Input) {
            return Err(stop_after(failures.len(), Class::Input, consequence));
        }
        match failures.len() {
            0 => match Verdict::of_lock(&gathered.lock).gaps.len() {
                0 => Ok(Status::Done),
                _ if prepared.keep_going => Ok(Status::Incomplete),
                doubts => Err(strictly(doubts, consequence)),
            },
            errors if failures.iter().any(|failure| failure.error.class == Class::Forbidden) => {
                Err(stop_after(errors, Class::Failed, consequence))
            }
            _ if prepared.keep_going && !gathered.lock.artifacts().is_empty() => Ok(Status::Incomplete),
            errors => Err(stop_after(errors, Class::Failed, consequence)
                .hint("the cache keeps what was fetched; --keep-going goes on without the rest")),
        }
    }
}

/// The error for a strict run that has doubts.
pub fn strictly(doubts: usize, consequence: &str) -> Error {
    Error::failed(format!("{}, which --strict counts as gaps; {consequence}", count(doubts, "doubt")))
        .hint("mend each, or pass over those that you have checked with --ignore")
}

impl Prepared {
    /// Fails now, and not after the download, if the documents cannot be rewritten for the target.
    pub fn check_target(&self, target: &Target) -> Result<()> {
        self.job.needs_web().then(|| target.web()).transpose().map(drop)
    }
}
