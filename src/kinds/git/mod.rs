//! Git: its formats and protocol, once, for fetching, loading and serving alike.

mod client;
mod history;
mod kind;
mod object;
mod pack;
mod packet;
mod pins;
mod ref_set;
mod repository;
mod transport;
mod upload;
mod upstream;

pub(crate) use kind::{Git, add_to_history, moved_archive};
#[cfg(test)]
pub(crate) use pins::ReferencePin;
pub(crate) use pins::{GitPack, GitPin, GitSupport, Want, archive_path, repository_path};
pub(crate) use ref_set::RefSet;
pub(crate) use repository::{Part, Repository, Role};
pub(crate) use transport::probe;
pub(crate) use upload::{Answer, Version, refusal};
pub(crate) use upstream::{chart_archive, pack, resolve};
