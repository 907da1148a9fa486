//! Everything but the registry, as one tree of static files.

use bytes::Bytes;

use crate::artifact::Blob;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    Blob(Blob),
    /// Made from the releases at hand, such as git's `info/refs`.
    Generated(Bytes),
}
