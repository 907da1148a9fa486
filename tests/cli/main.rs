//! The command line, against real peers on loopback.

mod apt;
mod bounds;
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
mod nodes;
mod outputs;
mod push;
mod rewrite;
mod secrets;
mod serve;
mod signatures;
mod site;
mod support;
mod trust;
mod verdict;
