//! rpm repositories made by rpmbuild, rpmsign and createrepo_c, with real dnf and zypper as the judges.

pub mod client;
mod locks;
pub mod repository;
mod resolving;
mod sources;
mod trust;
