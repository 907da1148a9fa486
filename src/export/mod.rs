//! Takes a release out of Stowage's own formats: as a plain folder, or as an archive that container runtimes load.

mod archive;
mod folder;
mod layout;
mod runnable;

pub(crate) use archive::{Compression, ImageArchive};
pub(crate) use folder::write_folder;
pub(crate) use layout::Layout;
pub(crate) use runnable::keep_runnable;
