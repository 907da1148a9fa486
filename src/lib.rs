//! Stowage mirrors what a site's documents name, and carries it across an air gap.
//!
//! `docs/architecture.md` describes the modules.

pub mod apt;
pub mod artifact;
pub mod bundle;
pub mod cache;
pub mod catalog;
pub mod cli;
pub mod compact;
pub mod document;
pub mod durable;
pub mod error;
pub mod git;
pub mod layout;
pub mod lock;
pub mod net;
pub mod node;
pub mod pipeline;
pub mod progress;
pub mod publish;
pub mod registry;
pub mod report;
pub mod rewrite;
pub mod serve;
pub mod site;
pub mod source;
