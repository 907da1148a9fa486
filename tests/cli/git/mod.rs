//! Git, with the real program as upstream and as client.

mod charts;
mod fetching;
pub mod host;
mod journey;
mod lfs;
mod own_checkout;
mod packs;
pub mod peers;
mod pushing;
mod serving;
mod submodules;
mod transports;
