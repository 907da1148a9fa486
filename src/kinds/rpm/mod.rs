//! rpm packages: the repository's formats, the choice that dnf would make, and the mirror's own repositories.

mod bill;
mod catalog;
mod check;
mod closure;
mod dependency;
mod errata;
mod groups;
mod header;
mod index;
mod installed;
mod kept;
mod kind;
mod locked;
mod modules;
mod package;
mod pins;
mod presence;
mod publish;
mod records;
mod remote;
mod repomd;
mod request;
mod resolve;
mod scope;
mod settings;
mod siblings;
mod signature;
mod sources;
#[cfg(test)]
mod tests;
mod upstream;
mod view;
mod xml;

pub(crate) use installed::Installed;
pub(crate) use kind::Rpm;
pub(crate) use publish::repo_file;
pub(crate) use request::{Locked, Want};
pub(crate) use settings::LockedFile;
pub(crate) use sources::RepoFile;
