//! The kinds of artifact: one folder for each, and the one list of them. `docs/architecture.md` says how to add one.

pub(crate) mod apt;
pub(crate) mod file;
pub(crate) mod git;
pub(crate) mod helm;
pub(crate) mod image;
pub(crate) mod model;
pub(crate) mod python;
pub(crate) mod rpm;

mod artifact;
mod component;
mod dispatch;
mod downloaded;
mod git_server;
mod history;
mod hosts;
mod kind;
mod label;
mod list;
mod listings;
mod need;
mod remap;
mod siblings;
mod spares;
mod target;
mod tree;
mod update;
mod upstream;
pub(crate) mod version;

pub(crate) use artifact::{Artifact, Assurance};
pub(crate) use component::Component;
pub(crate) use downloaded::Sink;
pub(crate) use git_server::GitServer;
pub(crate) use history::History;
pub(crate) use hosts::INSTALLED;
pub(crate) use kind::{Meaning, Mirrored};
pub(crate) use label::{Group, Label};
pub(crate) use list::{Declared, Need, Options, Orders, Pins, Sealed, Sections, Settings, Want};
pub(crate) use need::{Cloner, Failure, Outcome, Trouble};
pub(crate) use remap::{Remap, remapped};
pub(crate) use spares::{Spare, SparePack};
pub(crate) use target::Target;
pub(crate) use tree::{Resource, Served, Stability, Tree};
pub(crate) use update::Update;
pub(crate) use upstream::Upstream;
