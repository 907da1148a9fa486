//! Prints what `diff` found.

use super::console::Console;
use crate::{
    base::size,
    ops::{Status, diff::Diff},
    release::{Change, changes},
};

pub(crate) fn print(console: &Console, diff: &Diff) -> Status {
    let all = changes::changes(&diff.changes);
    // Names are long, so the kind is a heading, and takes no room in each line.
    for of_kind in all.chunk_by(|a, b| a.kind == b.kind) {
        console.print(format!("{}:", of_kind[0].kind));
        console.table(of_kind.iter().map(row));
    }
    console.print(format!("{}; {} of new content", changes::tally(&all), size(diff.new_bytes)));
    console.record("changes", &diff.changes);
    console.record("summary", &all);
    console.record("new_bytes", diff.new_bytes);
    Status::Done
}

fn row(change: &Change) -> [String; 2] {
    let versions = match (&change.from, &change.to) {
        (Some(from), Some(to)) if from == to => format!("{to}, with new content"),
        (from, to) => Vec::from_iter(from.iter().chain(to).cloned()).join(" -> "),
    };
    [format!("  {}", change.verb.as_str()), format!("{} {versions} ({})", change.name, size(change.bytes))]
}
