//! The files that a chart in a commit needs: its own folder, what its links lead to, and its `file://` dependencies.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use git2::{Oid, Repository};
use granit_parser::{Event, Parser};
use tar::{EntryType, Header};

use super::outside::Outside;
use crate::{
    base::{Error, Result},
    kinds::git::{config::Config, lfs, submodule::Submodule},
};

const FOLDER: i32 = 0o040_000;
const EXECUTABLE: i32 = 0o100_755;
const LINK: i32 = 0o120_000;
const SUBMODULE: i32 = 0o160_000;
const MOST_LINKS: usize = 40;
/// A few trees that name one another many times over can stand for billions of paths.
const MOST_PATHS: usize = 1_000_000;

pub(crate) struct Chart<'a> {
    repository: &'a Repository,
    root: Oid,
    /// The mode and id of each path.
    entries: BTreeMap<PathBuf, (i32, Oid)>,
    /// The submodules and LFS files among them.
    pub outside: Outside,
    commit: String,
    modules: Config,
    /// Dependencies that the commit does not hold.
    pub unmet: BTreeSet<String>,
    /// Links that lead out of the repository, or round in a circle.
    escapes: BTreeSet<PathBuf>,
}

enum Destination {
    At(PathBuf),
    Absent,
    Outside,
}

impl<'a> Chart<'a> {
    pub(crate) fn gather(repository: &'a Repository, commit: &str, subpath: &str) -> Result<Self> {
        let mut chart = Self {
            repository,
            root: repository.find_commit(commit.parse()?)?.tree_id(),
            entries: BTreeMap::new(),
            outside: Outside::default(),
            commit: commit.to_owned(),
            modules: Config::default(),
            unmet: BTreeSet::new(),
            escapes: BTreeSet::new(),
        };
        chart.modules = chart.settings(".gitmodules")?;
        chart.outside.lfs_servers.insert(lfs::named_server(&chart.settings(".lfsconfig")?));
        let mut queue = match chart.follow(Path::new(subpath.trim_start_matches('/')))? {
            Destination::At(path) => vec![path],
            Destination::Absent => {
                return Err(Error::missing(format!(
                    "the subpath {subpath} does not exist at commit {commit}"
                )));
            }
            Destination::Outside => {
                return Err(Error::failed(format!("the subpath {subpath} leads out of the repository")));
            }
        };
        let mut visited = BTreeSet::new();
        while let Some(path) = queue.pop() {
            if visited.insert(path.clone()) {
                chart.visit(&path, &mut queue)?;
            }
            if chart.entries.len() > MOST_PATHS {
                return Err(Error::failed(format!(
                    "the subpath {subpath} is over the limit of a million files"
                )));
            }
        }
        Ok(chart)
    }

    /// Writes a `.tgz` in which nothing varies but the content: no times, no owners, one order.
    pub(crate) fn write(&self, out: impl Write) -> Result<()> {
        if let Some(link) = self.escapes.first() {
            return Err(Error::failed(format!("the link {} leads out of the repository", link.display())));
        }
        let mut tar = tar::Builder::new(GzEncoder::new(out, Compression::default()));
        for (path, &(mode, id)) in &self.entries {
            let mut header = Header::new_gnu();
            header.set_mode(if matches!(mode, FOLDER | SUBMODULE | EXECUTABLE) { 0o755 } else { 0o644 });
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(0);
            if let FOLDER | SUBMODULE = mode {
                header.set_entry_type(EntryType::Directory);
                tar.append_data(&mut header, path, io::empty())?;
                continue;
            }
            let blob = self.repository.find_blob(id)?;
            if mode == LINK {
                header.set_entry_type(EntryType::Symlink);
                tar.append_link(&mut header, path, as_path(blob.content()))?;
            } else {
                header.set_entry_type(EntryType::Regular);
                header.set_size(blob.size() as u64);
                tar.append_data(&mut header, path, blob.content())?;
            }
        }
        tar.into_inner()?.finish()?;
        Ok(())
    }

    fn settings(&self, name: &str) -> Result<Config> {
        let id = self.repository.find_tree(self.root)?.get_name(name).map(|entry| entry.id());
        let blob = id.and_then(|id| self.repository.find_blob(id).ok());
        Ok(blob.map(|blob| Config::parse(blob.content())).unwrap_or_default())
    }

    fn entry(&self, path: &Path) -> (i32, Oid) {
        self.entries.get(path).copied().unwrap_or((FOLDER, self.root))
    }

