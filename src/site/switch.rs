//! The switch from one state of a site to the next.
//!
//! Each state is a folder of its own, with the list of releases and the published tree. Renaming the `current` link
//! changes both at once. A server holds a shared lock on the folder of each state that it still answers from.

use std::{
    collections::BTreeSet,
    fs::{File, TryLockError},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::{
    Locked, MARKER, SCRATCH, Site,
    state::{STATE_FILES, State},
};
use crate::{
    base::{Result, durable, to_json},
    kinds::{Resource, Stability},
};

/// The longest that a server answers from a state after the site has left it.
pub(crate) const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// Is told, before a switch, which names will no longer be served.
pub(crate) type Notice<'a> = &'a dyn Fn(&BTreeSet<String>);

impl Site {
    /// While the file is open, `prune` waits before it deletes what this state uses.
    pub fn hold(&self) -> Option<File> {
        let folder = File::open(self.state_folder()).ok()?;
        folder.lock_shared().ok().map(|()| folder)
    }

    pub(super) fn state_folder(&self) -> PathBuf {
        self.folder.join(format!("states/{}", self.state.generation))
    }

    /// The names that are served now, and that `next` does not serve.
    pub fn withdrawn_by(&self, next: &Self) -> Result<BTreeSet<String>> {
        let before = self.readable().names()?;
        if before.is_empty() { Ok(before) } else { Ok(&before - &next.readable().names()?) }
    }
}

fn is_held(state: &Path) -> bool {
    File::open(state).is_ok_and(|folder| matches!(folder.try_lock(), Err(TryLockError::WouldBlock)))
}

fn empty(folder: &Path) -> io::Result<()> {
    for entry in fs_err::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs_err::remove_dir_all(entry.path())?;
        } else {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

impl Locked {
    /// Removes whatever an interrupted run left, and every state but the current one. It needs no free space.
    pub(super) fn tidy(&self) -> Result<()> {
        for name in ["blobs", "releases", "states", SCRATCH] {
            self.owner.make_folders(&self.site.folder.join(name))?;
        }
        empty(&self.site.folder.join(SCRATCH))?;
        for state in self.other_states()? {
            empty(&state)?;
            if !is_held(&state) {
                fs_err::remove_dir(state)?;
            }
        }
        Ok(())
    }

    fn other_states(&self) -> Result<Vec<PathBuf>> {
        let others = numbers_of_states(&self.site.folder)?.into_iter();
        let others = others.filter(|number| *number != self.site.state.generation);
        Ok(others.map(|number| self.site.folder.join(format!("states/{number}"))).collect())
    }

    /// Gives the clients that a server took on before the last switch the time to finish.
    pub(super) fn wait_for_servers(&self) -> Result<()> {
        let (start, states) = (Instant::now(), self.other_states()?);
        while states.iter().any(|state| is_held(state)) && start.elapsed() < LONGEST_HOLD * 5 / 4 {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.tidy()
    }

    /// Lays out the published tree for `state`, and makes that the site's state.
    pub(super) fn switch(&mut self, state: State, notice: Notice) -> Result<()> {
        let mut next = Site { state, ..self.site.clone() };
        next.state.generation = self.site.state.generation + 1;
        next.state.from_copy = false;
        notice(&self.site.withdrawn_by(&next)?);

        let (site, folder) = (&self.site.folder, next.state_folder());
        self.lay_out(&next, &folder.join("public"))?;
        let own_files = self.link_own_files(&folder.join("public"))?;
        for name in STATE_FILES {
            fs_err::write(folder.join(name), to_json(&next.state))?;
            self.owner.adopt(&folder.join(name))?;
        }
        symlink(format!("states/{}", next.state.generation), site.join(SCRATCH).join("current"))?;
        if !site.join("public").is_symlink() {
            symlink("current/public", site.join("public"))?;
        }
        durable::sync_disk(site)?;
        fs_err::rename(site.join(SCRATCH).join("current"), site.join("current"))?;
        self.site = next;
        own_files.catch_up(&self.owner)?;

        let site = &self.site.folder;
        durable::sync_folder(site)?;
        if fs_err::metadata(site.join(MARKER))?.len() == 0 {
            fs_err::write(site.join(MARKER), "This folder is a Stowage site.\n")?;
        }
        self.tidy()
    }

    fn lay_out(&self, next: &Site, public: &Path) -> Result<()> {
        self.owner.make_folders(public)?;
        let mut folders = BTreeSet::new();
        for (path, file) in next.published(&next.catalog()?)? {
            let place = public.join(&path);
            if folders.insert(durable::folder_of(&place).to_owned()) {
                self.owner.make_folders(durable::folder_of(&place))?;
            }
            let placed = match &file.resource {
                Resource::Generated(bytes) => {
                    fs_err::write(&place, bytes).and_then(|()| self.owner.adopt(&place))
                }
                Resource::Blob(blob) if file.stability == Stability::CurrentIndex => {
                    let replaced = next.folder.join("public").join(&path);
                    copy_as_newer(&next.blob_path(blob.digest), &place, &replaced)
                        .and_then(|()| self.owner.adopt(&place))
                }
                Resource::Blob(blob) => fs_err::hard_link(next.blob_path(blob.digest), &place),
            };
            match placed {
                // An older release that has lost a file must not block a new one. `verify` names it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => tracing::warn!("{path} is missing"),
                placed => placed?,
            }
        }
        Ok(())
    }
}

pub(super) fn numbers_of_states(site: &Path) -> Result<BTreeSet<u64>> {
    let mut numbers = BTreeSet::new();
    for entry in fs_err::read_dir(site.join("states"))? {
        numbers.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
    }
    Ok(numbers)
}

/// apt asks with `If-Modified-Since`, so an index must be newer than the one it replaces, even on a switch back.
/// HTTP dates count whole seconds.
fn copy_as_newer(from: &Path, to: &Path, replaced: &Path) -> io::Result<()> {
    fs_err::copy(from, to)?;
    let Ok(before) = replaced.metadata().and_then(|old| old.modified()) else { return Ok(()) };
    File::open(to)?.set_modified(std::time::SystemTime::now().max(before + Duration::from_secs(1)))
}
