//! Copies from upstream to one or more registries, and to a site folder, with no bundle.

use std::{path::PathBuf, sync::Arc};

use clap::ValueEnum;
use futures_util::future::join_all;

use super::{
    addresses::{Addresses, no_registry},
    fetch::Prepared,
    fetch_settings::FetchSettings,
    manifests::WrittenManifests,
    mirror_key::{KeySettings, key_overrides},
    output_folder::OutputFolder,
    partial,
    push_git::{Filled, GitPush},
    read_settings::ReadSettings,
    reporter::Event,
    session::Session,
    status::{Status, stop_after},
    switch::{notice, report_sharing, report_stored},
};
use crate::{
    base::{Class, Error, Problem, Result, count, durable::Mode},
    fetch::{Destination, Job, Shard, set_tags},
    kinds::Group,
    oci::Access,
    publish::{Named, Publisher, git_sources},
    release::{DEFAULT_STREAM, Release, parse_stream},
    setting::settings,
    site::{Incoming, Overrides, Site},
};

settings! {
    pub struct Request {
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC")]
        pub documents: Vec<PathBuf> => flag_only,
        /// The site folder for what a registry cannot hold
        #[arg(long, value_name = "SITE")]
        pub into: Option<PathBuf> => flag_only,
        /// Where to write the documents, rewritten for the first registry [default: bundles/NAME]
        #[arg(long, value_name = "DIR")]
        pub manifests: Option<PathBuf> => flag_only,
        /// Add digests to tags in the rewritten documents
        #[arg(long)]
        pub pin: bool => file,
        /// It has no effect: an index's children are always tagged
        #[arg(long, hide = true)]
        pub tag_children: bool => file,
        /// Take only this share of the repositories, with I from 0, and write to the registry alone
        #[arg(long, value_name = "I/N", conflicts_with_all = ["into", "manifests"])]
        pub shard: Option<Shard> => flag_only,
        /// The stream of a shared site that this belongs to
        #[arg(long, value_name = "NAME", value_parser = parse_stream)]
        pub stream: Option<String> => file,
        /// Put what needed a login upstream into the site's public/ too, and into open repositories of its git server
        #[arg(long, requires = "into")]
        pub anonymous: bool => flag_only,
        /// Activate an incomplete result even in place of a complete release
        #[arg(long, requires = "into")]
        pub activate: bool => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
        #[command(flatten)]
        pub reading: ReadSettings => group,
        #[command(flatten)]
        pub fetching: FetchSettings => group,
        #[command(flatten)]
        pub key: KeySettings => group,
    }
}

pub struct Mirrored {
    pub status: Status,
    pub release: Release,
    /// Each registry, with the counts of what it was sent.
    pub registries: Vec<Arc<Publisher>>,
    pub git: Option<Filled>,
    pub manifests: Option<WrittenManifests>,
}

