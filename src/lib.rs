//! Stowage mirrors what a site's documents name, and carries it across an air gap.
//!
//! `docs/architecture.md` describes the modules and the direction of their imports.

pub mod apt;
pub mod artifact;
pub mod cache;
pub mod catalog;
pub mod compact;
pub mod document;
pub mod error;
pub mod git;
pub mod layout;
pub mod lock;
pub mod net;
pub mod progress;
pub mod rewrite;
pub mod source;
