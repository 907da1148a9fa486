//! Which files a folder stands for.

use std::{
    collections::HashMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use walkdir::{DirEntry, WalkDir};

use crate::{
    base::{Error, OUTPUT_LIST, is_hidden},
    families::{FAMILIES, Family, KUSTOMIZATION_NAMES, reading::Reach},
    text::source::{TEMPLATE_SUFFIXES, read_file},
};

/// Lists a folder's files in a fixed order. What cannot be reached is listed too, with its error in the map, so that
/// it can still be ignored.
pub(super) type Walk = fn(&Path, &mut HashMap<PathBuf, Error>) -> Vec<PathBuf>;

fn is_document(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = TEMPLATE_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    [".yaml", ".yml", ".json"].iter().any(|suffix| name.ends_with(suffix))
        || FAMILIES.iter().any(|family| family.has_file_name(name))
}

fn entries(
    folder: &Path,
    mut keep: impl FnMut(&DirEntry) -> bool,
) -> impl Iterator<Item = Result<DirEntry, walkdir::Error>> {
    let all = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    all.filter_entry(move |entry| entry.depth() == 0 || keep(entry))
}

/// The documents. A package is entered through its entry point, and the files that stand alone in it.
pub(super) fn documents(folder: &Path, unreadable: &mut HashMap<PathBuf, Error>) -> Vec<PathBuf> {
    // An earlier run's output is read only when it is asked for, and its node configuration never is.
    let is_output = |folder: &Path| folder.join(OUTPUT_LIST).exists();
    let is_visible = |entry: &DirEntry| {
        let ours = entry.file_type().is_dir()
            && (is_output(entry.path()) || entry.file_name() == "node" && is_output(folder));
        !(ours || is_hidden(entry.file_name()))
    };
    let mut files = Vec::new();
    let mut package: Option<(PathBuf, &dyn Family)> = None;
    for entry in entries(folder, is_visible) {
        let entry = match entry {
            Ok(entry) => entry,
            Err(cause) => {
                let path = cause.path().unwrap_or(folder).to_owned();
                // A link to a folder above adds nothing, and one to a build's missing output is no document.
                let is_dangling = path.is_symlink() && !path.exists();
                if cause.loop_ancestor().is_none() && (!is_dangling || is_document(&path)) {
                    files.push(path.clone());
                    unreadable.insert(path, Error::input(cause));
                }
                continue;
            }
        };
        let path = entry.path();
        package = package.filter(|(top, _)| path.starts_with(top));
        if entry.file_type().is_file() && is_document(path) {
            let stands_alone = |(_, family): &(PathBuf, &dyn Family)| {
                read_file(path).is_ok_and(|bytes| family.stands_alone(&String::from_utf8_lossy(&bytes)))
            };
            if package.as_ref().is_none_or(stands_alone) {
                files.push(entry.into_path());
            }
        } else if entry.file_type().is_dir()
            && package.is_none()
            && let Some((file, family)) =
                FAMILIES.iter().find_map(|family| Some((family.entry_point(path)?, *family)))
        {
            files.push(file);
            package = Some((entry.into_path(), family));
        }
    }
    files
}

/// The manifests that a deployer applies from a folder, and that [`documents`] passes over as hidden: all of
/// them if the folder is hidden itself.
pub(super) fn hidden_manifests(folder: &Path, is_folder_hidden: bool, reach: Reach) -> Vec<PathBuf> {
    // Flux leaves these out of every source.
    const CI_FOLDERS: [&str; 2] = [".github", ".circleci"];
    let kustomization_in = |folder: &Path| {
        let mut paths = KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name));
        paths.find(|path| reach == Reach::UpToKustomizations && path.is_file())
    };
    let is_reached = |entry: &DirEntry| {
        let is_left_out = match reach {
            Reach::Top => true,
            Reach::Everything => false,
            Reach::UpToKustomizations => CI_FOLDERS.iter().any(|name| entry.file_name() == *name),
        };
        let is_ours = || entry.file_name() == ".git" || entry.path().join(OUTPUT_LIST).exists();
        !(entry.file_type().is_dir() && (is_left_out || is_ours()))
    };
    let is_hidden = |path: &Path| is_folder_hidden || is_hidden(path.strip_prefix(folder).unwrap_or(path));
    // Most hidden YAML is some tool's settings.
    let is_manifest = |path: &Path| {
        let has_object = |bytes: Vec<u8>| encoding_rs::UTF_8.decode(&bytes).0.contains("apiVersion");
        let is_json_for_argo = |end: &OsStr| end == "json" && reach != Reach::UpToKustomizations;
        let is_kustomization = KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name));
        let is_data =
            path.extension().is_some_and(|end| end == "yaml" || end == "yml" || is_json_for_argo(end));
        is_kustomization || is_data && read_file(path).map_or(true, has_object)
    };
    let mut files = Vec::new();
    let mut walk = WalkDir::new(folder)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_reached);
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry else { continue };
        if entry.file_type().is_file() && is_hidden(entry.path()) && is_manifest(entry.path()) {
            files.push(entry.into_path());
        } else if entry.file_type().is_dir()
            && let Some(kustomization) = kustomization_in(entry.path())
        {
            files.extend(is_hidden(&kustomization).then_some(kustomization));
            walk.skip_current_dir();
        }
    }
    files.retain(|file| is_ignored_by_git(file) != Some(true));
    files
}

