//! The advisories of an updateinfo file, cut down to what is carried.

use std::collections::HashMap;

use super::{
    dependency::Version,
    index::{Metadata, lossy},
    xml::{Element, edited},
};
use crate::{base::Result, cache::Cache};

/// The newest carried version, by name and architecture.
pub(super) type Newest<'a> = HashMap<(&'a str, &'a str), &'a Version>;

/// The advisories that a carried package fulfils, if only by being newer than the one that they name. Their other
/// packages are taken out, or zypper could never apply the patch.
pub(super) fn fulfilled(errata: &Metadata, cache: &Cache, newest: &Newest) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    errata.records(cache, "update", |record| {
        let text = lossy(record);
        let update = Element::parse(&text)?;
        let packages = update.items("pkglist").flat_map(|collection| collection.all("package"));
        let (carried, absent): (Vec<_>, Vec<_>) = packages.partition(|package| {
            let [name, architecture, epoch, version, release] =
                ["name", "arch", "epoch", "version", "release"].map(|name| package.attribute(name));
            let fixed = Version::new(&epoch, &version, &release);
            newest.get(&(&*name, &*architecture)).is_some_and(|carried| carried.compare(&fixed).is_ge())
        });
        if !carried.is_empty() {
            kept.push(edited(&text, absent.iter().map(|package| (package.span.clone(), String::new()))));
        }
        Ok(())
    })?;
    Ok(kept)
}
