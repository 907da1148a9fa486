//! Jinja: the variables, and documents that are no YAML until they are rendered.

mod template;
mod variables;

pub(crate) use template::{Template, UNKNOWN};
pub(crate) use variables::{Variables, from_argument, from_yaml};
