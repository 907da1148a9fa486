//! `charts`: installations, whose overrides go to a values file of their own.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::shape::{Field, Shape};
use crate::{
    base::{Error, Result},
    families::{
        reading::{Chart, ChartOrigin, Deployer, Installation, Reader, chart_sources},
        writing::{Form, Mirrored, NewFile, Output, Overrides, ValuesForm},
    },
    kinds::Want,
    text::{
        editor, values,
        yaml::{Cursor, Node},
    },
};

const VALUES: Shape =
    Shape::Either(&[Shape::Text("A values file, relative to this file"), Shape::OpenMap("Values")]);

pub(super) const SHAPE: Shape = Shape::List(
    "Helm charts, each as it will be installed",
    &Shape::Map(
        "A chart from `repository`, from `git`, or from a local `path`",
        &[
            Field::optional("repository", Shape::Text("A Helm repository's https:// or oci:// URL")),
            Field::optional("name", Shape::Text("The chart's name in that repository")),
            Field::optional("version", Shape::Text("A version or a range; the newest, by default")),
            Field::optional("git", Shape::Text("A git repository's URL")),
            Field::optional("ref", Shape::Text("A branch, a tag or a commit of that repository")),
            Field::optional(
                "path",
                Shape::Text("The chart's folder: in the git repository, or else relative to this file"),
            ),
            Field::optional("release", Shape::Text("The release's name; the chart's, by default")),
            Field::optional("namespace", Shape::Text("The release's namespace; `default`, by default")),
            Field::optional("values", Shape::List("Its values, of which the last win", &VALUES)),
        ],
    ),
);

pub(super) fn read(reader: &mut Reader, charts: &Cursor) {
    for entry in charts.each() {
        installation(reader, &entry);
    }
}

fn installation(reader: &mut Reader, entry: &Cursor) -> Option<()> {
    // The values are asked for first, so that one run reports the faults of both.
    let layers: Vec<_> = entry.each_at("values").iter().map(|at| layer(reader, at)).collect();
    let (chart, name) = chart(reader, entry)?;
    let release = reader.optional(entry, "release")?.unwrap_or(name);
    let namespace = reader.optional(entry, "namespace")?;
    let namesake = reader.findings.installations.get(&release);
    let is_repeated = namesake.is_some_and(|other| Some(&other.namespace) != namespace.as_ref());
    let key = match &namespace {
        Some(namespace) if is_repeated => format!("{release}.{namespace}"),
        _ => release.clone(),
    };
    let layers = layers.into_iter().collect::<Option<_>>()?;
    ValuesFile { chart, release, namespace, layers }.install(reader, entry, key, Deployer::Helm)
}

/// The chart, and its name.
fn chart(reader: &mut Reader, entry: &Cursor) -> Option<(Chart, String)> {
    let (source, others) = match (entry.at("repository"), entry.at("git"), entry.at("path")) {
        (Some(_), ..) => ("repository", &["git", "ref", "path"][..]),
        (_, Some(_), _) => ("git", &["name", "version"][..]),
        (.., Some(_)) => ("path", &["name", "version", "ref"][..]),
        _ => {
            return reader.error(
                entry,
                "the chart has no source",
                "give `repository` and `name`, or `git`, `ref` and `path`, or `path` alone",
            );
        }
    };
    if let Some(other) = others.iter().find_map(|key| entry.at(key)) {
        return reader.error(
            &other,
            format!("`{}` does not go with `{source}`", other.key()),
            "take one of them out",
        );
    }
    let at = entry.at(source)?;
    let last_part =
        |path: &str| path.trim_end_matches(".git").rsplit(['/', ':']).next().unwrap_or_default().to_owned();
    match source {
        "repository" => {
            let repository = reader.url(&at, &["https", "http", "oci"])?.trim_end_matches('/').to_owned();
            let name = reader.required(entry, "name").and_then(|name| reader.text(&name))?;
            let version = reader.optional(entry, "version")?.unwrap_or_else(|| "*".to_owned());
            let want = reader.add_chart(
                entry,
                repository,
                name.clone(),
                version,
                FromRepository(entry.node.clone()),
            );
            Some((Chart::fetched(want, None), name))
        }
        "git" => {
            let location = chart_sources::git_location(reader, &at)?;
            let reference =
                reader.required(entry, "ref").and_then(|at| chart_sources::git_reference(reader, &at))?;
            let subpath = chart_sources::subpath(reader, entry, "path")?;
            let name = last_part(if subpath == "." { &location } else { &subpath });
            let need = reader.add_git(
                &at,
                location,
                reference,
                FromGit { entry: entry.node.clone(), subpath: subpath.clone() },
            );
            need.subpaths.insert(subpath.clone());
            Some((Chart::fetched(need.want.clone(), Some(subpath)), name))
        }
        _ => {
            let path = reader.local_path(&at)?;
            chart_sources::local(reader, &at, &path)
        }
    }
}

/// One item of `values`.
#[derive(Debug)]
pub(crate) struct Layer {
    /// The file that holds it, by its index.
    file: usize,
    is_inline: bool,
    values: Json,
}

pub(crate) fn layer(reader: &mut Reader, at: &Cursor) -> Option<Layer> {
    if at.map().is_some() {
        return Some(Layer { file: at.id().file as usize, is_inline: true, values: values::of_node(at) });
    }
    let file = reader.local_path(at).and_then(|path| reader.include_data(at, &path))?;
    let mut merged = json!({});
    for root in reader.inputs.sources[file].roots().filter(|root| !root.is_null()) {
        if root.map().is_none() {
            return reader.error(
                &Cursor::root(root),
                "a values file holds a map",
                "write `key: value` lines",
            );
        }
        values::merge(&mut merged, &values::of_node(root));
    }
    Some(Layer { file, is_inline: false, values: merged })
}

