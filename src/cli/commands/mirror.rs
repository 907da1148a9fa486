//! `stowage mirror`.

use std::{path::PathBuf, sync::Arc};

use crate::{
    artifact::Kind,
    cli::{
        console::{Status, count},
        flags::{Addresses, AptKey, Fetching, Reading},
        output_folder::OutputFolder,
        partial,
        session::Session,
        stop_after,
    },
    durable::Mode,
    error::{Class, Error, Result},
    pipeline::{Destination, Shard, set_tags},
    publish::Publisher,
    registry::Access,
    site::{Incoming, Overrides, Site},
};

/// Copy from upstream to one or more registries, with no bundle
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage mirror versions.yaml --only images --registry registry.site.example"
)]
pub struct Mirror {
    /// Files, folders of documents, or - for standard input
    #[arg(value_name = "DOC")]
    pub documents: Vec<PathBuf>,
    /// The site folder that takes git, charts, apt and files
    #[arg(long, value_name = "SITE")]
    into: Option<PathBuf>,
    /// Where to write the documents, rewritten for the first registry [default: bundles/NAME]
    #[arg(long, value_name = "DIR")]
    manifests: Option<PathBuf>,
    /// Add digests to tags in the rewritten documents
    #[arg(long)]
    pin: bool,
    /// It has no effect: an index's children are always tagged
    #[arg(long, hide = true)]
    tag_children: bool,
    /// Take only this share of the repositories, with I from 0, and write to the registry alone
    #[arg(long, value_name = "I/N", conflicts_with_all = ["into", "manifests"])]
    shard: Option<Shard>,
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    fetching: Fetching,
    #[command(flatten)]
    apt_key: AptKey,
}

impl Mirror {
    pub async fn run(&self, session: &Session) -> Result<Status> {
        let (console, destinations) = (&session.console, session.destinations(&self.addresses)?);
        if destinations.is_empty() {
            return Err(Error::input("no registry was given").hint("name it with --registry or --target"));
        }
        let prepared = session.prepare(&self.documents, &self.reading, &self.fetching, self.shard).await?;
        let (job, naming) = (&prepared.job, prepared.job.options.naming);
        if self.into.is_none()
            && [Kind::Charts, Kind::Files, Kind::Packages].into_iter().any(|kind| job.takes(kind))
        {
            return Err(Error::input(
                "the documents name more than images, and a registry cannot hold the rest",
            )
            .hint("give it a folder with --into SITE, or pass --only images"));
        }
        let target = session.target(destinations.first(), &self.addresses, naming, self.pin)?;
        prepared.check_target(&target)?;
        let usual =
            || super::bundle::usual_name(&self.documents, if job.is_partial() { "-partial" } else { "" });
        let folder = self
            .manifests
            .clone()
            .or_else(|| (self.shard.is_none() && !self.documents.is_empty()).then(usual));
        let guard = session.guard(&prepared.inputs);
        if let Some(folder) = &folder {
            OutputFolder::open(folder, guard)?.claim_ahead(&prepared.document_paths)?;
            if session.keeps_going(&self.fetching) {
                OutputFolder::for_result(folder, true, guard)?.claim_ahead(&prepared.document_paths)?;
            }
        }
        let site = self.into.as_deref().map(Site::open_or_empty).transpose()?;
        if site.as_ref().is_some_and(|site| site.state.trusted.is_some() || site.state.serial.is_some()) {
            return Err(Error::input("that site takes only signed or numbered bundles")
                .hint("mirror into a folder of its own"));
        }
        let apt_key =
            session.apt_key(job, &self.apt_key, site.iter().flat_map(|site| &site.state.apt_key))?;

        let net = session.target_net();
        let publisher = |address| Arc::new(Publisher::new(&net, address, Access::Push));
        let publishers: Vec<_> = destinations.into_iter().map(|named| publisher(named.push)).collect();
        let gathered = job.gather(Destination::new(true, publishers.clone())).await;
        let status = session.judge(&prepared, &gathered, "no tag was moved")?;
        let release = job.release(gathered, apt_key.as_ref(), true)?;
        let mut output = None;
        if let Some(asked) = &folder {
            let manifests = prepared.rewriter.rewrite(session, &job.plan, &release, &target)?;
            let folder = OutputFolder::for_result(asked, partial::is_incomplete(&release.lock), guard)?;
            manifests.check(&folder)?;
            output = Some((manifests, asked, folder));
        }
        session.summarise(&release.lock, &release.artifacts());

        let cache = &job.upstream.cache;
        if let Some(site) = site {
            let incoming =
                Incoming { release: release.clone(), bundle: None, store: Some(Arc::new(cache.clone())) };
            let overrides = Overrides { new_apt_key: self.apt_key.new_apt_key, ..Overrides::default() };
            let documents = if self.fetching.carry_secrets { Mode::PRIVATE } else { Mode::USUAL };
            session.tell_active(&site.load_with_mode(incoming, documents, &overrides, &console.progress)?);
        }
        let naming = publishers.iter().map(|publisher| set_tags(publisher, &release.lock, naming, cache));
        let (tags, problems): (Vec<_>, Vec<_>) =
            futures_util::future::join_all(naming).await.into_iter().unzip();
        session.tell_tags(&tags.concat(), false);
        match console.problems(problems.concat()) {
            0 => {}
            errors => return Err(stop_after(errors, Class::Failed, "some tags were not set")),
        }
        console.record("written", publishers.iter().map(|publisher| &publisher.written).collect::<Vec<_>>());
        for publisher in &publishers {
            let written = &publisher.written;
            let counts =
                [(&written.uploaded, "blob"), (&written.manifests, "manifest"), (&written.tags, "tag")];
            let [blobs, manifests, tags] = counts.map(|(counter, noun)| count(counter.get() as usize, noun));
            console.print(format!("sent to {}: {blobs}, {manifests} and {tags}", publisher.address));
        }
        if let Some((manifests, asked, folder)) = output {
            manifests.write_into(session, &folder, Mode::USUAL)?;
            session.tell_if_beside(asked, folder.path());
        }
        Ok(status)
    }
}
