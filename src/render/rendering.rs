//! What helm printed, read into its images and the words of its fields.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value as Json;

use super::chart::{FIRST_PROBE, LAST_PROBE};
use crate::{
    base::Cause,
    families::{Sighting, Sightings, sightings, sightings_in_text},
    oci::ImageRef,
    release::overrides::name_part,
    text::{
        values,
        yaml::{self, Node},
    },
};

/// Where an image stands. It is the same in every rendering of one chart, though objects' names may be random.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spot {
    template: String,
    /// Among the template's objects, and then among the images of one field.
    object: usize,
    path: String,
    number: usize,
}

pub(super) struct Seen {
    pub image: ImageRef,
    pub written: String,
    pub is_certain: bool,
    /// Whether a post-renderer can change it: it is a container's, and helm does not apply it as a hook.
    is_in_reach: bool,
}

/// A template, and a path with no list indexes.
pub(super) type Field = (String, String);

#[derive(Default)]
pub(super) struct Rendering {
    pub images: BTreeMap<Spot, Seen>,
    pub doubts: BTreeSet<(Cause, String)>,
    /// How often each word stands in each field. Order does not count, since templates walk maps at random.
    pub words: BTreeMap<Field, BTreeMap<String, i32>>,
    /// As helm merged them.
    pub given_values: Json,
    /// With what the chart's templates added.
    pub values: Json,
    pub helm: String,
    pub kubernetes: String,
}

impl Rendering {
    pub(super) fn parse(output: &str) -> Self {
        let mut rendering = Self::default();
        let mut objects = BTreeMap::<&str, usize>::new();
        for part in parts_of(output) {
            let (template, text) = part.split_once('\n').unwrap_or((part, ""));
            // One object that is no YAML must not hide the others.
            for text in text.split("\n---") {
                let object = objects.entry(template).and_modify(|count| *count += 1).or_default();
                match yaml::parse(text, 0) {
                    Ok(documents) => {
                        for (root, _) in documents {
                            rendering.add_object(template, *object, &root);
                        }
                    }
                    Err(_) => {
                        rendering.add_sightings(template, *object, sightings_in_text(text), false);
                        rendering.add_words(template, "", text);
                    }
                }
            }
        }
        if rendering.given_values.is_object() {
            values::merge(&mut rendering.values, &rendering.given_values);
        }
        rendering
    }

    /// Those of the `images` that a post-renderer can move wherever they stand, by the name that it finds each by.
    pub(super) fn post_renderable(&self, images: &BTreeSet<ImageRef>) -> BTreeMap<String, ImageRef> {
        let name = |seen: &Seen| name_part(&seen.written).to_owned();
        let is_movable = |seen: &&Seen| {
            let mut namesakes =
                self.images.values().filter(|other| other.image == seen.image || name(other) == name(seen));
            images.contains(&seen.image)
                && namesakes.all(|other| other.is_in_reach && other.written == seen.written)
        };
        self.images.values().filter(is_movable).map(|seen| (name(seen), seen.image.clone())).collect()
    }

    /// The names of the subcharts that added an object.
    pub(super) fn charts(&self) -> BTreeSet<&str> {
        let folders = self.words.keys().filter_map(|(template, _)| template.split("/templates/").next());
        folders.filter_map(|folder| folder.rsplit('/').next()).collect()
    }

    fn add_object(&mut self, template: &str, object: usize, root: &Node) {
        if template.ends_with(FIRST_PROBE) || template.ends_with(LAST_PROBE) {
            let field = |key| root.get("data").and_then(|data| data.text_at(key)).unwrap_or_default();
            self.helm = field("helm").to_owned();
            self.kubernetes = field("kubernetes").to_owned();
            let values =
                STANDARD.decode(field("values")).ok().and_then(|json| serde_json::from_slice(&json).ok());
            *if template.ends_with(FIRST_PROBE) { &mut self.given_values } else { &mut self.values } =
                values.unwrap_or_default();
            return;
        }
        let annotations = root.get("metadata").and_then(|metadata| metadata.get("annotations"));
        let is_hook = annotations.is_some_and(|annotations| annotations.get("helm.sh/hook").is_some());
        self.add_sightings(template, object, sightings(root), is_hook);
        if root.text_at("kind") == Some("Secret") {
            self.add_sightings(template, object, in_secret(root), is_hook);
        }
        self.add_fields(template, &mut String::new(), root, root.text_at("kind") == Some("Secret"));
    }

