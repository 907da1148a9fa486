//! A zip that is given in place of a folder, as a CSAR is.

use std::{io, io::Read, path::Path};

use tempfile::TempDir;
use zip::ZipArchive;

use crate::base::{Error, Result, durable::check_space};

const MAX_FILES: usize = 100_000;

pub(super) fn is_archive(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["zip", "csar"].iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

/// Unpacks it into a scratch folder. A link becomes a plain file, so nothing leads out of that folder.
pub(super) fn unpack(path: &Path) -> Result<TempDir> {
    let file = io::BufReader::new(fs_err::File::open(path).map_err(Error::input)?);
    let mut archive = ZipArchive::new(file)
        .map_err(|cause| Error::input(format!("it cannot be read as a zip: {cause}")))?;
    if archive.len() > MAX_FILES {
        return Err(Error::input(format!("it is over the limit of {MAX_FILES} files")));
    }
    let folder = TempDir::new()?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(Error::input)?;
        if entry.is_dir() {
            continue;
        }
        let name =
            entry.enclosed_name().ok_or_else(|| Error::input("a file's name in it leads out of it"))?;
        let (target, size) = (folder.path().join(&name), entry.size());
        check_space(folder.path(), size).map_err(|error| error.hint("set TMPDIR to a folder with room"))?;
        fs_err::create_dir_all(target.parent().unwrap_or(folder.path()))?;
        // Reading to the end checks the CRC, and one byte more shows a size that lies.
        let copied =
            io::copy(&mut entry.take(size.saturating_add(1)), &mut fs_err::File::create_new(target)?)
                .map_err(|cause| Error::input(cause).about(name.display()))?;
        if copied != size {
            return Err(Error::input("it has another size than the zip says").about(name.display()));
        }
    }
    Ok(folder)
}
