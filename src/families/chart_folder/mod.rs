//! A chart's folder that no other document installs, and the dependencies in its `Chart.yaml`.

mod lock;

use std::sync::Arc;

use serde_json::json;

use self::lock::ChartLock;
use super::{
    family::{Claim, Family, Scope},
    kubernetes,
    kustomize::{self, File},
    reading::{Chart, Deployer, Inputs, Installation, Reader, chart_sources, images, strays},
    writing::{Form, Mirrored, NewFile, Output, Overrides, ValuesForm, set_value},
};
use crate::{
    base::{Error, Result, join_relative},
    kinds::version,
    text::{
        editor,
        source::{Role, Source},
        values,
        yaml::{Cursor, Node, yaml_to_json},
    },
};

pub(super) struct ChartFolder;

impl Family for ChartFolder {
    fn name(&self) -> &'static str {
        "a Helm chart"
    }

    fn claims(&self, source: &Source, root: &Node, _: Inputs) -> Claim {
        let is_metadata = ["name", "version"].iter().all(|key| root.text_at(key).is_some());
        let has_version =
            matches!(root.text_at("apiVersion"), Some("v1" | "v2")) && root.get("kind").is_none();
        Claim::Sure.when(is_metadata && (has_version || source.folder_and_name().1 == "Chart.yaml"))
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            let source = reader.inputs.source_of(root);
            strays::tolerate(reader, source, |reader| {
                chart(reader, root);
            });
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

/// The relative path of a chart's folder.
#[derive(Clone, Copy)]
struct Folder<'a> {
    path: &'a str,
}

impl Folder<'_> {
    fn inside(self, source: &Source) -> Option<&str> {
        kustomize::inside(&source.path, self.path)
    }

    fn path_of(self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }

    /// Whether the path of some file in it has this `start`.
    fn has(self, reader: &Reader, start: &str) -> bool {
        reader.files_from(&self.path_of(start)).next().is_some()
    }

    fn index_of(self, reader: &Reader, name: &str) -> Option<usize> {
        reader.index_of(&self.path_of(name))
    }

    /// A checkout that is a chart keeps other things too, such as each site's values.
    fn only_lies_here(self, source: &Source) -> bool {
        const OWN_FILES: [&str; 3] = ["values.yaml", "requirements.yaml", "Chart.yaml"];
        const OWN_FOLDERS: [&str; 6] = ["templates", "charts", "crds", "files", "ci", "tests"];
        match self.inside(source).map(|path| path.split_once('/').ok_or(path)) {
            Some(Err(name)) => !OWN_FILES.contains(&name),
            Some(Ok((top, _))) => {
                !OWN_FOLDERS.contains(&top) && source.roots().any(|root| kubernetes::kind(root).is_some())
            }
            None => false,
        }
    }
}

fn chart(reader: &mut Reader, root: &Cursor) -> Option<()> {
    let (path, file_name) = reader.inputs.source_of(root).folder_and_name();
    let folder = Folder { path };
    let has_dependencies = !root.each_at("dependencies").is_empty();
    let has_templates = folder.has(reader, "templates/") || folder.has(reader, "charts/");
    if file_name != "Chart.yaml" || !(has_templates || has_dependencies && folder.has(reader, "values.yaml"))
    {
        dependencies(reader, root, folder, true);
        return None;
    }
    let name = root.at("name")?;
    // The chart is of no use without this file.
    reader.text(&name)?;
    reader.provenance.features.insert("chart-folders");
    let (mut chart, release) =
        chart_sources::local_but(reader, &name, path, &|source| folder.only_lies_here(source))?;
    chart.moves_dependencies = dependencies(reader, root, folder, true);
    // Another document may be about to take the folder as it is. That shows once every file has its role.
    if root.text_at("type") == Some("library") || !reader.includes.new_roles.is_empty() {
        return None;
    }

    let values_path = join_relative(path, "values.yaml")?;
    let file =
        if reader.is_loaded(&values_path) { Some(reader.include_data(&name, &values_path)?) } else { None };
    let map = file.and_then(|file| reader.inputs.sources[file].roots().find(|root| root.map().is_some()));
    if let Some(map) = map.filter(|_| !reader.inputs.renders) {
        reader.leniently(|reader| images::in_values(reader, &Cursor::root(map)));
    } else if let Some(map) = map.filter(|_| chart.moves_dependencies) {
        kubernetes::note_likely_images(reader, map);
    }
    let installation = Installation {
        key: reader.free_key(&format!("chart/{release}")),
        place: reader.place(&name),
        chart,
        deployer: Deployer::Assumed,
        release: release.to_ascii_lowercase().replace('_', "-"),
        namespace: "default".to_owned(),
        values: map.map_or_else(|| json!({}), values::of_node),
        form: Arc::new(OwnValues { path: values_path, file, map: map.cloned() }),
    };
    reader.add_installation(root, installation);
    Some(())
}

