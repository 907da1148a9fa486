//! The folders that the user gave. They give each input its relative path, and no read may leave them.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::TempDir;

use super::{archive, walk};
use crate::{
    base::{Error, Result},
    text::source::Source,
};

#[derive(Default)]
pub(super) struct Roots {
    all: Vec<Root>,
    /// The zips that were given, each with the folder that it is unpacked in.
    pub unpacked: Vec<(PathBuf, Arc<TempDir>)>,
}

/// A folder that was given, or the folder of a file that was.
struct Root {
    shown: PathBuf,
    real: PathBuf,
    /// What the relative paths of its files start with.
    prefix: PathBuf,
    /// False if only a file in it was given.
    is_whole: bool,
}

/// A file that was given, or that was found in a folder that was.
pub(super) struct ListedFile {
    /// An index into the roots.
    root: usize,
    pub path: PathBuf,
    pub is_from_folder: bool,
}

/// The folder of a bare file name is the empty path, which the system does not take.
pub(super) fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

pub(super) fn real(path: &Path) -> Result<PathBuf> {
    fs_err::canonicalize(or_here(path)).map_err(Error::input)
}

impl Roots {
    /// Also gives the files that the paths stand for. `unreadable` gains why some of those cannot be reached.
    pub(super) fn of(
        paths: &[PathBuf],
        unreadable: &mut HashMap<PathBuf, Error>,
    ) -> Result<(Self, Vec<ListedFile>)> {
        let mut roots = Self::default();
        let files = roots.list(paths, unreadable)?;
        if roots.has_name_clash(&files) {
            roots.name_from_common_folder();
        }
        Ok((roots, files))
    }

    /// The relative path of what the user named: the file, or the folder in which it was found.
    pub(super) fn given_as(&self, file: &ListedFile) -> PathBuf {
        if file.is_from_folder { self.all[file.root].prefix.clone() } else { self.relative(file) }
    }

    /// Makes a root of each path, and gives the files that the paths stand for.
    fn list(
        &mut self,
        paths: &[PathBuf],
        unreadable: &mut HashMap<PathBuf, Error>,
    ) -> Result<Vec<ListedFile>> {
        let mut files = Vec::new();
        for path in paths.iter().filter(|path| path.as_os_str() != "-") {
            let is_zip = path.is_file() && archive::is_archive(path);
            let is_folder = is_zip || fs_err::metadata(path).map_err(Error::input)?.is_dir();
            let shown = match (is_zip, is_folder) {
                (true, _) => self.unpack(path)?,
                (_, true) => path.clone(),
                _ => path.parent().unwrap_or(path).to_owned(),
            };
            let real = real(&shown)?;
            let prefix = match if is_zip { path.file_stem() } else { real.file_name() } {
                Some(name) if is_folder && paths.len() > 1 => name.into(),
                _ => PathBuf::new(),
            };
            let found = if is_folder { walk::documents(&shown, unreadable) } else { vec![path.clone()] };
            let root = self.all.len();
            files.extend(found.into_iter().map(|path| ListedFile { root, path, is_from_folder: is_folder }));
            self.all.push(Root { shown, real, prefix, is_whole: is_folder });
        }
        Ok(files)
    }

    fn unpack(&mut self, zip: &Path) -> Result<PathBuf> {
        let folder = archive::unpack(zip).map_err(|error| error.about(zip.display()))?;
        let path = folder.path().to_owned();
        self.unpacked.push((zip.to_owned(), Arc::new(folder)));
        Ok(path)
    }

    /// What messages call a file. One that was unpacked is named as if its zip were a folder.
    pub(super) fn name_of(&self, file: &Path) -> String {
        let in_zip = self
            .unpacked
            .iter()
            .find_map(|(zip, folder)| Some(zip.join(file.strip_prefix(folder.path()).ok()?)));
        in_zip.as_deref().unwrap_or(file).display().to_string()
    }

    pub(super) fn relative(&self, file: &ListedFile) -> PathBuf {
        let root = &self.all[file.root];
        root.prefix.join(root.inside(&file.path))
    }

    /// Whether two different files would have one relative path.
    fn has_name_clash(&self, files: &[ListedFile]) -> bool {
        let mut relative = HashSet::new();
        let mut on_disk = HashSet::new();
        for file in files {
            let root = &self.all[file.root];
            relative.insert(self.relative(file));
            on_disk.insert(root.real.join(root.inside(&file.path)));
        }
        relative.len() < on_disk.len()
    }

    /// The relative path of a variables file. One outside the roots gets a folder of its own if its name is taken.
    pub(super) fn variables_path(
        &self,
        path: &Path,
        files: &[ListedFile],
        earlier: &[Source],
    ) -> Result<PathBuf> {
        let folder = real(path.parent().unwrap_or(path))?;
        let name = Path::new(path.file_name().unwrap_or_default());
        for root in &self.all {
            if let Ok(inside) = folder.strip_prefix(&root.real) {
                return Ok(root.prefix.join(inside).join(name));
            }
        }
        let is_taken = files.iter().any(|file| self.relative(file) == name)
            || earlier.iter().any(|source| Path::new(&source.path) == name);
        Ok(if is_taken {
            Path::new(&format!("vars-{}", earlier.len() + 1)).join(name)
        } else {
            name.to_owned()
        })
    }

    /// Two inputs have one name, so each keeps its folders as well.
    fn name_from_common_folder(&mut self) {
        let first = self.all[0].real.clone();
        let common =
            first.ancestors().find(|folder| self.all.iter().all(|root| root.real.starts_with(folder)));
        for root in &mut self.all {
            root.prefix = common
                .and_then(|common| root.real.strip_prefix(common).ok())
                .unwrap_or(&root.prefix)
                .to_owned();
        }
    }

    /// The real paths of the folders that were given, and of those others that hold one of `files`.
    pub(super) fn folders_for(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        let is_wanted = |root: &&Root| root.is_whole || files.iter().any(|file| file.starts_with(&root.real));
        let mut folders: Vec<_> = self.all.iter().filter(is_wanted).map(|root| root.real.clone()).collect();
        folders.sort();
        folders.dedup_by(|later, earlier| later.starts_with(earlier));
        folders
    }

    pub(super) fn check_inside(&self, file: &Path) -> Result<()> {
        let real = real(file)?;
        if self.all.iter().any(|root| real.starts_with(&root.real)) {
            return Ok(());
        }
        Err(Error::input(format!("{} is a link that leads out of the folders given", file.display()))
            .hint("give the folder that it leads to as well"))
    }

    /// The places on disk at which a relative path that the input `by` names may be.
    pub(super) fn candidates(&self, path: &str, by: &Source) -> Vec<PathBuf> {
        let owns = |root: &&Root| {
            let file =
                root.shown.join(Path::new(&by.path).strip_prefix(&root.prefix).unwrap_or(Path::new("")));
            Path::new(&self.name_of(&file)) == Path::new(&by.name)
        };
        let roots =
            self.all.iter().filter(owns).chain(self.all.iter().filter(|root| root.prefix != Path::new("")));
        let places =
            roots.filter_map(|root| Some(root.shown.join(Path::new(path).strip_prefix(&root.prefix).ok()?)));
        places.collect()
    }
}

impl Root {
    fn inside<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.shown).unwrap_or(file)
    }
}
