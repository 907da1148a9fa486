//! What `check` asks of a kind: whether a client gets each name from the mirror, exactly as a document has it.

use percent_encoding::percent_decode_str;

use super::tree::Tree;
use crate::base::{Place, Store};

/// A mirror, and what some documents say to one kind.
pub struct Inquiry<'a, Pins, Declared> {
    /// The active release's come first.
    pub releases: Vec<&'a Pins>,
    pub declared: &'a Declared,
    pub tree: &'a Tree,
    pub store: &'a dyn Store,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    /// The mirror has it, and the name holds no address.
    Here,
    /// The mirror has it under the path of this URL.
    At(String),
    /// The mirror holds it, and the name leads upstream.
    Upstream,
    /// The same, but the generated client settings would send the name to the mirror.
    Redirectable,
    Lacking,
}

impl Found {
    pub fn here_if(is_held: bool) -> Self {
        if is_held { Self::Here } else { Self::Lacking }
    }
}

/// A repository of packages that a document names.
pub struct FoundRepository {
    pub url: String,
    pub place: Place,
    pub found: Found,
}

/// The paths in the web tree's `folder` that `url` may ask for, at a mirror of any address.
pub(crate) fn served_paths(url: &str, folder: &str) -> impl Iterator<Item = String> + use<> {
    let path = percent_decode_str(url.split(['?', '#']).next().unwrap_or(url)).decode_utf8_lossy();
    let starts = path
        .match_indices(&format!("/{folder}/"))
        .map(|(start, _)| path[start + 1..].to_owned())
        .collect::<Vec<_>>();
    starts.into_iter()
}
