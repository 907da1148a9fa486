//! `installed`, which `apt` and `rpm` both have: files that say what the hosts have already.

use std::str::FromStr;

use encoding_rs::UTF_8;

use crate::{
    base::Result,
    families::reading::Reader,
    kinds::{INSTALLED, Want},
    text::{
        source::{Role, Source},
        yaml::Cursor,
    },
};

/// Reads each list. Each one also asks for its host's upgrades, so a section needs no `packages`.
pub(super) fn lists<T, W: FromStr>(
    reader: &mut Reader,
    section: &Cursor,
    parse: fn(&str, &str) -> Result<T>,
    want: fn(W) -> Want,
) -> Vec<T> {
    let mut lists = Vec::new();
    for at in section.each_at("installed") {
        let list = attachment(reader, &at, |source| parse(&UTF_8.decode(&source.bytes).0, &source.name));
        if let (Some((_, list)), Ok(upgrades)) = (list, INSTALLED.parse()) {
            reader.add_unchanged(&at, want(upgrades));
            lists.push(list);
        }
    }
    lists
}

/// The index of the file that `at` names, and what `parse` makes of its text and name.
pub(super) fn attached<T>(
    reader: &mut Reader,
    at: &Cursor,
    parse: fn(&str, &str) -> Result<T>,
) -> Option<(usize, T)> {
    attachment(reader, at, |source| parse(&String::from_utf8_lossy(&source.bytes), &source.name))
}

fn attachment<T>(
    reader: &mut Reader,
    at: &Cursor,
    parse: impl Fn(&Source) -> Result<T>,
) -> Option<(usize, T)> {
    let path = reader.local_path(at)?;
    let file = reader.include(at, &[path], Role::Attachment)?;
    match parse(&reader.inputs.sources[file]) {
        Ok(parsed) => Some((file, parsed)),
        Err(error) => {
            reader.report(at, error.into());
            None
        }
    }
}
