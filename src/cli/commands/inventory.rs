//! `stowage inventory`.

use std::path::PathBuf;

use crate::{
    bundle::{Inventory as Listing, read_json},
    cli::{console::Status, session::Session},
    durable::{self, Author, Inputs},
    error::Result,
    lock::to_json,
    site::Site,
};

/// Write a small file that says what a site really holds, for `bundle --since`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage inventory /srv/site -o site.inventory")]
pub struct Inventory {
    /// The site's folder
    site: PathBuf,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Inventory {
    pub fn run(&self, session: &Session) -> Result<Status> {
        if let Some(path) = &self.output {
            session.guard(&Inputs::default()).claim(path, "an inventory", || {
                let bytes = read_json(path).ok().flatten().unwrap_or_default();
                Author::stowage_if(matches!(Listing::parse(&bytes), Ok(Some(_))))
            })?;
        }
        let bytes = to_json(&Site::open(&self.site)?.inventory(&session.console.progress)?);
        match &self.output {
            Some(path) => durable::write(path, &bytes)?,
            None => session.console.raw(&bytes),
        }
        Ok(Status::Done)
    }
}
