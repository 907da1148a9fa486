//! Files on the bundling machine, which are served like downloads.

use std::{collections::BTreeSet, io, path::PathBuf};

use percent_encoding::percent_decode_str;

use super::pins::FilePin;
use crate::{
    base::{
        Blob, Checksum, Class, Error, Result, blocking, durable::check_space, encode_path, location_path,
    },
    cache::Cache,
};

const SCHEME: &str = "local:/";
const FOLDER: &str = "files/local/";

/// The URL that stands for a path among the inputs.
pub(crate) fn local_url(path: &str) -> String {
    format!("{SCHEME}{}", encode_path(path))
}

pub(crate) fn is_local(url: &str) -> bool {
    url.starts_with(SCHEME)
}

/// Where the mirror serves a local folder, with a final slash.
pub(crate) fn folder_path(path: &str) -> String {
    format!("files/{}/", location_path(&local_url(path)))
}

/// The same path, if `url` is a local folder's at any mirror.
pub(crate) fn served_folder(url: &str) -> Option<String> {
    let start = url.find(&format!("/{FOLDER}")).filter(|_| url.ends_with('/'))?;
    Some(percent_decode_str(&url[start + 1..]).decode_utf8_lossy().into_owned())
}

/// Streams the file into the cache. With a pin it must be that very file.
pub(super) async fn take(
    cache: &Cache,
    file: Option<PathBuf>,
    checksums: BTreeSet<Checksum>,
    pinned: Option<Blob>,
) -> Result<FilePin> {
    let file = file.ok_or_else(|| Error::missing("it is not on this machine"))?;
    let mut writer = cache.writer()?;
    let scratch = cache.scratch();
    let blob = blocking(move || {
        let mut content = fs_err::File::open(file)?;
        check_space(&scratch, content.metadata()?.len())?;
        io::copy(&mut io::BufReader::with_capacity(256 << 10, &mut content), &mut writer)?;
        writer.finish()
    });
    let blob = blob.await?;
    if let Some(pinned) = pinned.filter(|pinned| *pinned != blob) {
        let message = format!("it hashes to {}, where the lock has {}", blob.digest, pinned.digest);
        return Err(Error::new(Class::Changed, message).hint("make the lock again with `stowage lock`"));
    }
    cache.check(blob, &checksums).await?;
    Ok(FilePin { blob, checksums })
}
