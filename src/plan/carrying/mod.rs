//! Decides what a bundle keeps of its inputs: the documents that hold a reference or are needed to resolve one.
//! Secrets stay behind.

mod copy;
mod notices;
mod objects;
mod proof;
mod scan;
mod selection;
mod variables;

pub(crate) use self::notices::INCOMPLETE;
pub(super) use self::selection::Selection;
use super::Plan;
use crate::text::jinja::Variables;

/// Cuts the carried variables down to what the site needs and may have, and says what stays behind.
pub(super) fn finish(plan: &mut Plan, given: &Variables) {
    proof::choose_variables(plan, given);
    proof::drop_unused_fields(plan);
    variables::withhold_variables(plan);
    notices::announce_withheld(plan);
}
