//! The `HelmChart` of k3s and RKE2, with the `HelmChartConfig` of the same name.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Value as Json, json};

use super::{
    family::{Claim, Family, Scope},
    reading::{Chart, Deployer, Inputs, Installation, Reader, chart_sources},
    writing::{Output, Overrides, ValuesForm, Whole, set_value},
};
use crate::{
    base::{Cause, Error, Result},
    text::{
        editor::{self, Changes, Intended},
        jinja::Variables,
        source::{Role, Source},
        values::{self, Setting, Step},
        yaml::{Cursor, Node},
    },
};

pub(super) struct K3s;

pub(crate) fn is_k3s_chart(root: &Node) -> bool {
    root.text_at("apiVersion").is_some_and(|it| it.starts_with("helm.cattle.io/"))
        && matches!(root.text_at("kind"), Some("HelmChart" | "HelmChartConfig"))
}

impl Family for K3s {
    fn name(&self) -> &'static str {
        "k3s"
    }

    fn claims(&self, _: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(is_k3s_chart(root))
    }

    fn scope(&self) -> Scope {
        Scope::Together
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        reader.provenance.features.insert("k3s");
        let (charts, configs): (Vec<_>, Vec<_>) =
            documents.iter().partition(|root| root.text_at("kind") == Some("HelmChart"));
        for root in &charts {
            // A checkout may hold several clusters, and then the nearest file is the one that is meant.
            let path = |root: &Node| reader.inputs.source_of(root).path.split('/');
            let nearness =
                |config: &&&Cursor| path(config).zip(path(root)).take_while(|(a, b)| a == b).count();
            let config =
                configs.iter().filter(|config| identity(config) == identity(root)).max_by_key(nearness);
            installation(reader, root, config.copied());
        }
        for config in
            configs.iter().filter(|config| charts.iter().all(|chart| identity(chart) != identity(config)))
        {
            let message =
                format!("the chart {} is not among the documents, so it is not rendered", identity(config).0);
            reader.doubt(config, Cause::Unread, message, "if k3s does not bring it, give its HelmChart too");
            super::kubernetes::read(reader, config);
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }
}

/// The name and the namespace.
fn identity(root: &Node) -> (&str, &str) {
    let field = |key| root.get("metadata").and_then(|metadata| metadata.text_at(key));
    (field("name").unwrap_or_default(), field("namespace").unwrap_or("default"))
}

fn installation(reader: &mut Reader, root: &Cursor, config: Option<&Cursor>) -> Option<()> {
    let spec = reader.required(root, "spec")?;
    if let Some(image) = spec.at("jobImage") {
        reader.image(&image);
    }
    let chart = chart(reader, &spec)?;
    let mut layers = Vec::new();
    for spec in [Some(spec.clone()), config.and_then(|config| config.at("spec"))].into_iter().flatten() {
        layers.push(text_layer(reader, &spec)?);
        layers.extend(spec.at("values").filter(|it| it.map().is_some()).map(|it| Layer::Map(it.node)));
        if let Some(secrets) = spec.at("valuesSecrets") {
            let message = "the chart is rendered without the values in these Secrets";
            reader.doubt(
                &secrets,
                Cause::Unread,
                message,
                "if they name an image, move that to `valuesContent`",
            );
        }
    }
    let mut merged = json!({});
    layers.iter().for_each(|layer| values::merge(&mut merged, &layer.values()));
    let mut set = Vec::new();
    for at in spec.each_at("set") {
        let path = values::set_path(at.key());
        let text = at.text().unwrap_or_default();
        let is_typed = matches!(text, "true" | "false" | "null") || !at.is_string();
        values::set_growing(
            &mut merged,
            &path,
            if is_typed { text.parse().unwrap_or_else(|_| text.into()) } else { text.into() },
        );
        set.push((path, at.node));
    }

    let (name, namespace) = identity(root);
    let installation = Installation {
        key: reader.free_key(&format!("HelmChart/{name}")),
        place: reader.place(&spec),
        chart,
        deployer: Deployer::Helm,
        release: name.to_owned(),
        namespace: reader.optional(&spec, "targetNamespace")?.unwrap_or_else(|| namespace.to_owned()),
        values: merged,
        form: Arc::new(Layers { spec: spec.node.clone(), layers, set }),
    };
    if let Some(name) = config.and_then(|config| config.at("metadata")?.at("name")) {
        // It travels with the chart.
        reader.text(&name);
    }
    reader.add_installation(root, installation);
    Some(())
}

