//! The work queue. All kinds resolve and download at once, and a fetched artifact can add wants of its own.

mod builds;
mod bundling;
mod chart_images;
mod chart_sources;
mod charts;
mod destination;
mod discover;
mod endorsements;
mod images;
mod imports;
mod installations;
mod job;
mod layout_wait;
mod mirroring;
mod options;
mod own_checkout;
mod preview;
mod private;
mod remote_folders;
mod repositories;
mod run;
mod schedule;
mod selection;
mod tag_ranges;

pub(crate) use builds::build_local;
pub(crate) use bundling::{BundleOptions, draft_bundle};
pub(crate) use destination::Destination;
pub(crate) use job::{Gathered, Job};
pub(crate) use mirroring::set_tags;
pub(crate) use options::Options;
pub(crate) use preview::render_local;
pub(crate) use selection::{Selection, Shard};
