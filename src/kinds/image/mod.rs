//! Images: from a reference to the manifests below it, and from those to blobs.

mod attachments;
mod convert;
mod follow;
mod keyless;
mod kind;
mod pins;
mod policy;
mod rank;
mod repository;
mod resolve;
mod runtimes;

pub(crate) use attachments::find_attachments;
pub(crate) use follow::Follow;
pub(crate) use kind::{DISCOVERED, Images, add_to_registry};
pub(crate) use pins::{Change, ImagePin};
pub(crate) use policy::{SignatureRule, Signer};
pub(crate) use repository::{Graph, Repository, Sources};
pub(crate) use resolve::{Selection, resolve};
