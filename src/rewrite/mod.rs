//! Points documents at the target, changing only the references' bytes. Pure.

mod changes;
mod editor;
mod references;
mod spell;

use std::collections::BTreeMap;

use self::{changes::Changes, references::Rewriter};
use crate::{
    artifact::Problem,
    catalog::AptMirror,
    document::{Plan, source::Source, yaml},
    layout::Target,
    lock::Lock,
};

#[derive(Clone, Debug, Default)]
pub struct Rewritten {
    /// By relative path.
    pub files: BTreeMap<String, Vec<u8>>,
    pub problems: Vec<Problem>,
}

pub fn rewrite(plan: &Plan, lock: &Lock, apt: Option<&AptMirror>, target: &Target) -> Rewritten {
    let mut rewriter = Rewriter::new(lock, target);
    let mut results: Vec<_> = plan.usages.iter().map(|usage| (rewriter.usage(usage), &usage.place)).collect();
    if let Some(mirror) = apt {
        results.extend(plan.apt_usages.iter().map(|usage| (rewriter.apt(usage, mirror), &usage.place)));
    }
    // One cause is reported once, at its first place.
    let mut causes = BTreeMap::new();
    for (error, place) in results.into_iter().filter_map(|(result, place)| Some((result.err()?, place))) {
        causes.entry(error.message.clone()).or_insert_with(|| Problem::from(error).at(place.clone()));
    }
    let mut out = Rewritten { problems: causes.into_values().collect(), ..Rewritten::default() };
    for (index, source) in plan.sources.iter().enumerate() {
        let bytes = if rewriter.changes.touches(index) {
            edit(source, &rewriter.changes)
        } else {
            Some(source.bytes.clone())
        };
        match bytes {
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
    out.problems.sort();
    out
}

/// Gives nothing unless the result reads back as exactly the intended values.
fn edit(source: &Source, changes: &Changes) -> Option<Vec<u8>> {
    let roots = || source.documents.iter().map(|(root, _)| root);
    let text = editor::apply(source.text(), &editor::edits(source.text(), roots(), changes))?;
    let (after, unchanged) = (yaml::parse(&text, 0).ok()?, Changes::default());
    let same =
        roots().map(|root| changes.intended(root)).eq(after.iter().map(|(root, _)| unchanged.intended(root)));
    same.then(|| text.into_bytes())
}
