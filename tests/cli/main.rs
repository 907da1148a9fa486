//! The command line, against real peers on loopback.

#![allow(unreachable_pub, reason = "a test program exports nothing, so `pub` means `pub(crate)`")]

mod apt;
mod bounds;
mod bundle;
mod check;
mod checkouts;
mod compact;
mod contract;
mod credentials;
mod doctor;
mod export;
mod fixtures;
mod git;
mod gitea;
mod gitops;
mod helm;
mod images;
mod installations;
mod keyless;
mod large;
mod machines;
mod manual;
mod mirror;
mod models;
mod network;
mod nodes;
mod outputs;
mod push;
mod python;
mod rewrite;
mod rpm;
mod secrets;
mod serve;
mod services;
mod signatures;
mod site;
mod stowage_yaml;
mod support;
mod transcripts;
mod trust;
mod update;
mod upkeep;
mod verdict;
