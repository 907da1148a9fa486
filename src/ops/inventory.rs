//! Lists what a site really holds, for `bundle --since`.

use std::path::{Path, PathBuf};

use super::{input::BundleOrSite, session::Session};
use crate::{
    base::{
        Result,
        durable::{self, Author, Inputs},
        to_json,
    },
    bundle::{Inventory, read_json},
    release::parse_stream,
    site::Site,
};

#[derive(Clone, clap::Args)]
pub struct Request {
    /// The site's folder
    pub site: PathBuf,
    /// The stream that the next delta is for. The content of all streams is listed
    #[arg(long, value_name = "NAME", value_parser = parse_stream)]
    pub stream: Option<String>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

/// Writes the inventory too, if the request names a file.
pub fn run(session: &Session, request: Request) -> Result<Inventory> {
    if let Some(path) = &request.output {
        session.guard(&Inputs::default()).claim(path, "an inventory", || author(path))?;
    }
    let site = Site::open_or_empty(&request.site)?.in_stream(request.stream.as_deref());
    BundleOrSite::Site(Box::new(site.clone())).name_blobs(&session.progress);
    let inventory = site.inventory(&session.progress)?;
    if let Some(path) = &request.output {
        durable::write(path, &to_json(&inventory))?;
    }
    Ok(inventory)
}

fn author(path: &Path) -> Author {
    let bytes = read_json(path).ok().flatten().unwrap_or_default();
    Author::stowage_if(matches!(Inventory::parse(&bytes), Ok(Some(_))))
}
