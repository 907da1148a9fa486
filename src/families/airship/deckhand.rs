//! Deckhand's documents: a site is layered and substituted as Deckhand would, then each kind is read.

use std::collections::{BTreeMap, HashSet};

use super::{
    apt,
    armada::{Armada, Document},
    hosts,
    layering::Site,
    schema::{self, is_deckhand, kind},
    site, versions,
};
use crate::{
    base::{Cause, Problem},
    families::{
        family::{Claim, Family, Scope},
        reading::{Inputs, Reader, images},
    },
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

type Read = fn(&mut Reader, &Cursor);

/// The kinds that name artifacts. In this order, a value that is substituted elsewhere is listed where it is written.
const KINDS: [(&str, Read); 7] = [
    ("SoftwareVersions", versions::read),
    ("Region", region),
    ("HostSystem", host),
    ("Genesis", host),
    ("HostProfile", hosts::profile),
    ("BaremetalNode", hosts::profile),
    ("BootAction", hosts::boot_action),
];

fn is_of_known_kind(document: &Node) -> bool {
    KINDS.iter().any(|(name, _)| *name == kind(document))
        || ["Chart", "ChartGroup", "Manifest"].contains(&kind(document))
}

pub(crate) struct Deckhand;

impl Family for Deckhand {
    fn name(&self) -> &'static str {
        "Airship"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(is_deckhand(root))
    }

    fn scope(&self) -> Scope {
        Scope::Together
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        site::mention_strays(reader, is_of_known_kind);
        let mut site = Site::new(reader, documents, is_of_known_kind);
        for (name, read_data) in KINDS {
            for index in site.concrete(name) {
                let document = &documents[index];
                let mut read = |reader: &mut Reader| {
                    if let Some(data) = site.data(reader, index) {
                        read_data(reader, &document.beside("data", &data));
                    }
                };
                if name == "SoftwareVersions" {
                    reader.expect_findings(document, read);
                } else {
                    read(reader);
                }
            }
        }
        let mut by_name = |kind| {
            let mut found = BTreeMap::new();
            for index in site.concrete(kind) {
                let document = &documents[index];
                let name = document
                    .get("metadata")
                    .and_then(|metadata| metadata.text_at("name"))
                    .unwrap_or_default();
                if let Some(data) = site.data(reader, index) {
                    // Two sites' documents can have one name, where no site is chosen. Each is read.
                    let mut key = name.to_owned();
                    while found.contains_key(&key) {
                        key.push('+');
                    }
                    found.insert(
                        key,
                        Document { root: document.clone(), data: document.beside("data", &data) },
                    );
                }
            }
            found
        };
        let armada = Armada {
            charts: by_name("Chart"),
            groups: by_name("ChartGroup"),
            manifests: by_name("Manifest"),
        };
        armada.read(reader);
        if !armada.manifests.is_empty() {
            let files = documents.iter().map(|document| reader.inputs.source_of(document).name.clone());
            reader.findings.files_with_installations.extend(files);
        }
        for document in site.unread().filter(|document| !is_of_known_kind(document)) {
            let Some(data) = document.get("data") else { continue };
            if data.get("images").is_some() || data.get("charts").is_some() {
                let message =
                    format!("a {} is of no known kind, so what it names is not carried", kind(document));
                let hint = "if it is a versions document, its schema is pegleg/SoftwareVersions/v1";
                reader.doubt(document, Cause::Unread, message, hint);
            }
        }
    }

    fn is_secret(&self, node: &Node) -> bool {
        schema::is_secret(node)
    }

    /// A layer that is missing changes what the others mean.
    fn depends_on(&self, text: &str) -> bool {
        text.contains("schema: metadata/Document/") || text.contains("schema: metadata/Control/")
    }

    fn excluded_files(&self, inputs: Inputs) -> Result<HashSet<usize>, Box<Problem>> {
        site::other_sites(inputs)
    }

    fn is_carried_alone(&self, root: &Node) -> bool {
        is_deckhand(root)
    }

    /// The data of a document that is of use only as the source of substitutions.
    fn supplied_parts(&self, root: &Node, is_read: bool) -> Vec<Node> {
        let names_artifacts = is_read && is_of_known_kind(root);
        if !is_deckhand(root) || names_artifacts || schema::is_secret(root) || kind(root) == "LayeringPolicy"
        {
            return Vec::new();
        }
        root.all("data").cloned().collect()
    }

    /// The patterns that the document's own substitutions replace.
    fn placeholders(&self, root: &Node) -> Vec<String> {
        let mut patterns = Vec::new();
        let rules = root.get("metadata").and_then(|metadata| metadata.get("substitutions"));
        for dest in rules.iter().flat_map(|rules| rules.children()).filter_map(|rule| rule.get("dest")) {
            for dest in dest.list().unwrap_or(std::slice::from_ref(dest)) {
                patterns.extend(dest.text_at("pattern").map(str::to_owned));
            }
        }
        patterns
    }

    /// Deckhand finds parents by the labels in `metadata`.
    fn holds_names(&self, map: &Node, key: &str) -> bool {
        key == "metadata" && is_deckhand(map)
    }
}

fn region(reader: &mut Reader, data: &Cursor) {
    for entry in data.each_at("repositories").iter().filter(|entry| entry.get("url").is_some()) {
        apt::repository(reader, entry);
    }
}

/// Promenade's `HostSystem` and `Genesis`.
fn host(reader: &mut Reader, data: &Cursor) {
    if let Some(at) = data.at("images") {
        images::everything(reader, &at);
    }
    if let Some(validation) = data.at("validation") {
        images::in_values(reader, &validation);
    }
    for file in data.each_at("files") {
        if let Some(image) = file.at("docker_image") {
            reader.image(&image);
        }
        for url in ["tar_url", "url"].iter().filter_map(|key| file.at(key)) {
            reader.file(&url);
        }
    }
    if let Some(packages) = data.at("packages") {
        apt::host_packages(reader, &packages);
        for section in ["common", "genesis", "join"].iter().filter_map(|name| packages.at(name)) {
            apt::host_packages(reader, &section);
        }
    }
}
