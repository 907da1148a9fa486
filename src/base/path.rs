//! Relative paths that cannot leave their folder, made from names that anyone may have chosen.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::error::{Error, Result};

/// Marks a folder of rewritten documents, and lists them, so that the next run can remove what it no longer writes.
pub(crate) const OUTPUT_LIST: &str = ".stowage-output";

/// `HOST/PATH` for a URL or for git's `user@host:path`, with no user name and with `-` before a port.
pub(crate) fn location_path(location: &str) -> String {
    let rest = match location.split_once("://") {
        Some((_, rest)) => rest.to_owned(),
        None => location.replacen(':', "/", 1),
    };
    let (host, path) = rest.split_once('/').unwrap_or((&rest, ""));
    let host = host.rsplit('@').next().unwrap_or(host).to_ascii_lowercase().replace(':', "-");
    let parts = std::iter::once(&host[..]).chain(path.split('/')).filter(|part| !part.is_empty());
    parts
        .map(|part| path_segment(&percent_decode_str(part).decode_utf8_lossy()))
        .collect::<Vec<_>>()
        .join("/")
}

pub(crate) fn without_scheme(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest)
}

/// One file name that cannot leave its folder. A long one keeps its end, where the extension is.
pub(crate) fn path_segment(text: &str) -> String {
    let name = text.replace(|c: char| c.is_control() || c == '/' || c == '\\', "_");
    match &name[name.ceil_char_boundary(name.len().saturating_sub(200))..] {
        "" | "." | ".." => "_".to_owned(),
        name => name.to_owned(),
    }
}

/// Refuses a path, from a server or a bundle, that could lead out of the folder it is joined to.
pub(crate) fn check_relative(path: &str) -> Result<()> {
    let bad = |part: &str| matches!(part, "" | "." | "..") || part.len() > 255 || part.contains(['\0', '\\']);
    if path.split('/').any(bad) {
        return Err(Error::failed(format!("{path:?} is not a plain relative path")));
    }
    Ok(())
}

/// Whether the path's file, or a folder on the way to it, has a name that starts with a dot.
pub(crate) fn is_hidden(path: impl AsRef<std::path::Path>) -> bool {
    path.as_ref().iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}

/// `relative` as seen from `folder`, without `.` and `..`. `None` if it leads above the top.
pub(crate) fn join_relative(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// A relative path as it stands in a URL.
pub(crate) fn encode_path(path: &str) -> String {
    const KEPT: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(path, KEPT).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_location_leads_out_of_its_folder() {
        assert_eq!(location_path("git@Host.example:team/x.git"), "host.example/team/x.git");
        assert_eq!(location_path("https://h.example:8443/a/../%2e%2e/b/"), "h.example-8443/a/_/_/b");
        assert_eq!(path_segment("a/../b"), "a_.._b");
        for path in ["../a", "/a", "a//b", "a/./b", ""] {
            assert!(check_relative(path).is_err(), "{path}");
        }
    }
}
