//! `stowage inventory`.

use std::path::PathBuf;

use crate::{
    bundle::{Inventory as Listing, read_json},
    cli::{console::Status, session::Session},
    durable,
    error::{Error, Result},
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
        let bytes = to_json(&Site::open(&self.site)?.inventory(&session.console.progress)?);
        match &self.output {
            Some(path)
                if path.is_file()
                    && !read_json(path)?
                        .is_some_and(|old| old.is_empty() || matches!(Listing::parse(&old), Ok(Some(_)))) =>
            {
                return Err(Error::input(format!(
                    "{} is not an inventory, and would be replaced",
                    path.display()
                )));
            }
            Some(path) => durable::write(path, &bytes)?,
            None => session.console.raw(&bytes),
        }
        Ok(Status::Done)
    }
}
