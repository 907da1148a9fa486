//! Pins apt packages from their upstream archives.

mod archives;
mod index;
mod scope;
mod suite;

pub(crate) use archives::resolve;
pub(crate) use scope::Options;
