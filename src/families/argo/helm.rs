//! The values that an `Application` gives a chart.

use super::repository::{self, Folder};
use crate::{
    base::{Cause, join_relative},
    families::{
        deployer::{Checkout, PostRenderer, Release},
        kustomize::{Object, at_path, map_of, text_at_path},
        reading::{Chart, Reader},
    },
    text::{
        source::Role,
        values,
        yaml::{Cursor, Node},
    },
};

pub(super) fn is_manifest_name(name: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
}

pub(super) struct Application<'a> {
    pub object: &'a Object,
    pub sources: Vec<Cursor>,
    pub site: &'a str,
}

impl Application<'_> {
    /// `folder` is the chart's, unless it is packaged.
    pub(super) fn install(
        &self,
        reader: &mut Reader,
        checkout: &mut Checkout,
        source: &Cursor,
        chart: Chart,
        folder: Option<&Folder>,
    ) {
        let list = |path| at_path(source, path).map(|list| list.each()).unwrap_or_default();
        let mut layers = Vec::new();
        for file in list("helm.valueFiles") {
            layers.extend(self.values_file(reader, checkout, source, &file, folder).unwrap_or_default());
        }
        let mut top = (source.node.clone(), &["helm", "valuesObject"][..]);
        // Argo CD passes over the text where it has the object, so the overrides must go where the values are.
        if let Some(object) = at_path(source, "helm.valuesObject") {
            layers.push(object.node);
        } else if let Some(root) =
            at_path(source, "helm.values").and_then(|text| reader.yaml_in(&text)?.pop())
        {
            top = (map_of(source, [("values", root.clone())]), &["values"]);
            layers.push(root);
        }
        let mut parameters = Vec::new();
        for parameter in list("helm.parameters") {
            let Some(name) = parameter.text_at("name") else { continue };
            let text = parameter.text_at("value").unwrap_or_default();
            let is_text = parameter.text_at("forceString") == Some("true");
            let value = if is_text { text.into() } else { values::set_value(text) };
            parameters.push((values::set_path(name), value, parameter.get("value").cloned()));
        }
        for parameter in list("helm.fileParameters") {
            let message = format!("{} is rendered without this file", self.object.name());
            reader.doubt(
                &parameter,
                Cause::Unread,
                message,
                "if it bears on images, write it under `valuesObject`",
            );
        }
        let namespace = text_at_path(source, "helm.namespace")
            .or(text_at_path(&self.object.root, "spec.destination.namespace"));
        let release = Release {
            chart,
            name: text_at_path(source, "helm.releaseName").unwrap_or(self.object.name()).to_owned(),
            namespace: namespace.unwrap_or("default").to_owned(),
            layers,
            parameters,
            top,
            post_renderer: PostRenderer::default(),
        };
        release.install(reader, source, self.site);
    }

    fn values_file(
        &self,
        reader: &mut Reader,
        checkout: &mut Checkout,
        source: &Cursor,
        at: &Cursor,
        chart: Option<&Folder>,
    ) -> Option<Vec<Node>> {
        let text = reader.text(at)?;
        let place = match text.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
            Some((name, path)) => {
                match self.sources.iter().find(|other| other.text_at("ref") == Some(name)) {
                    Some(other) => Some(repository::open(reader, checkout, other, path)?),
                    None => None,
                }
            }
            None if text.contains("://") => None,
            None => match chart {
                Some(chart) if chart.revision.is_none() && !text.starts_with('/') => {
                    join_relative(&chart.path, &text).map(|path| Folder {
                        tree: chart.tree.clone(),
                        path,
                        revision: None,
                    })
                }
                Some(chart) => {
                    let path = join_relative(if text.starts_with('/') { "" } else { &chart.path }, &text)?;
                    Some(repository::open(reader, checkout, source, &path)?)
                }
                // It is the chart's default.
                None if text == "values.yaml" => return None,
                None => None,
            },
        };
        if let Some(Folder { tree, path, .. }) = &place {
            if let Some(file) = tree.files.get(path) {
                return file.documents(reader);
            }
            tree.ask_for(reader, at, path, Role::Data);
            if text_at_path(source, "helm.ignoreMissingValueFiles") == Some("true") {
                return None;
            }
        }
        let message =
            format!("{} is rendered without this values file, which cannot be read", self.object.name());
        reader.doubt(at, Cause::Unread, message, "keep it in a git source, and name it as $REF/PATH");
        None
    }
}
