//! `stowage diff`.

use std::path::{Path, PathBuf};

use crate::{
    bundle::{Inventory, read_json},
    cli::{
        console::{Status, size},
        holding::Holding,
        session::Session,
    },
    error::Result,
    lock::{Artifact, Lock, differences},
};

/// Show what was added, removed or moved between two locks, bundles or sites
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage diff /srv/site tonight.tar.zst")]
pub struct Diff {
    /// The earlier one
    a: PathBuf,
    /// The later one
    b: PathBuf,
    /// Another folder with volumes in it
    #[arg(long, value_name = "DIR")]
    volumes: Vec<PathBuf>,
}

impl Diff {
    fn artifacts(&self, path: &Path) -> Result<Vec<Artifact>> {
        match if path.is_dir() { None } else { read_json(path)? } {
            Some(bytes) => {
                let lock = Inventory::parse(&bytes)
                    .and_then(|it| it.map_or_else(|| Lock::parse(&bytes), |it| Ok(it.lock)));
                Ok(lock.map_err(|error| error.about(path.display()))?.artifacts())
            }
            None => Ok(Holding::open(path, &self.volumes)?.active()?.artifacts()),
        }
    }

    pub fn run(&self, session: &Session) -> Result<Status> {
        let (old, new) = (self.artifacts(&self.a)?, self.artifacts(&self.b)?);
        let changes = differences(&old, &new);
        let short = |pin: &Option<String>| pin.as_deref().map(crate::lock::short_pin);
        session.console.table(changes.iter().map(|change| {
            let pins: Vec<_> = [short(&change.from), short(&change.to)].into_iter().flatten().collect();
            let what = format!("{} {}", change.name, pins.join(" -> "));
            [change.verb().to_owned(), change.kind.clone(), format!("{:>8}", size(change.bytes)), what]
        }));
        // Images share layers, so the rows do not add up to this.
        let [old, new] = [old, new]
            .map(|side| side.into_iter().flat_map(|it| it.blobs).collect::<std::collections::BTreeSet<_>>());
        let new_bytes: u64 = new.difference(&old).map(|blob| blob.size).sum();
        let [added, removed, moved] =
            ["added", "removed", "moved"].map(|verb| changes.iter().filter(|it| it.verb() == verb).count());
        session.console.print(format!(
            "{added} added, {removed} removed, {moved} moved; {} of new content",
            size(new_bytes)
        ));
        session.console.record("changes", changes);
        session.console.record("new_bytes", new_bytes);
        Ok(Status::Done)
    }
}
