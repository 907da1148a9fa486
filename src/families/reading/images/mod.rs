//! Finds images by the conventions of Helm values, which custom resources and other documents follow too.

mod group;
mod names;
mod parts;
mod search;

pub(crate) use self::{
    names::{has_host, is_complete},
    search::{everything, in_resource, in_values},
};
