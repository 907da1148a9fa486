//! The page for whoever approves a transfer. It loads nothing else, and the template escapes every value.

use minijinja::{Environment, value::Serde};
use serde_json::json;

use super::Description;
use crate::{
    base::{Error, Result, count, size},
    release::changes,
};

pub(crate) fn html(description: &Description) -> Result<String> {
    let mut templates = Environment::new();
    templates.add_filter("size", size);
    templates.add_filter("counted", |number: usize, noun: &str| count(number, noun));
    let changes = changes::changes(&description.changes);
    let verdict = description.verdict.to_string();
    let (headline, details) = verdict.split_once([':', ';']).unwrap_or((&verdict, ""));
    let context = json!({
        "it": description,
        "signature": description.signature.to_string(),
        "headline": headline,
        "details": details.trim(),
        "tally": changes::tally(&changes),
        "changes": changes,
    });
    templates.render_named_str("page.html", include_str!("page.html"), Serde(context)).map_err(Error::failed)
}
