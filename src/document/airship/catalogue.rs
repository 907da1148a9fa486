//! Airship 2's `VersionsCatalogue`.

use super::versions;
use crate::{
    artifact::{Cause, Want},
    document::{reader::Reader, usage::Form, values, yaml::Cursor},
};

pub fn read(reader: &mut Reader, spec: &Cursor) {
    for section in spec.each() {
        match section.key() {
            "images" | "image_components" => values::everything(reader, &section),
            "files" => versions::files(reader, &section),
            "charts" => section.each().iter().for_each(|entry| _ = chart(reader, spec, entry)),
            "capi_images" | "image_repositories" => prefixes(reader, &section),
            _ => {}
        }
    }
}

fn chart(reader: &mut Reader, spec: &Cursor, entry: &Cursor) -> Option<()> {
    let (name, version) = (reader.required(entry, "chart")?, reader.required(entry, "version")?);
    let (name, version) = (reader.text(&name)?, reader.text(&version)?);
    let repositories = reader.required(spec, "helm_repositories")?;
    let given = entry.text_at("repository").or_else(|| entry.get("sourceRef")?.text_at("name"));
    let named = given.map_or_else(
        || repositories.at(entry.key()).or_else(|| repositories.at(&name)),
        |it| repositories.at(it),
    );
    let only = || {
        repositories
            .map()
            .filter(|map| map.entries.len() == 1 && given.is_none())
            .and_then(|_| repositories.each().pop())
    };
    let Some(repository) = named.or_else(only) else {
        let hint = "add `repository: NAME`, with a name from `helm_repositories`";
        return reader.error(entry, "it is not clear which repository holds this chart", hint);
    };
    let url = reader.required(&repository, "url")?;
    let repository = reader.url(&url, &["https", "http", "oci"])?.trim_end_matches('/').to_owned();
    reader.add(entry, Want::Helm { repository, name, version }, Form::Whole(url.node));
    Some(())
}

fn prefixes(reader: &mut Reader, at: &Cursor) {
    match at.text_at("repository") {
        Some(prefix) if !prefix.contains('@') => {
            let message =
                format!("{prefix} is only the start of an image's name, so nothing is carried for it");
            reader.doubt(
                at,
                Cause::Unclear,
                message,
                "name the images that come from it in a list, and give that too",
            );
        }
        _ => at.each().iter().for_each(|child| prefixes(reader, child)),
    }
}
