//! `stowage prune`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::json;

use crate::{
    cache::Pruning,
    cli::{
        console::{Status, count, size},
        session::Session,
    },
    error::Result,
    site::Site,
};

/// Free space in the cache or in a site. It shows its plan, and deletes only with --yes
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage prune --older-than 30d --max-size 200GB --yes\n  stowage prune /srv/site --keep 5 --yes"
)]
pub struct Prune {
    /// A site's folder [default: the cache]
    #[arg(requires = "keep", conflicts_with_all = ["older_than", "max_size"])]
    site: Option<PathBuf>,
    /// Keep this many of the site's newest releases, and the active one
    #[arg(long, value_name = "N", requires = "site")]
    keep: Option<usize>,
    /// Remove what no run has used for this long, such as 12h or 2weeks [default: 30d, unless --max-size is given]
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Remove the longest unused until the cache is this small
    #[arg(long, value_name = "SIZE")]
    max_size: Option<bytesize::ByteSize>,
    /// Delete, instead of only showing the plan
    #[arg(long)]
    yes: bool,
}

impl Prune {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let doomed = match self.site.as_ref().zip(self.keep) {
            Some((site, keep)) => self.site(session, site, keep)?,
            None => self.cache(session)?,
        };
        let bytes: u64 = doomed.iter().map(|(_, size)| size).sum();
        let paths: Vec<_> = doomed.iter().map(|(path, _)| path.to_string_lossy()).collect();
        session.console.record("pruned", json!({ "deleted": self.yes, "bytes": bytes, "paths": paths }));
        let what = format!("{} ({})", count(doomed.len(), "item"), size(bytes));
        session.console.print(if self.yes {
            format!("removed {what}")
        } else {
            format!("would remove {what}; pass --yes to do it")
        });
        Ok(Status::Done)
    }

    fn site(&self, session: &Session, folder: &Path, keep: usize) -> Result<Vec<(PathBuf, u64)>> {
        let site = Site::open(folder)?;
        let mut locked = self.yes.then(|| site.lock()).transpose()?;
        let site = locked.as_ref().map_or(&site, |locked| &locked.site);
        let kept = site.keeping(keep)?;
        let dropped: Vec<_> =
            site.state.releases.iter().filter(|loaded| !kept.state.releases.contains(loaded)).collect();
        session.console.table(
            dropped.iter().map(|it| [format!("drop release {}", it.id), it.at.clone(), it.from.clone()]),
        );
        session.console.record("releases", dropped);
        let doomed = kept.unneeded()?;
        locked.as_mut().map_or(Ok(()), |locked| locked.prune(keep)).map(|()| doomed)
    }

    fn cache(&self, session: &Session) -> Result<Vec<(PathBuf, u64)>> {
        let older_than = self.older_than.or(self.max_size.is_none().then_some(Duration::from_hours(30 * 24)));
        let folder = session.cache_folder()?;
        let pruning = Pruning::plan(&folder, older_than, self.max_size.map(|size| size.0))?;
        if self.yes {
            pruning.carry_out()?;
        }
        session.console.print(format!("{} keeps {}", folder.display(), size(pruning.kept_bytes)));
        Ok(pruning.entries)
    }
}
