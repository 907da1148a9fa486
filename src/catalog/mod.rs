//! A release's description, and the trait for reading its content by digest.

mod root;
mod store;
mod web;

pub use root::{AptArchive, AptMirror, Contents, GitPack};
pub use store::{Content, METADATA_LIMIT, Store, Verified};
pub use web::Resource;