/// Such a file never reaches a deployer. It may be an editor's decrypted copy of a secret.
fn is_ignored_by_git(file: &Path) -> Option<bool> {
    let folder = file.parent()?.canonicalize().ok()?;
    let repository = git2::Repository::discover(&folder).ok()?;
    let path = folder.strip_prefix(repository.workdir()?).ok()?.join(file.file_name()?);
    Some(repository.status_file(&path).ok()?.is_ignored())
}

/// Every file, but for git's own and an earlier run's output.
pub(super) fn all(folder: &Path, unreadable: &mut HashMap<PathBuf, Error>) -> Vec<PathBuf> {
    content(folder, unreadable, |_| true)
}

/// The same, but a chart's folder is without what its `.helmignore` lists, and without its hidden entries at the top.
/// That is where a checkout keeps its `.env` and its CI files.
pub(super) fn packaged(folder: &Path, unreadable: &mut HashMap<PathBuf, Error>) -> Vec<PathBuf> {
    if !folder.join("Chart.yaml").is_file() {
        return all(folder, unreadable);
    }
    let list = read_file(&folder.join(".helmignore")).unwrap_or_default();
    let rules: Vec<_> = String::from_utf8_lossy(&list).lines().filter_map(IgnoreRule::parse).collect();
    content(folder, unreadable, |entry| {
        let inside = entry.path().strip_prefix(folder).unwrap_or(entry.path());
        let is_ignored = rules.iter().any(|rule| rule.covers(inside, entry.file_type().is_dir()));
        !(is_ignored || entry.depth() == 1 && is_hidden(entry.file_name()))
    })
}

fn content(
    folder: &Path,
    unreadable: &mut HashMap<PathBuf, Error>,
    keep: impl Fn(&DirEntry) -> bool,
) -> Vec<PathBuf> {
    let is_content = |entry: &DirEntry| {
        let is_output = entry.file_name() == OUTPUT_LIST || entry.path().join(OUTPUT_LIST).exists();
        !(is_output || entry.file_name() == ".git") && keep(entry)
    };
    let mut files = Vec::new();
    for entry in entries(folder, is_content) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(cause) => {
                let path = cause.path().unwrap_or(folder).to_owned();
                files.push(path.clone());
                unreadable.insert(path, Error::input(cause));
            }
        }
    }
    files
}

/// A line of `.helmignore`.
struct IgnoreRule {
    glob: GlobMatcher,
    /// A pattern with no slash is for a name at any depth.
    is_for_names: bool,
    is_for_folders: bool,
}

impl IgnoreRule {
    /// A negated line gives no rule, so more is kept than helm would keep.
    fn parse(line: &str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with(['#', '!']))?;
        let pattern = line.trim_end_matches('/');
        let glob = GlobBuilder::new(pattern.trim_start_matches('/')).literal_separator(true).build().ok()?;
        Some(Self {
            glob: glob.compile_matcher(),
            is_for_names: !pattern.contains('/'),
            is_for_folders: line.ends_with('/'),
        })
    }

    fn covers(&self, path: &Path, is_folder: bool) -> bool {
        let subject = path.file_name().filter(|_| self.is_for_names).map_or(path, Path::new);
        (is_folder || !self.is_for_folders) && self.glob.is_match(subject)
    }
}
