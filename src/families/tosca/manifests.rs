//! The Kubernetes manifests and the Helm charts in which a containerised network function keeps its images.

use crate::{
    base::Cause,
    families::{kubernetes, reading::Reader},
    text::{
        source::Role,
        yaml::{self, Cursor},
    },
};

pub(super) fn is_manifest(text: &str) -> bool {
    let has = |key: &str| {
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        lines.any(|line| line.starts_with(key))
            || text.contains(&format!("\"{}\":", key.trim_end_matches(':')))
    };
    has("apiVersion:") && has("kind:")
}

/// Looks into the local file that `at` names, which has this index.
pub(super) fn read(reader: &mut Reader, at: &Cursor, index: usize) {
    let source = &reader.inputs.sources[index];
    let path = &source.path;
    if path.ends_with(".tgz")
        && ["helm", "chart", "kubernetes"].iter().any(|word| path.to_lowercase().contains(word))
    {
        let message = format!("{path} may be a Helm chart, and its images are not carried");
        return reader.doubt(
            at,
            Cause::Unread,
            message,
            "unpack it, and name it under `charts` in a stowage.yaml",
        );
    }
    if ![".yaml", ".yml", ".json"].iter().any(|suffix| path.ends_with(suffix))
        || !is_manifest(source.written())
    {
        return;
    }
    if source.problem.is_some()
        || source.role == Role::Attachment && yaml::parse(source.written(), 0).is_err()
    {
        let message = format!("{path} is not valid YAML, so its images are not carried");
        reader.doubt(at, Cause::Unread, message, "render it, and give the manifests that come out");
    } else if source.role == Role::Attachment {
        reader.includes.new_roles.insert(index, Role::Document);
    } else if source.role == Role::Document && reader.includes.taken.insert(index) {
        source.roots().for_each(|root| kubernetes::read(reader, &Cursor::root(root)));
    }
}
