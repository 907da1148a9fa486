//! The settings for reading documents, and the schema that they must fit.

use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    base::{Error, Problem, Result},
    plan::{self, Documents},
    render,
    setting::settings,
    text::kwalify::Schema,
};

settings! {
    #[command(next_help_heading = "Reading documents")]
    pub struct ReadSettings {
        /// The site to read, where the documents hold several
        #[arg(long, value_name = "NAME")]
        pub site: Option<String> => file,
        /// Do not read these files, or with FILES#PATH these values
        #[arg(long, value_name = "GLOB")]
        pub ignore: Vec<String> => file_adds,
        /// A Jinja variable or TOSCA input
        #[arg(long, value_name = "NAME=VALUE")]
        pub var: Vec<String> => flag_only,
        #[arg(skip)]
        pub var_table: BTreeMap<String, String> => file as "var",
        /// A YAML file of variables
        #[arg(long, value_name = "FILE")]
        pub vars: Vec<PathBuf> => file_paths,
        /// Where a fleet's disk images are, such as https://HOST/images/{name}.raw
        #[arg(long, value_name = "TEMPLATE")]
        pub image_url: Option<String> => file,
        /// Run helmfile, which runs whatever commands a helmfile names
        #[arg(long)]
        pub allow_exec: bool => flag_only,
        /// A kwalify schema that the documents must fit, before and after rewriting
        #[arg(long, value_name = "FILE")]
        pub schema: Vec<PathBuf> => file_paths,
    }
}

impl ReadSettings {
    pub(super) fn for_documents(&self, carry_secrets: bool) -> Result<plan::Settings> {
        let mut vars = self.var_table.clone();
        for text in &self.var {
            let (name, value) =
                text.split_once('=').ok_or_else(|| Error::input("--var is written NAME=VALUE"))?;
            vars.insert(name.to_owned(), value.to_owned());
        }
        Ok(plan::Settings {
            site: self.site.clone(),
            ignore: self.ignore.clone(),
            carry_secrets,
            vars: vars.into_iter().collect(),
            vars_files: self.vars.clone(),
            image_url: self.image_url.clone(),
            renders: true,
            build_helmfile: self.allow_exec.then_some(render::build_helmfile),
        })
    }
}

pub(crate) fn load_schema(paths: &[PathBuf]) -> Result<Option<Schema>> {
    if paths.is_empty() { Ok(None) } else { Schema::load(paths).map(Some) }
}

/// Where the documents do not fit the schema.
pub(crate) fn schema_errors(schema: Option<&Schema>, documents: &Documents) -> Vec<Problem> {
    let Some(schema) = schema else { return Vec::new() };
    documents.files().flat_map(|(name, _, bytes)| schema.validate(name, bytes)).collect()
}
