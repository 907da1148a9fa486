//! Helm charts, from HTTP repositories and OCI registries.

pub(crate) mod archive;
mod fetch;
mod index;
mod kind;
mod pins;

pub(crate) use fetch::ChartSources;
pub(crate) use kind::{Helm, add_to_registry};
pub(crate) use pins::{ChartPin, Want};
