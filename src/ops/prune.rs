//! Frees space in the cache or in a site. It deletes only when the request says yes.

use std::{path::PathBuf, time::Duration};

use super::{session::Session, switch::notice};
use crate::{
    base::Result,
    cache::Pruning,
    release::parse_stream,
    site::{Loaded, Site},
};

const USUAL_AGE: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, clap::Args)]
pub struct Request {
    /// A site's folder [default: the cache]
    #[arg(requires = "keep", conflicts_with_all = ["older_than", "max_size"])]
    pub site: Option<PathBuf>,
    /// Keep this many of each stream's newest releases. The active one always stays
    #[arg(long, value_name = "N", requires = "site")]
    pub keep: Option<usize>,
    /// Prune only this stream [default: each]
    #[arg(long, value_name = "NAME", requires = "site", value_parser = parse_stream)]
    pub stream: Option<String>,
    /// Remove what no run has used for this long. Write it as 12h or 2weeks [default: 30d, unless --max-size is given]
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    pub older_than: Option<Duration>,
    /// Remove the longest unused until the cache is this small
    #[arg(long, value_name = "SIZE")]
    pub max_size: Option<bytesize::ByteSize>,
    /// Delete, instead of only showing the plan
    #[arg(long)]
    pub yes: bool,
}

pub struct Pruned {
    /// False if this is only the plan.
    pub deleted: bool,
    /// Each with its size.
    pub items: Vec<(PathBuf, u64)>,
    pub from: PrunedFrom,
}

pub enum PrunedFrom {
    Site { dropped: Vec<Loaded> },
    Cache { folder: PathBuf, kept_bytes: u64 },
}

pub fn run(session: &Session, request: Request) -> Result<Pruned> {
    match (&request.site, request.keep) {
        (Some(folder), Some(keep)) => prune_site(
            session,
            &Site::open(folder)?.in_known_stream(request.stream.as_deref())?,
            keep,
            request.yes,
        ),
        _ => prune_cache(session, &request),
    }
}

fn prune_site(session: &Session, site: &Site, keep: usize, delete: bool) -> Result<Pruned> {
    if !delete {
        notice(session)(&site.withdrawn_by(&site.keeping(keep)?)?);
        return plan_for_site(site, keep);
    }
    let mut locked = site.lock()?;
    let plan = plan_for_site(&locked.site, keep)?;
    locked.prune(keep, &notice(session))?;
    Ok(Pruned { deleted: true, ..plan })
}

fn plan_for_site(site: &Site, keep: usize) -> Result<Pruned> {
    let kept = site.keeping(keep)?;
    let mut dropped = site.state.releases.clone();
    dropped.retain(|loaded| !kept.state.releases.contains(loaded));
    Ok(Pruned { deleted: false, items: kept.unneeded()?, from: PrunedFrom::Site { dropped } })
}

fn prune_cache(session: &Session, request: &Request) -> Result<Pruned> {
    let older_than = match (request.older_than, request.max_size) {
        (None, None) => Some(USUAL_AGE),
        (age, _) => age,
    };
    let folder = session.cache_folder()?;
    let pruning = Pruning::plan(&folder, older_than, request.max_size.map(|size| size.0))?;
    if request.yes {
        pruning.carry_out()?;
    }
    let from = PrunedFrom::Cache { folder, kept_bytes: pruning.kept_bytes };
    Ok(Pruned { deleted: request.yes, items: pruning.items().cloned().collect(), from })
}
