//! The name that a new bundle is to have, and which of the files there belong to an earlier one.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    Bundle, bundle_name,
    locate::{is_whole_bundle, last_volumes},
    signature,
    switch::Part,
    volumes::volumes_of,
};
use crate::base::{
    Error, Result,
    durable::{self, Author, Guard},
};

pub(crate) struct Place<'a> {
    /// Behind any symbolic link.
    path: PathBuf,
    guard: Guard<'a>,
}

impl<'a> Place<'a> {
    pub(crate) fn new(path: &Path, guard: Guard<'a>) -> Result<Self> {
        let path = durable::destination(path)?;
        if path.file_name().is_none() || bundle_name(&path) != path {
            return Err(Error::input(format!("-o {}: name a file, such as shop.tar.zst", path.display())));
        }
        Ok(Self { path, guard })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The files of earlier bundles, known by a footer and by the sizes that it gives. Hashing them too would
    /// double a night's work, only to learn that a bundle which is about to be replaced is damaged.
    fn earlier(&self) -> Result<BTreeSet<Part>> {
        let mut parts = BTreeSet::new();
        if self.path.is_file() && is_whole_bundle(&self.path) {
            parts.insert(Part::Whole);
        }
        let numbered = volumes_of(&self.path, &[])?;
        for (last, footer) in last_volumes(&numbered) {
            for (&number, path) in numbered.range(..=last) {
                if fs_err::metadata(path)?.len() == footer.volume_length(number) {
                    parts.insert(Part::Volume(number));
                }
            }
        }
        Ok(parts)
    }

    /// Whether a bundle is here that is not known to be incomplete.
    pub(crate) fn holds_better(&self) -> bool {
        let release = Bundle::open(&self.path, &[]).and_then(|bundle| bundle.release());
        self.earlier().is_ok_and(|parts| !parts.is_empty())
            && !release.is_ok_and(|it| it.lock.is_incomplete())
    }

    /// Claims the `new` parts' names, and those that an `earlier` bundle has to give up.
    fn claim(&self, new: &[Part], earlier: &BTreeSet<Part>) -> Result<()> {
        // A file with the bundle's own name would hide the volumes.
        for part in new.iter().chain(earlier).chain([&Part::Whole]) {
            let kind = match part {
                Part::Whole => "a bundle",
                Part::Volume(_) => "a volume of a bundle",
                Part::Signature => {
                    signature::claim(&self.path, self.guard)?;
                    continue;
                }
            };
            self.guard
                .claim(&part.beside(&self.path), kind, || Author::stowage_if(earlier.contains(part)))?;
        }
        Ok(())
    }

    /// Refuses what can be told before the bundle's size is known. It is likely to have about as many volumes as
    /// the last one.
    pub(crate) fn claim_ahead(&self, split: bool, signed: bool) -> Result<()> {
        let earlier = self.earlier()?;
        let mut likely = Vec::new();
        if split {
            likely.extend((1..=earlier.len() as u64 + 1).map(Part::Volume));
        }
        if signed {
            likely.push(Part::Signature);
        }
        self.claim(&likely, &earlier)
    }

    /// Refuses unless the `new` parts of the bundle with this `root` may be written. Gives what has to go then.
    pub(super) fn make_way(&self, new: &[Part], root: &[u8]) -> Result<BTreeSet<Part>> {
        let mut stale = self.earlier()?;
        self.claim(new, &stale)?;
        if self.path.exists() {
            stale.insert(Part::Whole);
        }
        let signature = signature::path_for(&self.path);
        if self.guard.may_delete(&signature, || signature::author(&signature))
            && !Bundle::open(&self.path, &[]).is_ok_and(|earlier| earlier.root_bytes == root)
        {
            stale.insert(Part::Signature);
        }
        for part in new {
            stale.remove(part);
        }
        Ok(stale)
    }
}
