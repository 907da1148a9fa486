//! Content by digest, verified on the way in, and notes that spare later runs some work.
//!
//! Nothing here is synced. An entry from an earlier run is hashed again before it is used, and a note is only
//! a hint, so a crash costs a download and never a wrong result. Runs can share a cache.

mod download;
mod framed;
mod linked;
mod partial;
mod prune;
mod room;

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

pub(crate) use download::MOST_DOWNLOADS;
pub(crate) use prune::Pruning;
pub(crate) use room::{Lender, Room, SMALLEST_LENT};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;

use self::linked::{Linked, Stage};
use crate::{
    base::{
        Blob, Content, Digest, Error, Hasher, Result, Source, Store, Verified, blocking,
        durable::{self, Mode},
    },
    net::Gate,
};

const FOLDERS: [&str; 5] = ["blobs", "partial", "notes", "git", "scratch"];

/// Cheap to clone.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    root: PathBuf,
    /// Held shared by every run, and alone by `prune`.
    _in_use: std::fs::File,
    /// The sizes of the entries that this run has written or hashed.
    verified: Mutex<HashMap<Digest, u64>>,
    turns: Mutex<HashMap<Digest, Arc<tokio::sync::Mutex<()>>>>,
    /// What the bundle that is being written has lent, and no download has taken yet.
    rooms: Mutex<HashMap<Blob, Arc<Room>>>,
    hashing: tokio::sync::Semaphore,
    /// Bounds the downloads that hold a file open, largest first.
    open_files: Arc<Gate>,
}

/// An entry that has been opened, and not checked.
struct Located {
    /// The file that stands for it: its own, or its record.
    path: PathBuf,
    content: Box<dyn Content>,
    is_in_bundle: bool,
}

/// `prune` goes by last use. Another user's entry cannot be touched, and is still good.
fn mark_used(file: &std::fs::File) {
    let _ = file.set_modified(SystemTime::now());
}

impl Cache {
    pub fn open(root: &Path) -> Result<Self> {
        for folder in FOLDERS.iter().chain(&[linked::FOLDER]) {
            fs_err::create_dir_all(root.join(folder))?;
        }
        let in_use =
            fs_err::OpenOptions::new().create(true).append(true).open(root.join("in-use"))?.into_file();
        if in_use.try_lock().is_ok() {
            prune::clear_leftovers(root)?;
        }
        in_use.lock_shared()?;
        Ok(Self(Arc::new(Shared {
            root: root.to_owned(),
            _in_use: in_use,
            verified: Mutex::default(),
            turns: Mutex::default(),
            rooms: Mutex::default(),
            open_files: Gate::new(256),
            hashing: tokio::sync::Semaphore::new(rayon::current_num_threads()),
        })))
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.0.root.join("blobs").join(digest.hex())
    }

    /// A folder for temporary files, on the cache's own disk.
    pub fn scratch(&self) -> PathBuf {
        self.0.root.join("scratch")
    }

    /// Where the clone of a repository belongs. The folder may not exist yet.
    pub fn git_folder(&self, location: &str) -> PathBuf {
        self.0.root.join("git").join(Digest::of(location.as_bytes()).hex())
    }

