//! The work queue. All kinds resolve and download at once, and a fetched artifact can add wants of its own.

mod bundling;
mod charts;
mod destination;
mod discover;
mod endorsements;
mod images;
mod job;
mod mirroring;
mod options;
mod private;
mod run;
mod selection;

pub(crate) use bundling::{BundleOptions, draft_bundle};
pub(crate) use destination::Destination;
pub(crate) use job::{Gathered, Job};
pub(crate) use mirroring::set_tags;
pub(crate) use options::Options;
pub(crate) use selection::{Selection, Shard};