#[derive(Debug)]
struct FromRepository(Node);

impl Form for FromRepository {
    fn write(&self, chart: &Mirrored, output: &mut Output) -> Result<()> {
        output.changes.put_text(&self.0, "repository", &chart.address()?)?;
        match chart.other_chart_version()? {
            Some(version) => output.changes.put_text(&self.0, "version", version),
            None => Ok(()),
        }
    }
}

#[derive(Debug)]
struct FromGit {
    entry: Node,
    subpath: String,
}

impl Form for FromGit {
    fn write(&self, commit: &Mirrored, output: &mut Output) -> Result<()> {
        let source = commit.git_source(&self.subpath)?;
        if source.is_archive {
            return Err(
                Error::input("stowage.yaml cannot name a chart's archive").hint("leave out --charts tar")
            );
        }
        output.changes.put_text(&self.entry, "git", &source.url)?;
        output.changes.put_text(&self.entry, "ref", source.commit)
    }
}

/// `values/RELEASE.yaml`, which the user passes to helm last.
#[derive(Debug)]
pub(crate) struct ValuesFile {
    pub chart: Chart,
    pub release: String,
    pub namespace: Option<String>,
    pub layers: Vec<Layer>,
}

impl ValuesForm for ValuesFile {
    fn edits_the_values(&self) -> bool {
        false
    }

    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()> {
        let mut files = Vec::new();
        for (number, layer) in (1..).zip(&self.layers) {
            if layer.is_inline {
                let path = format!("values/{}-inline-{number}.yaml", overrides.key);
                output.files.insert(
                    path.clone(),
                    NewFile { text: editor::new_file(&layer.values), made_from: vec![layer.file] },
                );
                files.push(path);
            } else {
                files.push(output.sources[layer.file].path.trim_end_matches(".incomplete").to_owned());
            }
        }
        let last = values::layer(overrides.values, overrides.settings);
        let mut path = format!("values/{}.yaml", overrides.key);
        if output.sources.iter().any(|source| source.path.trim_end_matches(".incomplete") == path) {
            path = format!("values/{}-mirror.yaml", overrides.key);
        }
        let made_from = self.layers.iter().map(|layer| layer.file).collect();
        output.files.insert(path.clone(), NewFile { text: editor::new_file(&last), made_from });
        output.layers.insert(overrides.key.to_owned(), last);
        files.push(path);
        output.commands.push(self.command(overrides, &files)?);
        Ok(())
    }
}

impl ValuesFile {
    /// Adds the installation. `key` names its files.
    pub(crate) fn install(
        self,
        reader: &mut Reader,
        entry: &Cursor,
        key: String,
        deployer: Deployer,
    ) -> Option<()> {
        let is_label = |text: &str| {
            text.len() <= 63
                && text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c))
        };
        if let Some(name) = std::iter::once(&self.release).chain(&self.namespace).find(|name| !is_label(name))
        {
            return reader.error(
                entry,
                format!("{name:?} is no name for a release or a namespace"),
                "set `release` and `namespace` in lower-case letters, digits and dashes",
            );
        }
        let mut merged = json!({});
        for layer in &self.layers {
            values::merge(&mut merged, &layer.values);
        }
        let installation = Installation {
            key,
            place: reader.place(entry),
            chart: self.chart.clone(),
            deployer,
            release: self.release.clone(),
            namespace: self.namespace.clone().unwrap_or_else(|| "default".to_owned()),
            values: merged,
            form: Arc::new(self),
        };
        reader.add_installation(entry, installation);
        Some(())
    }

    fn command(&self, overrides: &Overrides, files: &[String]) -> Result<String> {
        let subpath = self.chart.subpath.as_deref().unwrap_or(".");
        let mut commands = Vec::new();
        let mut install = ["helm", "install", &self.release].map(str::to_owned).to_vec();
        match &self.chart.origin {
            ChartOrigin::Fetched(Want::Helm(chart)) => {
                let repository = overrides.chart.map_or(Ok(chart.repository.clone()), Mirrored::address)?;
                let pinned = overrides.chart.map(Mirrored::other_chart_version).transpose()?.flatten();
                if chart.is_oci() {
                    install.push(format!("{repository}/{}", chart.name));
                } else {
                    install.extend([chart.name.clone(), "--repo".to_owned(), repository]);
                }
                install.extend(["--version", pinned.unwrap_or(&chart.version)].map(str::to_owned));
                if chart.is_oci() && overrides.chart.is_some_and(Mirrored::is_plain_http) {
                    install.push("--plain-http".to_owned());
                }
            }
            ChartOrigin::Fetched(Want::Git(commit)) => {
                let source = overrides.chart.map(|chart| chart.git_source(subpath)).transpose()?;
                let (url, reference) = source
                    .as_ref()
                    .map_or((&commit.location, &commit.reference[..]), |source| (&source.url, source.commit));
                let clone = format!("git/{}", overrides.key);
                commands.push(["git", "clone", "--no-checkout", url, &clone].map(str::to_owned).to_vec());
                commands.push(["git", "-C", &clone, "checkout", reference].map(str::to_owned).to_vec());
                install.push(format!("./{clone}/{subpath}"));
            }
            _ => install.push(format!("./{subpath}")),
        }
        if let Some(namespace) = &self.namespace {
            install.extend(["--namespace", namespace, "--create-namespace"].map(str::to_owned));
        }
        install.extend(files.iter().flat_map(|file| ["-f".to_owned(), file.clone()]));
        commands.push(install);
        let lines = commands
            .iter()
            .map(|words| shlex::try_join(words.iter().map(String::as_str)).map_err(Error::input));
        Ok(lines.collect::<Result<Vec<_>>>()?.join(" && "))
    }
}
