//! Applies the entries of `images` to objects, and afterwards says what each entry is to become.
//!
//! The last entry that changes an image gives it the mirror's name, and what it overrides stays as it is. But where
//! another build uses the overridden image and moves it, the entry must follow, or it would match nothing.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;

use super::ImageChange;
use crate::{
    base::{Problem, Result},
    families::{
        kustomize::{
            nodes::{self, children_mut},
            object::Object,
        },
        reading::Reader,
        writing::{Finish, Output, new_text},
    },
    release::overrides::name_part,
    text::yaml::{Id, Node},
};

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
pub(crate) struct Steps(Vec<Step>);

impl Steps {
    /// Each image goes through all of `changes`, in their order. `is_adopted` says that a document has already taken
    /// on patching the fetched objects, as they were before these changes.
    pub(crate) fn apply(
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

    pub(crate) fn first(&self) -> Option<Node> {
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
