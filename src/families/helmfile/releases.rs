//! The releases of a built helmfile.

use std::sync::Arc;

use crate::{
    base::{Cause, Result},
    families::{
        reading::{Chart, Deployer, Installation, Reader, chart_sources},
        writing::{Output, Overrides, ValuesForm, set_value},
    },
    kinds::Group,
    text::{
        editor::Intended,
        values,
        yaml::{Cursor, Node},
    },
};

/// What changes a release in ways that a rendering of its chart does not show.
const UNFOLLOWED: [&str; 9] = [
    "set",
    "setString",
    "secrets",
    "hooks",
    "dependencies",
    "jsonPatches",
    "strategicMergePatches",
    "transformers",
    "postRenderer",
];

pub(super) fn read(reader: &mut Reader, root: &Cursor) {
    for release in
        root.each_at("releases").iter().filter(|release| release.text_at("installed") != Some("false"))
    {
        installation(reader, root, release);
    }
}

fn installation(reader: &mut Reader, root: &Cursor, release: &Cursor) -> Option<()> {
    let name = reader.required(release, "name").and_then(|at| reader.text(&at))?;
    for at in UNFOLLOWED.iter().filter_map(|key| release.at(key)) {
        let message = format!("{name} is rendered without its `{}`", at.key());
        reader.doubt(&at, Cause::Unread, message, "give `stowage check` what `helmfile template` prints");
    }
    let chart = chart(reader, root, release)?;
    let map = reader.required(release, "values")?.each().pop()?;
    let namespace = reader.optional(root, "namespace")?.or(reader.optional(release, "namespace")?);
    let path = reader.inputs.source_of(root).path.trim_end_matches(".incomplete");
    let command = shlex::try_join(["helmfile", "--file", path, "sync"]).ok()?;
    let installation = Installation {
        key: reader.free_key(&format!("helmfile/{name}")),
        place: reader.place(release),
        chart,
        deployer: Deployer::Helm,
        release: name,
        namespace: namespace.unwrap_or_else(|| "default".to_owned()),
        values: values::of_node(&map),
        form: Arc::new(InRelease { release: release.node.clone(), map: map.node, command }),
    };
    reader.add_installation(release, installation);
    Some(())
}

fn chart(reader: &mut Reader, root: &Cursor, release: &Cursor) -> Option<Chart> {
    let at = reader.required(release, "chart")?;
    let text = reader.text(&at)?;
    if text.starts_with("oci://") {
        return chart_sources::from_oci_address(reader, release, &at);
    }
    if text.starts_with("./") {
        let path = reader.local_path(&at)?;
        return chart_sources::local(reader, &at, &path).map(|(chart, _)| chart);
    }
    let (repository, name) = text.split_once('/').unwrap_or_default();
    let listed =
        root.each_at("repositories").into_iter().find(|entry| entry.text_at("name") == Some(repository));
    match listed
        .and_then(|entry| entry.at("url"))
        .filter(|url| url.text().is_some_and(chart_sources::is_repository))
    {
        Some(url) => chart_sources::from_repository(reader, release, &url, name.to_owned()),
        None => {
            let name = release.text_at("name")?.to_owned();
            let reason = "its chart is neither in a Helm repository nor in the folders given";
            reader.gap(&at, Group::Charts, name, reason, "name it under `charts` in a stowage.yaml");
            None
        }
    }
}

/// The one map in a release's `values`.
#[derive(Debug)]
struct InRelease {
    release: Node,
    map: Node,
    /// It installs the whole file.
    command: String,
}

impl ValuesForm for InRelease {
    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()> {
        if !output.commands.contains(&self.command) {
            output.commands.push(self.command.clone());
        }
        if overrides.chart.is_some_and(|chart| chart.is_in_plain_registry()) {
            output.changes.put(&self.release, "plainHttp", Intended::Typed("true".to_owned()))?;
        }
        overrides
            .settings
            .iter()
            .try_for_each(|(path, new)| set_value(&self.map, path, new, &mut output.changes))
    }
}
