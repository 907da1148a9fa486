//! Images as Helm values write them: `images.tags.*`, `image:` strings, and groups of
//! `registry`, `repository` and `tag`.

use super::{
    group::{Defaults, Group, filled},
    names::{has_host, is_access_rule, is_complete, is_image_key, is_picture, is_setting},
};
use crate::{
    base::Cause,
    families::reading::{reader::Reader, strays::has_helm_expression},
    oci::ImageRef,
    text::{jinja::UNKNOWN, yaml::Cursor},
};

/// Looks for images anywhere under `root`.
pub(crate) fn in_values(reader: &mut Reader, root: &Cursor) {
    search(reader, root, is_image_key(root.key()), &Defaults { global: None });
}

/// For the values of a chart that is rendered, which shows what the rest means: reads only the strings that are
/// surely whole images, and says nothing of any other.
pub(crate) fn in_rendered_values(reader: &mut Reader, values: &Cursor) {
    let has_global_registry = Defaults { global: values.at("global") }.registry().is_some();
    whole_images(reader, values, has_global_registry);
}

/// `has_registry` is whether the chart may put a registry before a name.
fn whole_images(reader: &mut Reader, at: &Cursor, has_registry: bool) {
    let has_registry = has_registry || filled(at, "registry").is_some();
    for child in at.inside() {
        if at.key() == "images" && child.key() == "tags" {
            for tag in child.each().iter().filter(|tag| tag.is_string()) {
                let text = tag.text().unwrap_or_default().trim().replace("@sha256:sha256:", "@sha256:");
                let is_filled = text.contains(UNKNOWN) || text.contains("{{") && reader.can_render(tag);
                if is_filled || text.parse::<ImageRef>().is_ok() {
                    reader.image(tag);
                }
            }
        } else if let Some(text) = child.text().map(str::trim) {
            let is_named = at.key() == "images" || is_image_key(child.key());
            if is_named
                && !has_registry
                && has_host(text)
                && is_complete(text)
                && text.parse::<ImageRef>().is_ok()
            {
                reader.image(&child);
            }
        } else {
            whole_images(reader, &child, has_registry);
        }
    }
}

/// `named` is whether the keys that led to `at` say that it is an image.
fn search(reader: &mut Reader, at: &Cursor, named: bool, outer: &Defaults) {
    let mut defaults = outer.clone();
    if at.get("global").is_some() && defaults.registry().is_none() {
        defaults.global = at.at("global");
    }
    if let Some(whole) = filled(at, "override").filter(|it| named && it.is_string()) {
        reader.image(&whole);
        return;
    }
    let before = reader.findings.count();

    let group = Group::of(at, named, &defaults);
    let name = group.as_ref().map(|group| group.name.id());
    if let Some(group) = group {
        group.read(reader, at, &defaults);
    } else if named && filled(at, "tag").is_some() {
        let message = "this tag has no repository beside it, so its image is not carried";
        reader.doubt(at, Cause::Unclear, message, "copy `repository` from the chart's own values");
    }
    let listed = at.key() == "images" || at.list().is_some() && (named || at.key().ends_with("Images"));
    for child in at.inside() {
        let key = child.key();
        if child.scalar().is_some() {
            let is_image = listed || is_image_key(key) || key.strip_suffix("Name").is_some_and(is_image_key);
            // A computed value has no identity, so the key is compared too.
            let is_name = name == Some(child.id()) && ["image", "name", "repository", "repo"].contains(&key);
            if is_name || !child.is_string() {
                continue;
            }
            if let Some(group) = Group::by_stem(at, &child, is_image) {
                group.read(reader, at, &defaults);
            } else if is_image {
                string(reader, &child, &defaults);
            }
        } else if listed && key == "tags" {
            everything(reader, &child);
        } else {
            search(reader, &child, listed || is_image_key(key), &defaults);
        }
    }
    if named && !listed && !at.key().ends_with("_image") && reader.findings.count() == before {
        let global = defaults.registry().map(|registry| registry.id());
        let says = |it: &Cursor| it.is_string() && it.text() != Some("") && !is_setting(it.key());
        let left = at.inside().filter(says).find(|it| Some(it.id()) != global);
        if let Some(left) = left {
            unread(reader, &left);
        }
    }
}

/// A string under a key that says it is an image.
fn string(reader: &mut Reader, at: &Cursor, defaults: &Defaults) {
    let (key, text) = (at.key(), at.text().unwrap_or_default().trim());
    if matches!(text, "" | "true" | "false")
        || text.starts_with('/')
        || is_picture(text)
        || is_access_rule(text)
    {
        return;
    }
    if has_helm_expression(text) {
        let message = "the chart fills this in, so only a rendering shows the image";
        reader.doubt(
            at,
            Cause::Unclear,
            message,
            "give the chart with these values, and leave out --no-render",
        );
        return;
    }
    // Such a key is as often a program's setting, so only the value can say that it is an image.
    if key.ends_with("_image") && !text.contains("{{") && !text.contains(UNKNOWN) && !text.contains("://") {
        let has_version =
            text.split_once(':').is_some_and(|(_, tag)| tag == "latest" || tag.contains(char::is_numeric));
        let is_shaped = has_host(text) || has_version || text.contains('/') && is_complete(text);
        if !is_shaped || text.contains([' ', '%']) {
            return;
        }
    }
    let is_plain = key == "image";
    let is_reference = is_complete(text) && !text.contains(": ") || has_host(text) || text.contains("{{");
    if is_plain || is_reference && (text.contains(':') || !is_setting(key)) {
        if defaults.registry().is_some() && !has_host(text) {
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
        at.inside().for_each(|child| everything(reader, &child));
    }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::{BTreeMap, HashMap},
        sync::Arc,
    };

    use super::*;
    use crate::{
        families::reading::Inputs,
        text::{
            jinja::Variables,
            source::{Role, Source},
            yaml,
        },
    };

    #[test]
    fn of_rendered_values_only_whole_images_are_read_and_nothing_is_doubted() {
        let values = "
images: {tags: {api: 'r.example/api:1', db: postgres, unset: TO_BE_SET, none: null}, pull_policy: Always}
helperImage: r.example/helper:2
parts: {image: {repository: r.example/parts, tag: v1}}
joined: {registry: r.example, image: 'team.a/joined:1'}
conf: {add_image: 'role:admin', image: {name: cirros}, boot_image: '{{ .Values.disk }}'}
";
        let source = Source::new(String::new(), String::new(), Role::Document, Vec::new());
        let inputs = Inputs {
            listings: &Default::default(),
            sources: &[Arc::new(source)],
            variables: &Variables::new([], &[]),
            environments: &BTreeMap::new(),
            refused: &BTreeMap::new(),
            ignored: &HashMap::new(),
            site: None,
            image_url: None,
            renders: false,
        };
        let mut reader = Reader::new(inputs);
        in_rendered_values(&mut reader, &Cursor::root(&yaml::parse_bytes(values.as_bytes()).unwrap()[0]));
        let names: Vec<_> = reader.findings.needs.keys().map(ToString::to_string).collect();
        assert_eq!(names, ["docker.io/library/postgres:latest", "r.example/api:1", "r.example/helper:2"]);
        assert_eq!(reader.findings.problems, []);
    }
}