    fn add_sightings(&mut self, template: &str, object: usize, found: Sightings, is_hook: bool) {
        for sighting in found.images {
            let list = sighting
                .path
                .strip_suffix("].image")
                .and_then(|path| path.rsplit_once('[')?.0.rsplit('.').next());
            let is_in_reach = !is_hook && matches!(list, Some("containers" | "initContainers"));
            let mut spot = Spot { template: template.to_owned(), object, path: sighting.path, number: 0 };
            while self.images.contains_key(&spot) {
                spot.number += 1;
            }
            self.images.insert(
                spot,
                Seen {
                    image: sighting.image,
                    written: sighting.written,
                    is_certain: sighting.is_certain,
                    is_in_reach,
                },
            );
        }
        for suspicion in found.suspicions {
            self.doubts
                .insert((suspicion.cause, format!("{template}, {}: {}", suspicion.path, suspicion.message)));
        }
    }

    fn add_fields(&mut self, template: &str, path: &mut String, node: &Node, is_secret: bool) {
        if let Some(text) = node.text() {
            let decoded = if is_secret && path.starts_with(".data.") {
                STANDARD.decode(text.trim()).ok()
            } else {
                None
            };
            let decoded = decoded.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            self.add_words(template, path, decoded.as_deref().unwrap_or(text));
        }
        for item in node.list().unwrap_or_default() {
            self.add_fields(template, path, item, is_secret);
        }
        for (key, child) in node.entries() {
            let length = path.len();
            path.extend([".", key]);
            self.add_fields(template, path, child, is_secret);
            path.truncate(length);
        }
    }

    fn add_words(&mut self, template: &str, path: &str, text: &str) {
        let counts = self.words.entry((template.to_owned(), path.to_owned())).or_default();
        for word in words(text) {
            *counts.entry(word.to_owned()).or_default() += 1;
        }
    }
}

/// The images in the YAML and JSON files of a Secret. Any word there may be a password, so only an image's own key counts.
fn in_secret(secret: &Node) -> Sightings {
    let mut found = Sightings { images: Vec::new(), suspicions: Vec::new() };
    for (section, entries) in
        secret.entries().filter(|(section, _)| matches!(*section, "data" | "stringData"))
    {
        for (name, text) in entries.entries().filter_map(|(name, value)| Some((name, value.text()?))) {
            let bytes = if section == "data" {
                STANDARD.decode(text.trim()).unwrap_or_default()
            } else {
                text.into()
            };
            for root in yaml::parse_bytes(&bytes).unwrap_or_default() {
                let has_own_key = |sighting: &Sighting| sighting.path.to_ascii_lowercase().ends_with("image");
                for sighting in sightings(&root).images.into_iter().filter(has_own_key) {
                    found.images.push(Sighting {
                        path: format!("{name} {}", sighting.path),
                        is_certain: false,
                        ..sighting
                    });
                }
            }
        }
    }
    found
}

/// Each starts with its template's name, on a line of its own.
fn parts_of(output: &str) -> impl Iterator<Item = &str> {
    const HEAD: &str = "---\n# Source: ";
    let start = output.find(HEAD).map_or(output.len(), |at| at + HEAD.len());
    output[start..].split("\n---\n# Source: ")
}

/// Quotes and brackets are left out, since a value that changes may be quoted otherwise.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|c: char| c.is_whitespace() || "\"'`,;=()[]{}<>|\\".contains(c));
    parts.map(|word| word.trim_matches(':')).filter(|word| !word.is_empty())
}
