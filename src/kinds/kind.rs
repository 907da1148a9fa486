//! What every kind of artifact must supply.

use std::{collections::BTreeMap, fmt};

use serde::{Serialize, de::DeserializeOwned};

use super::{artifact::Artifact, component::Bill, label::Label, target::Target, tree::Tree};
use crate::{
    base::{Blob, LeftOut, Result, Store},
    oci::{Manifests, Naming, Repositories},
};

/// The configuration for clients, by path under the folder of rewritten documents.
pub(crate) type ClientFiles = BTreeMap<String, String>;

/// One kind's part of one release.
pub struct Section<'a, K: Kind> {
    pub pins: &'a K::Pins,
    /// Empty where there is only a lock.
    pub sealed: &'a K::Sealed,
    pub manifests: &'a Manifests,
    pub naming: Naming,
}

/// All that a mirror of one release offers.
pub struct Mirrored<'a> {
    pub tree: &'a Tree,
    pub registry: &'a Repositories,
    pub store: &'a dyn Store,
}

/// What a name means that an earlier rewrite may have pointed at a mirror, of any address and any release.
#[derive(Clone, Debug)]
pub enum Meaning<W> {
    /// It is no name at a mirror.
    Upstream,
    /// It is, and this release has nothing that it could stand for.
    Lacking,
    /// The pinned want that it stands for.
    Pinned(W),
}

impl<W> Meaning<W> {
    /// For a name that stands for nothing in the release.
    pub fn unknown(is_at_a_mirror: bool) -> Self {
        if is_at_a_mirror { Self::Lacking } else { Self::Upstream }
    }

    pub fn map<V>(self, convert: impl FnOnce(W) -> V) -> Meaning<V> {
        match self {
            Self::Upstream => Meaning::Upstream,
            Self::Lacking => Meaning::Lacking,
            Self::Pinned(want) => Meaning::Pinned(convert(want)),
        }
    }
}

/// No method has a default, so that a new kind cannot forget one.
pub trait Kind: Sized {
    const LABEL: Label;
    /// Its top folder in the served tree.
    const FOLDER: Option<&'static str>;

    /// One distinct artifact. Its `Display` form is its normalised name.
    type Want: Clone + Ord + fmt::Display;
    /// Its section of the lock. It is left out while it has its default value.
    type Pins: Default + PartialEq + Serialize + DeserializeOwned;
    /// What is made from the pins when a release is written, such as signed indexes.
    type Sealed: Default + PartialEq + Serialize + DeserializeOwned;

    /// The name without its version, which `--skip` matches too.
    fn bare_name(want: &Self::Want) -> String;

    fn holds(pins: &Self::Pins, want: &Self::Want) -> bool;

    /// The names of the wants that are held.
    fn held(pins: &Self::Pins) -> Vec<String>;

    /// What a reader must know, beyond the first release's format, to use these pins rightly.
    fn features(pins: &Self::Pins) -> Vec<&'static str>;

    /// Their blobs are what a bundle carries, and what a site keeps.
    fn artifacts(section: &Section<Self>) -> Vec<Artifact>;

    /// The blobs that belong to no one artifact, each with a name for messages.
    fn metadata(section: &Section<Self>) -> Vec<(String, Blob)>;

    /// Describes its own `artifacts` for the bill of materials.
    fn bill(section: &Section<Self>, artifacts: &[Artifact]) -> Bill;

    /// Adds its files to the served tree. The first section is the active release's.
    fn publish(sections: &[Section<Self>], tree: &mut Tree) -> Result<()>;

    /// Fails if the section contradicts itself or its content.
    fn check(section: &Section<Self>, store: &dyn Store) -> Result<()>;

    /// Asks for each pinned name as a client would. Gives a gap for each that does not lead to its pin.
    fn unreachable(section: &Section<Self>, mirror: &Mirrored) -> Vec<LeftOut>;

    /// What a document says in place of a want that is held.
    fn address(section: &Section<Self>, want: &Self::Want, target: &Target) -> Result<String>;

    /// One meaning for each want, none of which is held under its own name.
    fn meanings(section: &Section<Self>, wants: &[&Self::Want], target: &Target) -> Vec<Meaning<Self::Want>>;

    fn client_files(section: &Section<Self>, target: &Target) -> Result<ClientFiles>;
}
