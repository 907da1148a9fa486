//! apt archives made by dpkg-deb, apt-ftparchive and gpg, with real apt as the judge.

pub mod archive;
pub mod client;
mod commands;
mod connected;
mod hosts;
mod publishing;
mod resolving;
mod transport;
mod trust;
