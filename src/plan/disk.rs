//! Reads the input files, and the files and folders that they name.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use encoding_rs::UTF_8;

use super::{
    ignore::Ignore,
    roots::{Roots, or_here, real},
    walk::{self, Walk},
};
use crate::{
    base::{Error, Result, check_relative, is_hidden},
    families::reading::{Listing, Reach},
    text::{
        source::{Role, Source, read_bounded, read_file},
        yaml::{MAX_BYTES, decode},
    },
};

#[derive(Default)]
pub(super) struct Disk {
    pub roots: Roots,
    /// Every file that was read.
    pub inputs: Vec<PathBuf>,
    /// The relative paths of the files that were passed over.
    pub ignored: Vec<String>,
    /// The relative paths of the files and folders that the user named.
    pub given: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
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
    pub(super) fn load(
        paths: &[PathBuf],
        variables: &[PathBuf],
        ignore: &Ignore,
    ) -> Result<(Self, Vec<Source>)> {
        let mut unreadable = HashMap::new();
        let (roots, files) = Roots::of(paths, &mut unreadable)?;
        let inputs = roots.unpacked.iter().map(|(zip, _)| zip.clone()).collect();
        let mut disk = Self { roots, inputs, ..Self::default() };
        let mut sources = Vec::new();
        for path in variables {
            let relative = disk.roots.variables_path(path, &files, &sources)?;
            sources.extend(disk.open(path, &relative, Role::Variables)?);
        }
        for file in files {
            let relative = disk.roots.relative(&file);
            let given = disk.roots.given_as(&file);
            if disk.given.last() != Some(&given) {
                disk.given.push(given);
            }
            if ignore.has_file(&relative) {
                disk.ignored.push(relative.to_string_lossy().into_owned());
                continue;
            }
            if let Some(error) = unreadable.remove(&file.path) {
                return Err(error);
            }
            if file.is_from_folder {
                disk.roots.check_inside(&file.path)?;
                sources.extend(disk.open_found(&file.path, &relative)?);
            } else {
                sources.extend(disk.open(&file.path, &relative, Role::Document)?);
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

    /// Nothing if the file has been read under this relative path, or as variables.
    fn open(&mut self, file: &Path, relative: &Path, role: Role) -> Result<Option<Source>> {
        // A pipe, as from a shell's `<(...)`, has no real path.
        let identity = real(file).unwrap_or_else(|_| file.to_owned());
        if !self.seen.insert(identity) {
            return Ok(None);
        }
        self.read(file, relative, role).map(Some)
    }

    /// The same for a document that only lies in a folder.
    fn open_found(&mut self, file: &Path, relative: &Path) -> Result<Option<Source>> {
        let source = self.open(file, relative, Role::Document)?.filter(|source| !is_other_json(source));
        Ok(source.map(|source| Source { is_found: true, ..source }))
    }

    fn read(&mut self, file: &Path, relative: &Path, role: Role) -> Result<Source> {
        let bytes = read_file(file)?;
        self.inputs.push(file.to_owned());
        Ok(Source::new(self.roots.name_of(file), plain(relative)?, role, bytes))
    }

    /// The `.env` beside a document, if there is one.
    pub(super) fn environment(&mut self, document: &Source) -> Result<Option<String>> {
        let own = self.inputs.iter().find(|path| path.to_string_lossy() == document.name);
        let Some(own) = own else { return Ok(None) };
        let file = own.with_file_name(".env");
        if !own.is_file() || !file.is_file() {
            return Ok(None);
        }
        self.roots.check_inside(&file)?;
        let bytes = read_file(&file)?;
        let text = decode(&bytes).map_err(|error| Error::from(error).about(file.display()))?.to_owned();
        self.inputs.push(file);
        Ok(Some(text))
    }

    /// Reads a file that the input `by` names, if it exists. An attachment that is too large to hold can only be served.
    pub(super) fn follow(&mut self, path: &str, by: &Source, role: Role) -> Result<Option<Source>> {
        let Some(file) = self.roots.candidates(path, by).into_iter().find(|file| file.is_file()) else {
            return Ok(None);
        };
        if role == Role::Attachment && fs_err::metadata(&file)?.len() > MAX_BYTES as u64 {
            self.roots.check_inside(&file)?;
            return Ok(Some(Source::new(
                self.roots.name_of(&file),
                path.to_owned(),
                Role::Served,
                Vec::new(),
            )));
        }
        self.open_included(&file, path, role).map(Some)
    }

    /// Reads the files under a folder that the input `by` names, but for those that are `loaded`. With
    /// [`Role::Document`] those are its documents, and `path` may be a single file.
    pub(super) fn follow_folder(
        &mut self,
        path: &str,
        by: &Source,
        role: Role,
        loaded: &HashSet<String>,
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
                sources.extend(self.open_found(&file, Path::new(&relative))?);
            } else {
                sources.push(self.open_included(&file, &relative, role)?);
            }
        }
        Ok(sources)
    }

    /// Reads the hidden manifests that a deployer applies from the folder at `path`, in which `neighbour` lies.
    pub(super) fn follow_hidden(
        &mut self,
        path: &str,
        reach: Reach,
        neighbour: &Source,
        ignore: &Ignore,
    ) -> Result<Vec<Source>> {
        let mut places = self.roots.candidates(path, neighbour).into_iter();
        let Some(place) = places.find(|place| or_here(place).is_dir()) else { return Ok(Vec::new()) };
        let mut sources = Vec::new();
        for file in walk::hidden_manifests(or_here(&place), is_hidden(path), reach) {
            let inside = file.strip_prefix(or_here(&place)).unwrap_or(&file);
            let relative = Path::new(path).join(inside);
            if ignore.has_file(&relative) {
                self.pass_over(&relative.to_string_lossy());
            } else {
                self.roots.check_inside(&file)?;
                sources.extend(self.open_found(&place.join(inside), &relative)?);
            }
        }
        Ok(sources)
    }

    /// The file or the files under the folder that the input `by` names, but for `by` itself. None is read.
    pub(super) fn list_files(&mut self, path: &str, by: &Source, ignore: &Ignore) -> Result<Listing> {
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
        let Some(place) = self.roots.candidates(path, by).into_iter().find(|it| or_here(it).exists()) else {
            return Err(Error::input(format!("{path} is missing")).hint("put it there, or correct the path"));
        };
        self.roots.check_inside(&place).map(|()| Some(place))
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
            self.roots.check_inside(&file)?;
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
        self.roots.check_inside(file)?;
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
