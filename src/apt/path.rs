//! Where things lie within an archive.

use crate::error::{Error, Result};

/// `path` without its `.` and empty segments. One that could lead out of its archive is refused.
pub fn plain_path(path: &str) -> Result<String> {
    let segments: Vec<_> = path.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    if segments.is_empty() || segments.contains(&"..") || path.contains(|c: char| c.is_control() || c == '\\')
    {
        return Err(Error::failed(format!("{path:?} is not a path inside its archive")));
    }
    Ok(segments.join("/"))
}

/// A flat repository has one index, beside its Release, and no components.
pub fn is_flat(suite: &str) -> bool {
    suite.ends_with('/')
}

/// The folder of a suite's Release: empty, or with a final slash.
pub fn suite_folder(suite: &str) -> Result<String> {
    let prefix = if is_flat(suite) { "" } else { "dists/" };
    let mut folder = plain_path(&format!("{prefix}{suite}/Release"))?;
    folder.truncate(folder.len() - "Release".len());
    Ok(folder)
}

/// An uncompressed index, relative to its suite's folder. A flat repository's component is empty.
pub fn index_path(component: &str, architecture: &str) -> Result<String> {
    match component {
        "" => Ok("Packages".to_owned()),
        _ => plain_path(&format!("{component}/binary-{architecture}/Packages")),
    }
}
