//! The command line, against real peers on loopback.

mod apt;
mod bundle;
mod credentials;
mod fixtures;
mod git;
mod helm;
mod images;
mod machines;
mod manual;
mod mirror;
mod network;
mod push;
mod serve;
mod signatures;
mod site;
mod support;
mod trust;
