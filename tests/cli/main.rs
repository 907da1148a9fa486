//! The command line, against real peers on loopback.

mod apt;
mod git;
