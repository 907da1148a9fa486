//! Armada's charts, and the installations among them: those that a manifest deploys.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{hosts, versions};
use crate::{
    base::Cause,
    families::{
        reading::{Chart, Deployer, Installation, Reader, images},
        writing::InDocument,
    },
    text::{
        secrets::names::has_hint,
        values::{self, is_about_images},
        yaml::{Cursor, Node},
    },
};

/// Far more charts than one chart ever depends on, so that a circle ends.
const MOST_SUPPLIED: usize = 64;

pub(crate) struct Document {
    pub root: Cursor,
    /// After layering and substitution.
    pub data: Cursor,
}

/// A site's Armada documents, by name.
pub(crate) struct Armada {
    pub charts: BTreeMap<String, Document>,
    pub groups: BTreeMap<String, Document>,
    pub manifests: BTreeMap<String, Document>,
}

impl Armada {
    pub(crate) fn read(&self, reader: &mut Reader) {
        // Each has a say in what is installed, even one whose source and values all come from elsewhere.
        for Document { root, .. } in
            [&self.charts, &self.groups, &self.manifests].into_iter().flat_map(BTreeMap::values)
        {
            reader.provenance.scalars.extend(root.get("schema").cloned());
        }
        let mut sources = BTreeMap::new();
        for (name, Document { data, .. }) in &self.charts {
            hosts::divingbell(reader, data);
            let source = data.at("source").filter(|source| source.children().next().is_some());
            if let Some(chart) = source.and_then(|source| versions::source(reader, &source)) {
                sources.insert(name.as_str(), chart);
            }
            let is_rendered = reader.inputs.renders && sources.contains_key(name.as_str());
            match data.at("values") {
                Some(values) if is_rendered => images::in_rendered_values(reader, &values),
                Some(values) => images::in_values(reader, &values),
                None => {}
            }
        }
        for (name, prefix) in self.deployed(reader) {
            let Some(chart) = self.with_dependencies(reader, &name, &sources, &mut { MOST_SUPPLIED }) else {
                continue;
            };
            install(reader, &name, &self.charts[&name], chart, &prefix);
        }
    }

    /// The charts' names, each with the prefix of its release. With no manifest at hand, any chart may be deployed
    /// that is not another's dependency.
    fn deployed(&self, reader: &mut Reader) -> BTreeMap<String, String> {
        if self.manifests.is_empty() {
            let dependencies: BTreeSet<_> =
                self.charts.values().flat_map(|chart| reader.words(&chart.data, "dependencies")).collect();
            let names = self.charts.keys().filter(|name| !dependencies.contains(*name));
            return names.map(|name| (name.clone(), String::new())).collect();
        }
        let mut deployed = BTreeMap::new();
        for Document { data: manifest, .. } in self.manifests.values() {
            let prefix =
                manifest.text_at("release_prefix").map(|prefix| format!("{prefix}-")).unwrap_or_default();
            for (_, group) in named(reader, manifest, "chart_groups", &self.groups) {
                for (name, _) in named(reader, group, "chart_group", &self.charts) {
                    deployed.entry(name).or_insert_with(|| prefix.clone());
                }
            }
        }
        deployed
    }

    fn with_dependencies(
        &self,
        reader: &mut Reader,
        name: &str,
        sources: &BTreeMap<&str, Chart>,
        room: &mut usize,
    ) -> Option<Chart> {
        let data = &self.charts[name].data;
        let mut chart = sources.get(name)?.clone();
        let dependencies = named(reader, data, "dependencies", &self.charts);
        if dependencies.len() < data.each_at("dependencies").len() {
            return None;
        }
        for (dependency, _) in dependencies {
            if *room == 0 {
                let message = format!("its dependencies are over the limit of {MOST_SUPPLIED}");
                return reader.error(data, message, "look for a circle among them");
            }
            *room -= 1;
            chart.supplied.push(self.with_dependencies(reader, &dependency, sources, room)?);
        }
        Some(chart)
    }
}

/// The documents that the list under `key` names.
fn named<'a>(
    reader: &mut Reader,
    data: &Cursor,
    key: &str,
    among: &'a BTreeMap<String, Document>,
) -> Vec<(String, &'a Cursor)> {
    let mut found = Vec::new();
    for item in data.each_at(key) {
        let Some(name) = reader.text(&item) else { continue };
        match among.get(&name) {
            Some(document) => found.push((name, &document.data)),
            None => {
                let message = format!("{name} is not among the documents, so what needs it is not rendered");
                reader.doubt(&item, Cause::Unread, message, "give the whole Airship site");
            }
        }
    }
    found
}

fn install(reader: &mut Reader, name: &str, document: &Document, chart: Chart, prefix: &str) -> Option<()> {
    let data = &document.data;
    let release = reader.optional(data, "release")?.unwrap_or_else(|| name.to_owned());
    let namespace = reader.optional(data, "namespace")?.unwrap_or_else(|| "default".to_owned());
    let given = data.at("values").filter(|values| values.map().is_some());
    if let Some(given) = &given {
        overridable(given, false, &mut reader.provenance.overridable);
    }
    let installation = Installation {
        key: name.to_owned(),
        place: reader.place(&document.root),
        chart,
        deployer: Deployer::Armada,
        release: format!("{prefix}{release}"),
        namespace,
        values: given.map_or_else(|| serde_json::json!({}), |given| values::of_node(&given)),
        form: Arc::new(InDocument { holder: data.node.clone(), key: "values" }),
    };
    reader.add_installation(data, installation);
    Some(())
}

/// Gathers the values that are about images. A substitution may have brought them from any document.
fn overridable(node: &Node, under_images: bool, found: &mut Vec<Node>) {
    // OpenStack has a service that is called `image`.
    for (key, child) in node.entries().filter(|(key, _)| *key != "endpoints") {
        let is_about = under_images || is_about_images(key);
        let may_be_secret = has_hint(key) && child.scalar().is_some();
        if is_about && !may_be_secret && child.id().serial > 0 {
            found.push(child.clone());
        }
        overridable(child, key == "images" || key == "image", found);
    }
    for item in node.list().unwrap_or_default() {
        overridable(item, false, found);
    }
}