fn chart(reader: &mut Reader, spec: &Cursor) -> Option<Chart> {
    static VERSIONED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(-v?\d+\.\d+.*)?\.(tgz|tar\.gz)$").expect("a valid pattern"));
    let not_rendered = |reader: &mut Reader, at: &Cursor, whose: &str| {
        let message = format!("the chart {whose}, so it is not rendered, and its images are not carried");
        reader.doubt(
            at,
            Cause::Unread,
            message,
            "list its images, and give the nodes the mirror configuration",
        );
        None
    };
    if let Some(content) = spec.at("chartContent") {
        return not_rendered(reader, &content, "is packed into the document");
    }
    let at = reader.required(spec, "chart")?;
    if at.text().is_some_and(|text| text.contains("%{KUBERNETES_API}%")) {
        return not_rendered(reader, &at, "is one that the cluster serves itself");
    }
    let name = reader.text(&at)?;
    if name.starts_with("oci://") {
        return chart_sources::from_oci_address(reader, spec, &at);
    }
    if name.contains("://") {
        let url = reader.url(&at, &["https", "http"])?;
        // helm packs a chart into a folder with the chart's name.
        let file = url.split('?').next()?.rsplit('/').next()?;
        let folder = VERSIONED.replace(file, "").into_owned();
        let need = reader.add_file(&at, url, Whole(at.node.clone()));
        need.subpaths.insert(folder.clone());
        return Some(Chart::fetched(need.want.clone(), Some(folder)));
    }
    let repository = reader.required(spec, "repo")?;
    let name = name.rsplit('/').next()?.to_owned();
    chart_sources::from_repository(reader, spec, &repository, name)
}

#[derive(Debug)]
enum Layer {
    /// The `valuesContent` of this `spec`, as a file of its own. It may be empty or absent.
    Text(Node, Box<Source>),
    Map(Node),
}

fn text_layer(reader: &mut Reader, spec: &Cursor) -> Option<Layer> {
    let at = spec.at("valuesContent").filter(|at| !at.is_null());
    let text = at.as_ref().map_or(Some(""), |at| reader.verbatim(at))?;
    let source = Source::new(String::new(), String::new(), Role::Data, text.into());
    let source = source.parsed(0, &Variables::new([], &[]), |_, _| None);
    if let Some(problem) = &source.problem {
        return reader.error(at.as_ref()?, &problem.message, "write `valuesContent` as a values file");
    }
    Some(Layer::Text(spec.node.clone(), Box::new(source)))
}

impl Layer {
    fn map(&self) -> Option<&Node> {
        match self {
            Self::Text(_, source) => source.roots().find(|root| root.map().is_some()),
            Self::Map(map) => Some(map),
        }
    }

    fn values(&self) -> Json {
        self.map().map_or_else(|| json!({}), values::of_node)
    }

    fn write(&self, settings: &[Setting], changes: &mut Changes) -> Result<()> {
        let set_all = |map: &Node, changes: &mut Changes| {
            settings.iter().try_for_each(|(path, new)| set_value(map, path, new, changes))
        };
        let (spec, source) = match self {
            _ if settings.is_empty() => return Ok(()),
            Self::Map(map) => return set_all(map, changes),
            Self::Text(spec, source) => (spec, source),
        };
        let text = match self.map() {
            Some(map) => {
                let mut inner = Changes::default();
                set_all(map, &mut inner)?;
                let edited = editor::edit(source, &inner);
                edited
                    .map_err(|_| {
                        Error::input("`valuesContent` cannot be changed without changing another value")
                    })?
                    .text
            }
            None => editor::new_file(&values::with(&json!({}), settings)),
        };
        match spec.get("valuesContent") {
            Some(old) => changes.set_with_line_ends(old, &text),
            None => changes.put_text(spec, "valuesContent", &text),
        }
    }
}

/// Each value is changed in the layer that wins it. A new one goes to the first.
#[derive(Debug)]
struct Layers {
    spec: Node,
    layers: Vec<Layer>,
    /// The entries of `set`, which win over every layer.
    set: Vec<(Vec<Step>, Node)>,
}

impl ValuesForm for Layers {
    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()> {
        let held: Vec<_> = self.layers.iter().map(Layer::values).collect();
        let mut by_layer = vec![Vec::new(); held.len()];
        for (path, new) in overrides.settings {
            if let Some((_, node)) = self.set.iter().find(|(own, _)| own == path) {
                output.changes.replace(node, Intended::of_json(new))?;
            } else {
                let winner =
                    held.iter().rposition(|layer| values::get(layer, values::merged_part(path)).is_some());
                by_layer[winner.unwrap_or(0)].push((path.clone(), new.clone()));
            }
        }
        for (layer, settings) in self.layers.iter().zip(by_layer) {
            layer.write(&settings, &mut output.changes)?;
        }
        if overrides.chart.is_some_and(|chart| chart.is_in_plain_registry()) {
            output.changes.put(&self.spec, "plainHTTP", Intended::Typed("true".to_owned()))?;
        }
        Ok(())
    }
}
