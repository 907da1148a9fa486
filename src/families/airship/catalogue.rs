//! Airship 2's `VersionsCatalogue`, and `SoftwareVersions` written as a Kubernetes object.

use super::{schema::is_deckhand, versions};
use crate::{
    base::Cause,
    families::{
        family::{Claim, Family, Scope},
        kubernetes,
        reading::{Inputs, Reader, images},
        writing::RepositoryAndVersion,
    },
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Airship2;

impl Family for Airship2 {
    fn name(&self) -> &'static str {
        "Airship 2"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        let lists_versions = kubernetes::kind(root)
            .is_some_and(|kind| kind == "VersionsCatalogue" || kind.ends_with("SoftwareVersions"));
        let has_spec = root.get("spec").is_some_and(|spec| !spec.is_null());
        Claim::Sure.when(lists_versions && has_spec && !is_deckhand(root))
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            let Some(spec) = root.at("spec") else { continue };
            let read =
                if root.text_at("kind") == Some("VersionsCatalogue") { catalogue } else { versions::read };
            reader.expect_findings(root, |reader| read(reader, &spec));
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

fn catalogue(reader: &mut Reader, spec: &Cursor) {
    for section in spec.each() {
        match section.key() {
            "images" | "image_components" => images::everything(reader, &section),
            "files" => versions::files(reader, &section),
            "charts" => {
                for entry in section.each() {
                    chart(reader, spec, &entry);
                }
            }
            "capi_images" | "image_repositories" => prefixes(reader, &section),
            _ => {}
        }
    }
}

fn chart(reader: &mut Reader, spec: &Cursor, entry: &Cursor) -> Option<()> {
    let (name, version_at) = (reader.required(entry, "chart")?, reader.required(entry, "version")?);
    let (name, version) = (reader.text(&name)?, reader.text(&version_at)?);
    let repositories = reader.required(spec, "helm_repositories")?;
    let given = entry.text_at("repository").or_else(|| entry.get("sourceRef")?.text_at("name"));
    let repository = match given {
        Some(given) => repositories.at(given),
        None => repositories
            .at(entry.key())
            .or_else(|| repositories.at(&name))
            .or_else(|| only_value(&repositories)),
    };
    let Some(repository) = repository else {
        let hint = "add `repository: NAME`, with a name from `helm_repositories`";
        return reader.error(entry, "it is not clear which repository holds this chart", hint);
    };
    let url = reader.required(&repository, "url")?;
    let repository = reader.url(&url, &["https", "http", "oci"])?.trim_end_matches('/').to_owned();
    let form = RepositoryAndVersion { repository: url.node, version: version_at.node };
    reader.add_chart(entry, repository, name, version, form);
    Some(())
}

fn only_value(map: &Cursor) -> Option<Cursor> {
    if map.map()?.visible().len() == 1 { map.each().pop() } else { None }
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
        _ => at.inside().for_each(|child| prefixes(reader, &child)),
    }
}
