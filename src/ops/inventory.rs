//! Lists what a site really holds, for `bundle --since`.

use std::path::{Path, PathBuf};

use super::session::Session;
use crate::{
    base::{
        Result,
        durable::{self, Author, Inputs},
        to_json,
    },
    bundle::{Inventory, read_json},
    site::Site,
};

#[derive(Clone, clap::Args)]
pub struct Request {
    /// The site's folder
    pub site: PathBuf,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// Writes the inventory too, if the request names a file.
pub fn run(session: &Session, request: Request) -> Result<Inventory> {
    if let Some(path) = &request.output {
        session.guard(&Inputs::default()).claim(path, "an inventory", || author(path))?;
    }
    let inventory = Site::open(&request.site)?.inventory(&session.progress)?;
    if let Some(path) = &request.output {
        durable::write(path, &to_json(&inventory))?;
    }
    Ok(inventory)
}

fn author(path: &Path) -> Author {
    let bytes = read_json(path).ok().flatten().unwrap_or_default();
    Author::stowage_if(matches!(Inventory::parse(&bytes), Ok(Some(_))))
}
