//! A folder of rewritten documents, and the list in it that says which files are Stowage's.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::partial;
use crate::{
    base::{
        Blob, Digest, Error, OUTPUT_LIST, Result, check_relative,
        durable::{self, Author, Guard, Mode},
        to_json,
    },
    kinds::History,
};

#[derive(Clone, Default, Serialize, Deserialize)]
struct List {
    complete: bool,
    /// By relative path. While a run writes, a file may have either its old digest or its new one.
    files: BTreeMap<String, BTreeSet<Digest>>,
    /// What the names in them stand for, which lets a later rewrite move them to a newer release.
    #[serde(default)]
    pins: History,
}

impl List {
    fn read(folder: &Path) -> Option<Self> {
        let path = folder.join(OUTPUT_LIST);
        if !path.is_file() {
            return None;
        }
        let bytes = std::fs::read(path).ok()?;
        if let Ok(list) = serde_json::from_slice(&bytes) {
            return Some(list);
        }
        // Version 0.1.0 wrote the digests alone, so only the folder's name tells how its run ended.
        let digests: BTreeMap<String, Digest> = serde_json::from_slice(&bytes).ok()?;
        Some(Self {
            complete: !folder.to_string_lossy().ends_with(partial::SUFFIX),
            files: digests.into_iter().map(|(path, digest)| (path, [digest].into())).collect(),
            pins: History::default(),
        })
    }
}

/// What the rewrites that wrote any of these files have recorded beside them.
pub(crate) fn history_beside(files: &[PathBuf]) -> History {
    let files: Vec<_> = files.iter().filter_map(|file| std::path::absolute(file).ok()).collect();
    let folders: BTreeSet<_> = files.iter().flat_map(|file| file.ancestors().skip(1)).collect();
    let mut history = History::default();
    folders.into_iter().filter_map(List::read).for_each(|list| history.append(list.pins));
    history
}

pub(crate) struct OutputFolder<'a> {
    path: PathBuf,
    /// It differs from `path` when an incomplete result goes beside a complete one.
    asked: PathBuf,
    earlier: List,
    guard: Guard<'a>,
}

fn digest_of(path: &Path) -> Option<Digest> {
    std::fs::File::open(path).and_then(Blob::of_reader).ok().map(|blob| blob.digest)
}

impl<'a> OutputFolder<'a> {
    pub(crate) fn open(path: &Path, guard: Guard<'a>) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(Error::input(format!("{} is not a folder", path.display()))
                .hint("choose another place for the rewritten documents"));
        }
        let list = List::read(path);
        guard.claim(&path.join(OUTPUT_LIST), "a list of outputs", || Author::stowage_if(list.is_some()))?;
        let mut earlier = list.unwrap_or_default();
        earlier.files.retain(|path, _| check_relative(path).is_ok());
        Ok(Self { path: path.to_owned(), asked: path.to_owned(), earlier, guard })
    }

    /// The folder at `path`, or one beside it if an `incomplete` result would replace a complete one.
    pub(crate) fn for_result(path: &Path, incomplete: bool, guard: Guard<'a>) -> Result<Self> {
        Self::for_result_without(path, incomplete, &[], guard)
    }

    /// The same for a result that lacks the documents `absent`. It also goes beside a folder that has any of them.
    pub(crate) fn for_result_without(
        path: &Path,
        incomplete: bool,
        absent: &[String],
        guard: Guard<'a>,
    ) -> Result<Self> {
        let mut folder = Self::open(path, guard)?;
        while incomplete && folder.holds_complete() || absent.iter().any(|name| folder.holds(name)) {
            folder = Self::open(&partial::folder_name(&folder.path)?, guard)?;
        }
        folder.asked = path.to_owned();
        Ok(folder)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn asked(&self) -> &Path {
        &self.asked
    }

    fn holds(&self, name: &str) -> bool {
        self.earlier.files.contains_key(name) && self.path.join(name).exists()
    }

    fn holds_complete(&self) -> bool {
        self.earlier.complete && self.earlier.files.keys().any(|name| self.holds(name))
    }

    /// A file that holds the `new` bytes already has nothing to lose.
    fn author(&self, name: &str, new: Option<&[u8]>) -> Author {
        let Some(present) = digest_of(&self.path.join(name)) else { return Author::Other };
        match self.earlier.files.get(name) {
            Some(written) if written.contains(&present) => Author::Stowage,
            _ if new.is_some_and(|bytes| Digest::of(bytes) == present) => Author::Stowage,
            Some(_) => Author::Editor,
            None => Author::Other,
        }
    }

    pub(crate) fn claim(&self, name: &str, new: Option<&[u8]>) -> Result<()> {
        self.guard.claim(&self.path.join(name), "a document", || self.author(name, new))
    }

    /// Refuses what can be told before anything is fetched: the `documents`, and the last run's node files.
    pub(crate) fn claim_ahead(&self, documents: &[String]) -> Result<()> {
        let node_files = self.earlier.files.keys().filter(|name| name.starts_with("node/"));
        documents.iter().chain(node_files).try_for_each(|name| self.claim(name, None))
    }

    /// A file from an earlier run that this one does not write is removed, unless someone has changed it.
    pub(crate) fn write(&self, files: &[(&str, &[u8], Mode)], complete: bool, pins: &History) -> Result<()> {
        let mut after = List { complete, files: BTreeMap::new(), pins: pins.clone() };
        let mut meanwhile = List { complete, ..self.earlier.clone() };
        meanwhile.pins.append(pins.clone());
        // A digest lets its reader test guesses at a secret.
        let mut list_mode = Mode::USUAL;
        for &(name, bytes, mode) in files {
            self.claim(name, Some(bytes))?;
            let digest = Digest::of(bytes);
            after.files.insert(name.to_owned(), [digest].into());
            meanwhile.files.entry(name.to_owned()).or_default().insert(digest);
            list_mode = list_mode.within(mode);
        }
        let save =
            |list: &List| durable::write_all([(self.path.join(OUTPUT_LIST), &to_json(list)[..], list_mode)]);
        // With both versions listed, a killed run leaves no file that the next takes for someone else's.
        save(&meanwhile)?;
        durable::write_all(files.iter().map(|&(name, bytes, mode)| (self.path.join(name), bytes, mode)))?;
        self.remove_all_but(&after)?;
        save(&after)
    }

    fn remove_all_but(&self, kept: &List) -> Result<()> {
        let mut folders = BTreeSet::new();
        for name in self.earlier.files.keys().filter(|name| !kept.files.contains_key(*name)) {
            let path = self.path.join(name);
            if self.guard.may_delete(&path, || self.author(name, None)) {
                fs_err::remove_file(&path)?;
            }
            folders.extend(Path::new(name).ancestors().skip(1).filter(|folder| *folder != Path::new("")));
        }
        for folder in folders.into_iter().rev() {
            durable::sweep(&self.path.join(folder));
            // It stays if anything is left in it.
            let _ = std::fs::remove_dir(self.path.join(folder));
        }
        Ok(())
    }
}
