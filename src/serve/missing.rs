//! What clients asked for and did not get: the next trip's shopping list.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use indexmap::IndexSet;

use super::{view::View, wishes};
use crate::base::{Result, durable};

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 500;

pub(crate) struct Missing {
    file: Option<PathBuf>,
    list: Mutex<List>,
}

#[derive(Default)]
struct List {
    /// Names at the mirror. The one that was last asked for is last.
    names: IndexSet<String>,
    /// The file does not show them all.
    is_unsaved: bool,
    is_failing: bool,
}

impl Missing {
    /// Goes on with the list that the file holds.
    pub(crate) fn open(file: Option<&Path>) -> Self {
        let text = file.and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
        let names = wishes::names_in(&text).take(MOST_NAMES).collect();
        Self {
            file: file.map(Path::to_owned),
            list: Mutex::new(List { names, is_unsaved: true, is_failing: false }),
        }
    }

    pub(crate) fn is_own_file(path: &Path) -> bool {
        std::fs::read_to_string(path).is_ok_and(|text| text.starts_with(wishes::HEADING))
    }

    pub(super) fn count(&self) -> usize {
        self.list.lock().unwrap().names.len()
    }

    /// Logs a name the first time. When the list is full, the name that has gone unasked the longest makes way.
    pub(super) fn note(&self, name: &str, view: &View, client: std::net::IpAddr) {
        if name.len() > LONGEST_NAME || !wishes::is_worth_noting(name, view) {
            return;
        }
        let mut list = self.list.lock().unwrap();
        let is_new = !list.names.shift_remove(name);
        if list.names.len() == MOST_NAMES {
            list.names.shift_remove_index(0);
        }
        list.names.insert(name.to_owned());
        list.is_unsaved |= is_new;
        drop(list);
        if is_new {
            tracing::warn!("missing: {client} asked for {name:?}");
        }
    }

    /// Strikes off what has arrived, and writes the file if the list has changed. It blocks.
    pub(super) fn save(&self, view: &View) -> Result<()> {
        let mut list = self.list.lock().unwrap();
        let before = list.names.len();
        list.names.retain(|name| !wishes::is_served(name, view));
        let has_changed = std::mem::take(&mut list.is_unsaved) || list.names.len() < before;
        let Some(file) = self.file.as_ref().filter(|_| has_changed) else { return Ok(()) };
        let names = list.names.iter().cloned().collect();
        drop(list);

        let written = durable::write(file, wishes::document(&names, view).as_bytes());
        let mut list = self.list.lock().unwrap();
        list.is_unsaved |= written.is_err();
        // A disk that stays full is told of once.
        if std::mem::replace(&mut list.is_failing, written.is_err()) { Ok(()) } else { written }
    }
}
