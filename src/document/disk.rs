//! Finds and reads the input files, and gives each a relative path. No read leaves the folders given.

use std::{
    collections::{HashMap, HashSet},
    io::Read,
    path::{Path, PathBuf},
};

use super::{
    ignore::Ignore,
    source::{Role, Source},
    yaml::{MAX_BYTES, decode},
};
use crate::{
    error::{Error, Result},
    layout::{OUTPUT_LIST, check_relative},
};

pub const CSAR_META: &str = "TOSCA-Metadata/TOSCA.meta";

#[derive(Default)]
pub struct Disk {
    roots: Vec<Root>,
    /// Every file that was read.
    pub inputs: Vec<PathBuf>,
    /// The relative paths of the files that were passed over.
    pub ignored: Vec<String>,
    seen: HashSet<PathBuf>,
}

/// A folder that was given, or the folder of a file that was.
struct Root {
    shown: PathBuf,
    real: PathBuf,
    /// What the relative paths of its files start with.
    prefix: PathBuf,
}

fn real(path: &Path) -> Result<PathBuf> {
    fs_err::canonicalize(if path.as_os_str().is_empty() { Path::new(".") } else { path })
        .map_err(Error::input)
}

/// One byte more than the limit shows that a file is over it.
fn read(from: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::input)?;
    Ok(bytes)
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    read(fs_err::File::open(path).map_err(Error::input)?)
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

