//! `images`, which change an image by its name.

pub(super) mod steps;

use super::nodes::text_at_path;
use crate::{
    base::Result,
    families::{
        reading::Reader,
        writing::{Form, Mirrored, Output},
    },
    kinds::Group,
    oci::ImageRef,
    release::overrides::name_part,
    text::{
        editor::Changes,
        yaml::{Cursor, Node},
    },
};

/// One entry: a map, or Argo CD's `[NAME=]NEW_NAME[:TAG][@DIGEST]`.
#[derive(Clone, Debug)]
pub(crate) struct ImageChange {
    pub at: Node,
    pub name: String,
    new_name: Option<String>,
    tag: Option<String>,
    digest: Option<String>,
    tag_suffix: Option<String>,
}

/// A reference's name, tag and digest.
fn split(reference: &str) -> (&str, Option<&str>, Option<&str>) {
    let name = name_part(reference);
    let rest = &reference[name.len()..];
    let (tag, digest) = rest.split_once('@').map_or((rest, None), |(tag, digest)| (tag, Some(digest)));
    (name, tag.strip_prefix(':'), digest)
}

fn join(name: &str, tag: Option<&str>, digest: Option<&str>) -> String {
    let part = |sign, text: Option<&str>| text.map(|text| format!("{sign}{text}")).unwrap_or_default();
    format!("{name}{}{}", part(':', tag), part('@', digest))
}

impl ImageChange {
    pub(crate) fn of(at: &Node) -> Option<Self> {
        let Some(text) = at.text() else {
            let field = |key| text_at_path(at, key).map(str::to_owned);
            return Some(Self {
                at: at.clone(),
                name: field("name")?,
                new_name: field("newName"),
                tag: field("newTag"),
                digest: field("digest"),
                tag_suffix: field("tagSuffix"),
            });
        };
        let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
        let (name, tag, digest) = split(new);
        Some(Self {
            at: at.clone(),
            name: old.unwrap_or(name).to_owned(),
            new_name: old.map(|_| name.to_owned()),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
            tag_suffix: None,
        })
    }

    pub(super) fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "name": self.name, "newName": self.new_name, "newTag": self.tag, "digest": self.digest })
    }

    /// What it makes of a reference that it matches.
    fn applied_to(&self, reference: &str) -> String {
        let (name, tag, digest) = split(reference);
        let name = self.new_name.as_deref().unwrap_or(name);
        match &self.tag_suffix {
            _ if self.is_pinned() => join(name, self.tag.as_deref(), self.digest.as_deref()),
            Some(suffix) => join(name, Some(&format!("{}{suffix}", tag.unwrap_or_default())), None),
            None => join(name, tag, digest),
        }
    }

    /// Whether it gives one image, whatever it matches.
    fn is_pinned(&self) -> bool {
        self.tag.is_some() || self.digest.is_some()
    }

    /// The same entry, so that it gives `moved`.
    fn giving(&self, moved: &str) -> Self {
        let (name, _, digest) = split(moved);
        let own_tag = self.new_name.as_ref().map_or("", |old| &old[name_part(old).len()..]);
        let digest = digest.filter(|_| self.is_pinned()).map(str::to_owned);
        Self { new_name: Some(format!("{name}{own_tag}")), digest, ..self.clone() }
    }

    /// The same entry, so that it gives `moved` with its tag and digest, whatever it matches.
    fn pinning(&self, moved: &str) -> Self {
        let (name, tag, digest) = split(moved);
        let (tag, digest) = (tag.map(str::to_owned), digest.map(str::to_owned));
        Self { new_name: Some(name.to_owned()), tag, digest, ..self.clone() }
    }

    fn write(&self, changes: &mut Changes) -> Result<()> {
        if self.at.text().is_some() {
            let new = join(
                self.new_name.as_ref().unwrap_or(&self.name),
                self.tag.as_deref(),
                self.digest.as_deref(),
            );
            return changes.set(&self.at, &format!("{}={new}", self.name));
        }
        let fields = [
            ("name", Some(&self.name)),
            ("newName", self.new_name.as_ref()),
            ("newTag", self.tag.as_ref().filter(|_| text_at_path(&self.at, "newTag").is_none())),
            ("digest", self.digest.as_ref()),
        ];
        for (key, text) in fields {
            if let Some(text) = text.filter(|text| self.at.text_at(key) != Some(text)) {
                changes.put_text(&self.at, key, text)?;
            }
        }
        Ok(())
    }
}

/// An entry that applies to a chart's output is the only place that names its image.
impl Form for ImageChange {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        self.giving(&artifact.address()?).write(&mut output.changes)
    }
}

/// Takes the images that entries give to a chart's output. Gives the name that each replaces, with its image.
pub(crate) fn pinned_changes(reader: &mut Reader, changes: &[ImageChange]) -> Vec<(String, ImageRef)> {
    let mut pinned = Vec::new();
    for change in changes {
        let at = Cursor::root(&change.at);
        if !change.is_pinned() {
            let message = "an entry of `images` that has no tag is not applied to a chart's output";
            reader.gap(
                &at,
                Group::Images,
                change.name.clone(),
                message,
                "give it `newTag`, or set the image in the values",
            );
        } else if let Some(image) = reader.parse_image(&at, &change.applied_to(&change.name)) {
            reader.add_image(&at, image.clone(), change.clone());
            pinned.push((change.name.clone(), image));
        }
    }
    pinned
}
