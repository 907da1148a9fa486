//! Kubernetes manifests. A pod is known by its shape, so templates inside custom resources count too.

mod downloads;
mod embedded;
mod products;
mod scan;
mod sightings;
mod text;
mod words;

pub(crate) use self::sightings::{Sighting, Sightings, Suspicion, sightings, sightings_in_text};
use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use super::{
    family::{Claim, Family, Scope},
    reading::{
        Inputs, Reader,
        images::{self, has_host, is_complete},
    },
    writing::Prefixed,
};
use crate::{
    base::Cause,
    oci::ImageRef,
    text::{
        jinja::UNKNOWN,
        secrets::names::is_encrypted,
        source::Source,
        yaml::{Cursor, Id, Node},
    },
};

pub(crate) struct Kubernetes;

impl Family for Kubernetes {
    fn name(&self) -> &'static str {
        "Kubernetes"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        // The family of a particular resource is surer.
        Claim::Maybe.when(kind(root).is_some())
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            read(reader, root);
        }
    }

    fn is_secret(&self, node: &Node) -> bool {
        if node.text_at("kind") != Some("Secret") {
            return false;
        }
        let has_contents = ["data", "stringData", "apiVersion"].iter().any(|key| node.get(key).is_some());
        // A reference to a Secret has a name of its own; a Secret has it in its metadata.
        has_contents && node.get("name").is_none() && !is_sealed(node)
    }
}

/// The `kind` of a document that is a Kubernetes object.
pub(crate) fn kind(root: &Node) -> Option<&str> {
    let is_object = root.get("apiVersion").is_some() || root.get("spec").is_some();
    root.text_at("kind").filter(|_| is_object)
}

/// Whether every value of a Secret is encrypted, as SOPS leaves it.
fn is_sealed(secret: &Node) -> bool {
    let mut values = Vec::new();
    secret.all("data").chain(secret.all("stringData")).for_each(|data| data.collect_scalars(&mut values));
    !values.is_empty() && values.iter().all(|value| value.text().is_some_and(is_encrypted))
}

pub(crate) fn read(reader: &mut Reader, at: &Cursor) {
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
    if let Some(spec) = spec {
        images::in_resource(reader, &spec, taken);
    }
}

fn environment(reader: &mut Reader, variables: &[Cursor]) {
    for variable in variables {
        let names_image = variable.text_at("name").is_some_and(|name| name.to_uppercase().contains("IMAGE"));
        if names_image && let Some(value) = variable.at("value") {
            passed(reader, &value, "");
        }
    }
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
            let form = Prefixed { scalar: at.node.clone(), prefix: before.to_owned() };
            if reader.text(at).is_some() {
                reader.add_image(at, image, form);
            }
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
