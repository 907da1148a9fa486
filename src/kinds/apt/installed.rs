//! What one host has installed: the output of `dpkg-query -W`, or dpkg's status file.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    control::Paragraph,
    relation::{is_name, parse_version, split_qualifier},
};
use crate::{
    base::{Digest, Error, Place, Result},
    kinds::hosts::{empty_list, listed_twice, placed_lines},
};

/// All that the choice of packages depends on.
const KEPT_FIELDS: [&str; 6] = ["Multi-Arch", "Provides", "Pre-Depends", "Depends", "Conflicts", "Breaks"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Installed {
    /// For messages.
    pub(super) file: String,
    /// By name and architecture, each package as an entry of an index.
    entries: BTreeMap<(String, String), String>,
}

struct Entry {
    name: String,
    version: String,
    architecture: String,
    more_fields: String,
}

impl Installed {
    pub(crate) fn parse(text: &str, file: &str) -> Result<Self> {
        let lines: Vec<_> = placed_lines(text, file).filter(|(line, _)| !line.starts_with('#')).collect();
        let mut found: Vec<(Result<Option<Entry>>, &Place)> = Vec::new();
        if lines.iter().any(|(line, _)| line.starts_with("Package:")) {
            for paragraph in lines.split(|(line, _)| line.trim().is_empty()).filter(|lines| !lines.is_empty())
            {
                let text: String = paragraph.iter().flat_map(|(line, _)| [line, "\n"]).collect();
                found.push((status_entry(&text), &paragraph[0].1));
            }
        } else {
            found.extend(lines.iter().map(|(line, place)| (list_entry(line), place)));
        }
        let mut entries = BTreeMap::new();
        for (entry, place) in found {
            let refuse =
                |error: Error| Error { hint: error.hint, ..Error::input(error.message) }.about(place);
            let Some(Entry { name, version, architecture, more_fields }) = entry.map_err(refuse)? else {
                continue;
            };
            parse_version(&version).map_err(refuse)?;
            let text =
                format!("Package: {name}\nVersion: {version}\nArchitecture: {architecture}\n{more_fields}\n");
            if entries.insert((name.clone(), architecture), text).is_some() {
                return Err(refuse(listed_twice(&name)));
            }
        }
        if entries.is_empty() {
            return Err(empty_list(file));
        }
        Ok(Self { file: file.to_owned(), entries })
    }

    /// Its packages, in the form of a Packages file.
    pub(super) fn index(&self) -> String {
        self.entries.values().map(String::as_str).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(self.index().as_bytes())
    }

    pub(super) fn architectures(&self) -> BTreeSet<&str> {
        self.entries.keys().map(|(_, architecture)| &architecture[..]).filter(|name| *name != "all").collect()
    }

    /// dpkg's own architecture, or else the commonest, if the list names any.
    pub(super) fn native(&self) -> Option<&str> {
        self.architectures().into_iter().max_by_key(|&architecture| {
            let names = || self.entries.keys().filter(|(_, own)| own == architecture).map(|(name, _)| name);
            let has_dpkg = names().any(|name| name == "dpkg");
            (has_dpkg, names().count())
        })
    }
}

/// `NAME[:ARCHITECTURE] VERSION`, and perhaps dpkg's short status, such as `ii`.
fn list_entry(line: &str) -> Result<Option<Entry>> {
    let (target, version) = match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => return Ok(None),
        // dpkg-query gives no version for a package that it only knows of.
        [_] if line.contains('\t') => return Ok(None),
        [_, _, status] if matches!(status.as_bytes(), [_, b'n' | b'c', ..]) => return Ok(None),
        [target, version] | [target, version, _] => (target, version),
        _ => ("", ""),
    };
    let (name, qualifier) = split_qualifier(target);
    if !is_name(name) || !qualifier.is_none_or(is_name) {
        return Err(Error::input("this is not a package and its version")
            .hint("give the output of `dpkg-query -W`, or a copy of /var/lib/dpkg/status"));
    }
    Ok(Some(Entry {
        name: name.to_owned(),
        version: version.to_owned(),
        architecture: qualifier.unwrap_or("all").to_owned(),
        more_fields: format!("Multi-Arch: {}\n", if qualifier.is_some() { "same" } else { "allowed" }),
    }))
}

fn status_entry(text: &str) -> Result<Option<Entry>> {
    let fields = Paragraph::parse(text)?;
    let state = fields.words("Status").pop();
    if state.is_some_and(|state| state == "not-installed" || state == "config-files") {
        return Ok(None);
    }
    let kept =
        KEPT_FIELDS.iter().map(|name| (name, fields.text(name))).filter(|(_, value)| !value.is_empty());
    Ok(Some(Entry {
        name: fields.required("Package")?,
        version: fields.required("Version")?,
        architecture: fields.required("Architecture")?,
        more_fields: kept.map(|(name, value)| format!("{name}: {value}\n")).collect(),
    }))
}
