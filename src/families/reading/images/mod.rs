//! Finds images by the conventions of Helm values, which custom resources and other documents follow too.

mod group;
mod names;
mod parts;
mod search;

pub(crate) use self::{
    group::{Defaults, Group},
    names::{has_host, is_access_rule, is_complete, is_image_key, is_picture},
    search::{everything, in_rendered_values, in_values},
};
