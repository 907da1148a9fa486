//! Fetching what documents import, until they import nothing new.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::{options::Options, remote_folders, tag_ranges};
use crate::{
    base::{Class, Error, Problem, Result, Store, blocking},
    families::reading::{RemoteFolder, TagRange},
    kinds::{Need, Upstream, Want, file},
    plan::{Documents, Plan},
};

/// Rounds of imports that import more.
const DEEPEST_IMPORT: usize = 32;

/// The files that could not be fetched, and why. Each was read as empty, so that the rest of the site can travel. It
/// must stay a gap even if a later attempt gets it, since what it names is not known.
pub(super) type Unread = BTreeMap<Want, Error>;

pub(super) async fn plan(
    upstream: &Upstream,
    options: &Options,
    documents: &mut Documents,
) -> Result<(Plan, Unread)> {
    let mut unread = Unread::new();
    for _ in 0..DEEPEST_IMPORT {
        let plan = documents.plan();
        upstream.add_tokens(&plan.tokens);
        // The errors may come only of what is missing.
        if plan.problems.iter().any(Problem::is_error)
            && let Some((want, error)) = unread.pop_first()
        {
            return Err(error.about(format!("the import {want}")));
        }
        if plan.imports.is_empty() {
            return Ok((plan, unread));
        }
        let fetched = join_all(plan.imports.iter().map(|name| fetch(upstream, options, &plan, name))).await;
        for (name, outcome) in plan.imports.iter().zip(fetched) {
            let bytes = outcome.unwrap_or_else(|error| {
                unread.insert(Want::File(file::Want { url: name.clone() }), error);
                Vec::new()
            });
            documents.supply(name, bytes);
        }
    }
    Err(Error::input(format!("imports nest deeper than the limit of {DEEPEST_IMPORT}")))
}

async fn fetch(upstream: &Upstream, options: &Options, plan: &Plan, name: &str) -> Result<Vec<u8>> {
    if let Some(folder) = RemoteFolder::parse(name) {
        let recurses = plan.needs.iter().any(|need| need.want == folder.want && need.takes_submodules());
        return Ok(remote_folders::fetch(upstream, options, folder, recurses).await);
    }
    if let Some(range) = TagRange::parse(name) {
        return Ok(tag_ranges::fetch(upstream, options, &range).await);
    }
    let need = Need::new(Want::File(file::Want { url: name.to_owned() }));
    let pin = match options.reason_to_leave(&need) {
        // The lock has it as a gap, and so has none of what it names.
        Err(error) if error.class != Class::Input => return Err(error),
        _ => options.pin_file(upstream, name, &need).await,
    };
    if pin.is_err() && options.selection.skips(&need.want) {
        return Ok(Vec::new());
    }
    let (cache, blob) = (upstream.cache.clone(), pin?.blob);
    blocking(move || cache.read(blob)).await
}