fn is_document(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let name =
        [".j2", ".jinja", ".jinja2"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    [".yaml", ".yml", ".json"].iter().any(|suffix| name.ends_with(suffix))
        || name.ends_with(".txt") && name.contains("images")
}

impl Disk {
    /// The variables files, then the documents.
    pub fn load(paths: &[PathBuf], variables: &[PathBuf], ignore: &Ignore) -> Result<(Self, Vec<Source>)> {
        let (mut disk, mut files, mut sources) = (Self::default(), Vec::new(), Vec::new());
        let mut unreadable = HashMap::new();
        for path in paths.iter().filter(|path| path.as_os_str() != "-") {
            fs_err::metadata(path).map_err(Error::input)?;
            let shown = if path.is_dir() { path } else { path.parent().unwrap_or(path) }.to_owned();
            let real = real(&shown)?;
            let prefix =
                real.file_name().filter(|_| path.is_dir() && paths.len() > 1).unwrap_or_default().into();
            let found = if path.is_dir() { walk(path, &mut unreadable) } else { vec![path.clone()] };
            files.extend(found.into_iter().map(|file| (disk.roots.len(), file, path.is_dir())));
            disk.roots.push(Root { shown, real, prefix });
        }
        let distinct = |paths: HashSet<PathBuf>| paths.len();
        let on_disk =
            files.iter().map(|(root, file, _)| disk.roots[*root].real.join(disk.roots[*root].inside(file)));
        if distinct(files.iter().map(|(root, file, _)| disk.roots[*root].relative(file)).collect())
            < distinct(on_disk.collect())
        {
            disk.name_from_common_folder();
        }
        for path in variables {
            let folder = real(path.parent().unwrap_or(path))?;
            let name = path.file_name().unwrap_or_default();
            let root = disk
                .roots
                .iter()
                .find_map(|root| Some(root.prefix.join(folder.strip_prefix(&root.real).ok()?)));
            let mut relative = root.as_ref().map_or_else(|| name.into(), |folder| folder.join(name));
            let clashes = files.iter().any(|(root, file, _)| disk.roots[*root].relative(file) == relative);
            if root.is_none()
                && (clashes || sources.iter().any(|it: &Source| Path::new(&it.path) == relative))
            {
                relative = Path::new(&format!("vars-{}", sources.len() + 1)).join(name);
            }
            sources.extend(disk.open(path, &relative, Role::Variables)?);
        }
        for (root, file, found) in files {
            let relative = disk.roots[root].relative(&file);
            if ignore.has_file(&relative) {
                disk.ignored.push(relative.to_string_lossy().into_owned());
                continue;
            }
            if let Some(error) = unreadable.remove(&file) {
                return Err(error);
            }
            if found {
                disk.check_inside(&file)?;
            }
            // Most JSON in a folder is something else, such as a dashboard or a lock.
            let is_manifest = |source: &Source| source.written().contains("\"apiVersion\"");
            let wanted = |source: &Source| !found || !source.path.ends_with(".json") || is_manifest(source);
            sources.extend(disk.open(&file, &relative, Role::Document)?.filter(wanted));
        }
        if paths.iter().any(|path| path.as_os_str() == "-") {
            let taken = |name: &String| sources.iter().any(|source| source.path == *name);
            let path = (0..).map(|n| format!("{}stdin.yaml", "_".repeat(n))).find(|name| !taken(name));
            sources.push(Source::new(
                "<stdin>".to_owned(),
                path.unwrap_or_default(),
                Role::Document,
                read(std::io::stdin())?,
            ));
        }
        Ok((disk, sources))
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
        if !self.seen.insert(identity) && matches!(role, Role::Document | Role::Variables) {
            return Ok(None);
        }
        let bytes = read_file(file)?;
        self.inputs.push(file.to_owned());
        Ok(Some(Source::new(file.display().to_string(), plain(relative)?, role, bytes)))
    }

    /// The `.env` beside a Compose file, if there is one.
    pub fn environment(&mut self, compose: &Source) -> Result<Option<String>> {
        let own = self.inputs.iter().find(|path| path.to_string_lossy() == compose.name);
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

    /// Reads a file that the input `by` names, if it exists.
    pub fn follow(&mut self, path: &str, by: &Source, role: Role) -> Result<Option<Source>> {
        let owns = |root: &&Root| {
            let file =
                root.shown.join(Path::new(&by.path).strip_prefix(&root.prefix).unwrap_or(Path::new("")));
            Path::new(&*file.to_string_lossy()) == Path::new(&by.name)
        };
        let roots = self
            .roots
            .iter()
            .filter(owns)
            .chain(self.roots.iter().filter(|root| root.prefix != Path::new("")));
        let mut files =
            roots.filter_map(|root| Some(root.shown.join(Path::new(path).strip_prefix(&root.prefix).ok()?)));
        let Some(file) = files.find(|file| file.is_file()) else { return Ok(None) };
        self.check_inside(&file)?;
        if fs_err::metadata(&file)?.len() > MAX_BYTES as u64 {
            let message = format!(
                "{path} is over the limit of {} MiB for a file that travels with a document",
                MAX_BYTES >> 20
            );
            return Err(Error::input(message).hint("put it on a web server, and name its URL"));
        }
        self.open(&file, Path::new(path), role)
    }
}

impl Root {
    fn inside<'a>(&self, file: &'a Path) -> &'a Path {
        file.strip_prefix(&self.shown).unwrap_or(file)
    }

    fn relative(&self, file: &Path) -> PathBuf {
        self.prefix.join(self.inside(file))
    }
}

/// The documents under a folder, in a fixed order. A CSAR is entered through its `TOSCA.meta` alone.
/// What cannot be reached is listed too, with its error in `unreadable`, so that it can still be ignored.
fn walk(folder: &Path, unreadable: &mut HashMap<PathBuf, Error>) -> Vec<PathBuf> {
    // An earlier run's output is read only when it is asked for, and its node configuration never is.
    let is_output = |folder: &Path| folder.join(OUTPUT_LIST).exists();
    let visible = |entry: &walkdir::DirEntry| {
        let ours = entry.file_type().is_dir()
            && (is_output(entry.path()) || entry.file_name() == "node" && is_output(folder));
        entry.depth() == 0 || !(ours || entry.file_name().as_encoded_bytes().starts_with(b"."))
    };
    let mut entries = walkdir::WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(visible);
    let mut files = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => {
                let path = cause.path().unwrap_or(folder).to_owned();
                files.push(path.clone());
                unreadable.insert(path, Error::input(cause));
                continue;
            }
        };
        if entry.file_type().is_dir() && entry.path().join(CSAR_META).is_file() {
            files.push(entry.path().join(CSAR_META));
            entries.skip_current_dir();
        } else if entry.file_type().is_file() && is_document(&entry.file_name().to_string_lossy()) {
            files.push(entry.into_path());
        }
    }
    files
}
