//! `stowage validate`.

use std::path::PathBuf;

use crate::{
    cli::{
        console::{Status, count},
        session::{Session, misfits},
    },
    document::{Documents, Settings},
    error::{Error, Result},
};

/// Check documents against a kwalify schema
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage validate resources.yaml --schema schema.yaml")]
pub struct Validate {
    /// Files, folders of documents, or - for standard input
    #[arg(value_name = "DOC", required = true)]
    pub documents: Vec<PathBuf>,
    /// The schema. Repeat it for partial schemas
    #[arg(long, value_name = "FILE")]
    schema: Vec<PathBuf>,
}

impl Validate {
    pub fn run(&self, session: &Session) -> Result<Status> {
        let schema = session
            .schema(&self.schema)?
            .ok_or_else(|| Error::input("name the schema with --schema FILE"))?;
        let documents = Documents::load(&self.documents, &Settings::default())?;
        let errors = session.console.problems(misfits(Some(&schema), &documents));
        let verdict = if errors == 0 { "valid".to_owned() } else { count(errors, "error") };
        session.console.print(format!("{}: {verdict}", count(documents.files().count(), "file")));
        Ok(if errors == 0 { Status::Done } else { Status::BadInput })
    }
}
