//! Prints what `check` found.

use super::console::Console;
use crate::{
    base::{Result, count},
    ops::{
        Status,
        check::{Checked, Presence},
    },
};

/// Each state that fails the check, with what it means and what mends it.
const GROUPS: [(Presence, &str); 4] = [
    (Presence::Lacking, "The mirror lacks these. Add them to the next bundle:"),
    (
        Presence::Redirectable,
        "The mirror holds these, and they are still pulled from upstream. Rewrite the documents, or pass \
         --node-mirrors if the nodes use the generated mirror configuration:",
    ),
    (
        Presence::Upstream,
        "The mirror holds these, and they are still pulled from upstream. Rewrite the documents:",
    ),
    (
        Presence::OtherAddress,
        "The mirror holds these, and they are pulled from another address. Rewrite the documents:",
    ),
];

pub(crate) fn print(console: &Console, checked: Checked) -> Result<Status> {
    console.record("used", checked.used);
    console.record("through_node_mirrors", checked.through_nodes);
    console.record("missing", &checked.missing);
    for (state, heading) in GROUPS {
        let group: Vec<_> = checked.missing.iter().filter(|one| one.state == state).collect();
        if !group.is_empty() {
            console.print(heading);
            console.table(group.iter().map(|one| {
                let place = one.used_at.first().map(ToString::to_string).unwrap_or_default();
                [format!("  {}", one.kind), one.name.clone(), place]
            }));
        }
    }
    let mut result = match checked.missing.len() {
        0 => format!("{}, all at the mirror", count(checked.used, "reference")),
        missing => format!("{}, {missing} not at the mirror", count(checked.used, "reference")),
    };
    if checked.through_nodes > 0 {
        result += &format!("; {} through the nodes' mirror configuration", checked.through_nodes);
    }
    if checked.doubts > 0 {
        result += &format!("; {}", count(checked.doubts, "doubt"));
    }
    console.print(result);
    checked.status
}
