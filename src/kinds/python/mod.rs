//! Python packages: the wheels that a project's lock file names for the site's hosts, behind a simple index.

mod choose;
mod closure;
mod compile;
mod fetch;
mod host;
mod index;
mod kind;
mod metadata;
mod pins;
mod presence;
mod project;
mod publish;
mod resolve;
mod settings;

pub(crate) use metadata::USUAL_BACK_END;
pub(crate) use pins::{Pins, Want, file_path, index_folder, index_path, is_mirrored_index, links_path};
pub(crate) use project::{
    Choice, Dependency, Entry, Index, Link, Marker, Project, Source, normalise, parse_requirement,
};

pub struct Python;
