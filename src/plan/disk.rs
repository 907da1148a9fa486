//! Finds and reads the input files, and gives each a relative path. No read leaves the folders given.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs::UTF_8;
use tempfile::TempDir;

use super::{
    archive,
    ignore::Ignore,
    walk::{self, Walk},
};
use crate::{
    base::{Error, Result, check_relative},
    families::reading::Listing,
    text::{
        source::{Role, Source, read_bounded, read_file},
        yaml::{MAX_BYTES, decode},
    },
};

#[derive(Default)]
pub(crate) struct Disk {
    roots: Vec<Root>,
    /// Every file that was read.
    pub inputs: Vec<PathBuf>,
    /// The relative paths of the files that were passed over.
    pub ignored: Vec<String>,
    /// The relative paths of the files and folders that the user named.
    pub given: Vec<PathBuf>,
    /// The zips that were given, each with the folder that it is unpacked in.
    pub unpacked: Vec<(PathBuf, Arc<TempDir>)>,
    seen: HashSet<PathBuf>,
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
struct ListedFile {
    /// An index into the roots.
    root: usize,
    path: PathBuf,
    is_from_folder: bool,
}

/// The folder of a bare file name is the empty path, which the system does not take.
fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

fn real(path: &Path) -> Result<PathBuf> {
    fs_err::canonicalize(or_here(path)).map_err(Error::input)
}

/// Most JSON in a folder is something else, such as a dashboard or a lock.
fn is_other_json(source: &Source) -> bool {
    source.path.ends_with(".json") && !UTF_8.decode(&source.bytes).0.contains("\"apiVersion\"")
}

/// A byte that is not UTF-8 is written as `%XX`, so that two such names stay apart.
fn plain(path: &Path) -> Result<String> {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| percent_encoding::percent_encode_byte(*byte)));
    }
    check_relative(&text).map_err(Error::input)?;
    Ok(text)
}

