//! Git, with the real program as upstream and as client.

mod charts;
mod fetching;
mod host;
mod journey;
mod lfs;
mod own_checkout;
mod packs;
pub mod peers;
mod pushing;
mod serving;
mod submodules;
mod transports;
