//! The manifests of other mirroring tools. What they name is carried, or is a gap by name.

mod entries;
mod hauler;
mod oc_mirror;
mod zarf;

pub(super) use self::{hauler::Hauler, oc_mirror::OcMirror, zarf::Zarf};
