//! Where things lie within an archive.

use crate::base::{Error, Result, encode_path, path_segment};

/// `path` without its `.` and empty segments. One that could lead out of its archive is refused.
pub(crate) fn plain_path(path: &str) -> Result<String> {
    let segments: Vec<_> = path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if segments.is_empty() || segments.contains(&"..") || path.contains(|c: char| c.is_control() || c == '\\')
    {
        return Err(Error::failed(format!("{path:?} is not a path inside its archive")));
    }
    Ok(segments.join("/"))
}

/// A flat repository has one index, beside its Release, and no components.
pub(crate) fn is_flat(suite: &str) -> bool {
    suite.ends_with('/')
}

/// The folder of a suite's Release: empty, or with a final slash.
pub(crate) fn suite_folder(suite: &str) -> Result<String> {
    let prefix = if is_flat(suite) { "" } else { "dists/" };
    let mut folder = plain_path(&format!("{prefix}{suite}/Release"))?;
    folder.truncate(folder.len() - "Release".len());
    Ok(folder)
}

/// An uncompressed index, relative to its suite's folder. A flat repository's component is empty.
pub(crate) fn index_path(component: &str, architecture: &str) -> Result<String> {
    match component {
        "" => Ok("Packages".to_owned()),
        _ => plain_path(&format!("{component}/binary-{architecture}/Packages")),
    }
}

/// `id` is an archive's own, or `current`.
pub(crate) fn archive_path(name: &str, id: &str) -> String {
    format!("apt/{}/{}", path_segment(name), path_segment(id))
}

/// The name and the id in `.../apt/NAME/ID`, where the id is a hash or `current`.
pub(crate) fn served_archive(url: &str) -> Option<(&str, &str)> {
    let parts: Vec<_> = url.trim_end_matches('/').rsplit('/').take(3).collect();
    let [id, name, "apt"] = parts[..] else { return None };
    (id == "current" || id.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some((name, id))
}

/// The address of a file in an upstream archive.
pub(crate) fn file_url(archive: &str, path: &str) -> Result<String> {
    // `+` is escaped, as apt does, because S3 reads it as a space.
    Ok(format!("{}/{}", archive.trim_end_matches('/'), encode_path(&plain_path(path)?)))
}