    /// Adds to `queue` whatever the entry at `path` needs.
    fn visit(&mut self, path: &Path, queue: &mut Vec<PathBuf>) -> Result<()> {
        let repository = self.repository;
        match self.entry(path) {
            (FOLDER, id) => {
                for entry in &repository.find_tree(id)? {
                    queue.push(self.add(path, &entry)?);
                }
                for name in ["Chart.yaml", "requirements.yaml"] {
                    self.dependencies(path, name, queue)?;
                }
            }
            (SUBMODULE, id) => {
                let submodule =
                    Submodule::at(&path.to_string_lossy(), id.to_string().parse()?, &self.modules);
                self.outside.submodules.entry(self.commit.clone()).or_default().push(submodule);
            }
            (LINK, _) => match self.follow(path)? {
                Destination::At(target) => queue.push(target),
                Destination::Absent => {}
                Destination::Outside => drop(self.escapes.insert(path.to_owned())),
            },
            (_, id) => {
                let short = (repository.odb()?.read_header(id)?.0 as u64) < lfs::POINTER_LIMIT;
                if short && let Some(blob) = lfs::pointed_at(repository.find_blob(id)?.content()) {
                    self.outside.lfs.entry(path.to_string_lossy().into_owned()).or_default().insert(blob);
                }
            }
        }
        Ok(())
    }

    fn dependencies(&mut self, folder: &Path, name: &str, queue: &mut Vec<PathBuf>) -> Result<()> {
        let file = folder.join(name);
        if !self.entries.contains_key(&file) {
            return Ok(());
        }
        let Destination::At(found) = self.follow(&file)? else { return Ok(()) };
        let (mode, id) = self.entry(&found);
        if matches!(mode, FOLDER | SUBMODULE) {
            return Ok(());
        }
        for dependency in
            local_dependencies(&String::from_utf8_lossy(self.repository.find_blob(id)?.content()))
        {
            match self.follow(&folder.join(&dependency))? {
                Destination::At(path) => queue.push(path),
                _ => drop(self.unmet.insert(format!("file://{dependency} in {}", file.display()))),
            }
        }
        Ok(())
    }

    /// Resolves a path as a file system would, and adds the folders and links on the way.
    fn follow(&mut self, path: &Path) -> Result<Destination> {
        let (mut at, mut rest) = (PathBuf::new(), path.to_owned());
        // Steps taken below something that does not exist, which may still climb out.
        let (mut links, mut lost, mut absent) = (0, 0, false);
        loop {
            let mut components = rest.components();
            let Some(step) = components.next() else {
                return Ok(if absent { Destination::Absent } else { Destination::At(at) });
            };
            let mut next = components.as_path().to_owned();
            match (step, self.entry(&at)) {
                (Component::CurDir, _) => {}
                (Component::ParentDir, _) if lost > 0 => lost -= 1,
                (Component::ParentDir, _) if at.pop() => {}
                (Component::Normal(_), (SUBMODULE, _))
                    if !next.components().any(|c| c == Component::ParentDir) => {}
                (Component::Normal(name), (mode, id)) => {
                    let tree =
                        (mode == FOLDER && lost == 0).then(|| self.repository.find_tree(id)).transpose()?;
                    match tree.as_ref().and_then(|tree| tree.get_name_bytes(name.as_bytes())) {
                        None => (lost, absent) = (lost + 1, true),
                        Some(entry) if entry.filemode() != LINK => at = self.add(&at, &entry)?,
                        Some(_) if links == MOST_LINKS => return Ok(Destination::Outside),
                        Some(link) => {
                            self.add(&at, &link)?;
                            links += 1;
                            next = as_path(self.repository.find_blob(link.id())?.content()).join(next);
                        }
                    }
                }
                _ => return Ok(Destination::Outside),
            }
            rest = next;
        }
    }

    /// Refuses the trees that git itself would not check out, since an archive of them could write anywhere.
    fn add(&mut self, folder: &Path, entry: &git2::TreeEntry) -> Result<PathBuf> {
        let (name, found) = (entry.name_bytes(), (entry.filemode(), entry.id()));
        let path = folder.join(as_path(name));
        let unsafe_name =
            matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.eq_ignore_ascii_case(b".git");
        if unsafe_name || *self.entries.entry(path.clone()).or_insert(found) != found {
            return Err(Error::failed(format!("the commit holds the unsafe or repeated path {path:?}")));
        }
        Ok(path)
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The paths in `repository: file://...`, as far as the YAML is valid.
fn local_dependencies(yaml: &str) -> Vec<String> {
    let (mut paths, mut after_key) = (Vec::new(), false);
    for (event, _) in Parser::new_from_str(yaml.trim_start_matches('\u{feff}')).map_while(Result::ok) {
        if let Event::Scalar { value: text, .. } = event {
            paths.extend(text.strip_prefix("file://").filter(|_| after_key).map(str::to_owned));
            after_key = text == "repository";
        }
    }
    paths
}
