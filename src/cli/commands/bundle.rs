//! `stowage bundle`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;

use crate::{
    bundle::{
        Base, Writer, bundle_name,
        signature::{self, Signer},
        volumes_of,
    },
    cli::{
        console::{Status, count, size},
        flags::{Addresses, AptKey, Fetching, Reading},
        session::Session,
    },
    compact::{DEFAULT_LEVEL, LEVELS},
    durable,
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
    let stem = stem.filter(|stem| *stem != "-").unwrap_or("bundle".as_ref()).to_string_lossy();
    Path::new("bundles").join(format!("{}{suffix}", stem.trim_end_matches(".yaml")))
}

impl Bundle {
    /// The bundle's path and the documents' folder.
    fn places(&self, partial: bool) -> (PathBuf, PathBuf) {
        let bundle = self.output.clone().unwrap_or_else(|| {
            let suffixes = [(!self.since.is_empty(), "-delta"), (partial, "-partial")];
            let suffix: String =
                suffixes.iter().filter(|(applies, _)| *applies).map(|(_, suffix)| *suffix).collect();
            usual_name(&self.documents, &format!("{suffix}.tar.zst"))
        });
        let beside = bundle.to_str().and_then(|path| path.strip_suffix(".tar.zst")).map(PathBuf::from);
        let manifests =
            self.manifests.clone().or(beside).unwrap_or_else(|| bundle.with_added_extension("manifests"));
        (bundle, manifests)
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
        let (job, inputs) = (&prepared.job, &prepared.inputs);
        let check_places = |(path, folder): (PathBuf, PathBuf)| {
            let path = durable::destination(&path)?;
            if bundle_name(&path) != path {
                return Err(Error::input(format!(
                    "-o {}: name a file, such as site.tar.zst",
                    path.display()
                )));
            }
            inputs.spare(
                volumes_of(&path, &[])?.into_values().chain([signature::path_for(&path), path.clone()]),
            )?;
            inputs
                .spare(prepared.document_paths.iter().map(|document| folder.join(document)))
                .map(|()| (path, folder))
        };
        let (drafted_at, _) = check_places(self.places(job.is_partial()))?;
        let writer = Writer::create(&drafted_at, split)?;
        console.remove_if_interrupted(writer.folder().to_owned());
        let apt_key = session.apt_key(job, &self.apt_key, base.iter().flat_map(|base| &base.apt_keys))?;

        let (gathered, drafted) =
            draft_bundle(job, writer, BundleOptions { base, compact, serial: self.serial }).await?;
        let status = session.judge(&prepared, &gathered, "no bundle was written")?;
        let (path, folder) = check_places(self.places(job.is_partial() || status == Status::Incomplete))?;
        if durable::folder_of(&path) != durable::folder_of(&drafted_at) {
            return Err(Error::input(format!("{} leads to another folder", path.display()))
                .hint("name the bundle with -o"));
        }
        let release = job.release(gathered, apt_key.as_ref(), false)?;
        let manifests = prepared.rewriter.rewrite(session, &job.plan, &release, &target)?;
        manifests.check(&folder, inputs)?;
        let (writer, root) = drafted.finish(job, &release)?;
        let signature = signer.map(|signer| signer.sign(&root)).transpose()?;
        let same_root =
            crate::bundle::Bundle::open(&path, &[]).is_ok_and(|earlier| earlier.root_bytes == root);
        let (files, bytes) = writer.commit(&path)?;
        match (&signature, signature::path_for(&path)) {
            (Some(signature), place) => durable::write(&place, signature)?,
            (None, stale) if stale.exists() && !same_root => fs_err::remove_file(stale)?,
            _ => {}
        }

        session.summarise(&release.lock, &release.artifacts());
        let id = release.contents.id();
        console.record("bundle", json!({ "path": path, "files": files, "size": bytes, "release": id, "signed": signature.is_some() }));
        let volumes = split.map(|_| format!(" in {}", count(files.len(), "volume"))).unwrap_or_default();
        let signed = if signature.is_some() { "signed" } else { "not signed" };
        console.print(format!(
            "bundle: {} ({}{volumes}, release {id}, {signed})",
            files[0].display(),
            size(bytes)
        ));
        manifests.write(session, &folder, inputs).map(|()| status)
    }
}
