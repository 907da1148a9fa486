//! What templates and types name: artifacts, the implementations of operations, and disk images by name.

use std::collections::{HashMap, HashSet};

use super::{
    location::site_supplies,
    templates::{Address, Hash, Templates},
};
use crate::{
    base::Cause,
    text::{source::Role, yaml::Cursor},
};

pub(crate) fn read(templates: &mut Templates, roots: &[Cursor]) {
    let mut entities = Vec::new();
    let mut parents = HashMap::new();
    for root in roots {
        let topology = root.at("topology_template").or_else(|| root.at("service_template"));
        let inside = |key| topology.iter().flat_map(move |topology| topology.each_at(key));
        let types =
            ["node_types", "relationship_types", "group_types"].into_iter().flat_map(|key| root.each_at(key));
        let own = ["node_templates", "relationship_templates", "groups"].into_iter().flat_map(inside);
        let inputs = topology.as_ref().and_then(|topology| topology.at("inputs"));
        entities.extend(types.chain(own).map(|entity| (entity, inputs.clone())));
        for (name, definition) in ["artifact_types", "node_types"]
            .iter()
            .filter_map(|key| root.get(key))
            .flat_map(|it| it.entries())
        {
            parents.extend(definition.text_at("derived_from").map(|parent| (name, parent)));
        }
    }
    let artifacts = entities.iter().flat_map(|(entity, _)| named(entity, "artifacts"));
    let variables = templates.reader.inputs.sources.iter().filter(|source| source.role == Role::Variables);
    let variables: Vec<_> =
        variables.flat_map(|source| source.roots()).flat_map(|root| Cursor::root(root).each()).collect();
    let listed = variables.iter().flat_map(Cursor::each).filter(|entry| entry.get("url").is_some());
    let mut reading = Artifacts {
        names: artifacts.map(|artifact| artifact.key().to_owned()).collect(),
        parents,
        disk_images: listed.filter_map(|entry| Some((entry.text_at("name")?.to_owned(), entry))).collect(),
        variables: variables.into_iter().map(|value| (value.key().to_owned(), value)).collect(),
        inputs: None,
        templates,
    };
    for (entity, inputs) in entities {
        reading.inputs = inputs;
        reading.entity(&entity);
    }
}

/// The entries under `key`, which is a map, or a list of maps.
fn named(entity: &Cursor, key: &str) -> Vec<Cursor> {
    let entries = entity.each_at(key).into_iter();
    entries.flat_map(|entry| if entry.key().is_empty() { entry.each() } else { vec![entry] }).collect()
}

struct Artifacts<'a, 'b, 'c> {
    templates: &'a mut Templates<'b, 'c>,
    /// Of all artifacts. An implementation may be one of them.
    names: HashSet<String>,
    /// What each type derives from.
    parents: HashMap<&'a str, &'a str>,
    /// The entries of lists in variables files that have a `name` and a `url`.
    disk_images: HashMap<String, Cursor>,
    variables: HashMap<String, Cursor>,
    inputs: Option<Cursor>,
}

