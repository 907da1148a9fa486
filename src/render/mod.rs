//! Rendering charts with the real helm: finding their images, the values that move those, and the proof of it.
//!
//! Values can hold secrets, so a rendering is never logged or kept. Everything here blocks.

mod chart;
mod compare;
mod helm;
mod helmfile;
mod kustomize;
mod marks;
mod program;
mod renderer;
mod rendering;
mod solve;
mod subject;

pub(crate) use chart::{Archive, listed_images};
pub(crate) use helm::{Cluster, Helm};
pub(crate) use helmfile::build_helmfile;
pub(crate) use kustomize::{Findings, Kustomize};
pub(crate) use renderer::{Renderer, images_by_default};
pub(crate) use subject::Subject;
