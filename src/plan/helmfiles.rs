//! Adds what helmfile builds of each helmfile to the inputs.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::{roots::Roots, walk};
use crate::{
    base::{Error, Result, size},
    families::{built_states, is_helmfile},
    text::{source::Source, yaml::MAX_BYTES},
};

/// Of the files that helmfile is given.
const LARGEST_COPY: u64 = 1 << 30;

/// Runs the program on a file, for an environment and with variables, and gives what it prints.
pub(crate) type Build = fn(&Path, Option<&str>, &[(String, String)]) -> Result<String>;

/// The folders given, each under its whole path, so that the ways between them stay.
struct ScratchCopy {
    _folder: TempDir,
    top: PathBuf,
}

impl ScratchCopy {
    /// It lacks links that lead elsewhere, and files too large to be a helmfile's.
    fn of(folders: &[PathBuf]) -> Result<Self> {
        let (mut files, mut total) = (Vec::new(), 0);
        for file in folders.iter().flat_map(|folder| walk::all(folder, &mut HashMap::new())) {
            let Ok(real) = file.canonicalize() else { continue };
            let metadata = fs_err::metadata(&real)?;
            let is_inside = folders.iter().any(|folder| real.starts_with(folder));
            if is_inside && metadata.is_file() && metadata.len() <= MAX_BYTES as u64 {
                total += metadata.len();
                files.push(file);
            }
            if total > LARGEST_COPY {
                let message = format!("a helmfile's folders are over the limit of {}", size(LARGEST_COPY));
                return Err(Error::input(message).hint("keep it in a folder with only what it needs"));
            }
        }
        let folder = tempfile::tempdir()?;
        let copy = Self { top: fs_err::canonicalize(folder.path())?, _folder: folder };
        for file in files {
            let place = copy.place_of(&file);
            fs_err::create_dir_all(place.parent().unwrap_or(&copy.top))?;
            fs_err::copy(&file, place)?;
        }
        Ok(copy)
    }

    fn place_of(&self, real: &Path) -> PathBuf {
        self.top.join(real.strip_prefix("/").unwrap_or(real))
    }
}

/// Builds the helmfiles among the sources from the `first` on.
pub(super) fn build_all(
    sources: &mut Vec<Source>,
    first: usize,
    roots: &Roots,
    build: Build,
    (environment, variables): (Option<&str>, &[(String, String)]),
) -> Result<()> {
    let mut helmfiles: Vec<_> = sources[first..].iter().filter(|source| is_helmfile(source)).collect();
    if helmfiles.is_empty() {
        return Ok(());
    }
    let real = |source: &Source| fs_err::canonicalize(&source.name).map_err(Error::input);
    let files = helmfiles.iter().map(|source| real(source)).collect::<Result<Vec<_>>>()?;
    let copy = ScratchCopy::of(&roots.folders_for(&files))?;
    // One that another includes may not build alone, so those nearest to the top go first.
    helmfiles.sort_by_key(|source| source.path.matches('/').count());
    let (mut built, mut included, mut parts) = (Vec::new(), HashSet::new(), HashSet::new());
    for source in helmfiles {
        let file = copy.place_of(&real(source)?);
        if included.contains(&*file.to_string_lossy()) {
            parts.insert(source.path.clone());
            continue;
        }
        let printed = build(&file, environment, variables).map_err(|error| {
            let message = error.message.replace(&*copy.top.to_string_lossy(), "");
            Error { message, ..error }.about(&source.name)
        })?;
        let (states, origins) = built_states(source, file.parent().unwrap_or(&file), &printed)
            .map_err(|error| error.about(&source.name))?;
        built.extend(states);
        included.extend(origins);
    }
    if !built.is_empty() {
        // These templates are helmfile's, and what they give is in the built files.
        sources.retain(|source| !source.is_found || !source.path.ends_with(".gotmpl") || is_helmfile(source));
    }
    // A checkout may hold what an earlier run built.
    sources.retain(|source| !parts.contains(&source.path) && built.iter().all(|new| new.path != source.path));
    sources.extend(built);
    Ok(())
}