impl Artifacts<'_, '_, '_> {
    fn derives(&self, definition: &Cursor, test: impl Fn(&str) -> bool) -> bool {
        // Bounded, since types may derive from each other.
        std::iter::successors(definition.text_at("type"), |name| self.parents.get(name).copied())
            .take(32)
            .any(test)
    }

    fn entity(&mut self, entity: &Cursor) {
        if self.derives(entity, |name| name == "tosca.nodes.Image") {
            self.disk_image(entity);
        }
        for artifact in named(entity, "artifacts") {
            self.artifact(&artifact, Some(entity));
        }
        let relationships = named(entity, "requirements").into_iter().filter_map(|it| it.at("relationship"));
        for interface in relationships.chain([entity.clone()]).flat_map(|owner| owner.each_at("interfaces")) {
            let reserved = ["type", "description", "inputs", "operations", "notifications"];
            let direct =
                interface.each().into_iter().filter(|operation| !reserved.contains(&operation.key()));
            for operation in direct.chain(interface.each_at("operations")) {
                self.operation(&operation);
            }
        }
        for property in entity.each_at("properties") {
            let is_path = |text: &&str| {
                text.starts_with("file://") || text.starts_with('/') && property.key().contains("key")
            };
            if let Some(path) = property.text().filter(is_path) {
                site_supplies(self.templates.reader, &property, path);
            }
        }
    }

    fn operation(&mut self, operation: &Cursor) {
        let Some(implementation) =
            operation.at("implementation").or_else(|| operation.text().map(|_| operation.clone()))
        else {
            return;
        };
        let primary = implementation.at("primary").unwrap_or_else(|| implementation.clone());
        for part in [primary].into_iter().chain(implementation.each_at("dependencies")) {
            // Anything else is the name of an artifact or of an orchestrator's plug-in.
            let is_file = |text: &str| {
                text.contains('/')
                    || [".sh", ".py", ".yml", ".yaml", ".ps1"].iter().any(|it| text.ends_with(it))
            };
            if part.get("file").is_some()
                || part.text().is_some_and(|text| is_file(text) && !self.names.contains(text))
            {
                self.artifact(&part, None);
            }
        }
    }

    fn artifact(&mut self, definition: &Cursor, node: Option<&Cursor>) -> Option<()> {
        let written = if definition.map().is_some() {
            definition.at("file")?
        } else {
            Some(definition.clone()).filter(|it| !it.is_null())?
        };
        let (at, key, text) = self.resolve(written)?;
        let form =
            Address { holder: at.node.clone(), key, definition: definition.node.clone(), import: None };
        if self.derives(definition, |name| name.contains("Galaxy")) {
            site_supplies(self.templates.reader, &at, &format!("the Ansible role {text}"));
        } else if self.derives(definition, |name| name.contains("Container") || name.ends_with("Docker"))
            && !text.contains("://")
        {
            let repository =
                self.templates.repositories.url(self.templates.reader, definition)?.unwrap_or_default();
            let prefix =
                repository.split_once("://").map_or(&repository[..], |(_, rest)| rest).trim_end_matches('/');
            let is_hub = matches!(
                prefix,
                "" | "registry.hub.docker.com"
                    | "hub.docker.com"
                    | "registry-1.docker.io"
                    | "index.docker.io/v1"
            );
            let image = self
                .templates
                .reader
                .parse_image(&at, &if is_hub { text } else { format!("{prefix}/{text}") })?;
            self.templates.reader.add_image(&at, image, form);
        } else {
            let of_node = node.filter(|_| self.derives(definition, |name| name.ends_with("SwImage")));
            let data = definition.at("properties").or_else(|| of_node?.at("properties")?.at("sw_image_data"));
            let checksum = match data.and_then(|data| data.at("checksum")) {
                Some(checksum) if checksum.map().is_some() => {
                    self.templates.checksum(&checksum, "algorithm", "hash")
                }
                Some(at) => {
                    let reader = &mut *self.templates.reader;
                    let checksum = reader.text(&at).and_then(|text| reader.checksum(&at, &text));
                    checksum.map(|checksum| Hash { checksum, scalar: at.node })
                }
                None => self.templates.checksum(definition, "checksum_algorithm", "checksum"),
            };
            self.templates.file(&at, &text, definition, form, checksum)?;
        }
        Some(())
    }

    /// Follows `get_input`. Gives where the value is to be rewritten, as a node or a key of one, and the value.
    fn resolve(&mut self, at: Cursor) -> Option<(Cursor, Option<&'static str>, String)> {
        let reader = &mut *self.templates.reader;
        if at.scalar().is_some() {
            return reader.text(&at).filter(|text| !text.is_empty()).map(|text| (at, None, text));
        }
        let Some(name) = at
            .get("get_input")
            .and_then(|it| it.text().or_else(|| it.list().filter(|it| it.len() == 1)?[0].text()))
        else {
            site_supplies(self.templates.reader, &at, "a file whose name is computed at deployment");
            return None;
        };
        reader.provenance.scalars.push(at.node.clone());
        let input = self.inputs.as_ref().and_then(|inputs| inputs.at(name));
        let given = reader.variable(name);
        let in_file = self.variables.get(name).filter(|value| value.text() == given.as_deref()).cloned();
        match (in_file, given, input) {
            (Some(value), Some(_), _) => self.resolve(value),
            (_, Some(text), Some(input)) if input.map().is_some() => Some((input, Some("default"), text)),
            (.., Some(input)) if input.text_at("default").is_some_and(|text| !text.is_empty()) => {
                self.resolve(input.at("default")?)
            }
            _ => {
                reader.doubt(
                    &at,
                    Cause::Unclear,
                    format!("the input {name} has no value, so what it names is not carried"),
                    format!("pass --var {name}=VALUE"),
                );
                None
            }
        }
    }

    fn disk_image(&mut self, node: &Cursor) -> Option<()> {
        let reader = &mut *self.templates.reader;
        let name = reader
            .text(&node.at("properties").and_then(|it| it.at("name")).unwrap_or_else(|| node.key_cursor()))?;
        let Some(entry) = self.disk_images.get(&name) else {
            let hint = "pass --vars with a list whose entries have `name`, `url` and `checksum`";
            return reader.error(node, format!("no URL is given for the image {name}"), hint);
        };
        let checksum = self.templates.checksum(entry, "checksum_algorithm", "checksum");
        self.templates.reader.file(&entry.at("url")?)?.checksums.extend(checksum.map(|hash| hash.checksum));
        Some(())
    }
}
