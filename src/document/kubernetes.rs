//! Kubernetes manifests. A pod is known by its shape, so templates inside custom resources count too.

use super::{reader::Reader, yaml::Cursor};

pub fn read(reader: &mut Reader, at: &Cursor) {
    for child in at.each() {
        if matches!(child.key(), "containers" | "initContainers" | "ephemeralContainers") {
            for image in child.each().iter().filter_map(|container| container.at("image")) {
                reader.image(&image);
            }
        } else {
            read(reader, &child);
        }
    }
}