    /// The entry for `digest`, if it is here and intact. A damaged one is removed. It blocks.
    pub fn find(&self, digest: Digest) -> Result<Option<Blob>> {
        if let Some(blob) = self.known(digest) {
            return Ok(Some(blob));
        }
        while let Some(Located { path, content, .. }) = self.locate(digest)? {
            // A bundle that has been cut short is damaged too.
            match Blob::of_reader(content) {
                Ok(blob) if blob.digest == digest => {
                    mark_used(&std::fs::File::open(path)?);
                    self.remember(blob);
                    return Ok(Some(blob));
                }
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error.into()),
                _ => tracing::info!("the cache's copy of {digest} is damaged, and will be fetched again"),
            }
            if std::fs::remove_file(path).is_err() {
                break;
            }
        }
        Ok(None)
    }

    fn locate(&self, digest: Digest) -> Result<Option<Located>> {
        let path = self.path(digest);
        match fs_err::File::open(&path) {
            // Another user's private entry is as good as absent.
            Err(error)
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) =>
            {
                let Some((_, record)) = Linked::find(&self.0.root, digest, Stage::Whole) else {
                    return Ok(None);
                };
                Ok(Some(Located { path: record.path, content: Box::new(record.content), is_in_bundle: true }))
            }
            file => Ok(Some(Located { path, content: Box::new(file?), is_in_bundle: false })),
        }
    }

    /// The entry, once it has been hashed in this run.
    fn locate_checked(&self, blob: Blob) -> Result<Located> {
        let located = if self.find(blob.digest)? == Some(blob) { self.locate(blob.digest)? } else { None };
        located.ok_or_else(|| Error::missing(format!("{} is not in the cache", blob.digest)))
    }

    fn may_hold(&self, digest: Digest) -> bool {
        self.path(digest).exists() || Linked::find(&self.0.root, digest, Stage::Whole).is_some()
    }

    /// [`Self::find`], off the async threads.
    pub async fn holds(&self, digest: Digest) -> Result<Option<Blob>> {
        if self.known(digest).is_some() || !self.may_hold(digest) {
            return Ok(self.known(digest));
        }
        let (_core, cache) = (self.0.hashing.acquire().await, self.clone());
        blocking(move || cache.find(digest)).await
    }

    /// Roughly how much more disk the blob will take, judged without reading it.
    pub fn lacks(&self, blob: Blob) -> u64 {
        let partial = std::fs::metadata(self.0.root.join("partial").join(blob.digest.hex()));
        let begun = partial.map_or(0, |file| std::os::unix::fs::MetadataExt::blocks(&file) * 512);
        if self.may_hold(blob.digest) { 0 } else { blob.size.saturating_sub(begun) }
    }

    pub fn put(&self, bytes: &[u8]) -> Result<Blob> {
        self.put_with_mode(bytes, Mode::USUAL)
    }

    /// For what may hold a secret, which others who share the cache must not read.
    pub fn put_private(&self, bytes: &[u8]) -> Result<Blob> {
        self.put_with_mode(bytes, Mode::PRIVATE)
    }

    fn put_with_mode(&self, bytes: &[u8], mode: Mode) -> Result<Blob> {
        let blob = Blob::of(bytes);
        if self.find(blob.digest)?.is_some() {
            return Ok(blob);
        }
        let mut writer = self.writer_with_mode(mode)?;
        writer.write_all(bytes)?;
        writer.finish()
    }

    /// For content whose digest is known only at its end.
    pub fn writer(&self) -> Result<Writer> {
        self.writer_with_mode(Mode::USUAL)
    }

    fn writer_with_mode(&self, mode: Mode) -> Result<Writer> {
        let file = BufWriter::with_capacity(128 << 10, durable::temporary_in(&self.scratch(), mode)?);
        Ok(Writer { cache: self.clone(), file, hasher: Hasher::default() })
    }

    /// What an earlier run noted under `key`.
    pub fn note<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let file = std::fs::File::open(self.note_path(key)).ok()?;
        mark_used(&file);
        serde_json::from_str(&io::read_to_string(file).ok()?).ok()
    }

    pub fn set_note(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let mut file = durable::temporary_in(&self.scratch(), Mode::USUAL)?;
        file.write_all(&serde_json::to_vec(value).map_err(Error::failed)?)?;
        file.persist(self.note_path(key)).map_err(io::Error::from)?;
        Ok(())
    }

    fn note_path(&self, key: &str) -> PathBuf {
        self.0.root.join("notes").join(Digest::of(key.as_bytes()).hex())
    }

    fn known(&self, digest: Digest) -> Option<Blob> {
        self.0.verified.lock().unwrap().get(&digest).map(|&size| Blob { digest, size })
    }

    fn remember(&self, blob: Blob) {
        self.0.verified.lock().unwrap().insert(blob.digest, blob.size);
    }

    /// Makes tasks that want the same content go one after another, so that the later ones find it here.
    async fn turn(&self, key: Digest) -> tokio::sync::OwnedMutexGuard<()> {
        let turn = self.0.turns.lock().unwrap().entry(key).or_default().clone();
        turn.lock_owned().await
    }
}

/// Unlike other stores, the cache opens only content that it has checked.
impl Store for Cache {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        Ok(self.locate_checked(blob)?.content)
    }

    fn open_verified(&self, blob: Blob) -> Result<Box<dyn Source>> {
        let Located { content, is_in_bundle, .. } = self.locate_checked(blob)?;
        // A bundle is the user's file, which may have changed since the entry was checked.
        if is_in_bundle { Ok(Box::new(Verified::new(content, blob))) } else { Ok(content) }
    }
}

/// Nothing enters the cache unless `finish` is called.
pub struct Writer {
    cache: Cache,
    file: BufWriter<NamedTempFile>,
    hasher: Hasher,
}

impl Writer {
    pub fn finish(self) -> Result<Blob> {
        let (blob, file) =
            (self.hasher.blob(), self.file.into_inner().map_err(io::IntoInnerError::into_error)?);
        file.persist(self.cache.path(blob.digest)).map_err(io::Error::from)?;
        self.cache.remember(blob);
        Ok(blob)
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.hasher.update(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
