//! Git: its formats and protocol, once, for fetching, loading and serving alike.

mod client;
mod config;
mod history;
mod kind;
pub(crate) mod lfs;
mod object;
mod pack;
mod packet;
mod pins;
mod receiver;
mod ref_set;
mod repository;
mod submodule;
mod transport;
mod update;
mod upload;
mod upstream;
mod work_tree;

pub(crate) use client::{leads_to_mirror, repository_url, stray_submodules};
pub(crate) use kind::{Git, add_to_history, may_hold_charts, moved_archive};
#[cfg(test)]
pub(crate) use pins::ReferencePin;
pub(crate) use pins::{GitPack, GitPin, GitSupport, Want, archive_path, is_git_folder, repository_path};
pub(crate) use receiver::{Offer, Outgoing, Receiver};
pub(crate) use ref_set::RefSet;
pub(crate) use repository::{Part, Repository, Role};
pub(crate) use submodule::{Submodule, is_relative};
pub(crate) use transport::probe;
pub(crate) use update::Update;
pub(crate) use upload::{Answer, Version, refusal};
pub(crate) use upstream::{Outside, chart_archive, folder_archive, outside, pack, resolve};
pub(crate) use work_tree::WorkTree;
