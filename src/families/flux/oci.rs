//! Flux's `OCIRepository`. Its `ref` gives a digest, or else a range of versions, or else a tag.

use crate::{
    base::{Cause, Result},
    families::{
        kustomize::at_path,
        reading::{Chart, Reader, TagRange},
        writing::{Form, Mirrored, Output},
    },
    kinds::{Group, Want},
    text::{
        source::Role,
        yaml::{Cursor, Node},
    },
};

pub(super) fn chart(reader: &mut Reader, spec: &Cursor) -> Option<Chart> {
    // No version stands for these, and a tag beside a digest may name another chart by now.
    if at_path(spec, "ref.digest").or_else(|| at_path(spec, "ref.semverFilter")).is_some() {
        return Some(Chart::fetched(artifact(reader, spec)?, None));
    }
    let url = url(reader, spec)?;
    let Some((repository, name)) = url.rsplit_once('/').filter(|(repository, _)| *repository != "oci:/")
    else {
        return reader.error(&spec.at("url")?, "the address names no chart", "write oci://HOST/PATH/NAME");
    };
    let (range, tag) = (at_path(spec, "ref.semver"), at_path(spec, "ref.tag"));
    let version = reader.optional_text(range.as_ref().or(tag.as_ref()))?;
    let version = version.map_or_else(|| "latest".to_owned(), |version| version.replace('_', "+"));
    let form = OciChart { spec: spec.node.clone(), name: name.to_owned(), range: range.map(|at| at.node) };
    Some(Chart::fetched(reader.add_chart(spec, repository.to_owned(), name.to_owned(), version, form), None))
}

fn url(reader: &mut Reader, spec: &Cursor) -> Option<String> {
    if let Some(verify) = spec.at("verify").filter(|verify| verify.get("secretRef").is_none()) {
        let message = "Flux checks a keyless signature with Sigstore's public services";
        reader.doubt(&verify, Cause::NotCarried, message, "verify with a key, or take `verify` out");
    }
    let url = reader.required(spec, "url")?;
    Some(reader.url(&url, &["oci"])?.trim_end_matches('/').to_owned())
}

/// It travels as an image does.
pub(super) fn artifact(reader: &mut Reader, spec: &Cursor) -> Option<Want> {
    let url = url(reader, spec)?;
    let name = url.trim_start_matches("oci://");
    let mut field = |key: &str| reader.optional_text(at_path(spec, &format!("ref.{key}")).as_ref());
    let (digest, range, filter, tag) =
        (field("digest")?, field("semver")?, field("semverFilter")?, field("tag")?);
    let has_range = digest.is_none() && range.is_some();
    let reference = match (digest, range) {
        (Some(digest), _) => format!("{name}@{digest}"),
        (None, Some(range)) => {
            let range = TagRange { repository: name.to_owned(), range, filter: filter.unwrap_or_default() };
            format!("{name}:{}", newest(reader, &at_path(spec, "ref.semver")?, &range)?)
        }
        (None, None) => format!("{name}:{}", tag.as_deref().unwrap_or("latest")),
    };
    let image = reader.parse_image(spec, &reference)?;
    reader.add_image(&spec.at("url")?, image.clone(), Artifact { spec: spec.node.clone(), has_range });
    Some(Want::Image(image))
}

/// `None` until the registry has been asked, and if it has no such tag.
fn newest(reader: &mut Reader, at: &Cursor, range: &TagRange) -> Option<String> {
    let (import, name) = (range.to_string(), format!("oci://{}", range.repository));
    let mut sources = reader.inputs.sources.iter();
    let Some(answer) = sources.find(|source| source.role == Role::Remote && source.name == import) else {
        reader.includes.remote.insert(import);
        let message =
            format!("{name} is taken at its newest tag in {}, which only the registry knows", range.range);
        reader.warn(at, message, "`stowage lock` asks it");
        return None;
    };
    let tag = answer.roots().next()?.text_at("tag").map(str::to_owned);
    if tag.is_none() {
        let reason = format!("no tag was found in the range {}", range.range);
        reader.gap(at, Group::Images, name, &reason, "check the address and the range");
    }
    tag
}

#[derive(Debug)]
struct Artifact {
    spec: Node,
    has_range: bool,
}

impl Form for Artifact {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let (image, changes) = (artifact.image()?, &mut output.changes);
        // A range does not stay, since a site holds the tags of all its releases.
        if let (true, Some(reference), Some(tag)) = (self.has_range, self.spec.get("ref"), &image.tag) {
            changes.remove(reference, "semver");
            changes.remove(reference, "semverFilter");
            changes.put_text(reference, "tag", tag)?;
        }
        artifact.open_flux_source(&self.spec, changes)?;
        changes.put_text(&self.spec, "url", &format!("oci://{}", image.name()))
    }
}

#[derive(Debug)]
struct OciChart {
    spec: Node,
    name: String,
    range: Option<Node>,
}

impl Form for OciChart {
    fn write(&self, chart: &Mirrored, output: &mut Output) -> Result<()> {
        if let (Some(range), Some(version)) = (&self.range, chart.other_chart_version()?) {
            output.changes.set(range, version)?;
        }
        chart.open_flux_source(&self.spec, &mut output.changes)?;
        output.changes.put_text(&self.spec, "url", &format!("{}/{}", chart.address()?, self.name))
    }
}
