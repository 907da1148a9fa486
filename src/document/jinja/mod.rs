//! Jinja: the variables, and documents that are no YAML until they are rendered.

mod template;
mod variables;

pub use template::{Template, UNKNOWN};
pub use variables::{Variables, from_argument, from_yaml};
