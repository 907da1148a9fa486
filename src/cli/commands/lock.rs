//! `stowage lock`.

use std::path::{Path, PathBuf};

use crate::{
    bundle::read_json,
    cli::{
        console::Status,
        flags::{Fetching, Reading},
        partial,
        session::Session,
    },
    durable::{self, Author},
    error::Result,
    lock,
    pipeline::Destination,
};

/// Pin everything: digests, commits, checksums and the apt dependency set
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage lock versions.yaml && stowage bundle versions.yaml --lock stowage.lock"
)]
pub struct Lock {
    /// Files, folders of documents, or - for standard input
    #[arg(value_name = "DOC")]
    pub documents: Vec<PathBuf>,
    /// Where to write the lock
    #[arg(short, long, value_name = "FILE", default_value = "stowage.lock")]
    output: PathBuf,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    fetching: Fetching,
}

fn lock_at(path: &Path) -> Option<lock::Lock> {
    lock::Lock::parse(&read_json(path).ok()??).ok()
}

impl Lock {
    /// An incomplete lock goes beside a complete one.
    fn place(&self, incomplete: bool) -> PathBuf {
        let mut path = self.output.clone();
        while incomplete && lock_at(&path).is_some_and(|earlier| !partial::is_incomplete(&earlier)) {
            path = partial::file_name(&path);
        }
        path
    }

    pub async fn run(&self, session: &Session) -> Result<Status> {
        let prepared = session.prepare(&self.documents, &self.reading, &self.fetching, None).await?;
        let guard = session.guard(&prepared.inputs);
        let claim = |path: &Path| guard.claim(path, "a lock", || Author::stowage_if(lock_at(path).is_some()));
        claim(&self.output)?;
        if session.keeps_going(&self.fetching) {
            claim(&self.place(true))?;
        }
        let gathered = prepared.job.gather(Destination::new(false, Vec::new())).await;
        let status = session.judge(&prepared, &gathered, "no lock was written")?;
        let path = self.place(partial::is_incomplete(&gathered.lock));
        claim(&path)?;
        durable::write(&path, &gathered.lock.to_bytes())?;
        session.tell_if_beside(&self.output, &path);
        session.summarise(&gathered.lock, &gathered.lock.artifacts());
        session.console.record("lock", path.to_string_lossy());
        session.console.print(format!("lock: {}", path.display()));
        Ok(status)
    }
}
