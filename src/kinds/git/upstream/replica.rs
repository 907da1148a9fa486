//! The cache's copy of one repository: whole packs, each of which arrived with all the history behind it.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};

use git2::{Oid, Repository, RepositoryInitOptions};

use crate::{
    base::Result,
    kinds::{
        git::{
            pack::{self, Index, Objects, Pack},
            transport::Remote,
        },
        listings::{Listing, Refs},
    },
};

/// How many earlier tips are offered to a server, so that it sends only what is new.
const TIPS_KEPT: usize = 64;

/// While it exists, no other task or run uses the copy.
pub(crate) struct Replica {
    pub repository: Repository,
    listing: Listing,
    _lock: File,
}

impl Replica {
    /// Waits for its turn. A copy that cannot be opened is started afresh.
    pub(crate) fn open(folder: &Path, listing: Listing) -> Result<Self> {
        fs_err::create_dir_all(folder)?;
        let lock =
            fs_err::OpenOptions::new().create(true).append(true).open(folder.join("lock"))?.into_file();
        lock.lock()?;
        // `prune` goes by last use.
        let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
        let path = folder.join("repository");
        let opened = Repository::open_bare(&path).ok().filter(|_| path.join("objects/pack").is_dir());
        Ok(Self { repository: opened.map_or_else(|| create(&path), Ok)?, listing, _lock: lock })
    }

    /// Upstream's refs, as they were when this run first asked.
    pub(crate) fn refs(&self, remote: &mut Remote) -> Result<&Refs> {
        match self.listing.get() {
            Some(refs) => Ok(refs),
            None => remote.refs().map(|refs| self.listing.get_or_init(|| refs)),
        }
    }

    pub(crate) fn empty(&mut self) -> Result<()> {
        self.repository = create(self.repository.path())?;
        Ok(())
    }

    /// Clears away what a killed run left, and empties a copy that is damaged. True if it was.
    pub(crate) fn heal(&mut self) -> Result<bool> {
        let indexes = self.indexes()?;
        let files: BTreeSet<_> =
            indexes.iter().flat_map(|index| [index.clone(), index.with_extension("pack")]).collect();
        let strays: Vec<_> = self.pack_folder()?.into_iter().filter(|path| !files.contains(path)).collect();
        // A pack with no index may be one that later packs build on.
        let damaged =
            !files.iter().all(|path| pack::is_intact(path)) || strays.iter().any(|path| is(path, "pack"));
        if damaged {
            tracing::info!("the cache's copy of a git repository is damaged, and will be fetched again");
            self.empty()?;
        } else {
            strays.iter().try_for_each(fs_err::remove_file)?;
        }
        Ok(damaged)
    }

    /// The commit that `id` names, itself or through a tag, if it is here.
    pub(crate) fn commit(&self, id: Oid) -> Option<Oid> {
        Some(self.repository.find_object(id, None).ok()?.peel_to_commit().ok()?.id())
    }

    /// Makes refs of the latest tips, which is where libgit2 looks for what to offer. They are written as one
    /// file, so that a killed run leaves no lock behind.
    pub(crate) fn remember(&self, tips: impl Iterator<Item = Oid>) -> Result<()> {
        let path = self.repository.path().join("packed-refs");
        let earlier = std::fs::read_to_string(&path).unwrap_or_default();
        let all = tips.chain(earlier.lines().filter_map(|line| line.get(..40)?.parse().ok()));
        let mut seen = BTreeSet::new();
        let kept = all.filter_map(|id| self.commit(id)).filter(|&id| seen.insert(id)).take(TIPS_KEPT);
        let text: String =
            kept.enumerate().map(|(number, id)| format!("{id} refs/heads/{number:02}\n")).collect();
        if text.is_empty() || text != earlier {
            let mut file = tempfile::NamedTempFile::new_in(self.repository.path().join("objects/pack"))?;
            file.write_all(text.as_bytes())?;
            file.persist(path).map_err(std::io::Error::from)?;
        }
        Ok(())
    }

    /// Opens its objects, as often as there are threads to read them.
    pub(crate) fn objects(&self) -> Result<impl Fn() -> Objects<'static> + Sync + use<>> {
        let indexes = self.indexes()?;
        Ok(move || Objects::new(indexes.clone().into_iter().map(open_pack)))
    }

    /// One for each pack, the largest first.
    pub(crate) fn indexes(&self) -> Result<Vec<PathBuf>> {
        let mut indexes = self.pack_folder()?;
        indexes.retain(|path| is(path, "idx"));
        indexes.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().map_or(0, |found| found.len())));
        Ok(indexes)
    }

    fn pack_folder(&self) -> Result<Vec<PathBuf>> {
        fs_err::read_dir(self.repository.path().join("objects/pack"))?
            .map(|entry| Ok(entry?.path()))
            .collect()
    }
}

fn open_pack(index: PathBuf) -> Result<Pack> {
    let content = fs_err::File::open(index.with_extension("pack"))?;
    Ok(Pack::new(Index::parse(fs_err::read(index)?)?, Box::new(content)))
}

fn is(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

fn create(path: &Path) -> Result<Repository> {
    if path.exists() {
        // With HEAD gone first, a half-deleted copy is no repository.
        let _ = std::fs::remove_file(path.join("HEAD"));
        fs_err::remove_dir_all(path)?;
    }
    Ok(Repository::init_opts(path, RepositoryInitOptions::new().bare(true).external_template(false))?)
}
