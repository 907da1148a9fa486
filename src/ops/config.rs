//! Finds `stowage.toml`, and checks all of it, whichever command runs.

use std::path::{Path, PathBuf};

use super::{
    bundle, check, general_settings::GeneralSettings, load, lock, mirror, plan, push, rewrite, serve,
    validate, verify,
};
use crate::{
    base::{Result, durable::folder_of},
    setting::SettingsFile,
};

const NAME: &str = "stowage.toml";

/// The file that was named, or the one beside the first document, or the user's own. One beside a bundle is never
/// read: it may have come across on the same disc.
pub fn find_settings_file(named: Option<&Path>, document: Option<&Path>) -> Result<Option<SettingsFile>> {
    match named {
        Some(path) => read(path.to_owned()).map(Some),
        None => usual_places(document).into_iter().find(|path| path.exists()).map(read).transpose(),
    }
}

fn usual_places(document: Option<&Path>) -> Vec<PathBuf> {
    let mut places = Vec::new();
    if let Some(document) = document.filter(|path| *path != Path::new("-")) {
        let folder = if document.is_dir() { document } else { folder_of(document) };
        places.push(folder.join(NAME));
    }
    if let Some(folder) = dirs::config_dir() {
        places.push(folder.join("stowage").join(NAME));
    }
    places
}

fn read(path: PathBuf) -> Result<SettingsFile> {
    SettingsFile::read(
        path,
        &mut [
            &mut GeneralSettings::default(),
            &mut bundle::Request::default(),
            &mut check::Request::default(),
            &mut load::Request::default(),
            &mut lock::Request::default(),
            &mut mirror::Request::default(),
            &mut plan::Request::default(),
            &mut push::Request::default(),
            &mut rewrite::Request::default(),
            &mut serve::Request::default(),
            &mut validate::Request::default(),
            &mut verify::Request::default(),
        ],
    )
}
