//! `images`, which change an image by its name.
//!
//! The last entry that changes an image gives it the mirror's name, and what it overrides stays as it is. But where
//! another build uses the overridden image and moves it, the entry must follow, or it would match nothing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    nodes::{self, children_mut, text_at_path},
    object::Object,
};
use crate::{
    base::{Problem, Result},
    families::{
        reading::Reader,
        writing::{Finish, Form, Mirrored, Output, new_text},
    },
    kinds::Group,
    oci::ImageRef,
    release::overrides::name_part,
    text::{
        editor::Changes,
        yaml::{Cursor, Id, Node},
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

/// What may follow an entry's `name` in a reference that it matches.
const VERSION: &str = "(:[a-zA-Z0-9_.{}-]*)?(@sha256:[a-zA-Z0-9_.{}-]*)?";

/// kustomize reads an entry's `name` as a regular expression. Compiling one takes longer than following a small build,
/// and in nearly all of them only the dots are special.
enum NamePattern<'a> {
    Plain(&'a [u8]),
    Regular(Regex),
}

impl<'a> NamePattern<'a> {
    fn new(name: &'a str) -> Option<Self> {
        if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._/:-".contains(&byte)) {
            return Some(Self::Plain(name.as_bytes()));
        }
        Regex::new(&format!("^{name}{VERSION}$")).ok().map(Self::Regular)
    }

    fn is_match(&self, reference: &str) -> bool {
        static REST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(&format!("^{VERSION}$")).expect("a valid pattern"));
        match self {
            Self::Regular(pattern) => pattern.is_match(reference),
            Self::Plain(name) => reference.split_at_checked(name.len()).is_some_and(|(start, rest)| {
                name.iter().zip(start.bytes()).all(|(&wanted, byte)| wanted == byte || wanted == b'.')
                    && REST.is_match(rest)
            }),
        }
    }
}

#[derive(Debug)]
struct Step {
    before: Node,
    change: ImageChange,
    after: Node,
}

/// Every change that an entry has made, in all builds.
#[derive(Debug, Default)]
pub(super) struct Steps(Vec<Step>);

impl Steps {
    /// Each image goes through all of `changes`, in their order. `is_adopted` says that a document has already taken
    /// on patching the fetched objects, as they were before these changes.
    pub(super) fn apply(
        &mut self,
        reader: &mut Reader,
        objects: &mut [Object],
        fields: &[Node],
        changes: &[&ImageChange],
        is_adopted: bool,
    ) {
        if changes.is_empty() {
            return;
        }
        let patterns: Vec<_> =
            changes.iter().filter_map(|&change| Some((NamePattern::new(&change.name)?, change))).collect();
        let mut change_image = |image: &mut Node| {
            for &(ref pattern, change) in &patterns {
                let Some(old) = image.text().filter(|text| pattern.is_match(text)) else { continue };
                let new = change.applied_to(old);
                // A fetched entry cannot be edited. A patch gives the whole image instead.
                let is_fetched = reader.is_fetched(&change.at);
                let after = if is_fetched && is_adopted {
                    nodes::reworded(image, &new)
                } else {
                    reader.new_scalar(&change.at, &new)
                };
                let before = std::mem::replace(image, after.clone());
                if !is_fetched {
                    self.0.push(Step { before, change: change.clone(), after });
                }
            }
        };
        for object in objects.iter_mut().filter(|object| object.kind() != "CustomResourceDefinition") {
            each_image(object, fields, &mut change_image);
        }
    }

