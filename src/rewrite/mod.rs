//! Points documents at the target, changing only the references' bytes. Pure.

mod changes;
mod earlier;
mod editor;
mod references;
mod spell;

use std::collections::BTreeMap;

use self::{changes::Changes, references::Rewriter};
use crate::{
    artifact::Problem,
    catalog::AptMirror,
    document::{
        Plan,
        jinja::UNKNOWN,
        source::{INCOMPLETE, Role, Source, apply},
    },
    layout::Target,
    lock::{Lock, to_json},
};

#[derive(Clone, Debug, Default)]
pub struct Rewritten {
    /// By relative path.
    pub files: BTreeMap<String, Vec<u8>>,
    pub problems: Vec<Problem>,
}

pub fn rewrite(plan: &Plan, lock: &Lock, apt: Option<&AptMirror>, target: &Target) -> Rewritten {
    let mut rewriter = Rewriter::new(plan, lock, target);
    let mut results: Vec<_> = plan.usages.iter().map(|usage| (rewriter.usage(usage), &usage.place)).collect();
    results.extend(plan.apt_usages.iter().map(|usage| (rewriter.apt(usage, apt), &usage.place)));
    // One cause is reported once, at its first place.
    let mut causes = BTreeMap::new();
    for (error, place) in results.into_iter().filter_map(|(result, place)| Some((result.err()?, place))) {
        causes.entry(error.message.clone()).or_insert_with(|| Problem::from(error).at(place.clone()));
    }
    let mut out = Rewritten { problems: causes.into_values().collect(), ..Rewritten::default() };
    for (index, source) in plan.sources.iter().enumerate() {
        if source.role == Role::Remote && !rewriter.copies.contains(&index) {
            continue;
        }
        let edited =
            rewriter.changes.touches(index).then(|| edit(source, &rewriter.changes, &mut out.problems));
        match edited.map_or_else(|| Some(source.bytes.clone()), |text| text.map(String::into_bytes)) {
            Some(bytes) => drop(out.files.insert(source.path.clone(), bytes)),
            None => out.problems.push(
                Problem::error(
                    "the references in this file cannot be changed without changing another value",
                )
                .at(source.place(0, String::new()))
                .hint("write its references as plain `key: value` lines"),
            ),
        }
    }
    for (file, images) in rewriter.fleets {
        let path = std::path::Path::new(plan.sources[file].path.trim_end_matches(INCOMPLETE))
            .with_extension("images.json");
        out.files.insert(path.to_string_lossy().into_owned(), to_json(&images));
    }
    out.problems.sort();
    out
}

/// Gives nothing unless the result reads back as exactly the intended values.
fn edit(source: &Source, changes: &Changes, problems: &mut Vec<Problem>) -> Option<String> {
    let edits = editor::edits(source.text(), source.roots(), changes);
    let text = apply(source.text(), &edits)?;
    let (after, unchanged) = (source.format.parse(&text, 0).ok()?, Changes::default());
    let intended = source.roots().map(|root| changes.intended(root));
    intended.eq(after.iter().map(|(root, _)| unchanged.intended(root))).then_some(())?;
    let Some(template) = &source.template else { return Some(text) };
    edits.iter().all(|(_, new)| !new.contains(UNKNOWN)).then_some(())?;
    template.edit(source.written(), &edits).or_else(|| {
        let message =
            "references here come out of a loop or a condition, so those are written out as rendered";
        problems.push(Problem::warning(message).at(source.place(0, String::new())));
        template.unroll(source.written(), &edits)
    })
}
