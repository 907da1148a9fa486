//! Writes a `stowage.yaml` to start from.

use std::{io::Write, path::PathBuf};

use crate::{
    base::{
        Error, Result,
        durable::{self, Mode},
    },
    families::stowage::STARTER,
    setting::settings,
};

const NAME: &str = "stowage.yaml";

settings! {
    pub struct Request {
        /// The file to write, or a folder to write it in [default: stowage.yaml]
        #[arg(value_name = "FILE")]
        pub path: Option<PathBuf> => flag_only,
    }
}

/// Gives the file's path. Not even `--force` replaces a file: it would be the user's own work.
pub fn run(request: Request) -> Result<PathBuf> {
    let mut path = request.path.unwrap_or_else(|| NAME.into());
    if path.is_dir() {
        path.push(NAME);
    }
    let mut file = durable::temporary_in(durable::folder_of(&path), Mode::USUAL)?;
    file.write_all(STARTER.as_bytes())?;
    match file.persist_noclobber(&path) {
        Ok(_) => Ok(path),
        Err(failure) if failure.error.kind() == std::io::ErrorKind::AlreadyExists => {
            Err(Error::input(format!("{} is there already", path.display()))
                .hint("edit it, or name another file"))
        }
        Err(failure) => Err(Error::from(failure.error).about(path.display())),
    }
}
