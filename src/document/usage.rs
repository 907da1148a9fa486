//! The ways in which a document can name an artifact: what the readers find and the rewriter changes.

use super::yaml::Node;
use crate::artifact::{Place, Want};

#[derive(Clone, Debug)]
pub struct Usage {
    pub want: Want,
    pub place: Place,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// One scalar holds the whole image reference or URL.
    Whole(Node),
    /// An image ends a scalar, after this text.
    After(Node, String),
    /// An image spread over several scalars.
    Parts(Box<ImageParts>),
    /// An Armada source.
    Git { leaf: Node, subpath: String },
    /// A TOSCA import or artifact. `holder`, or its `key`, takes the whole address, so `definition` no longer
    /// needs its `repository`. `import` is the fetched file.
    Tosca { holder: Node, key: Option<&'static str>, definition: Node, import: Option<usize> },
    /// A fleet's disk image, which goes in a list beside `file`.
    Listed { file: usize, alias: String, name: String },
    /// Nothing in the document changes.
    Fixed,
}

/// `REGISTRY/FOLDER/REPOSITORY:TAG@DIGEST`.
#[derive(Clone, Debug)]
pub struct ImageParts {
    pub registry: Option<Node>,
    /// The end of the name, if `registry` should take all that comes before it and not just the host.
    pub kept: Option<String>,
    pub folder: Option<Node>,
    pub repository: Node,
    /// The map whose `newName` takes the place of `repository`.
    pub renamed: Option<Node>,
    pub tag: Option<Node>,
    pub digest: Option<Node>,
}

#[derive(Clone, Debug)]
pub struct AptUsage {
    /// The name of its `AptRepository`.
    pub name: String,
    pub url: String,
    pub place: Place,
    pub form: AptForm,
}

#[derive(Clone, Debug)]
pub enum AptForm {
    /// A map with `url` and `gpgkey`.
    Entry(Node),
    /// A `deb` line, and the map whose `keys` vouch for it.
    Line { line: Node, text: String, section: Node },
}
