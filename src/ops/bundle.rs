//! Resolves, fetches and verifies everything, and writes the bundle and the rewritten documents.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    addresses::Addresses,
    fetch::Prepared,
    fetch_settings::FetchSettings,
    manifests::WrittenManifests,
    mirror_key::KeySettings,
    output_folder::OutputFolder,
    partial,
    read_settings::ReadSettings,
    reporter::{Event, WrittenBundle},
    session::Session,
    status::Status,
};
use crate::{
    base::{
        Error, Phase, Result,
        durable::{self, Guard, Mode},
    },
    bundle::{Base, Place, Writer, signature::Signer, tidy_beside},
    compact::{Budget, DEFAULT_LEVEL, LEAST_MEMORY, LEVELS},
    fetch::{BundleOptions, draft_bundle},
    release::{Release, parse_stream},
    setting::settings,
};

const SMALLEST_VOLUME: u64 = 64_000;

settings! {
    pub struct Request {
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC")]
        pub documents: Vec<PathBuf> => flag_only,
        /// Where to write the bundle [default: bundles/NAME.tar.zst]
        #[arg(short, long, value_name = "FILE")]
        pub output: Option<PathBuf> => flag_only,
        /// Where to write the rewritten documents [default: the bundle's path, less .tar.zst]
        #[arg(long, value_name = "DIR")]
        pub manifests: Option<PathBuf> => flag_only,
        /// Add digests to tags in the rewritten documents
        #[arg(long)]
        pub pin: bool => file,
        /// Carry each file once, or as a patch. Layers and archives are opened, and rebuilt exactly on the far side
        #[arg(long)]
        pub compact: bool => file,
        /// How hard --compact works, from 1 to 9 [default: 3]
        #[arg(long, value_name = "N")]
        pub level: Option<u8> => file,
        /// The most memory for --compact, such as 2GB. It uses fewer threads to keep to it
        #[arg(long, value_name = "SIZE")]
        pub memory: Option<String> => file,
        /// Leave out what this bundle, lock or inventory holds. Repeat it for a full bundle and its deltas
        #[arg(long, value_name = "BASE")]
        pub since: Vec<PathBuf> => flag_only,
        /// Another folder with volumes of a base in it
        #[arg(long, value_name = "DIR")]
        pub volumes: Vec<PathBuf> => flag_only,
        /// Cut the bundle into volumes of at most this size. Write it as 4GB or 700MiB
        #[arg(long, value_name = "SIZE")]
        pub split: Option<String> => file,
        /// Sign with this SSH key. A public key signs through the agent
        #[arg(long, value_name = "KEY")]
        pub sign: Option<PathBuf> => file_paths,
        /// A number that rises with each bundle. A site refuses a lower one
        #[arg(long, value_name = "N")]
        pub serial: Option<u64> => flag_only,
        /// The stream of a shared site that this belongs to
        #[arg(long, value_name = "NAME", value_parser = parse_stream)]
        pub stream: Option<String> => file,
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

pub struct Bundled {
    pub status: Status,
    pub release: Release,
    pub bundle: WrittenBundle,
    pub manifests: WrittenManifests,
}

/// Every output is claimed before anything is fetched, and nothing is replaced until all of them are known to be
/// good. The bundle is committed before the documents that point into it.
pub async fn run(session: &Session, request: Request) -> Result<Bundled> {
    let has_level_flag = request.level.is_some();
    let has_memory_flag = request.memory.is_some();
    let request = session.with_file(request)?;
    request.stream.as_deref().map(parse_stream).transpose()?;
    let volume_size = request.volume_size()?;
    let compact = request.compact_level(has_level_flag)?;
    let budget = request.budget(has_memory_flag)?;
    let signer = request.sign.as_deref().map(Signer::load).transpose()?;
    // This comes before any base is opened, since it may move one into place.
    tidy_beside(&durable::destination(&request.path(false))?)?;
    let base = request.base()?;
    let destination = request.addresses.destination()?;

    let mut prepared =
        Prepared::new(session, &request.documents, &request.reading, &request.fetching, None).await?;
    let naming = prepared.job.options.naming;
    let target = request.addresses.target(session, destination.as_ref(), naming, request.pin)?;
    prepared.check_target(&target)?;
    prepared.inputs.add(request.since.iter().chain(&request.sign).chain(&request.key.path));
    if let Some(base) = &base {
        prepared.inputs.add(base.bundles.iter().flat_map(|bundle| bundle.files()));
        super::spares::offer_base(&prepared.job, base)?;
    }
    let job = &prepared.job;
    let guard = session.guard(&prepared.inputs);
    let draft_path = request.claim_places(&prepared, guard)?;
    let writer = Writer::create(&draft_path, volume_size, request.fetching.carry_secrets)?;
    session.tell(Event::Drafting(writer.folder()));
    let mirror_key = request.key.load(session, job, base.as_deref(), None)?;

    let options = BundleOptions { base, compact, budget, serial: request.serial, target: target.clone() };
    let (gathered, drafted) = draft_bundle(job, writer, options).await?;
    let status = prepared.judge(session, &gathered, "no bundle was written")?;
    let places = request.places(job.is_partial(), status == Status::Incomplete, guard)?;
    let writing = session.progress.tasks.step(Phase::Writing, "the indexes and the rewritten documents");
    let mut release = job.release(gathered, mirror_key.as_ref(), false)?;
    release.contents.set_stream(request.stream.as_deref());
    session.name_blobs_of(&release);
    let manifests = prepared.rewriter.rewrite(session, &job.plan, &release, &target)?;
    manifests.check(&places.documents)?;
    drop(writing);

    let (writer, root) = drafted.finish(job, &release)?;
    let signature = signer.map(|signer| signer.sign(&root)).transpose()?;
    let _step = session.progress.tasks.step(Phase::Writing, places.bundle.path().display());
    let (files, size) = writer.commit(&places.bundle, &root, signature.as_deref())?;
    let bundle = WrittenBundle {
        path: places.bundle.path().to_owned(),
        asked: places.asked_bundle,
        files,
        size,
        is_split: volume_size.is_some(),
        is_signed: signature.is_some(),
    };
    session.tell(Event::BundleWritten(&release, &bundle));
    let mut manifests = manifests.write(&places.documents, Mode::USUAL)?;
    manifests.asked = places.asked_documents;
    Ok(Bundled { status, release, bundle, manifests })
}

/// Where a run's results go.
struct Places<'a> {
    bundle: Place<'a>,
    documents: OutputFolder<'a>,
    /// Where they would go if no complete result were there.
    asked_bundle: PathBuf,
    asked_documents: PathBuf,
}

impl Request {
    fn volume_size(&self) -> Result<Option<u64>> {
        let Some(text) = &self.split else { return Ok(None) };
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 >= SMALLEST_VOLUME => Ok(Some(size.0)),
            _ => Err(Error::input(format!("--split {text}: give a size of 64kB or more, such as 4GB"))),
        }
    }

    /// The file may give a level for the runs that are compact. The flag makes sense only in such a run.
    fn compact_level(&self, has_level_flag: bool) -> Result<Option<u8>> {
        if !self.compact {
            return if has_level_flag { Err(Error::input("--level goes with --compact")) } else { Ok(None) };
        }
        let level = self.level.unwrap_or(DEFAULT_LEVEL);
        if !LEVELS.contains(&level) {
            return Err(Error::input(format!("--level goes from {} to {}", LEVELS.start(), LEVELS.end())));
        }
        Ok(Some(level))
    }

    fn budget(&self, has_memory_flag: bool) -> Result<Budget> {
        if has_memory_flag && !self.compact {
            return Err(Error::input("--memory goes with --compact"));
        }
        let Some(text) = &self.memory else { return Ok(Budget::default()) };
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 >= LEAST_MEMORY => Ok(Budget(Some(size.0))),
            _ => Err(Error::input(format!("--memory {text}: give a size of 256MB or more, such as 2GB"))),
        }
    }

    fn base(&self) -> Result<Option<Arc<Base>>> {
        if self.since.is_empty() {
            return Ok(None);
        }
        Ok(Some(Arc::new(Base::read(&self.since, &self.volumes)?)))
    }

    fn path(&self, is_partial: bool) -> PathBuf {
        if let Some(path) = &self.output {
            return path.clone();
        }
        let delta = if self.since.is_empty() { "" } else { "-delta" };
        let partial = if is_partial { partial::SUFFIX } else { "" };
        partial::usual_name(&self.documents, &format!("{delta}{partial}.tar.zst"))
    }

    fn documents_folder(&self, bundle: &Path) -> PathBuf {
        if let Some(folder) = &self.manifests {
            return folder.clone();
        }
        match bundle.as_os_str().as_bytes().strip_suffix(b".tar.zst") {
            Some(stem) => OsStr::from_bytes(stem).into(),
            None => bundle.with_added_extension("manifests"),
        }
    }

    /// An `incomplete` result goes beside a complete one. `selective` says that flags left something out.
    fn places<'a>(&self, selective: bool, incomplete: bool, guard: Guard<'a>) -> Result<Places<'a>> {
        let mut name = self.path(selective || incomplete);
        let mut bundle = Place::new(&name, guard)?;
        let asked_bundle = bundle.path().to_owned();
        let asked_documents = self.documents_folder(&name);
        while incomplete && bundle.holds_better() {
            name = partial::file_name(&name);
            bundle = Place::new(&partial::file_name(bundle.path()), guard)?;
        }
        let documents = OutputFolder::for_result(&self.documents_folder(&name), incomplete, guard)?;
        Ok(Places { bundle, documents, asked_bundle, asked_documents })
    }

    /// Claims the places for each way that the run may end, and gives the path at which to draft the bundle.
    fn claim_places(&self, prepared: &Prepared, guard: Guard<'_>) -> Result<PathBuf> {
        let claim = |incomplete: bool| -> Result<PathBuf> {
            let places = self.places(prepared.job.is_partial(), incomplete, guard)?;
            places.bundle.claim_ahead(self.split.is_some(), self.sign.is_some())?;
            places.documents.claim_ahead(&prepared.rewriter.document_paths)?;
            Ok(places.bundle.path().to_owned())
        };
        let if_complete = claim(false)?;
        if self.fetching.keep_going {
            let if_incomplete = claim(true)?;
            if durable::folder_of(&if_incomplete) != durable::folder_of(&if_complete) {
                return Err(Error::input(format!("{} leads to another folder", if_incomplete.display()))
                    .hint("name the bundle with -o"));
            }
        }
        Ok(if_complete)
    }
}
