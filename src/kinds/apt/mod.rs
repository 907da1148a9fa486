//! Debian's packages: the archive's formats, the choice that apt would make, and the mirror's own archives.

mod bill;
mod check;
#[cfg(test)]
mod check_tests;
mod control;
mod distribution;
mod host;
mod index;
mod installed;
mod kind;
mod package;
mod path;
mod pins;
mod presence;
mod publish;
mod relation;
mod release;
mod repository;
mod request;
mod resolve;
mod search;
mod settings;
mod siblings;
mod sources;
#[cfg(test)]
mod tests;
mod upstream;

pub(crate) use installed::Installed;
pub(crate) use kind::Apt;
pub(crate) use path::{archive_path, served_archive};
#[cfg(test)]
pub(crate) use pins::{AptArchive, AptMirror, AptPin};
pub(crate) use repository::{AptRepository, declare};
pub(crate) use request::Want;
pub(crate) use sources::{one_line_entry, parse_sources};
