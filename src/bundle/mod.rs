//! The archive: writing, reading in place, verifying, volumes, deltas and signatures.
//! `docs/bundle-format.md` is the specification.

mod base;
mod draft;
mod entry_reader;
mod footer;
mod frames;
mod place;
mod reader;
mod root;
pub mod signature;
mod signers;
mod supply;
mod switch;
mod trailer;
mod verify;
mod volumes;
mod writer;

pub use base::{Base, Inventory, apt_key_changed, read_json};
pub use draft::tidy_beside;
pub use place::Place;
pub use reader::Bundle;
pub use root::{BaseRecord, Encoding, Entry, Root};
pub use signers::Signers;
pub use supply::Supply;
pub use verify::{Damage, check_release};
pub use volumes::{bundle_name, volume_path};
pub use writer::{Finish, Writer};
