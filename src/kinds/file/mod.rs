//! Files by URL.

mod fetch;
mod kind;
mod pins;

pub(crate) use fetch::{Options, fetch};
pub(crate) use kind::Files;
pub(crate) use pins::{FilePin, Want, path_of, served_digest};
