//! Prints what `doctor` found.

use super::console::Console;
use crate::{
    base::count,
    ops::{
        Status,
        doctor::{Check, Health},
    },
};

pub(crate) fn print(console: &Console, checks: &[Check]) -> Status {
    console.record("checks", checks);
    for Check { subject, result, detail, hint } in checks {
        let word = match result {
            Health::Ok => "ok",
            Health::Warning => "warning",
            Health::Fails => "FAILS",
        };
        console.print(format!("{word:8} {subject}: {detail}"));
        if let Some(hint) = hint {
            console.print(format!("{:8} hint: {hint}", ""));
        }
    }
    let failures = checks.iter().filter(|check| check.result == Health::Fails).count();
    console.print(format!("{}, {}", count(checks.len(), "check"), count(failures, "failure")));
    if failures == 0 { Status::Done } else { Status::Failed }
}
