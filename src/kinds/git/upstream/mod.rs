//! Upstream repositories: pinning references, and making the packs and chart archives that travel.

mod archive;
mod chart;
mod fetch;
mod origin;
mod outside;
mod replica;
mod sets;
mod spares;

pub(crate) use archive::chart_archive;
pub(crate) use origin::{folder_archive, outside, pack, resolve};
pub(crate) use outside::Outside;
