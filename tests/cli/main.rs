//! The command line, against real peers on loopback.

mod apt;
mod git;
#[allow(dead_code, unused_imports)]
mod support;
