//! Files by URL, and local ones.

mod checksum_list;
mod fetch;
mod kind;
mod local;
mod original_path;
mod pins;
mod presence;

pub(crate) use fetch::{Options, fetch};
pub(crate) use kind::Files;
pub(crate) use local::{folder_path, local_url, served_folder};
pub(crate) use pins::{FilePin, Want, path_of, served_digest};
