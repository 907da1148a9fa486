//! Debian's archive formats, the choice of packages that apt would make, and OpenPGP. Nothing here uses the network.

mod check;
mod control;
mod distribution;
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

pub use check::check;
pub use distribution::{Distribution, vendor};
pub use index::{Listing, Universe};
pub use key::SigningKey;
pub use keyring::{Keyring, Signed};
pub use package::{SourcePackage, source_package};
pub use path::{index_path, is_flat, plain_path, suite_folder};
pub use publish::{publish, sources_file};
pub use release::Release;
pub use request::Request;
pub use resolve::{Resolution, resolve};
pub use sources::{one_line_entry, read_sources, with_distinct_names};
