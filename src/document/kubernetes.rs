//! Kubernetes manifests. A pod is known by its shape, so templates inside custom resources count too.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{
    group::{has_host, is_complete},
    jinja::UNKNOWN,
    reader::Reader,
    usage::Form,
    values,
    yaml::{Cursor, Id},
};
use crate::artifact::{Cause, ImageRef, Want};

pub fn read(reader: &mut Reader, at: &Cursor) {
    walk(reader, at, &mut HashSet::new());
}

/// `taken` gathers the values that pods give.
fn walk(reader: &mut Reader, at: &Cursor, taken: &mut HashSet<Id>) {
    let mut spec = None;
    match at.text_at("kind").filter(|_| at.get("apiVersion").is_some()) {
        // A definition describes `containers` and may give examples, but runs none.
        Some("CustomResourceDefinition" | "Secret") => return,
        Some(kind @ ("HelmRelease" | "HelmChart" | "Kustomization")) => {
            let name =
                at.get("metadata").and_then(|metadata| metadata.text_at("name")).unwrap_or("with no name");
            let message = format!("what the {kind} {name} installs is not read, and is not carried");
            reader.doubt(at, Cause::Unread, message, "render it, and give the manifests that come out");
        }
        Some("ConfigMap") => at.each_at("data").iter().for_each(|entry| config(reader, entry)),
        // Operators build the pods themselves, from what the resource says.
        Some(_) => spec = at.at("spec"),
        None => {}
    }
    for child in at.each() {
        let items = if child.list().is_some() { child.each() } else { Vec::new() };
        let containers = match child.key() {
            "containers" | "initContainers" | "ephemeralContainers" | "sidecars" | "steps" => &items[..],
            "container" => std::slice::from_ref(&child),
            _ => &[],
        };
        let mut images: Vec<_> = containers.iter().filter_map(|container| container.at("image")).collect();
        match child.key() {
            "volumes" => images.extend(items.iter().filter_map(|volume| volume.at("image")?.at("reference"))),
            "env" => environment(reader, &items),
            "args" | "command" => arguments(reader, &items),
            _ => {}
        }
        for image in images.iter().filter(|image| image.scalar().is_some()) {
            taken.insert(image.id());
            reader.image(image);
        }
        walk(reader, &child, taken);
    }
    spec.inspect(|spec| values::read_resource(reader, spec, taken));
}

fn environment(reader: &mut Reader, variables: &[Cursor]) {
    let names_image =
        |it: &&Cursor| it.text_at("name").is_some_and(|name| name.to_uppercase().contains("IMAGE"));
    variables
        .iter()
        .filter(names_image)
        .filter_map(|it| it.at("value"))
        .for_each(|it| passed(reader, &it, ""));
}

fn arguments(reader: &mut Reader, arguments: &[Cursor]) {
    let is_option = |text: &str| {
        text.starts_with('-') && !text.contains(' ') && text.to_ascii_lowercase().ends_with("image")
    };
    for (index, argument) in arguments.iter().enumerate() {
        let text = argument.text().unwrap_or_default();
        match (text.split_once('='), arguments.get(index + 1)) {
            (Some((option, _)), _) if is_option(option) => passed(reader, argument, &text[..=option.len()]),
            (None, Some(next)) if is_option(text) => passed(reader, next, ""),
            _ => {}
        }
    }
}

/// A value that a program is given, and may start a pod from. The image would follow `before`.
fn passed(reader: &mut Reader, at: &Cursor, before: &str) {
    let Some(written) = at.text() else { return };
    let is_open = written.contains("{{") || written.contains(UNKNOWN);
    let text = written.strip_prefix(before).unwrap_or_default().trim();
    match text.parse::<ImageRef>() {
        Ok(image) if has_host(text) && is_complete(text) => {
            let form = Form::After(at.node.clone(), before.to_owned());
            reader.text(at).inspect(|_| _ = reader.add(at, Want::Image(image), form));
        }
        _ if text.contains("://") => {}
        parsed
            if is_open || has_host(text) || text.contains(':') && (parsed.is_ok() || text.contains('/')) =>
        {
            let message = "this may name an image, but is not one HOST/NAME:TAG, so it is not carried";
            reader.doubt(
                at,
                Cause::Unclear,
                message,
                "write it whole, or add the image to a list and change this by hand",
            );
        }
        _ => {}
    }
}

fn config(reader: &mut Reader, entry: &Cursor) {
    static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)(^|[\s{,"_-])image"?:[ \t]*\S|[a-z]Image"?:[ \t]*\S"#).expect("a valid pattern")
    });
    let text = entry.text().unwrap_or_default();
    if IMAGE.is_match(text)
        || entry.key().to_lowercase().contains("image") && has_host(text) && is_complete(text)
    {
        let hint = "add the image to a list, and change this text by hand";
        reader.doubt(
            entry,
            Cause::Unclear,
            "an image in a ConfigMap's text is neither carried nor rewritten",
            hint,
        );
    }
}
