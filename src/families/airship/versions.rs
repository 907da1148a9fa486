//! `SoftwareVersions`. Leaves are known by their shape and their ancestors, not by fixed paths.

use super::apt;
use crate::{
    base::{Cause, Result},
    families::{
        reading::{
            Chart, Reader,
            chart_sources::{git_location, git_reference, subpath},
            images,
        },
        writing::{Form, Mirrored, Output, Whole},
    },
    kinds::Group,
    text::yaml::{Cursor, Node},
};

pub(crate) fn read(reader: &mut Reader, at: &Cursor) {
    for child in at.inside() {
        match child.key() {
            "charts" => charts(reader, &child),
            "images" | "images_refs" | "image" => images::everything(reader, &child),
            "files" => files(reader, &child),
            "packages" => apt::packages(reader, &child),
            // Downloads that are not charts, such as `kernel_drivers`.
            _ if child.text_at("location").is_some_and(|location| location.contains("://")) => {
                if child.text_at("type") == Some("git") {
                    source(reader, &child);
                } else if let Some(location) = child.at("location") {
                    reader.file(&location);
                }
            }
            _ => read(reader, &child),
        }
    }
}

fn charts(reader: &mut Reader, at: &Cursor) {
    if ["location", "reference", "subpath", "type"].iter().any(|key| at.text_at(key).is_some()) {
        source(reader, at);
    } else {
        at.inside().for_each(|child| charts(reader, &child));
    }
}

pub(crate) fn files(reader: &mut Reader, at: &Cursor) {
    if let Some(url) = at.at("url").filter(|url| url.scalar().is_some()) {
        let (mut checksum, mut list) = (None, None);
        match (reader.optional(at, "checksum").flatten(), at.at("checksum")) {
            // Metal3 takes the address of a file of checksums, and fetches that too.
            (Some(text), Some(address)) if text.contains("://") => {
                list = reader.file(&address).map(|need| need.want.to_string());
            }
            (Some(text), _) => checksum = reader.checksum(at, &text),
            (None, _) => {}
        }
        if let Some(need) = reader.file(&url) {
            need.checksums.extend(checksum);
            need.checksum_lists.extend(list);
        }
    } else if at.text().is_some_and(|text| !text.is_empty()) {
        reader.file(at);
    } else {
        at.inside().for_each(|child| files(reader, &child));
    }
}

/// An Armada chart source. Gives the chart, if it is one that travels.
pub(crate) fn source(reader: &mut Reader, leaf: &Cursor) -> Option<Chart> {
    const TYPES: &str =
        "set `type` to git, tar or local; if this overrides another document, give that one too";
    let Some(kind) = reader.optional(leaf, "type")? else {
        return reader.error(leaf, "the chart source has no `type`", TYPES);
    };
    let location = reader.required(leaf, "location")?;
    if let Some(proxy) =
        leaf.at("proxy_server").filter(|proxy| proxy.text().is_some_and(|text| text.contains('@')))
    {
        return reader.credentials(&proxy);
    }
    let (need, subpath) = match &kind[..] {
        "local" => {
            let message = "a `type: local` chart is your own, and is not carried";
            reader.doubt(&location, Cause::NotCarried, message, "carry it across the gap yourself");
            return None;
        }
        "tar" => {
            let subpath = subpath(reader, leaf, "subpath")?;
            let url = reader.url(&location, &["http", "https"])?;
            (reader.add_file(&location, url, Whole(location.node.clone())), subpath)
        }
        "git" => {
            // Both are read before either is required, so that one run reports every fault.
            let url = git_location(reader, &location);
            let subpath = subpath(reader, leaf, "subpath");
            let reference = match reader.optional(leaf, "reference")? {
                Some(_) => git_reference(reader, &leaf.at("reference")?)?,
                None => "master".to_owned(),
            };
            let (url, subpath) = (url?, subpath?);
            let form = ArmadaSource { leaf: leaf.node.clone(), subpath: subpath.clone() };
            (reader.add_git(&location, url, reference, form), subpath)
        }
        _ => {
            // It is one entry among many, often in a file of someone else's, so --skip gets past it.
            let name = reader.text(&location).filter(|text| !text.contains(['@', '?']));
            let reason = format!("{kind:?} is not a type of chart source");
            reader.gap(&leaf.at("type")?, Group::Charts, name.unwrap_or_else(|| leaf.path()), &reason, TYPES);
            return None;
        }
    };
    need.subpaths.insert(subpath.clone());
    Some(Chart::fetched(need.want.clone(), Some(subpath)))
}

/// A chart source of `type: git`.
#[derive(Debug)]
struct ArmadaSource {
    leaf: Node,
    subpath: String,
}

impl Form for ArmadaSource {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let source = artifact.git_source(&self.subpath)?;
        let changes = &mut output.changes;
        changes.put_text(&self.leaf, "location", &source.url)?;
        changes.remove(&self.leaf, "proxy_server");
        changes.remove(&self.leaf, "auth_method");
        if source.is_archive {
            changes.put_text(&self.leaf, "type", "tar")?;
        }
        // An archive needs no reference, but one that is there should say which commit it holds.
        if !source.is_archive || self.leaf.get("reference").is_some() {
            changes.put_text(&self.leaf, "reference", source.commit)?;
        }
        Ok(())
    }
}
