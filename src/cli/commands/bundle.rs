//! `stowage bundle`.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;

use crate::{
    bundle::{Base, Place, Writer, signature::Signer, tidy_beside},
    cli::{
        console::{Status, count, size},
        flags::{Addresses, AptKey, Fetching, Reading},
        output_folder::OutputFolder,
        partial,
        session::Session,
    },
    compact::{DEFAULT_LEVEL, LEVELS},
    durable::{self, Guard, Mode},
    error::{Error, Result},
    pipeline::{BundleOptions, draft_bundle},
};

const SMALLEST_VOLUME: u64 = 64_000;

/// Resolve, fetch and verify everything, and write the bundle and the rewritten documents
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage bundle versions.yaml --registry registry.site.example --web https://files.site.example"
)]
pub struct Bundle {
    /// Files, folders of documents, or - for standard input
    #[arg(value_name = "DOC")]
    pub documents: Vec<PathBuf>,
    /// Where to write the bundle [default: bundles/NAME.tar.zst]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where to write the rewritten documents [default: the bundle's path, less .tar.zst]
    #[arg(long, value_name = "DIR")]
    manifests: Option<PathBuf>,
    /// Add digests to tags in the rewritten documents
    #[arg(long)]
    pin: bool,
    /// Open the layers and keep each file once. The far side rebuilds them exactly
    #[arg(long)]
    compact: bool,
    /// How hard --compact works, from 1 to 9 [default: 3]
    #[arg(long, value_name = "N")]
    level: Option<u8>,
    /// Leave out what this bundle, lock or inventory holds. Repeat it for a full bundle and its deltas
    #[arg(long, value_name = "BASE")]
    since: Vec<PathBuf>,
    /// Another folder with volumes of a base in it
    #[arg(long, value_name = "DIR")]
    volumes: Vec<PathBuf>,
    /// Cut the bundle into volumes of at most this size, such as 4GB or 700MiB
    #[arg(long, value_name = "SIZE")]
    split: Option<String>,
    /// Sign with this SSH key. A public key signs through the agent
    #[arg(long, value_name = "KEY")]
    sign: Option<PathBuf>,
    /// A number that rises with each bundle. A site refuses a lower one
    #[arg(long, value_name = "N")]
    serial: Option<u64>,
    #[command(flatten)]
    addresses: Addresses,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    fetching: Fetching,
    #[command(flatten)]
    apt_key: AptKey,
}

/// `bundles/NAME`, after the first document, with `suffix` added.
pub fn usual_name(documents: &[PathBuf], suffix: &str) -> PathBuf {
    let first = documents.first().and_then(|path| std::path::absolute(path).ok());
    let stem =
        first.as_deref().and_then(|path| if path.is_dir() { path.file_name() } else { path.file_stem() });
    let stem = stem.filter(|stem| *stem != "-").unwrap_or("bundle".as_ref()).as_bytes();
    let name = [stem.strip_suffix(b".yaml").unwrap_or(stem), suffix.as_bytes()].concat();
    Path::new("bundles").join(OsStr::from_bytes(&name))
}

/// Where a run's results go.
struct Places<'a> {
    bundle: Place<'a>,
    documents: OutputFolder<'a>,
    /// Where they would go if no complete result were there.
    asked_bundle: PathBuf,
    asked_documents: PathBuf,
}

impl Bundle {
    fn path(&self, partial: bool) -> PathBuf {
        self.output.clone().unwrap_or_else(|| {
            let delta = if self.since.is_empty() { "" } else { "-delta" };
            let partial = if partial { partial::SUFFIX } else { "" };
            usual_name(&self.documents, &format!("{delta}{partial}.tar.zst"))
        })
    }

    fn documents_folder(&self, bundle: &Path) -> PathBuf {
        match (&self.manifests, bundle.as_os_str().as_bytes().strip_suffix(b".tar.zst")) {
            (Some(folder), _) => folder.clone(),
            (None, Some(stem)) => OsStr::from_bytes(stem).into(),
            (None, None) => bundle.with_added_extension("manifests"),
        }
    }

