//! Hauler's manifests.

use super::entries;
use crate::{
    families::{
        family::{Claim, Family, Scope},
        reading::{Inputs, Reader, chart_sources},
    },
    kinds::Group,
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Hauler;

impl Family for Hauler {
    fn name(&self) -> &'static str {
        "Hauler"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(root.text_at("apiVersion").is_some_and(|it| it.contains(".hauler.cattle.io/")))
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        reader.provenance.features.insert(entries::FEATURE);
        for root in documents {
            manifest(reader, root);
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

fn manifest(reader: &mut Reader, root: &Cursor) -> Option<()> {
    let spec = reader.required(root, "spec")?;
    match root.text_at("kind").unwrap_or_default() {
        "Images" => images(reader, root, &spec),
        "Files" => {
            for entry in spec.each_at("files") {
                reader.required(&entry, "path").and_then(|at| entries::file(reader, &at, None));
            }
        }
        kind @ ("Charts" | "ThickCharts") => {
            for entry in spec.each_at("charts") {
                chart(reader, &entry, kind == "ThickCharts");
            }
        }
        "ImageTxts" => {
            for list in spec.each_at("imageTxts").iter().filter_map(|entry| entry.at("ref")) {
                image_list(reader, &list);
            }
        }
        kind => {
            let name = format!("{kind} {}", spec.text_at("version").unwrap_or_default()).trim().to_owned();
            let hint = "list its images and files in a stowage.yaml";
            reader.gap(&spec, Group::Images, name, "only Hauler knows what this collection holds", hint);
        }
    }
    Some(())
}

fn images(reader: &mut Reader, root: &Cursor, spec: &Cursor) {
    let entries = spec.each_at("images");
    for entry in &entries {
        reader.required(entry, "name").and_then(|at| reader.image(&at));
    }
    let annotations = root.at("metadata").and_then(|metadata| metadata.at("annotations"));
    let options: Vec<_> = entries.iter().chain(&annotations).flat_map(Cursor::each).collect();
    let first = |names: &[&str]| options.iter().find(|at| names.iter().any(|name| at.key().contains(name)));
    if let Some(at) = first(&["key", "certificate"]) {
        reader.warn(
            at,
            "signatures are not checked by what this manifest says",
            "set a signature policy in stowage.toml",
        );
    }
    if let Some(at) = first(&["platform"]) {
        reader.warn(
            at,
            "the platforms that are carried do not follow this manifest",
            "choose them with --platform",
        );
    }
    if let Some(at) = first(&["rewrite"]) {
        reader.warn(at, "the names at the mirror do not follow `rewrite`", "choose them with --naming");
    }
    if let Some(at) = first(&["/registry"]) {
        reader.warn(
            at,
            "a name with no host is read as Docker Hub's",
            "fetch it from this registry with --remap",
        );
    }
}

fn chart(reader: &mut Reader, entry: &Cursor, is_thick: bool) -> Option<()> {
    for image in entry.each_at("extraImages").iter().filter_map(|extra| extra.at("ref")) {
        reader.image(&image);
    }
    let name_at = reader.required(entry, "name")?;
    let name = reader.text(&name_at)?;
    let chart = match entry.at("repoURL") {
        _ if name.starts_with("oci://") => chart_sources::from_oci_address(reader, entry, &name_at)?,
        Some(url) if chart_sources::is_repository(&reader.text(&url)?) => {
            chart_sources::from_repository(reader, entry, &url, name.clone())?
        }
        _ => {
            let hint = "name it under `charts` or `files` in a stowage.yaml";
            reader.gap(entry, Group::Charts, name, "the chart is in no Helm repository", hint);
            return None;
        }
    };
    if !is_thick && entry.text_at("add-images") != Some("true") {
        return Some(());
    }
    let files: Vec<_> = entry.at("valuesFile").into_iter().chain(entry.each_at("valuesFiles")).collect();
    entries::render_for_images(reader, entry, chart, name.rsplit('/').next()?.split(':').next()?, &files)
}

fn image_list(reader: &mut Reader, at: &Cursor) -> Option<()> {
    if reader.text(at)?.contains("://") {
        let url = reader.url(at, &["https", "http"])?;
        let hint = "download the list, and name the file here";
        reader.gap(at, Group::Images, url, "a list of images is not fetched", hint);
        return None;
    }
    reader.local_path(at).and_then(|path| reader.include_documents(at, &path))
}
