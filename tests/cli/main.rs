//! The command line, against real peers on loopback.

mod apt;
mod bundle;
mod credentials;
mod git;
mod helm;
mod images;
mod manual;
mod mirror;
mod network;
mod push;
mod serve;
mod signatures;
mod site;
mod support;
mod trust;
