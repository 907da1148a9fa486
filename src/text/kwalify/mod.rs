//! Validation against a kwalify schema, with pykwalify's verdicts.

mod rule;
mod types;
mod validate;

use std::{collections::HashMap, path::PathBuf};

use self::rule::Rule;
use super::{
    jinja::Variables,
    source::{Role, Source, read_file},
    yaml::{self, Cursor},
};
use crate::base::{Error, Place, Problem, Result};

pub(crate) struct Schema {
    root: Rule,
    /// Those that `schema;NAME` defines, for `include`.
    partials: HashMap<String, Rule>,
}

impl Schema {
    /// Joins the top-level keys of several files.
    pub(crate) fn load(paths: &[PathBuf]) -> Result<Self> {
        let mut top = yaml::Map::default();
        let mut last_root = None;
        for (file, path) in (0..).zip(paths) {
            let bytes = read_file(path)?;
            let source = Source::new(path.display().to_string(), String::new(), Role::Variables, bytes);
            let source = source.parsed(file, &Variables::new([], &[]), |_, _| None);
            if let Some(Problem { place: Some(place), message, hint, .. }) = source.problem {
                return Err(Error { hint, ..Error::input(message).about(place) });
            }
            let root = source.roots().next().filter(|root| root.map().is_some());
            let root = root.ok_or_else(|| Error::input("a schema must be a map").about(path.display()))?;
            last_root = Some(root.clone());
            for entry in root.map().into_iter().flat_map(yaml::Map::visible) {
                if top.insert(entry.clone()).is_some() {
                    let name = entry.name();
                    return Err(
                        Error::input(format!("`{name}` is in two schema files")).about(path.display())
                    );
                }
            }
        }
        let last_root = last_root.ok_or_else(|| Error::input("no schema is given"))?;
        let top = Cursor::root(&last_root.with_value(yaml::Value::Map(top)));
        let compile = |at: &Cursor| {
            Rule::compile(at, None).map_err(|(at, cause)| {
                let file = paths[at.id().file as usize].display().to_string();
                Error::input(cause).about(Place { file, line: at.line(), path: at.path() })
            })
        };
        let mut partials = HashMap::new();
        for at in top.each() {
            if let Some(name) = at.key().strip_prefix("schema;") {
                partials.insert(name.to_owned(), compile(&at)?);
            }
        }
        Ok(Self { root: compile(&top)?, partials })
    }

    /// Every fault of every document in the file.
    pub(crate) fn validate(&self, file_name: &str, bytes: &[u8]) -> Vec<Problem> {
        let error = |line, path, message| {
            Problem::error(message).at(Place { file: file_name.to_owned(), line, path })
        };
        match yaml::parse_bytes(bytes) {
            Err(fault) => vec![error(fault.line, String::new(), fault.message)],
            Ok(roots) if roots.is_empty() => {
                vec![error(0, String::new(), "the file holds no document".to_owned())]
            }
            Ok(roots) => {
                let faults = roots.iter().flat_map(|root| validate::document(self, &Cursor::root(root)));
                faults.map(|(at, message)| error(at.line(), at.path(), message)).collect()
            }
        }
    }
}
