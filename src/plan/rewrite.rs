//! Points documents at the target, changing only the references' bytes. Pure.

use std::{collections::BTreeMap, path::Path};

use super::{Plan, carrying::INCOMPLETE};
use crate::{
    base::{Cause, Place, Problem, Result, to_json},
    families::{
        reading::Usage,
        writing::{EarlierNames, Mirror, Output},
    },
    kinds::Want,
    text::{
        editor::{self, Changes},
        secrets::STAND_IN,
        source::{Role, Source},
    },
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Rewritten {
    /// By relative path.
    pub files: BTreeMap<String, Vec<u8>>,
    pub problems: Vec<Problem>,
    /// For each new file, the relative paths of the inputs whose values it repeats.
    pub made_from: BTreeMap<String, Vec<String>>,
    /// The values that a deployer is to lay over the documents' own, by installation.
    pub layers: BTreeMap<String, serde_json::Value>,
    /// What the user is to run, in the folder of the output.
    pub commands: Vec<String>,
}

pub(crate) fn rewrite(plan: &Plan, mirror: &Mirror) -> Rewritten {
    let referring = plan.usages.iter().map(|usage| usage.place.file.as_str()).collect();
    let mut output = Output::new(&plan.sources, referring);
    let earlier = mirror.earlier_names(&plan.needs);
    let mut problems = write_references(plan, mirror, &earlier, &mut output);
    problems.extend(super::installations::write_all(plan, mirror, &earlier, &mut output));
    for (place, finish) in plan.deployments.finishes.iter().rev() {
        problems.extend(finish.finish(&mut output).err().map(|error| Problem::from(error).at(place.clone())));
    }

    problems.extend(std::mem::take(&mut output.notices));

    let mut files = BTreeMap::new();
    for (index, source) in plan.sources.iter().enumerate() {
        if source.role == Role::Served || source.role == Role::Remote && !output.copies.contains(&index) {
            continue;
        }
        if let Some(bytes) = output.replaced.remove(&index) {
            files.insert(source.path.clone(), bytes);
        } else if !output.changes.touches(index) {
            files.insert(source.path.clone(), source.bytes.to_vec());
        } else if let Some(text) = edit(source, &output.changes, &mut problems) {
            files.insert(source.path.clone(), text.into_bytes());
        }
    }
    for ((file, extension), items) in output.lists {
        let path = Path::new(plan.sources[file].path.trim_end_matches(INCOMPLETE)).with_extension(extension);
        files.insert(path.to_string_lossy().into_owned(), to_json(&items));
    }
    let mut made_from = BTreeMap::new();
    for (mut path, file) in output.files {
        let origins: Vec<_> = file.made_from.iter().map(|&index| &plan.sources[index]).collect();
        if file.text.contains(STAND_IN) && origins.iter().any(|source| source.path.ends_with(INCOMPLETE)) {
            path += INCOMPLETE;
        }
        made_from.insert(path.clone(), origins.iter().map(|source| source.path.clone()).collect());
        if files.insert(path.clone(), file.text.into_bytes()).is_some() {
            let message = format!("a document is named {path}, like a file that Stowage writes beside it");
            problems.push(Problem::error(message).hint("rename the document, or the release"));
        }
    }
    problems.sort();
    Rewritten { files, problems, made_from, layers: output.layers, commands: output.commands }
}

/// Each cause of failure is reported once, at its first place.
fn write_references(
    plan: &Plan,
    mirror: &Mirror,
    earlier: &EarlierNames,
    output: &mut Output,
) -> Vec<Problem> {
    let mut causes = BTreeMap::new();
    let mut check = |result: Result<()>, place: &Place| {
        if let Err(error) = result {
            causes.entry(error.message.clone()).or_insert_with(|| Problem::from(error).at(place.clone()));
        }
    };
    for usage in &plan.usages {
        let outcome = write_usage(usage, mirror, earlier, output);
        if outcome.is_err() && was_overlooked(plan, mirror, usage, earlier) {
            let message =
                format!("{} was not found when this bundle was made, and stays upstream", usage.want);
            let doubt = Problem::doubt(Cause::NotCarried, message).hint("make a new bundle");
            output.notices.insert(doubt.at(usage.place.clone()));
        } else {
            check(outcome, &usage.place);
        }
    }
    for usage in &plan.repository_usages {
        check(usage.form.write(mirror, output), &usage.place);
    }
    let unspliced = output.splices.apply(&mut output.changes).err().map(Problem::from);
    causes.into_values().chain(unspliced).chain(std::mem::take(&mut output.notices)).collect()
}

/// An image that a bundle's own document names and its lock lacks: an older Stowage looked in fewer places.
fn was_overlooked(plan: &Plan, mirror: &Mirror, usage: &Usage, earlier: &EarlierNames) -> bool {
    matches!(usage.want, Want::Image(_))
        && mirror.find(&usage.want, earlier).is_err()
        && plan.sources.iter().any(|source| source.is_copy && source.name == usage.place.file)
}

fn write_usage(usage: &Usage, mirror: &Mirror, earlier: &EarlierNames, output: &mut Output) -> Result<()> {
    if mirror.is_left_out(&usage.want) || usage.form.may_be_unknown() {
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
