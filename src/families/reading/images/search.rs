//! Images as Helm values and custom resources write them: `images.tags.*`, `image:` strings, and groups of
//! `registry`, `repository` and `tag`.

use std::collections::HashSet;

use super::{
    group::{Defaults, Group, filled},
    names::{has_host, is_complete, is_image_key, is_setting},
};
use crate::{
    base::Cause,
    families::reading::reader::Reader,
    text::yaml::{Cursor, Id},
};

#[derive(Clone, Default)]
struct Context<'a> {
    defaults: Defaults<'a>,
    /// Inside a custom resource: the values that its pods have given already.
    taken: Option<&'a HashSet<Id>>,
}

/// Looks for images anywhere under `root`. `default_tag` stands in for an empty tag.
pub(crate) fn in_values(reader: &mut Reader, root: &Cursor, default_tag: Option<&str>) {
    let context = Context { defaults: Defaults { tag: default_tag, global: None }, taken: None };
    search(reader, root, is_image_key(root.key()), &context);
}

/// In a custom resource an `image` can be a cloud's disk, so what is no reference is only a warning.
pub(crate) fn in_resource(reader: &mut Reader, spec: &Cursor, taken: &HashSet<Id>) {
    let context = Context { taken: Some(taken), ..Context::default() };
    reader.leniently(|reader| search(reader, spec, false, &context));
}

/// `named` is whether the keys that led to `at` say that it is an image.
fn search(reader: &mut Reader, at: &Cursor, named: bool, outer: &Context) {
    let mut context = outer.clone();
    if at.get("global").is_some() && context.defaults.registry().is_none() {
        context.defaults.global = at.at("global");
    }
    if let Some(whole) = filled(at, "override").filter(|it| named && it.is_string()) {
        reader.image(&whole);
        return;
    }
    let before = reader.findings.count();
    let is_free = |node: &Cursor| context.taken.is_none_or(|taken| !taken.contains(&node.id()));
    let group = Group::of(at, named, &context.defaults).filter(|group| is_free(&group.name));
    let name = group.as_ref().map(|group| group.name.id());
    if let Some(group) = group {
        group.read(reader, at, &context.defaults);
    } else if named && filled(at, "tag").is_some() {
        let message = "this tag has no repository beside it, so its image is not carried";
        reader.doubt(at, Cause::Unclear, message, "copy `repository` from the chart's own values");
    }
    let listed = at.key() == "images" || at.list().is_some() && (named || at.key().ends_with("Images"));
    let children = at.each();
    for child in children.iter().filter(|child| is_free(child)) {
        let key = child.key();
        if child.scalar().is_some() {
            let is_image = listed || is_image_key(key) || key.strip_suffix("Name").is_some_and(is_image_key);
            // A computed value has no identity, so the key is compared too.
            let is_name = name == Some(child.id()) && ["image", "name", "repository", "repo"].contains(&key);
            if is_name || !child.is_string() {
                continue;
            }
            if let Some(group) = Group::by_stem(at, child, is_image) {
                group.read(reader, at, &context.defaults);
            } else if is_image {
                string(reader, child, &context);
            }
        } else if listed && key == "tags" {
            everything(reader, child);
        } else if context.taken.is_none() || child.get("apiVersion").is_none() || child.get("kind").is_none()
        {
            search(reader, child, listed || is_image_key(key), &context);
        }
    }
    if named && !listed && reader.findings.count() == before {
        let global = context.defaults.registry().map(|registry| registry.id());
        let says = |it: &&Cursor| it.is_string() && it.text() != Some("") && !is_setting(it.key());
        let left = children.iter().filter(says).find(|it| Some(it.id()) != global && is_free(it));
        if let Some(left) = left {
            unread(reader, left);
        }
    }
}

/// A string under a key that says it is an image.
fn string(reader: &mut Reader, at: &Cursor, context: &Context) {
    let (key, text) = (at.key(), at.text().unwrap_or_default().trim());
    let is_picture =
        [".png", ".jpg", ".jpeg", ".svg", ".gif", ".ico", ".webp"].iter().any(|it| text.ends_with(it));
    if matches!(text, "" | "true" | "false") || text.starts_with('/') || is_picture {
        return;
    }
    let is_plain = key == "image" && (context.taken.is_none() || text.contains('/'));
    let is_reference = is_complete(text) && !text.contains(": ") || has_host(text) || text.contains("{{");
    if is_plain || is_reference && (text.contains(':') || !is_setting(key)) {
        if context.defaults.registry().is_some() && !has_host(text) {
            let message = "this image is one string, so it is read without the global registry";
            reader.doubt(at, Cause::Unclear, message, "write its host");
        }
        reader.image(at);
    } else if !is_setting(key) {
        unread(reader, at);
    }
}

fn unread(reader: &mut Reader, at: &Cursor) {
    let hint = "if it is a container image, write HOST/NAME:TAG, or `repository` and `tag`";
    reader.doubt(
        at,
        Cause::Unclear,
        "this stands under an image's key but is no whole image, so it is not carried",
        hint,
    );
}

/// Reads a subtree in which every string is an image.
pub(crate) fn everything(reader: &mut Reader, at: &Cursor) {
    let defaults = Defaults::default();
    if at.is_string() {
        reader.image(at);
    } else if let Some(group) = at.get("tag").and_then(|_| Group::of(at, false, &defaults)) {
        group.read(reader, at, &defaults);
    } else {
        at.each().iter().for_each(|child| everything(reader, child));
    }
}
