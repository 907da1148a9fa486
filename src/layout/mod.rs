//! The one mapping from an artifact to its name or path at the target. Pure.
//!
//! Web paths are relative and not percent-encoded; [`Target::url`] encodes them.

mod target;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
pub use target::{RegistryAddress, Target, is_loopback};

use crate::{
    artifact::{Digest, ImageRef, Want},
    error::{Error, Result},
    lock::ChartPin,
};

/// Marks a folder of rewritten documents, and lists them, so that the next run can remove what it no longer writes.
pub const OUTPUT_LIST: &str = ".stowage-output";

/// How much of an image's original name its repository keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Naming {
    /// docker.io/library/postgres
    #[default]
    Full,
    /// library/postgres
    Strip,
    /// postgres
    Flat,
}

impl Naming {
    pub fn repository(self, image: &ImageRef) -> String {
        self.shorten(&image.registry, &image.repository)
    }

    pub fn chart_repository(self, chart: &ChartPin) -> String {
        self.chart_at(&chart.repository, &chart.name)
    }

    /// The repository that an image or a Helm chart goes to, and the source that it stands for.
    pub fn of_want(self, want: &Want) -> Option<(String, String)> {
        match want {
            Want::Image(image) => Some((self.repository(image), image.name())),
            Want::Helm { repository, name, .. } => Some((
                self.chart_at(repository, name),
                format!("{}/{name}", repository.trim_start_matches("oci://")),
            )),
            _ => None,
        }
    }

    /// A chart from an HTTP repository goes under `charts/`, so that it cannot meet an image of its name.
    fn chart_at(self, repository: &str, name: &str) -> String {
        let location = format!("{}/{name}", without_scheme(repository));
        let (host, path) = location.split_once('/').unwrap_or_default();
        let path = path.split('/').map(repository_component).filter(|part| !part.is_empty());
        let name = self.shorten(host, &path.collect::<Vec<_>>().join("/"));
        if repository.starts_with("oci://") || self == Self::Flat { name } else { format!("charts/{name}") }
    }

    fn shorten(self, host: &str, path: &str) -> String {
        match self {
            Self::Full => format!("{}/{path}", repository_component(host)),
            Self::Strip => path.to_owned(),
            Self::Flat => path.rsplit('/').next().unwrap_or(path).to_owned(),
        }
    }
}

/// Fits text to the registry grammar, in which a separator stands only between letters and digits.
pub fn repository_component(text: &str) -> String {
    let (mut out, mut separator) = (String::new(), String::new());
    for c in text.to_ascii_lowercase().chars() {
        if !c.is_ascii_alphanumeric() {
            separator.push(c);
            continue;
        }
        if !out.is_empty() {
            let legal = matches!(&separator[..], "." | "_" | "__") || separator.chars().all(|c| c == '-');
            out.push_str(if legal { &separator } else { "-" });
        }
        separator.clear();
        out.push(c);
    }
    out
}

/// An OCI tag cannot hold `+`, so Helm writes `_`.
pub fn chart_tag(version: &str) -> String {
    version.replace('+', "_")
}

/// The tag that keeps a digest from garbage collection once its own tag has moved.
pub fn keeper_tag(digest: Digest) -> String {
    format!("stowage-{}", digest.hex())
}

/// Where a registry with no referrers API lists the referrers of `subject`.
pub fn referrers_tag(subject: Digest) -> String {
    format!("sha256-{}", subject.hex())
}

pub fn file_path(url: &str, digest: Digest) -> String {
    let path = url.split(['?', '#']).next().unwrap_or(url);
    let name = percent_decode_str(path.trim_end_matches('/').rsplit('/').next().unwrap_or(path));
    format!("files/{}/{}", digest.hex(), path_segment(&name.decode_utf8_lossy()))
}

/// The archive that `--charts tar` makes of a chart's folder.
pub fn chart_archive_path(subpath: &str, digest: Digest) -> String {
    let name = subpath.rsplit('/').find(|part| !matches!(*part, "" | ".")).unwrap_or("chart");
    format!("files/{}/{}.tgz", digest.hex(), path_segment(name))
}

pub fn git_path(location: &str) -> String {
    format!("git/{}", location_path(location))
}

/// The folder of a Helm repository: its `index.yaml` and its archives.
pub fn helm_path(repository: &str) -> String {
    format!("charts/{}", location_path(repository))
}

pub fn helm_archive_name(chart: &ChartPin) -> String {
    path_segment(&format!("{}-{}.tgz", chart.name, chart.listed_version()))
}

/// `id` is an archive's own, or `current`.
pub fn apt_path(name: &str, id: &str) -> String {
    format!("apt/{}/{}", path_segment(name), path_segment(id))
}

/// Whether the path is in an archive that follows the active release.
pub fn is_current_apt(path: &str) -> bool {
    path.starts_with("apt/") && path.split('/').nth(2) == Some("current")
}

/// `HOST/PATH` for a URL or for git's `user@host:path`, with no user name and with `-` before a port.
fn location_path(location: &str) -> String {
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

fn without_scheme(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest)
}

/// One file name that cannot leave its folder. A long one keeps its end, where the extension is.
fn path_segment(text: &str) -> String {
    let name = text.replace(|c: char| c.is_control() || c == '/' || c == '\\', "_");
    match &name[name.ceil_char_boundary(name.len().saturating_sub(200))..] {
        "" | "." | ".." => "_".to_owned(),
        name => name.to_owned(),
    }
}

/// Refuses a path, from a server or a bundle, that could lead out of the folder it is joined to.
pub fn check_relative(path: &str) -> Result<()> {
    let bad = |part: &str| matches!(part, "" | "." | "..") || part.len() > 255 || part.contains(['\0', '\\']);
    if path.split('/').any(bad) {
        return Err(Error::failed(format!("{path:?} is not a plain relative path")));
    }
    Ok(())
}

/// A relative path as it stands in a URL.
pub fn encode_path(path: &str) -> String {
    const KEPT: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(path, KEPT).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_naming_keeps_its_part_of_the_name() {
        let image = "host.example:5001/team/app:1".parse().unwrap();
        assert_eq!(Naming::Full.repository(&image), "host.example-5001/team/app");
        assert_eq!(Naming::Strip.repository(&image), "team/app");
        assert_eq!(Naming::Flat.repository(&image), "app");
    }

    #[test]
    fn no_location_leads_out_of_its_folder() {
        assert_eq!(git_path("git@Host.example:team/x.git"), "git/host.example/team/x.git");
        assert_eq!(git_path("https://h.example:8443/a/../%2e%2e/b/"), "git/h.example-8443/a/_/_/b");
        let digest = Digest::of(b"");
        assert!(file_path("http://h.example/a%2F..%2Fb?x=/y", digest).ends_with("/a_.._b"));
        for path in ["../a", "/a", "a//b", "a/./b", ""] {
            assert!(check_relative(path).is_err(), "{path}");
        }
    }
}
