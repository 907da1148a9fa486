//! Putting files into a site. A blob is verified in the scratch folder, and gets its name once it is on the disk.

use std::{collections::BTreeSet, io, path::Path};

use tempfile::TempPath;

use super::{Locked, SCRATCH};
use crate::{
    base::{
        Blob, Result, Store,
        durable::{self, Mode},
    },
    bundle::Supply,
};

impl Locked {
    /// Damaged copies go before their blobs are brought in, so that they are not taken for the real thing. A file
    /// must prove its own damage: a bundle may give a wrong size, and a good file may fail to open.
    pub(super) fn remove_damaged(&self, blobs: &BTreeSet<Blob>) -> Result<()> {
        for blob in blobs {
            let path = self.site.blob_path(blob.digest);
            if !path.exists() {
                continue;
            }
            let content = fs_err::File::open(&path)?;
            if !Blob::of_reader(content).is_ok_and(|found| found.digest == blob.digest) {
                fs_err::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// A verified copy of the blob in the scratch folder.
    pub(super) fn stage(&self, supply: &Supply, blob: Blob, mode: Mode) -> Result<(Blob, TempPath)> {
        let file = durable::temporary_in(&self.site.folder.join(SCRATCH), mode)?;
        match supply.restored_path(blob) {
            Some(path) => {
                fs_err::set_permissions(&path, file.as_file().metadata()?.permissions())?;
                fs_err::rename(path, file.path())?;
            }
            None => durable::copy(supply.open_verified(blob)?, file.path(), blob.size)?,
        }
        self.settle(file.path(), mode)?;
        Ok((blob, file.into_temp_path()))
    }

    /// Gives a new blob to the site's owner. One whose `mode` is closed stays so.
    pub(super) fn settle(&self, path: &Path, mode: Mode) -> io::Result<()> {
        if mode.is_closed_to_others() { self.owner.hand_over(path).map(drop) } else { self.owner.adopt(path) }
    }

    pub(super) fn commit(&self, staged: Vec<(Blob, TempPath)>) -> Result<()> {
        durable::sync_disk(&self.site.folder)?;
        for (blob, path) in staged {
            path.persist(self.site.blob_path(blob.digest)).map_err(io::Error::from)?;
        }
        Ok(())
    }

    pub(super) fn write_file(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        if !std::fs::read(path).is_ok_and(|present| present == bytes) {
            durable::write(path, bytes)?;
            self.owner.adopt(path)?;
        }
        Ok(())
    }
}
