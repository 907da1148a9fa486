//! Checks documents against a kwalify schema.

use std::path::PathBuf;

use super::{
    read_settings::{load_schema, schema_errors},
    session::Session,
    status::Status,
};
use crate::{
    base::{Error, Result},
    plan::{Documents, Settings},
    setting::settings,
};

settings! {
    pub struct Request {
        /// Files, folders of documents, or - for standard input
        #[arg(value_name = "DOC", required = true)]
        pub documents: Vec<PathBuf> => flag_only,
        /// The schema. Repeat it for partial schemas
        #[arg(long, value_name = "FILE")]
        pub schema: Vec<PathBuf> => file_paths,
    }
}

pub struct Validated {
    pub status: Status,
    pub files: usize,
    /// Each has been reported.
    pub errors: usize,
}

pub fn run(session: &Session, request: Request) -> Result<Validated> {
    let request = session.with_file(request)?;
    let schema =
        load_schema(&request.schema)?.ok_or_else(|| Error::input("name the schema with --schema FILE"))?;
    let documents = Documents::load(&request.documents, &Settings::default())?;
    let errors = session.report(schema_errors(Some(&schema), &documents));
    let status = if errors == 0 { Status::Done } else { Status::BadInput };
    Ok(Validated { status, files: documents.files().count(), errors })
}
