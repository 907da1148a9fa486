//! How an operation ends.

use serde::Serialize;

use crate::{
    base::{Class, Error, Problem, count},
    release::Verdict,
};

/// Its number is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Incomplete = 3,
}

impl Status {
    pub fn of_verdict(verdict: &Verdict) -> Self {
        if verdict.is_complete() { Self::Done } else { Self::Incomplete }
    }

    pub fn of_error(error: &Error) -> Self {
        if error.class == Class::Input { Self::BadInput } else { Self::Failed }
    }
}

/// The error that ends a run whose problems have been reported one by one.
pub(crate) fn stop_after(errors: usize, class: Class, consequence: &str) -> Error {
    Error::new(class, format!("{}; {consequence}", count(errors, "error")))
}

/// The error for a strict run that has doubts.
pub(crate) fn stop_for_doubts(doubts: usize, consequence: &str) -> Error {
    Error::failed(format!("{}, which --strict counts as gaps; {consequence}", count(doubts, "doubt")))
        .hint("mend each, or pass over those that you have checked with --ignore")
}

pub(crate) fn count_doubts(problems: &[Problem]) -> usize {
    problems.iter().filter(|problem| problem.doubt.is_some()).count()
}

pub(crate) fn count_errors(problems: &[Problem]) -> usize {
    problems.iter().filter(|problem| problem.is_error()).count()
}

/// Each problem once: the warnings and then the errors, in the order of the documents.
pub(crate) fn in_order(problems: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
    let mut problems: Vec<_> = problems.into_iter().collect();
    problems.sort_by(|a, b| {
        b.severity.cmp(&a.severity).then(a.place.cmp(&b.place)).then(a.message.cmp(&b.message))
    });
    problems.dedup();
    problems
}
