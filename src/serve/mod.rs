//! A read-only server for a catalog: the registry's pull API, git and the tree of files on one port.

mod access_log;
mod connections;
mod content;
mod exchange;
mod files;
mod follow;
mod git;
mod health;
mod lfs;
mod logins;
mod missing;
mod registry;
mod reloaded;
mod server;
mod spool;
mod tally;
mod tls;
mod view;
mod wishes;

pub(crate) use access_log::AccessLog;
pub(crate) use connections::listen;
pub(crate) use follow::Terms;
pub(crate) use logins::Logins;
pub(crate) use missing::Missing;
pub(crate) use server::{Options, Server};
pub(crate) use tls::Tls;
