//! The archive: writing, reading in place, verifying, volumes, deltas and signatures.
//! `docs/bundle-format.md` is the specification.

mod base;
mod decoded;
mod draft;
mod entry_reader;
mod footer;
mod frames;
mod leftovers;
mod loans;
mod locate;
mod mend;
mod place;
mod reader;
mod root;
pub(crate) mod signature;
mod signers;
mod supply;
mod switch;
#[cfg(test)]
mod tests;
mod trailer;
mod verify;
mod volumes;
mod wreck;
mod writer;

pub(crate) use base::{Base, Inventory, read_json};
pub(crate) use draft::tidy_beside;
pub(crate) use loans::LEAST_TO_FETCH;
pub(crate) use place::Place;
pub(crate) use reader::Bundle;
pub(crate) use root::{BaseRecord, Encoding, Entry, Root};
pub(crate) use signers::Signers;
pub(crate) use supply::Supply;
pub(crate) use verify::check_release;
pub(crate) use volumes::{bundle_name, volume_path};
pub(crate) use wreck::Wreck;
pub(crate) use writer::{Finish, Writer};
