//! oc-mirror's `ImageSetConfiguration`.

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

const LEAVE_IT: &str = "mirror it with oc-mirror, and leave it out here with --skip";

pub(crate) struct OcMirror;

impl Family for OcMirror {
    fn name(&self) -> &'static str {
        "oc-mirror"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(root.text_at("kind") == Some("ImageSetConfiguration"))
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        reader.provenance.features.insert(entries::FEATURE);
        for root in documents {
            for section in reader.required(root, "mirror").iter().flat_map(Cursor::each) {
                read_section(reader, &section);
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

fn read_section(reader: &mut Reader, section: &Cursor) {
    match section.key() {
        _ if section.children().next().is_none() => {}
        "additionalImages" => {
            for entry in section.each() {
                reader.required(&entry, "name").and_then(|at| reader.image(&at));
            }
        }
        "helm" => helm(reader, section),
        "operators" => section.each().iter().for_each(|entry| catalogue(reader, entry)),
        "platform" => platform(reader, section),
        "blockedImages" => reader.warn(section, "these images are not blocked", "leave them out with --skip"),
        other => reader.gap(
            section,
            Group::Images,
            other.to_owned(),
            "Stowage does not know this section",
            LEAVE_IT,
        ),
    }
}

fn name_of(entry: &Node, key: &str) -> String {
    entry.text_at(key).unwrap_or("with no name").to_owned()
}

fn catalogue(reader: &mut Reader, entry: &Cursor) {
    let packages: Vec<_> = entry.each_at("packages").iter().map(|package| name_of(package, "name")).collect();
    let operators = if packages.is_empty() { "all its operators".to_owned() } else { packages.join(", ") };
    let reason = format!("an operator catalogue cannot be carried, so the cluster lacks {operators}");
    reader.gap(entry, Group::Images, name_of(entry, "catalog"), &reason, LEAVE_IT);
}

fn platform(reader: &mut Reader, section: &Cursor) {
    const REASON: &str = "an OpenShift release cannot be carried";
    for channel in section.each_at("channels") {
        reader.gap(&channel, Group::Images, name_of(&channel, "name"), REASON, LEAVE_IT);
    }
    if let Some(release) = section.at("release") {
        reader.gap(&release, Group::Images, name_of(section, "release"), REASON, LEAVE_IT);
    }
    if let Some(graph) = section.at("graph").filter(|graph| graph.text() == Some("true")) {
        reader.gap(
            &graph,
            Group::Images,
            "graph".to_owned(),
            "the image of the update graph cannot be built",
            LEAVE_IT,
        );
    }
}

fn helm(reader: &mut Reader, section: &Cursor) {
    for local in section.each_at("local") {
        let hint = "name its folder under `charts` in a stowage.yaml";
        reader.gap(
            &local,
            Group::Charts,
            name_of(&local, "name"),
            "a chart on this machine is not read",
            hint,
        );
    }
    for repository in section.each_at("repositories") {
        let charts = repository.each_at("charts");
        if charts.is_empty() {
            let reason = "a whole Helm repository cannot be carried";
            reader.gap(&repository, Group::Charts, name_of(&repository, "name"), reason, "list its `charts`");
        }
        for entry in charts {
            chart(reader, &repository, &entry);
        }
    }
}

fn chart(reader: &mut Reader, repository: &Cursor, entry: &Cursor) -> Option<()> {
    let url = reader.required(repository, "url")?;
    let name = reader.required(entry, "name").and_then(|at| reader.text(&at))?;
    let chart = chart_sources::from_repository(reader, entry, &url, name.clone())?;
    entries::render_for_images(reader, entry, chart, &name, &[])
}
