//! Pins apt packages from their upstream archives.

mod archives;
mod index;
mod kept;
mod probe;
mod scope;
mod sha512;
mod suite;

pub(crate) use archives::resolve;
pub(crate) use probe::probe;
pub(crate) use scope::Options;