    /// An `incomplete` result goes beside a complete one. `selective` says that flags left something out.
    fn places<'a>(&self, selective: bool, incomplete: bool, guard: Guard<'a>) -> Result<Places<'a>> {
        let mut name = self.path(selective || incomplete);
        let mut bundle = Place::new(&name, guard)?;
        let asked_bundle = bundle.path().to_owned();
        let asked_documents = self.documents_folder(&name);
        while incomplete && bundle.holds_better(partial::is_incomplete) {
            name = partial::file_name(&name);
            bundle = Place::new(&partial::file_name(bundle.path()), guard)?;
        }
        let documents = OutputFolder::for_result(&self.documents_folder(&name), incomplete, guard)?;
        Ok(Places { bundle, documents, asked_bundle, asked_documents })
    }

    fn split(&self, session: &Session) -> Result<Option<u64>> {
        let Some(text) = self.split.as_ref().or(session.config.split.as_ref()) else { return Ok(None) };
        let bytes = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.0 >= SMALLEST_VOLUME);
        bytes
            .map(|size| Some(size.0))
            .ok_or_else(|| Error::input(format!("--split {text}: give a size of 64kB or more, such as 4GB")))
    }

    fn level(&self, session: &Session) -> Result<Option<u8>> {
        let level = self.level.or(session.config.level).unwrap_or(DEFAULT_LEVEL);
        match self.compact || session.config.compact {
            true if LEVELS.contains(&level) => Ok(Some(level)),
            true => Err(Error::input(format!("--level goes from {} to {}", LEVELS.start(), LEVELS.end()))),
            false if self.level.is_some() => Err(Error::input("--level goes with --compact")),
            false => Ok(None),
        }
    }

    pub async fn run(&self, session: &Session) -> Result<Status> {
        let (console, split, compact) = (&session.console, self.split(session)?, self.level(session)?);
        let key = self.sign.as_ref().or(session.config.sign.as_ref());
        let signer = key.map(|path| Signer::load(path)).transpose()?;
        // This comes before any base is opened, since it may move one into place.
        tidy_beside(&durable::destination(&self.path(false))?)?;
        let base = (!self.since.is_empty())
            .then(|| Base::read(&self.since, &self.volumes).map(Arc::new))
            .transpose()?;
        let destination = session.destination(&self.addresses)?;
        let mut prepared = session.prepare(&self.documents, &self.reading, &self.fetching, None).await?;
        let target =
            session.target(destination.as_ref(), &self.addresses, prepared.job.options.naming, self.pin)?;
        prepared.check_target(&target)?;
        prepared.inputs.add(self.since.iter().chain(key).chain(&self.apt_key.apt_key));
        prepared.inputs.add(base.iter().flat_map(|base| &base.bundles).flat_map(|bundle| bundle.files()));
        let job = &prepared.job;
        let guard = session.guard(&prepared.inputs);
        let claim_places = |incomplete: bool| {
            let places = self.places(job.is_partial(), incomplete, guard)?;
            places.bundle.claim_ahead(split.is_some(), signer.is_some())?;
            places.documents.claim_ahead(&prepared.document_paths)?;
            Ok::<_, Error>(places.bundle.path().to_owned())
        };
        let drafted_at = claim_places(false)?;
        if session.keeps_going(&self.fetching) {
            let other = claim_places(true)?;
            if durable::folder_of(&other) != durable::folder_of(&drafted_at) {
                return Err(Error::input(format!("{} leads to another folder", other.display()))
                    .hint("name the bundle with -o"));
            }
        }
        let writer = Writer::create(&drafted_at, split, self.fetching.carry_secrets)?;
        console.remove_if_interrupted(writer.folder().to_owned());
        let apt_key = session.apt_key(job, &self.apt_key, base.iter().flat_map(|base| &base.apt_keys))?;

        let (gathered, drafted) =
            draft_bundle(job, writer, BundleOptions { base, compact, serial: self.serial }).await?;
        let status = session.judge(&prepared, &gathered, "no bundle was written")?;
        let places = self.places(job.is_partial(), status == Status::Incomplete, guard)?;
        let release = job.release(gathered, apt_key.as_ref(), false)?;
        let manifests = prepared.rewriter.rewrite(session, &job.plan, &release, &target)?;
        manifests.check(&places.documents)?;
        let (writer, root) = drafted.finish(job, &release)?;
        let signature = signer.map(|signer| signer.sign(&root)).transpose()?;
        let (files, bytes) = writer.commit(&places.bundle, &root, signature.as_deref())?;
        session.tell_if_beside(&places.asked_bundle, places.bundle.path());

        session.summarise(&release.lock, &release.artifacts());
        let id = release.contents.id();
        let path = places.bundle.path().to_string_lossy();
        let names: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
        console.record("bundle", json!({ "path": path, "files": names, "size": bytes, "release": id, "signed": signature.is_some() }));
        let volumes = split.map(|_| format!(" in {}", count(files.len(), "volume"))).unwrap_or_default();
        let signed = if signature.is_some() { "signed" } else { "not signed" };
        console.print(format!(
            "bundle: {} ({}{volumes}, release {id}, {signed})",
            files[0].display(),
            size(bytes)
        ));
        manifests.write_into(session, &places.documents, Mode::USUAL)?;
        session.tell_if_beside(&places.asked_documents, places.documents.path());
        Ok(status)
    }
}
