//! Writes a layout as plain files, with a `SHA256SUMS` that `sha256sum -c` takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufReader, Write},
    path::Path,
};

use rayon::prelude::*;

use super::{
    archive::{Compression, ImageArchive},
    layout::Layout,
};
use crate::{
    base::{
        Blob, Digest, Error, Progress, Result, Store, check_relative,
        durable::{self, Author, Guard, Mode},
    },
    kinds::Resource,
};

const SUMS: &str = "SHA256SUMS";
/// Tells Stowage's `SHA256SUMS` from someone else's. `sha256sum` passes over it.
const HEADING: &str = "# Written by stowage export.\n";

enum Content<'a> {
    Plain(&'a Resource),
    Image(&'a ImageArchive),
}

impl Content<'_> {
    /// An archive's digest is known only once it is written.
    fn blob(&self) -> Option<Blob> {
        match self {
            Self::Plain(Resource::Blob(blob)) => Some(*blob),
            Self::Plain(Resource::Generated(bytes)) => Some(Blob::of(bytes)),
            Self::Image(_) => None,
        }
    }

    fn size(&self) -> u64 {
        match self {
            Self::Image(archive) => archive.size(),
            Self::Plain(_) => self.blob().map_or(0, |blob| blob.size),
        }
    }
}

/// Gives the number of files and their size. Files that an earlier export wrote, and this one does not, are removed.
pub(crate) fn write_folder(
    layout: &Layout,
    folder: &Path,
    guard: Guard,
    mode: Mode,
    store: &dyn Store,
    progress: &Progress,
) -> Result<(usize, u64)> {
    if folder.exists() && !folder.is_dir() {
        return Err(Error::input(format!("{} is not a folder", folder.display()))
            .hint("choose another place; for an archive of images, end the name with .tar"));
    }
    let earlier = read_sums(&folder.join(SUMS));
    guard.claim(&folder.join(SUMS), "a list of checksums", || Author::stowage_if(earlier.is_some()))?;
    let earlier = earlier.unwrap_or_default();

    let plain = layout.files.files().iter().map(|(path, file)| (path, Content::Plain(&file.resource)));
    let files: BTreeMap<_, _> =
        plain.chain(layout.images.iter().map(|(path, it)| (path, Content::Image(it)))).collect();
    let lacking = files.par_iter().map(|(&path, content)| {
        let (place, present) = (folder.join(path), digest_of(&folder.join(path)));
        let is_done = present.is_some() && present == content.blob().map(|blob| blob.digest);
        guard.claim(&place, "an exported file", || match earlier.get(path) {
            written if is_done || written == present.as_ref() => Author::Stowage,
            // A run that was stopped has not listed it.
            _ if matches!(content, Content::Image(_)) => Compression::None.author(&place),
            Some(_) => Author::Editor,
            None => Author::Other,
        })?;
        Ok((!is_done).then_some((path, content)))
    });
    let lacking: Vec<_> = lacking.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();

    fs_err::create_dir_all(folder)?;
    let needed = lacking.iter().map(|(_, content)| content.size()).sum();
    durable::check_space(folder, needed)?;
    progress.expected.add(needed);
    for (path, digest) in earlier.iter().filter(|(path, _)| !files.contains_key(path)) {
        remove_earlier(folder, path, *digest, guard)?;
    }
    let folders: BTreeSet<_> = lacking.iter().filter_map(|(path, _)| Path::new(path).parent()).collect();
    folders.into_iter().for_each(|inner| durable::sweep(&folder.join(inner)));
    lacking.par_iter().try_for_each(|(path, content)| {
        write_file(&folder.join(path), content, mode, store, progress).map_err(|error| error.about(path))
    })?;

    let blobs = files.par_iter().map(|(&path, content)| match content.blob() {
        Some(blob) => Ok((path, blob)),
        None => Ok((path, Blob::of_reader(fs_err::File::open(folder.join(path))?)?)),
    });
    let blobs: Vec<_> = blobs.collect::<Result<_>>()?;
    let lines: String = blobs.iter().map(|(path, blob)| sum_line(path, blob.digest)).collect();
    // The list comes last, so a folder that has a new one is whole.
    durable::sync_disk(folder)?;
    durable::write_all([(folder.join(SUMS), format!("{HEADING}{lines}").as_bytes(), mode)])?;
    Ok((blobs.len(), blobs.iter().map(|(_, blob)| blob.size).sum()))
}

/// Removes a file of an earlier export, unless someone has changed it, and the folders that this leaves empty.
fn remove_earlier(folder: &Path, path: &str, written: Digest, guard: Guard) -> Result<()> {
    let place = folder.join(path);
    if guard.may_delete(&place, || Author::stowage_if(digest_of(&place) == Some(written))) {
        fs_err::remove_file(&place)?;
        let above = Path::new(path).ancestors().skip(1).filter(|inner| *inner != Path::new(""));
        above.for_each(|inner| drop(std::fs::remove_dir(folder.join(inner))));
    }
    Ok(())
}

fn write_file(
    path: &Path,
    content: &Content,
    mode: Mode,
    store: &dyn Store,
    progress: &Progress,
) -> Result<()> {
    let path = durable::destination(path)?;
    fs_err::create_dir_all(durable::folder_of(&path))?;
    let mut file = durable::temporary_in(durable::folder_of(&path), mode)?;
    match content {
        Content::Image(archive) => archive.write(&mut file, Compression::None, store, progress)?,
        Content::Plain(Resource::Generated(bytes)) => file.write_all(bytes)?,
        Content::Plain(Resource::Blob(blob)) => {
            io::copy(&mut BufReader::with_capacity(256 << 10, store.open_verified(*blob)?), &mut file)?;
            progress.done.add(blob.size);
        }
    }
    file.persist(path).map(drop).map_err(|error| error.error.into())
}

fn digest_of(path: &Path) -> Option<Digest> {
    let blob = path.is_file().then(|| std::fs::File::open(path).and_then(Blob::of_reader));
    Some(blob?.ok()?.digest)
}

/// `sha256sum` marks a name that has a line end in it with a `\` at the start. No path here has a `\` of its own.
fn sum_line(path: &str, digest: Digest) -> String {
    let escaped = path.replace('\n', "\\n").replace('\r', "\\r");
    format!("{}{}  {escaped}\n", if escaped == path { "" } else { "\\" }, digest.hex())
}

/// `None` unless Stowage wrote it.
fn read_sums(path: &Path) -> Option<BTreeMap<String, Digest>> {
    let text = std::fs::read_to_string(path).ok()?;
    let entry = |line: &str| {
        let (hex, path) = line.trim_start_matches('\\').split_once("  ")?;
        let path = path.replace("\\n", "\n").replace("\\r", "\r");
        check_relative(&path).ok()?;
        Some((path, Digest::from_hex(hex).ok()?))
    };
    text.strip_prefix(HEADING)?.lines().map(entry).collect()
}
