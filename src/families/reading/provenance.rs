//! What the findings were made from. It decides what a bundle must carry for the site to find the same.

use std::collections::BTreeSet;

use crate::text::{
    dotenv::Environments,
    yaml::{Id, Node},
};

#[derive(Default)]
pub(crate) struct Provenance {
    /// The scalars that findings are made of.
    pub scalars: Vec<Node>,
    /// The values that an override may change or add to. Their documents travel, and their secrets do not.
    pub overridable: Vec<Node>,
    /// Those that hold references among other words. Unlike a reference, they are searched for secrets.
    pub texts: Vec<Node>,
    pub variables: BTreeSet<String>,
    pub environments: Environments,
    pub uses_image_url: bool,
    /// What a Stowage must know in order to read the bundle's copies rightly.
    pub features: BTreeSet<&'static str>,
    pub links: Vec<Link>,
    /// Credentials inside documents that travel. The bundle's copies do not have them.
    pub withheld: Vec<Node>,
}

/// One document is of use only together with another.
pub(crate) struct Link {
    pub from: Id,
    pub to: Id,
    /// If set, only when a reference was read from inside one of these.
    pub through: Option<Vec<Node>>,
    /// The value that a substitution takes from `to`.
    pub taken: Option<Node>,
}
