//! Taking a repository's history from the base or the site, once upstream has lost a pinned commit.

use std::io;

use tempfile::NamedTempFile;

use super::replica::Replica;
use crate::{
    base::{Blob, Result, Store},
    kinds::spares::Spares,
};

/// Adds every pack that is held for the location to the replica. False if there is none. It blocks.
pub(super) fn restore(spares: &Spares, location: &str, replica: &Replica) -> Result<bool> {
    let folder = replica.repository.path().join("objects/pack");
    let copy = |store: &dyn Store, blob: Blob, name: String| -> Result<()> {
        let mut file = NamedTempFile::new_in(&folder)?;
        io::copy(&mut store.open_verified(blob)?, &mut file)?;
        file.persist(folder.join(name)).map_err(io::Error::from)?;
        Ok(())
    };
    let mut found = false;
    for place in spares.places() {
        for (_, pack) in place.git_packs.iter().filter(|(own, _)| own == location) {
            // Nothing reads a pack that has no index, so that goes in last.
            copy(&*place.store, pack.pack, format!("pack-{}.pack", pack.pack.digest.hex()))?;
            copy(&*place.store, pack.index, format!("pack-{}.idx", pack.pack.digest.hex()))?;
            spares.note_taken(location, place.name);
            found = true;
        }
    }
    Ok(found)
}
