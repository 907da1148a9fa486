//! Prints what `diff` found.

use super::console::Console;
use crate::{
    base::size,
    ops::{Status, diff::Diff},
    release::{Change, changes},
};

pub(crate) fn print(console: &Console, diff: &Diff) -> Status {
    let all = changes::changes(&diff.changes);
    console.table(all.iter().map(row));
    console.print(format!("{}; {} of new content", changes::tally(&all), size(diff.new_bytes)));
    console.record("changes", &diff.changes);
    console.record("summary", &all);
    console.record("new_bytes", diff.new_bytes);
    Status::Done
}

fn row(change: &Change) -> [String; 4] {
    let versions = match (&change.from, &change.to) {
        (Some(from), Some(to)) if from == to => format!("{to}, with new content"),
        (from, to) => Vec::from_iter(from.iter().chain(to).cloned()).join(" -> "),
    };
    let bytes = format!("{:>8}", size(change.bytes));
    [change.verb.as_str().to_owned(), change.kind.clone(), bytes, format!("{} {versions}", change.name)]
}
