//! Points documents at the target, changing only the references' bytes. Pure.

use std::{collections::BTreeMap, path::Path};

use super::{Plan, carrying::INCOMPLETE};
use crate::{
    base::{Place, Problem, Result, to_json},
    families::{
        reading::Usage,
        writing::{EarlierNames, Mirror, Output},
    },
    text::{
        editor::{self, Changes},
        source::{Role, Source},
    },
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Rewritten {
    /// By relative path.
    pub files: BTreeMap<String, Vec<u8>>,
    pub problems: Vec<Problem>,
}

pub(crate) fn rewrite(plan: &Plan, mirror: &Mirror) -> Rewritten {
    let referring = plan.usages.iter().map(|usage| usage.place.file.as_str()).collect();
    let mut output = Output::new(&plan.sources, referring);
    let mut problems = write_references(plan, mirror, &mut output);

    let mut files = BTreeMap::new();
    for (index, source) in plan.sources.iter().enumerate() {
        if source.role == Role::Served || source.role == Role::Remote && !output.copies.contains(&index) {
            continue;
        }
        if let Some(bytes) = output.replaced.remove(&index) {
            files.insert(source.path.clone(), bytes);
        } else if !output.changes.touches(index) {
            files.insert(source.path.clone(), source.bytes.clone());
        } else if let Some(text) = edit(source, &output.changes, &mut problems) {
            files.insert(source.path.clone(), text.into_bytes());
        }
    }
    for ((file, extension), items) in output.lists {
        let path = Path::new(plan.sources[file].path.trim_end_matches(INCOMPLETE)).with_extension(extension);
        files.insert(path.to_string_lossy().into_owned(), to_json(&items));
    }
    problems.sort();
    Rewritten { files, problems }
}

/// Each cause of failure is reported once, at its first place.
fn write_references(plan: &Plan, mirror: &Mirror, output: &mut Output) -> Vec<Problem> {
    let mut causes = BTreeMap::new();
    let mut check = |result: Result<()>, place: &Place| {
        if let Err(error) = result {
            causes.entry(error.message.clone()).or_insert_with(|| Problem::from(error).at(place.clone()));
        }
    };
    let earlier = mirror.earlier_names(&plan.needs);
    for usage in &plan.usages {
        check(write_usage(usage, mirror, &earlier, output), &usage.place);
    }
    for usage in &plan.repository_usages {
        check(usage.form.write(mirror, output), &usage.place);
    }
    causes.into_values().collect()
}

fn write_usage(usage: &Usage, mirror: &Mirror, earlier: &EarlierNames, output: &mut Output) -> Result<()> {
    if mirror.is_left_out(&usage.want) {
        return usage.form.keep(&mut output.changes);
    }
    if let Some(scalar) = usage.form.only_scalar()
        && let Some(url) = mirror.chart_archive(&usage.want)?
    {
        return output.changes.set(scalar, &url);
    }
    usage.form.write(&mirror.find(&usage.want, earlier)?, output)
}

fn edit(source: &Source, changes: &Changes, problems: &mut Vec<Problem>) -> Option<String> {
    let place = source.place(0, String::new());
    let result = editor::edit(source, changes);
    let needs_unrolling = match &result {
        Ok(edited) => edited.is_unrolled,
        Err(failure) => failure.tried_unrolling,
    };
    if needs_unrolling {
        let message =
            "references here come out of a loop or a condition, so those are written out as rendered";
        problems.push(Problem::warning(message).at(place.clone()));
    }
    if result.is_err() {
        let message = "the references in this file cannot be changed without changing another value";
        problems
            .push(Problem::error(message).at(place).hint("write its references as plain `key: value` lines"));
    }
    result.ok().map(|edited| edited.text)
}