    /// The entries that give an image that moves, as they are to be.
    fn moved_entries(&self, output: &mut Output) -> BTreeMap<Id, ImageChange> {
        let mut outcomes = HashMap::<_, HashSet<_>>::new();
        for Step { change, after, .. } in &self.0 {
            outcomes.entry(change.at.id()).or_default().insert(new_text(&output.changes, after));
        }
        let mut entries = BTreeMap::new();
        for Step { change, after, .. } in &self.0 {
            let Some(moved) = new_text(&output.changes, after) else { continue };
            let gains_digest = moved.contains('@') && !after.text().unwrap_or_default().contains('@');
            let mut entry = change.giving(&moved);
            if gains_digest && !change.is_pinned() {
                if outcomes[&change.at.id()].len() == 1 && change.tag_suffix.is_none() {
                    entry = change.pinning(&moved);
                } else {
                    let source = &output.sources[change.at.id().file as usize];
                    let message = format!(
                        "--pin adds no digest to {}, as its entry keeps the tags that it finds",
                        change.name
                    );
                    let warning = Problem::warning(message).hint("give each image an entry with `newTag`");
                    output.notices.insert(warning.at(source.place(source.line(&change.at), String::new())));
                }
            }
            entries.insert(change.at.id(), entry);
        }
        entries
    }

    pub(super) fn first(&self) -> Option<Node> {
        self.0.first().map(|step| step.change.at.clone())
    }
}

/// Visits each image once. `fields` are the entries of `images` in the build's `configurations`.
fn each_image(object: &mut Object, fields: &[Node], mut visit: impl FnMut(&mut Node)) {
    // A field may name a container's image again. Only its address tells, since an alias has its anchor's id.
    let mut visited = HashSet::new();
    let mut offer = |image: &mut Node| {
        if visited.insert(std::ptr::from_ref(image)) {
            visit(image);
        }
    };
    in_containers(&mut object.root, &mut offer);
    for field in fields {
        if field.text_at("kind").is_none_or(|kind| kind == object.kind()) {
            let path: Vec<_> = field.text_at("path").unwrap_or_default().split('/').collect();
            at_field(&mut object.root, &path, &mut offer);
        }
    }
}

fn in_containers(node: &mut Node, offer: &mut impl FnMut(&mut Node)) {
    for (key, child) in children_mut(node).into_iter().filter(|(_, child)| child.scalar().is_none()) {
        if matches!(key, "containers" | "initContainers") && child.list().is_some() {
            at_field(child, &["image"], offer);
        }
        in_containers(child, offer);
    }
}

fn at_field(node: &mut Node, path: &[&str], offer: &mut impl FnMut(&mut Node)) {
    let Some((step, rest)) = path.split_first() else { return offer(node) };
    if node.list().is_some() {
        children_mut(node).into_iter().for_each(|(_, item)| at_field(item, path, offer));
    } else if let Some(child) = nodes::child_mut(node, step.trim_end_matches("[]")) {
        at_field(child, rest, offer);
    }
}

impl Finish for Steps {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let mut entries = self.moved_entries(output);
        let changes = &mut output.changes;
        let makers: HashMap<Id, &ImageChange> =
            self.0.iter().map(|step| (step.after.id(), &step.change)).collect();

        let name_of = |image: &Node| name_part(image.text().unwrap_or_default()).to_owned();
        let mut moved_names = HashMap::new();
        for Step { before, .. } in &self.0 {
            let moved = match makers.get(&before.id()) {
                Some(maker) => entries.get(&maker.at.id()).and_then(|entry| entry.new_name.clone()),
                None => new_text(changes, before),
            };
            moved_names.extend(moved.map(|moved| (name_of(before), name_part(&moved).to_owned())));
        }

        // One entry can match several images, so all that it matches take the new name together.
        for Step { before, change, .. } in &self.0 {
            let old = name_of(before);
            let Some(new) = moved_names.get(&old) else { continue };
            let renamed = |text: &str| text.strip_prefix(&old).map(|rest| format!("{new}{rest}"));
            if let Some(name) = renamed(&change.name) {
                entries.entry(change.at.id()).or_insert_with(|| change.clone()).name = name;
            }
            let Some(image) = before.text().and_then(renamed) else { continue };
            match makers.get(&before.id()) {
                Some(&maker) => {
                    let entry = entries.entry(maker.at.id()).or_insert_with(|| maker.clone());
                    entry.new_name = maker.giving(&image).new_name;
                }
                None if changes.is_replaced(before) => {}
                None => changes.set(before, &image)?,
            }
        }
        entries.values().try_for_each(|entry| entry.write(changes))
    }
}