/// Content goes first, then the site, then the tags, then the git server, and last the documents that point at them all.
pub async fn run(session: &Session, request: Request) -> Result<Mirrored> {
    let request = session.with_file(request)?;
    let destinations = request.addresses.destinations()?;
    if destinations.is_empty() {
        return Err(no_registry());
    }
    let prepared =
        Prepared::new(session, &request.documents, &request.reading, &request.fetching, request.shard)
            .await?;
    let job = &prepared.job;
    if request.into.is_none() && takes_more_than_images(job) {
        return Err(Error::input("the documents name more than images, and a registry cannot hold the rest")
            .hint("give it a folder with --into SITE, or pass --only images"));
    }
    let target = request.addresses.target(session, destinations.first(), job.options.naming, request.pin)?;
    prepared.check_target(&target)?;
    let guard = session.guard(&prepared.inputs);
    let documents_folder = request.documents_folder(job);
    if let Some(folder) = &documents_folder {
        let paths = &prepared.rewriter.document_paths;
        OutputFolder::open(folder, guard)?.claim_ahead(paths)?;
        if request.fetching.keep_going {
            OutputFolder::for_result(folder, true, guard)?.claim_ahead(paths)?;
        }
    }
    let site = request.open_site()?;
    if let Some(site) = &site {
        super::spares::offer_site(job, site);
    }
    let mirror_key = request.key.load(session, job, None, site.as_ref())?;

    let net = session.target_net();
    let registries: Vec<_> = destinations
        .into_iter()
        .map(|named| Arc::new(Publisher::new(&net, named.push, Access::Push)))
        .collect();
    let gathered = job.gather(Destination::new(true, registries.clone()), &target).await;
    let mut status = prepared.judge(session, &gathered, "no tag was moved")?;
    let mut release = job.release(gathered, mirror_key.as_ref(), true)?;
    release.contents.set_stream(request.stream.as_deref());
    let mut output = None;
    if let Some(asked) = &documents_folder {
        let manifests = prepared.rewriter.rewrite(session, &job.plan, &release, &target)?;
        let folder = OutputFolder::for_result(asked, release.lock.is_incomplete(), guard)?;
        manifests.check(&folder)?;
        output = Some((manifests, folder));
    }
    session.tell(Event::Pinned(&release));

    // The tags follow the site's active release, so that clients never get a mix of two.
    let mut moves_tags = true;
    if let Some(site) = site {
        session.name_blobs_of(&release);
        let cache = Arc::new(job.upstream.cache.clone());
        let addresses = registries.iter().map(|it| format!("{}/{}", it.address.origin(), it.address.prefix));
        let incoming = Incoming {
            release: release.clone(),
            bundle: None,
            store: Some(cache),
            registries: addresses.collect(),
        };
        let mode = if request.fetching.carry_secrets { Mode::PRIVATE } else { Mode::USUAL };
        let overrides = Overrides {
            anonymous: request.anonymous,
            activate: request.activate,
            ..key_overrides(request.key.allow_change)
        };
        let site = site.load(incoming, mode, &overrides, &session.progress, &notice(session))?;
        report_sharing(session, &site, &site.catalog()?)?;
        session.tell(Event::Activated(&site));
        let id = release.contents.id();
        if !site.state.is_active(&id) {
            report_stored(session, &site, &id);
            moves_tags = false;
        }
    }
    if moves_tags && !set_all_tags(session, job, &release, &registries, request.fetching.keep_going).await? {
        status = Status::Incomplete;
    }
    let mut git = None;
    if let Some(server) = target.git.as_ref().filter(|_| moves_tags) {
        let (anonymous, keep_going, cache) =
            (request.anonymous, request.fetching.keep_going, &job.upstream.cache);
        let push = GitPush { session, server, dry_run: false, anonymous, keep_going };
        let filled = push
            .send(git_sources(server, &[&release], |_| true)?, Arc::new(cache.clone()), None, cache)
            .await?;
        if !filled.gaps().is_empty() {
            status = Status::Incomplete;
        }
        git = Some(filled);
    }
    let manifests = output.map(|(manifests, folder)| manifests.write(&folder, Mode::USUAL)).transpose()?;
    Ok(Mirrored { status, release, registries, git, manifests })
}

fn takes_more_than_images(job: &Job) -> bool {
    Group::value_variants().iter().any(|&kind| kind != Group::Images && job.takes(kind))
}

/// False if a registry refused some, and the run is to go on without them.
async fn set_all_tags(
    session: &Session,
    job: &Job,
    release: &Release,
    registries: &[Arc<Publisher>],
    keep_going: bool,
) -> Result<bool> {
    let (lock, cache) = (&release.lock, &job.upstream.cache);
    let work =
        registries.iter().map(|registry| set_tags(registry, lock, job.options.naming, cache, keep_going));
    let mut all = Named::default();
    for named in join_all(work).await {
        all.tags.extend(named.tags);
        all.refused.extend(named.refused);
    }
    session.tell(Event::TagsSet(&all.tags));
    let errors = session.report(all.refused.iter().map(|(name, error)| error.clone().about(name).into()));
    if errors > 0 && !keep_going {
        return Err(stop_after(errors, Class::Failed, &all.consequence()));
    }
    if errors > 0 {
        session.report([Problem::warning(format!(
            "the mirror is incomplete: {} could not be set",
            count(errors, "name")
        ))]);
    }
    Ok(errors == 0)
}

impl Request {
    /// A shard writes no documents, and a run that only follows repositories writes them only if it is asked to.
    fn documents_folder(&self, job: &Job) -> Option<PathBuf> {
        if self.manifests.is_some() {
            return self.manifests.clone();
        }
        if self.shard.is_some() || self.documents.is_empty() {
            return None;
        }
        let suffix = if job.is_partial() { partial::SUFFIX } else { "" };
        Some(partial::usual_name(&self.documents, suffix))
    }

    fn open_site(&self) -> Result<Option<Site>> {
        let stream = parse_stream(self.stream.as_deref().unwrap_or(DEFAULT_STREAM))?;
        let Some(folder) = &self.into else { return Ok(None) };
        let site = Site::open_or_empty(folder)?.in_stream(Some(&stream));
        if site.state.trusted.is_some() || site.state.stream(&stream).is_some_and(|it| it.serial.is_some()) {
            return Err(Error::input("that site takes only signed or numbered bundles")
                .hint("mirror into a folder of its own"));
        }
        Ok(Some(site))
    }
}
