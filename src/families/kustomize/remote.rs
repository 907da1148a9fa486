//! Remote bases, and the address of a git repository as kustomize, Flux and Argo CD write it.

use crate::{
    base::{Result, join_relative},
    families::writing::{Form, Mirrored, Output},
    kinds::Cloner,
    text::yaml::Node,
};

pub(super) enum Remote {
    File(String),
    Folder { location: String, folder: String, revision: Option<String> },
}

impl Remote {
    /// `None` for a local path.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches("git::");
        let whole = if text.starts_with("github.com/") { format!("https://{text}") } else { text.to_owned() };
        let (address, query) = whole.split_once('?').unwrap_or((&whole, ""));
        let host_end = match address.split_once("://") {
            Some((scheme, rest)) => scheme.len() + 3 + rest.find('/').unwrap_or(rest.len()),
            None => address.find(':').filter(|&colon| address[..colon].contains('@'))?,
        };
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        let revision =
            pairs.find(|(key, _)| key == "ref" || key == "version").map(|(_, value)| value.into_owned());
        let path = &address[host_end..];
        let is_document = [".yaml", ".yml", ".json"].iter().any(|end| path.ends_with(end));
        if address.starts_with("http") && is_document && !path.contains("//") {
            return Some(Self::File(whole.clone()));
        }
        let after_parts = |from: usize, parts: usize| {
            path[from..].match_indices('/').nth(parts - 1).map_or(path.len(), |(at, _)| from + at)
        };
        let end = if let Some(at) = path.find("/_git/") {
            after_parts(at + "/_git/".len(), 1)
        } else if let Some(at) = path.find("//").or_else(|| path.find(".git/").map(|at| at + ".git".len())) {
            at
        } else if path.ends_with(".git") || path.is_empty() {
            path.len()
        } else {
            after_parts(1, 2)
        };
        let location = address[..host_end + end].to_owned();
        Some(Self::Folder { location, folder: join_relative("", &path[end..])?, revision })
    }
}

/// One scalar holds a repository's address, and after it what a remote base adds.
#[derive(Clone, Debug)]
pub(crate) struct GitAddress {
    pub scalar: Node,
    pub rest: String,
    /// Whether the deployer fetches submodules.
    pub recurses: bool,
}

impl GitAddress {
    /// For the remote base at `at`. Of its query, only what kustomize reads is kept, since the rest may be a token.
    pub(super) fn of_base(at: &Node, folder: &str, revision: Option<&str>) -> Self {
        let query = at.text().and_then(|text| text.split_once('?')).map_or("", |(_, query)| query);
        let setting = |key: &str| query.split('&').find_map(|pair| pair.strip_prefix(key));
        let recurses = !matches!(setting("submodules="), Some("false" | "False" | "FALSE" | "f" | "F" | "0"));
        let kept = [
            revision.map(|revision| format!("ref={}", revision.replace('+', "%2B"))),
            (!recurses).then(|| "submodules=false".to_owned()),
            setting("timeout=").map(|timeout| format!("timeout={timeout}")),
        ];
        let query = Vec::from_iter(kept.into_iter().flatten()).join("&");
        let rest = if query.is_empty() { format!("//{folder}") } else { format!("//{folder}?{query}") };
        Self { scalar: at.clone(), rest, recurses }
    }
}

impl Form for GitAddress {
    fn write(&self, repository: &Mirrored, output: &mut Output) -> Result<()> {
        if self.recurses {
            output.notices.extend(repository.stray_submodules()?);
        }
        output.changes.set(&self.scalar, &(repository.address()? + &self.rest))
    }

    fn cloner(&self) -> Cloner {
        if self.recurses { Cloner::Deployer } else { Cloner::WithoutSubmodules }
    }
}
