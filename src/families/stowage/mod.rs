//! `stowage.yaml`, the plain way to say what is wanted. Each top-level key is a [`Section`], in a file of its own.

mod apt;
mod charts;
mod files;
mod git;
mod images;
mod include;
mod installed;
mod models;
mod python;
mod rpm;
mod shape;

use self::shape::{Field, Shape};
use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader},
};
use crate::{
    base::Cause,
    text::{
        source::Source,
        yaml::{Cursor, Node},
    },
};

/// The value of `stowage` that this version reads.
const VERSION: u64 = 1;

/// What `stowage init` writes.
pub(crate) const STARTER: &str = include_str!("starter.yaml");

struct Section {
    key: &'static str,
    /// Is given the key's value, once that is known to have the shape.
    read: fn(&mut Reader, &Cursor),
    /// Both the JSON Schema and the check for unknown keys are made from it.
    shape: Shape,
}

const SECTIONS: &[Section] = &[
    Section { key: "images", read: images::read, shape: images::SHAPE },
    Section { key: "charts", read: charts::read, shape: charts::SHAPE },
    Section { key: "git", read: git::read, shape: git::SHAPE },
    Section { key: "files", read: files::read, shape: files::SHAPE },
    Section { key: "apt", read: apt::read, shape: apt::SHAPE },
    Section { key: "rpm", read: rpm::read, shape: rpm::SHAPE },
    Section { key: "python", read: python::read, shape: python::SHAPE },
    Section { key: "models", read: models::read, shape: models::SHAPE },
    Section { key: "include", read: include::read, shape: include::SHAPE },
];

pub(super) struct Stowage;

impl Family for Stowage {
    fn name(&self) -> &'static str {
        "stowage.yaml"
    }

    /// A map under the key is more likely the values of a subchart with that name.
    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(root.get("stowage").is_some_and(|version| version.scalar().is_some()))
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            if check_version(reader, root).is_some() {
                read_sections(reader, root);
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

fn check_version(reader: &mut Reader, root: &Cursor) -> Option<()> {
    let at = root.at("stowage").unwrap_or_else(|| root.clone());
    match at.text().and_then(|text| text.parse::<u64>().ok()) {
        Some(VERSION) => {
            // The file travels even if it only includes others.
            reader.provenance.scalars.push(at.node.clone());
            // Stowage 0.1.0 would take it for Helm values.
            reader.provenance.features.insert("stowage-yaml");
            Some(())
        }
        Some(newer) if newer > VERSION => reader.error(
            &at,
            format!(
                "this file is written for version {newer} of stowage.yaml, and this Stowage reads {VERSION}"
            ),
            "upgrade Stowage",
        ),
        _ => reader.error(
            &at,
            "`stowage` is the version of this file's format",
            format!("write `stowage: {VERSION}`"),
        ),
    }
}

fn read_sections(reader: &mut Reader, root: &Cursor) {
    let keys: Vec<_> = std::iter::once("stowage").chain(SECTIONS.iter().map(|section| section.key)).collect();
    shape::check_keys(reader, root, &keys);
    for section in SECTIONS {
        if let Some(value) = root.at(section.key)
            && section.shape.check(reader, &value)
        {
            (section.read)(reader, &value);
        }
    }
}

/// For a document that is read as Helm values: a doubt for each key that would name downloads in a `stowage.yaml`.
pub(super) fn doubt_unread_wants(reader: &mut Reader, root: &Cursor) {
    for value in ["charts", "git", "files"].iter().filter_map(|key| root.at(key)) {
        let mut scalars = Vec::new();
        value.collect_scalars(&mut scalars);
        let is_url = |text: &str| text.contains("://") && !text.trim().contains(char::is_whitespace);
        if value.list().is_some() && scalars.iter().any(|scalar| scalar.text().is_some_and(is_url)) {
            let message =
                format!("the file is read as Helm values, so what `{}` names is not carried", value.key());
            reader.doubt(
                &value,
                Cause::Unread,
                message,
                format!("if it lists what to carry, add `stowage: {VERSION}`"),
            );
        }
    }
}

/// The JSON Schema of the whole file.
pub(crate) fn json_schema() -> serde_json::Value {
    let sections: Vec<_> =
        SECTIONS.iter().map(|section| Field::optional(section.key, section.shape)).collect();
    let mut schema = shape::map_schema("What Stowage carries across the gap", &sections);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "stowage.yaml".into();
    schema["properties"]["stowage"] = serde_json::json!({ "description": "The version of this file's format", "enum": [VERSION, VERSION.to_string()] });
    schema["required"] = serde_json::json!(["stowage"]);
    schema
}
