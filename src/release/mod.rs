//! A release: its lock, its contents, what a mirror of it serves, and the verdict on it.

mod catalog;
pub(crate) mod changes;
mod contents;
mod diff;
mod lock;
mod lookup;
pub(crate) mod overrides;
mod pinned;
mod private;
mod renderings;
mod stream;
mod verdict;
mod versioned;
mod web;

pub(crate) use catalog::Catalog;
pub(crate) use changes::Change;
pub(crate) use contents::Contents;
pub(crate) use diff::{Difference, differences, new_bytes, short_pin};
pub(crate) use lock::{Lock, repositories};
pub(crate) use lookup::Lookup;
pub use lookup::Presence;
pub(crate) use pinned::Release;
pub(crate) use private::private_paths;
pub(crate) use renderings::{BuildPin, Fingerprint, InstallationPin, RENDERING, Renderings, Use};
pub(crate) use stream::{DEFAULT_STREAM, parse_stream};
pub(crate) use verdict::{Verdict, unreachable};
pub(crate) use web::{Web, git_repositories};
