//! Debian's archive formats, the choice of packages that apt would make, and OpenPGP. Nothing here uses the network.

mod control;
mod host;
mod index;
mod key;
mod keyring;
mod package;
mod path;
mod publish;
mod relation;
mod release;
mod request;
mod resolve;
mod search;
mod sources;
#[cfg(test)]
mod tests;

pub use index::{Listing, Universe};
pub use key::SigningKey;
pub use keyring::{Keyring, Signed};
pub use path::{index_path, is_flat, plain_path, suite_folder};
pub use publish::{check, publish, sources_file};
pub use release::Release;
pub use request::Request;
pub use resolve::{Resolution, resolve};
pub use sources::{one_line_entry, read_sources};
