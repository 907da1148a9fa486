//! Adds what helmfile builds of each helmfile to the inputs.

use std::{collections::HashSet, path::Path};

use crate::{
    base::{Error, Result},
    families::{built_states, is_helmfile},
    text::source::Source,
};

/// Runs the program on a file, for an environment and with variables, and gives what it prints.
pub(crate) type Build = fn(&Path, Option<&str>, &[(String, String)]) -> Result<String>;

pub(super) fn build_all(
    sources: &mut Vec<Source>,
    build: Build,
    environment: Option<&str>,
    variables: &[(String, String)],
) -> Result<()> {
    let mut helmfiles: Vec<_> = sources.iter().filter(|source| is_helmfile(source)).collect();
    // One that another includes may not build alone, so those nearest to the top go first.
    helmfiles.sort_by_key(|source| source.path.matches('/').count());
    let (mut built, mut included, mut parts) = (Vec::new(), HashSet::new(), HashSet::new());
    for source in helmfiles {
        let file = fs_err::canonicalize(&source.name).map_err(Error::input)?;
        if included.contains(&*file.to_string_lossy()) {
            parts.insert(source.path.clone());
            continue;
        }
        let printed = build(&file, environment, variables).map_err(|error| error.about(&source.name))?;
        let (states, origins) = built_states(source, file.parent().unwrap_or(&file), &printed)
            .map_err(|error| error.about(&source.name))?;
        built.extend(states);
        included.extend(origins);
    }
    if !built.is_empty() {
        // These templates are helmfile's, and what they give is in the built files.
        sources.retain(|source| !source.is_found || !source.path.ends_with(".gotmpl") || is_helmfile(source));
    }
    // A checkout may hold what an earlier run built.
    sources.retain(|source| !parts.contains(&source.path) && built.iter().all(|new| new.path != source.path));
    sources.extend(built);
    Ok(())
}
