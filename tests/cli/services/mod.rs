//! The ways of the services that people run, each played by a front before a real peer.

mod metadata;
mod sources;
mod targets;
mod trust;
