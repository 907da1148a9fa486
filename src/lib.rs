//! Stowage mirrors what a site's documents name, and carries it across an air gap.
//!
//! [`ops`] has one call for each command, and [`cli`] is the command line around them. `docs/architecture.md`
//! describes the other modules.

pub mod cli;
pub mod ops;

mod base;
mod bundle;
mod cache;
mod compact;
mod export;
mod families;
mod fetch;
mod kinds;
mod net;
mod oci;
mod pgp;
mod plan;
mod publish;
mod release;
mod render;
mod report;
mod serve;
mod setting;
mod site;
mod text;

pub use base::{Class, Error, Problem, Progress, Result};
/// For the fuzz target.
#[doc(hidden)]
pub use compact::trial;
