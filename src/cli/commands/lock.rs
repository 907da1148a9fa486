//! `stowage lock`.

use std::path::PathBuf;

use crate::{
    cli::{
        console::Status,
        flags::{Fetching, Reading},
        session::Session,
    },
    durable,
    error::Result,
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

impl Lock {
    pub async fn run(&self, session: &Session) -> Result<Status> {
        let prepared = session.prepare(&self.documents, &self.reading, &self.fetching, None).await?;
        prepared.inputs.spare([durable::destination(&self.output)?])?;
        let gathered = prepared.job.gather(Destination::new(false, Vec::new())).await;
        let status = session.judge(&prepared, &gathered, "no lock was written")?;
        durable::write(&self.output, &gathered.lock.to_bytes())?;
        session.summarise(&gathered.lock, &gathered.lock.artifacts());
        session.console.record("lock", &self.output);
        session.console.print(format!("lock: {}", self.output.display()));
        Ok(status)
    }
}
