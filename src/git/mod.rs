//! Git's formats and protocol, once, for fetching, loading and serving alike.

mod history;
mod object;
pub mod pack;
mod packet;
mod repository;
pub mod transport;
mod upload;

pub use history::History;
pub use object::Id;
pub use repository::{Part, Repository, Role};

use crate::error::Error;

/// For an upstream repository that lacks part of its own history.
pub(crate) fn incomplete(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("its history is incomplete: {cause}"))
        .hint("name a full clone, or run `git fetch --unshallow` in this one")
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::failed(error.message())
    }
}
