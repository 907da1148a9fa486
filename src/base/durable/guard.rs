//! The one decision on whether a path is Stowage's to replace or delete.
//!
//! Each kind of output knows how to recognise its own files, and says so with an [`Author`].

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::{destination, identity};
use crate::base::error::{Error, Result};

/// Who last wrote a file that is in an output's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    Stowage,
    /// Stowage wrote it, and someone has changed it since.
    Editor,
    Other,
}

impl Author {
    pub(crate) fn stowage_if(recognised: bool) -> Self {
        if recognised { Self::Stowage } else { Self::Other }
    }
}

/// The files that a run reads, by identity, so that no link or spelling hides one.
#[derive(Default)]
pub(crate) struct Inputs {
    paths: Vec<PathBuf>,
    identities: HashSet<(u64, u64)>,
}

impl Inputs {
    pub(crate) fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut inputs = Self::default();
        inputs.add(paths);
        inputs
    }

    pub(crate) fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths {
            self.identities.extend(identity(path.as_ref()));
            self.paths.push(path.as_ref().to_owned());
        }
    }

    fn has(&self, path: &Path) -> bool {
        identity(path).is_some_and(|file| self.identities.contains(&file))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Guard<'a> {
    pub inputs: &'a Inputs,
    /// Whether other people's files may be replaced. Inputs never may.
    pub force: bool,
}

impl Guard<'_> {
    /// Refuses unless the `kind` of output may be written at `path`. `author` is asked only about a plain file
    /// with something in it: an empty one, as from `mktemp`, has nothing to lose.
    pub(crate) fn claim(&self, path: &Path, kind: &str, author: impl FnOnce() -> Author) -> Result<()> {
        destination(path)?;
        if self.inputs.has(path) {
            return Err(Error::input(format!("{} is an input, and would be replaced", path.display()))
                .hint("choose another place for the output"));
        }
        if self.force || !path.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(());
        }
        let cause = match author() {
            Author::Stowage => return Ok(()),
            Author::Editor => "has been changed since Stowage wrote it".to_owned(),
            Author::Other => format!("is not {kind} as Stowage wrote it"),
        };
        Err(Error::input(format!("{} {cause}, and would be replaced", path.display()))
            .hint("move it away, choose another place for the output, or pass --force"))
    }

    /// Whether what an earlier run left may go. Nothing takes its place, so `force` plays no part.
    pub(crate) fn may_delete(&self, path: &Path, author: impl FnOnce() -> Author) -> bool {
        path.is_file() && !self.inputs.has(path) && author() == Author::Stowage
    }
}