impl Disk {
    /// The variables files, then the documents.
    pub(crate) fn load(
        paths: &[PathBuf],
        variables: &[PathBuf],
        ignore: &Ignore,
    ) -> Result<(Self, Vec<Source>)> {
        let mut disk = Self::default();
        let mut unreadable = HashMap::new();
        let files = disk.list(paths, &mut unreadable)?;
        if disk.has_name_clash(&files) {
            disk.name_from_common_folder();
        }
        let mut sources = Vec::new();
        for path in variables {
            let relative = disk.variables_path(path, &files, &sources)?;
            sources.extend(disk.open(path, &relative, Role::Variables)?);
        }
        for file in files {
            let relative = disk.relative(&file);
            let given = if file.is_from_folder { &disk.roots[file.root].prefix } else { &relative };
            if disk.given.last() != Some(given) {
                disk.given.push(given.clone());
            }
            if ignore.has_file(&relative) {
                disk.ignored.push(relative.to_string_lossy().into_owned());
                continue;
            }
            if let Some(error) = unreadable.remove(&file.path) {
                return Err(error);
            }
            if file.is_from_folder {
                disk.check_inside(&file.path)?;
            }
            let Some(source) = disk.open(&file.path, &relative, Role::Document)? else { continue };
            if !(file.is_from_folder && is_other_json(&source)) {
                sources.push(Source { is_found: file.is_from_folder, ..source });
            }
        }
        if paths.iter().any(|path| path.as_os_str() == "-") {
            let mut path = "stdin.yaml".to_owned();
            while sources.iter().any(|source| source.path == path) {
                path.insert(0, '_');
            }
            let bytes = read_bounded(std::io::stdin())?;
            sources.push(Source::new("<stdin>".to_owned(), path, Role::Document, bytes));
        }
        Ok((disk, sources))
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
            let root = self.roots.len();
            files.extend(found.into_iter().map(|path| ListedFile { root, path, is_from_folder: is_folder }));
            self.roots.push(Root { shown, real, prefix, is_whole: is_folder });
        }
        Ok(files)
    }

    fn unpack(&mut self, zip: &Path) -> Result<PathBuf> {
        let folder = archive::unpack(zip).map_err(|error| error.about(zip.display()))?;
        let path = folder.path().to_owned();
        self.inputs.push(zip.to_owned());
        self.unpacked.push((zip.to_owned(), Arc::new(folder)));
        Ok(path)
    }

    /// What messages call a file. One that was unpacked is named as if its zip were a folder.
    fn name_of(&self, file: &Path) -> String {
        let in_zip = self
            .unpacked
            .iter()
            .find_map(|(zip, folder)| Some(zip.join(file.strip_prefix(folder.path()).ok()?)));
        in_zip.as_deref().unwrap_or(file).display().to_string()
    }

    fn relative(&self, file: &ListedFile) -> PathBuf {
        let root = &self.roots[file.root];
        root.prefix.join(root.inside(&file.path))
    }

    /// Whether two different files would have one relative path.
    fn has_name_clash(&self, files: &[ListedFile]) -> bool {
        let mut relative = HashSet::new();
        let mut on_disk = HashSet::new();
        for file in files {
            let root = &self.roots[file.root];
            relative.insert(self.relative(file));
            on_disk.insert(root.real.join(root.inside(&file.path)));
        }
        relative.len() < on_disk.len()
    }

    /// The relative path of a variables file. One outside the roots gets a folder of its own if its name is taken.
    fn variables_path(&self, path: &Path, files: &[ListedFile], earlier: &[Source]) -> Result<PathBuf> {
        let folder = real(path.parent().unwrap_or(path))?;
        let name = Path::new(path.file_name().unwrap_or_default());
        for root in &self.roots {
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
        let first = self.roots[0].real.clone();
        let common =
            first.ancestors().find(|folder| self.roots.iter().all(|root| root.real.starts_with(folder)));
        for root in &mut self.roots {
            root.prefix = common
                .and_then(|common| root.real.strip_prefix(common).ok())
                .unwrap_or(&root.prefix)
                .to_owned();
        }
    }

    /// The real paths of the folders that were given, and of those others that hold one of `files`.
    pub(super) fn folders_for(&self, files: &[PathBuf]) -> Vec<PathBuf> {
        let is_wanted = |root: &&Root| root.is_whole || files.iter().any(|file| file.starts_with(&root.real));
        let mut folders: Vec<_> = self.roots.iter().filter(is_wanted).map(|root| root.real.clone()).collect();
        folders.sort();
        folders.dedup_by(|later, earlier| later.starts_with(earlier));
        folders
    }

    fn check_inside(&self, file: &Path) -> Result<()> {
        let real = real(file)?;
        if self.roots.iter().any(|root| real.starts_with(&root.real)) {
            return Ok(());
        }
        Err(Error::input(format!("{} is a link that leads out of the folders given", file.display()))
            .hint("give the folder that it leads to as well"))
    }

    /// Nothing if the file has been read under this relative path, or as variables.
    fn open(&mut self, file: &Path, relative: &Path, role: Role) -> Result<Option<Source>> {
        // A pipe, as from a shell's `<(...)`, has no real path.
        let identity = real(file).unwrap_or_else(|_| file.to_owned());
        if !self.seen.insert(identity) {
            return Ok(None);
        }
        self.read(file, relative, role).map(Some)
    }

    fn read(&mut self, file: &Path, relative: &Path, role: Role) -> Result<Source> {
        let bytes = read_file(file)?;
        self.inputs.push(file.to_owned());
        Ok(Source::new(self.name_of(file), plain(relative)?, role, bytes))
    }

    /// The `.env` beside a document, if there is one.
    pub(crate) fn environment(&mut self, document: &Source) -> Result<Option<String>> {
        let own = self.inputs.iter().find(|path| path.to_string_lossy() == document.name);
        let Some(own) = own else { return Ok(None) };
        let file = own.with_file_name(".env");
        if !own.is_file() || !file.is_file() {
            return Ok(None);
        }
        self.check_inside(&file)?;
        let bytes = read_file(&file)?;
        let text = decode(&bytes).map_err(|error| Error::from(error).about(file.display()))?.to_owned();
        self.inputs.push(file);
        Ok(Some(text))
    }

    /// The places on disk at which a relative path that the input `by` names may be.
    fn candidates(&self, path: &str, by: &Source) -> Vec<PathBuf> {
        let owns = |root: &&Root| {
            let file =
                root.shown.join(Path::new(&by.path).strip_prefix(&root.prefix).unwrap_or(Path::new("")));
            Path::new(&self.name_of(&file)) == Path::new(&by.name)
        };
        let roots = self
            .roots
            .iter()
            .filter(owns)
            .chain(self.roots.iter().filter(|root| root.prefix != Path::new("")));
        let places =
            roots.filter_map(|root| Some(root.shown.join(Path::new(path).strip_prefix(&root.prefix).ok()?)));
        places.collect()
    }

    /// Reads a file that the input `by` names, if it exists. An attachment that is too large to hold can only be served.
    pub(crate) fn follow(&mut self, path: &str, by: &Source, role: Role) -> Result<Option<Source>> {
        let Some(file) = self.candidates(path, by).into_iter().find(|file| file.is_file()) else {
            return Ok(None);
        };
        if role == Role::Attachment && fs_err::metadata(&file)?.len() > MAX_BYTES as u64 {
            self.check_inside(&file)?;
            return Ok(Some(Source::new(self.name_of(&file), path.to_owned(), Role::Served, Vec::new())));
        }
        self.open_included(&file, path, role).map(Some)
    }

    /// Reads the files under a folder that the input `by` names, but for those that are `loaded`. With
    /// [`Role::Document`] those are its documents, and `path` may be a single file.
    pub(crate) fn follow_folder(
        &mut self,
        path: &str,
        by: &Source,
        role: Role,
        loaded: &HashSet<&str>,
        ignore: &Ignore,
    ) -> Result<Vec<Source>> {
        let Some(place) = self.locate(path, by, ignore)? else { return Ok(Vec::new()) };
        if place.is_file() {
            if role != Role::Document {
                return Err(Error::input(format!("{path} is a file, and a folder is expected")));
            }
            return Ok(vec![self.open_included(&place, path, role)?]);
        }
        let mut sources = Vec::new();
        for (relative, file) in self.files_under(
            path,
            &place,
            if role == Role::Document { walk::documents } else { walk::packaged },
            ignore,
        )? {
            if loaded.contains(relative.as_str()) {
                continue;
            }
            if role == Role::Document {
                let found = self.open(&file, Path::new(&relative), role)?.filter(|it| !is_other_json(it));
                sources.extend(found.map(|source| Source { is_found: true, ..source }));
            } else {
                sources.push(self.open_included(&file, &relative, role)?);
            }
        }
        Ok(sources)
    }

    /// The file or the files under the folder that the input `by` names, but for `by` itself. None is read.
    pub(crate) fn list_files(&mut self, path: &str, by: &Source, ignore: &Ignore) -> Result<Listing> {
        let mut files = match self.locate(path, by, ignore)? {
            None => Vec::new(),
            Some(place) if place.is_file() => vec![(path.to_owned(), place)],
            Some(place) => self.files_under(path, &place, walk::all, ignore)?,
        };
        files.retain(|(relative, _)| *relative != by.path || relative == path);
        self.inputs.extend(files.iter().map(|(_, file)| file.clone()));
        Ok(files.into_iter().map(|(relative, file)| (relative, Some(file))).collect())
    }

    /// Where a file or a folder that `by` names is, unless it is ignored.
    fn locate(&mut self, path: &str, by: &Source, ignore: &Ignore) -> Result<Option<PathBuf>> {
        if ignore.has_file(Path::new(path)) {
            self.pass_over(path);
            return Ok(None);
        }
        let Some(place) = self.candidates(path, by).into_iter().find(|it| or_here(it).exists()) else {
            return Err(Error::input(format!("{path} is missing")).hint("put it there, or correct the path"));
        };
        self.check_inside(&place).map(|()| Some(place))
    }

    /// The relative path and the place of each file that `walk` finds in a folder, but for the ignored ones.
    fn files_under(
        &mut self,
        path: &str,
        folder: &Path,
        walk: Walk,
        ignore: &Ignore,
    ) -> Result<Vec<(String, PathBuf)>> {
        let mut unreadable = HashMap::new();
        let found = walk(or_here(folder), &mut unreadable);
        if found.is_empty() {
            return Err(
                Error::input(format!("the folder {path} holds nothing to take")).hint("correct the path")
            );
        }
        let mut files = Vec::new();
        for file in found {
            let inside = file.strip_prefix(or_here(folder)).unwrap_or(&file);
            let relative = Path::new(path).join(inside);
            if ignore.has_file(&relative) {
                self.pass_over(&relative.to_string_lossy());
                continue;
            }
            if let Some(error) = unreadable.remove(&file) {
                return Err(error);
            }
            self.check_inside(&file)?;
            files.push((plain(&relative)?, folder.join(inside)));
        }
        Ok(files)
    }

    fn pass_over(&mut self, path: &str) {
        if !self.ignored.iter().any(|known| Path::new(known).starts_with(path)) {
            self.ignored.push(path.to_owned());
        }
    }

    fn open_included(&mut self, file: &Path, path: &str, role: Role) -> Result<Source> {
        self.check_inside(file)?;
        if fs_err::metadata(file)?.len() > MAX_BYTES as u64 {
            let message = format!(
                "{path} is over the limit of {} MiB for a file that travels with a document",
                MAX_BYTES >> 20
            );
            return Err(Error::input(message).hint("put it on a web server, and name its URL"));
        }
        self.seen.insert(real(file)?);
        self.read(file, Path::new(path), role)
    }
}

impl Root {
    fn inside<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.shown).unwrap_or(file)
    }
}
