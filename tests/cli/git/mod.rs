//! Git, with the real program as upstream and as client.

mod charts;
mod fetching;
mod journey;
mod packs;
pub mod peers;
mod serving;
mod transports;
