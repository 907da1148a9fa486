//! `--ignore`: the files that are not read, and the values that are not looked at.

use std::{collections::HashMap, path::Path, sync::Arc};

use globset::{Glob, GlobMatcher};
use regex::Regex;

use crate::{
    base::{Error, Result},
    text::{
        source::Source,
        yaml::{Cursor, Id},
    },
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Ignore(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    files: GlobMatcher,
    /// The paths of values. Without it, the rule takes whole files.
    values: Option<Regex>,
}

impl Rule {
    /// `FILES` or `FILES#PATH`. In a path, `*` stands for part of a key, and `**` for any number of keys.
    fn parse(pattern: &str) -> Result<Self> {
        let invalid = |cause: &dyn std::fmt::Display| Error::input(format!("--ignore {pattern}: {cause}"));
        let (files, path) = match pattern.split_once('#') {
            Some(("", path)) => ("**", Some(path)),
            Some((files, path)) => (files, Some(path)),
            None => (pattern, None),
        };
        let files = Glob::new(files.trim_start_matches("./").trim_end_matches('/'));
        let values = path.map(|path| {
            let expression = regex::escape(path).replace(r"\*\*", ".*").replace(r"\*", "[^.]*");
            Regex::new(&format!("^{expression}$")).map_err(|cause| invalid(&cause))
        });
        Ok(Self {
            files: files.map_err(|cause| invalid(&cause))?.compile_matcher(),
            values: values.transpose()?,
        })
    }

    /// A folder stands for all that is in it.
    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|part| !part.as_os_str().is_empty() && self.files.is_match(part))
    }
}

impl Ignore {
    pub(crate) fn new(patterns: &[String]) -> Result<Self> {
        patterns.iter().map(|pattern| Rule::parse(pattern)).collect::<Result<_>>().map(Self)
    }

    /// `path` is the file's relative path.
    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.0.iter().any(|rule| rule.values.is_none() && rule.covers(path))
    }

    /// Every ignored node, with the `FILE#PATH` that matched it or its ancestor. Going by a node's identity, a
    /// value stays ignored wherever layering and substitution take it.
    pub(crate) fn values(&self, sources: &[Arc<Source>]) -> HashMap<Id, Arc<str>> {
        let mut found = HashMap::new();
        for source in sources {
            let rules = self.0.iter().filter(|rule| rule.covers(Path::new(&source.path)));
            let paths: Vec<_> = rules.filter_map(|rule| rule.values.as_ref()).collect();
            if paths.is_empty() {
                continue;
            }
            let mut stack: Vec<_> = source.roots().map(|root| (Cursor::root(root), None)).collect();
            while let Some((at, mut name)) = stack.pop() {
                if name.is_none() {
                    let path = at.path();
                    if paths.iter().any(|pattern| pattern.is_match(&path)) {
                        name = Some(Arc::<str>::from(format!("{}#{path}", source.path)));
                    }
                }
                found.extend(name.clone().map(|name| (at.id(), name)));
                stack.extend(at.inside().map(|child| (child, name.clone())));
            }
        }
        found
    }
}
