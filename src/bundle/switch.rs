//! Putting several files in the place of an earlier bundle's, so that a kill leaves one bundle or the other.
//!
//! The finished draft gets a plan, and its folder gets a new name. That one rename is the switch: from then on
//! a reader takes each file from the folder if it is still there, and any later run can move the rest. It needs
//! no links, which the file systems of removable disks lack.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::{Path, PathBuf},
};

use fs_err::File;
use serde::{Deserialize, Serialize};

use super::{
    leftovers::discard,
    signature,
    volumes::{Volumes, volume_path},
};
use crate::base::{
    Digest, Result,
    durable::{folder_of, hidden_beside, sync_folder},
    to_json,
};

/// Of the folder, after the switch.
pub(crate) const EXTENSION: &str = "stowage-new";
const PLAN: &str = "plan.json";

/// One of a bundle's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Whole,
    Volume(u64),
    Signature,
}

impl Part {
    /// Its final name.
    pub(crate) fn beside(self, bundle: &Path) -> PathBuf {
        match self {
            Self::Whole => bundle.to_owned(),
            Self::Volume(number) => volume_path(bundle, number),
            Self::Signature => signature::path_for(bundle),
        }
    }

    /// Its name in a draft's folder.
    pub(crate) fn inside(self, folder: &Path) -> PathBuf {
        match self {
            Self::Whole => folder.join("0"),
            Self::Volume(number) => folder.join(number.saturating_sub(1).to_string()),
            Self::Signature => folder.join("sig"),
        }
    }
}

/// Enough to notice that another file has been put in this one's place. Unlike a time, it survives a copy.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    size: u64,
    end: Digest,
}

impl Stamp {
    fn of(path: &Path) -> Result<Self> {
        let file = Volumes::of([path.to_owned()])?;
        let size = file.length();
        Ok(Self { size, end: file.digest(size.saturating_sub(4096)..size)? })
    }
}

/// What happens at one name. With nothing `new`, the file is removed.
#[derive(Serialize, Deserialize)]
struct Step {
    part: Part,
    old: Option<Stamp>,
    new: Option<Stamp>,
}

pub(crate) struct Switch {
    bundle: PathBuf,
    folder: PathBuf,
    steps: Vec<Step>,
}

impl Switch {
    /// Moves the `new` parts, which are synced, out of the `draft`, and removes the `stale` ones.
    pub(crate) fn carry_out(draft: &Path, bundle: &Path, new: &[Part], stale: &BTreeSet<Part>) -> Result<()> {
        if let [only] = new
            && stale.is_empty()
        {
            fs_err::rename(only.inside(draft), only.beside(bundle))?;
            return sync_folder(folder_of(bundle));
        }
        let mut steps = Vec::new();
        for &part in stale {
            steps.push(Step { part, old: Stamp::of(&part.beside(bundle)).ok(), new: None });
        }
        for &part in new {
            let new = Some(Stamp::of(&part.inside(draft))?);
            steps.push(Step { part, old: Stamp::of(&part.beside(bundle)).ok(), new });
        }
        let mut plan = File::create(draft.join(PLAN))?;
        plan.write_all(&to_json(&steps))?;
        plan.sync_data()?;
        sync_folder(draft)?;
        let folder = hidden_beside(bundle, EXTENSION);
        fs_err::rename(draft, &folder)?;
        sync_folder(folder_of(bundle))?;
        Self { bundle: bundle.to_owned(), folder, steps }.finish()
    }

    /// The switch that a run has made and not finished. It lapses if someone has replaced its files since.
    pub(crate) fn pending(bundle: &Path) -> Option<Self> {
        let folder = hidden_beside(bundle, EXTENSION);
        let steps = serde_json::from_slice(&std::fs::read(folder.join(PLAN)).ok()?).ok()?;
        let switch = Self { bundle: bundle.to_owned(), folder, steps };
        let stands = switch.steps.iter().all(|step| switch.is_undisturbed(step));
        (stands && switch.volumes().next().is_some()).then_some(switch)
    }

    fn is_undisturbed(&self, step: &Step) -> bool {
        let place = step.part.beside(&self.bundle);
        if step.new.is_some() && !step.part.inside(&self.folder).exists() {
            return Stamp::of(&place).ok() == step.new;
        }
        let is_needed = step.new.is_some() || step.part == Part::Whole;
        !is_needed || !place.exists() || Stamp::of(&place).ok() == step.old
    }

    /// Finishes what a killed run began. It waits for a run that is still at it.
    pub(crate) fn resume(bundle: &Path) -> Result<()> {
        let folder = hidden_beside(bundle, EXTENSION);
        if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        let lock = match File::open(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            lock => lock?,
        };
        // A file system without locks is no reason to leave the bundle as it is.
        let _ = lock.file().lock();
        if !folder.exists() {
            return Ok(());
        }
        match Self::pending(bundle) {
            Some(switch) => switch.finish(),
            None => forget(&folder),
        }
    }

    fn finish(&self) -> Result<()> {
        for step in &self.steps {
            let staged = step.part.inside(&self.folder);
            let place = step.part.beside(&self.bundle);
            if step.new.is_some() {
                if staged.exists() {
                    fs_err::rename(staged, place)?;
                }
            } else if place.exists() && Stamp::of(&place).ok() == step.old {
                fs_err::remove_file(place)?;
            }
        }
        sync_folder(folder_of(&self.bundle))?;
        forget(&self.folder)
    }

    /// Whether `path` names the old bundle or the new one, and not someone's numbered copy.
    pub(crate) fn concerns(&self, path: &Path) -> bool {
        path == self.bundle || self.steps.iter().any(|step| step.part.beside(&self.bundle) == path)
    }

    fn locate(&self, part: Part) -> PathBuf {
        let staged = part.inside(&self.folder);
        if staged.exists() { staged } else { part.beside(&self.bundle) }
    }

    /// Where the new bundle's bytes are just now.
    pub(crate) fn volumes(&self) -> impl Iterator<Item = PathBuf> {
        let new = self.steps.iter().filter(|step| step.new.is_some() && step.part != Part::Signature);
        new.map(|step| self.locate(step.part))
    }

    pub(crate) fn signature(&self) -> Option<PathBuf> {
        let is_stale = self.steps.iter().any(|step| step.part == Part::Signature && step.new.is_none());
        Some(self.locate(Part::Signature)).filter(|path| !is_stale && path.exists())
    }
}

/// The plan goes first, so that it never describes a folder that is half removed.
fn forget(folder: &Path) -> Result<()> {
    if folder.join(PLAN).exists() {
        fs_err::remove_file(folder.join(PLAN))?;
    }
    discard(folder)
}
