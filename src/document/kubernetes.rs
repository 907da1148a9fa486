//! Kubernetes manifests. A pod is known by its shape, so templates inside custom resources count too.

use super::{reader::Reader, yaml::Cursor};

pub fn read(reader: &mut Reader, at: &Cursor) {
    match at.text_at("kind").filter(|_| at.get("apiVersion").is_some()) {
        // A definition describes `containers` and may give examples, but runs none.
        Some("CustomResourceDefinition" | "Secret") => return,
        Some(kind @ ("HelmRelease" | "HelmChart" | "Kustomization")) => {
            let message = format!("what a {kind} installs is not read, and is not carried");
            reader.warn(at, message, "render it, and give the manifests that come out");
        }
        // Operators build the pod themselves from the resource's own `image`.
        Some(_) => {
            let image = at.at("spec").and_then(|spec| spec.at("image"));
            image
                .filter(|image| image.text().is_some_and(|text| text.contains(['/', ':'])))
                .map(|it| reader.image(&it));
        }
        None => {}
    }
    for child in at.each() {
        let items = if child.list().is_some() { child.each() } else { Vec::new() };
        let images: Vec<_> = match child.key() {
            "containers" | "initContainers" | "ephemeralContainers" | "sidecars" | "steps" => {
                items.iter().filter_map(|container| container.at("image")).collect()
            }
            "volumes" => items.iter().filter_map(|volume| volume.at("image")?.at("reference")).collect(),
            "container" => child.at("image").into_iter().collect(),
            _ => Vec::new(),
        };
        images.iter().filter(|image| image.scalar().is_some()).for_each(|image| _ = reader.image(image));
        read(reader, &child);
    }
}
