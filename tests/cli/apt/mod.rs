//! apt archives made by dpkg-deb, apt-ftparchive and gpg, with real apt as the judge.

mod archive;
mod client;
mod connected;
mod publishing;
mod resolving;
mod server;
mod transport;
mod trust;
