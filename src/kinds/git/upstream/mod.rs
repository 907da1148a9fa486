//! Upstream repositories: pinning references, and making the packs and chart archives that travel.

mod chart;
mod fetch;
mod origin;
mod replica;
mod sets;
mod spares;

pub(crate) use origin::{chart_archive, pack, resolve};