/// A chart of the checkout that Flux or Argo CD installs. They fetch its dependencies themselves, inside the gap.
pub(super) fn deployed(reader: &mut Reader, at: &Cursor, path: &str) -> Option<Chart> {
    let (mut chart, _) = chart_sources::local(reader, at, path)?;
    let folder = Folder { path };
    let root_of =
        |reader: &mut Reader, name| File::Local(folder.index_of(reader, name)?).documents(reader)?.pop();
    if let Some(root) = root_of(reader, "Chart.yaml") {
        chart.moves_dependencies = dependencies(reader, &Cursor::root(&root), folder, false);
    }
    if chart.moves_dependencies
        && let Some(values) = root_of(reader, "values.yaml")
    {
        kubernetes::note_likely_images(reader, &values);
    }
    Some(chart)
}

/// Takes those from a Helm repository, unless the chart holds them all. Gives whether there are any. They are fetched
/// `by_hand` at the site if no deployer does it.
fn dependencies(reader: &mut Reader, root: &Cursor, folder: Folder, by_hand: bool) -> bool {
    let mut remote = root.each_at("dependencies");
    remote.retain(|entry| {
        entry.text_at("repository").is_some_and(|url| !url.is_empty() && !url.starts_with("file:"))
    });
    let is_held = |entry: &Cursor| {
        let name = entry.text_at("name").unwrap_or_default();
        let archives = (0..10).flat_map(|digit| ["", "v"].map(|v| format!("charts/{name}-{v}{digit}")));
        archives.chain([format!("charts/{name}/")]).any(|start| folder.has(reader, &start))
    };
    if remote.iter().all(is_held) {
        return false;
    }
    let file = folder.index_of(reader, "Chart.lock");
    let lock =
        file.and_then(|file| yaml_to_json(&reader.inputs.sources[file].bytes).ok()).unwrap_or_default();
    for entry in &remote {
        dependency(reader, entry, folder, &lock, by_hand);
    }
    if let Some(file) = file.filter(|_| lock.is_object()) {
        let entries = root.each_at("dependencies").into_iter().map(|entry| entry.node).collect();
        reader.add_finish(root, ChartLock { file, old: lock, entries });
    }
    true
}

fn dependency(
    reader: &mut Reader,
    entry: &Cursor,
    folder: Folder,
    lock: &serde_json::Value,
    by_hand: bool,
) -> Option<()> {
    let name = reader.required(entry, "name").and_then(|at| reader.text(&at))?;
    let repository = reader.url(&entry.at("repository")?, &["https", "http", "oci"])?;
    let range = reader.optional(entry, "version")?.unwrap_or_else(|| "*".to_owned());
    // Two aliases of one chart can have different versions.
    let locked = lock["dependencies"].as_array().into_iter().flatten().filter(|one| one["name"] == name);
    let mut versions = locked.filter_map(|one| one["version"].as_str().map(str::to_owned));
    let fitting = versions.find(|exact| version::choose(std::slice::from_ref(exact), &range).is_ok());
    let version = fitting.unwrap_or(range);
    let is_folder = reader
        .files_under(folder.path)
        .iter()
        .any(|&file| reader.inputs.sources[file].role != Role::Document);
    let form = Dependency {
        entry: entry.node.clone(),
        version: version.clone(),
        folder: (is_folder && by_hand).then(|| folder.path.to_owned()),
    };
    reader.add_chart(entry, repository.trim_end_matches('/').to_owned(), name, version, form);
    Some(())
}

/// An item of `dependencies`. It gets the pinned version, so `helm dependency update` fetches just that.
#[derive(Debug)]
struct Dependency {
    entry: Node,
    version: String,
    /// The chart's, if it travels and the user is to fetch its dependencies.
    folder: Option<String>,
}

impl Form for Dependency {
    fn write(&self, chart: &Mirrored, output: &mut Output) -> Result<()> {
        output.changes.put_text(&self.entry, "repository", &chart.address()?)?;
        output.changes.put_text(
            &self.entry,
            "version",
            chart.other_chart_version()?.unwrap_or(&self.version),
        )?;
        if let Some(folder) = &self.folder {
            let words = ["helm", "dependency", "update", &format!("./{folder}")];
            let command = shlex::try_join(words).map_err(Error::input)?;
            if !output.commands.contains(&command) {
                output.commands.push(command);
            }
        }
        Ok(())
    }
}

/// The chart's own `values.yaml`, which may be empty or absent.
#[derive(Debug)]
struct OwnValues {
    path: String,
    file: Option<usize>,
    map: Option<Node>,
}

impl ValuesForm for OwnValues {
    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()> {
        if let Some(map) = &self.map {
            return overrides
                .settings
                .iter()
                .try_for_each(|(path, new)| set_value(map, path, new, &mut output.changes));
        }
        if overrides.settings.is_empty() {
            return Ok(());
        }
        let layer = values::layer(overrides.values, overrides.settings);
        let text = editor::new_file(&layer);
        match self.file {
            Some(file) => {
                let comments = output.sources[file].written().lines().filter(|line| line.starts_with('#'));
                let comments: String = comments.flat_map(|line| [line, "\n"]).collect();
                output.replaced.insert(file, (comments + &text).into_bytes());
            }
            None => drop(output.files.insert(self.path.clone(), NewFile { text, made_from: Vec::new() })),
        }
        output.layers.insert(overrides.key.to_owned(), layer);
        Ok(())
    }
}
