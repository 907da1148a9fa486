//! Flux's `HelmRelease`.

use std::collections::HashSet;

use super::{
    bootstrap::{self, SYNC_VALUES},
    cluster::{Applied, Cluster},
    sources::{Folder, Sources},
};
use crate::{
    base::{Cause, Digest},
    families::{
        chart_folder,
        deployer::{Checkout, PostRenderer, Release, chart_in_git, chart_in_repository},
        kustomize::{ImageChange, at_path, pinned_changes, text_at_path},
        reading::{Chart, Reader},
    },
    text::{
        secrets::STAND_IN,
        values,
        yaml::{Cursor, Id},
    },
};

/// helm refuses a longer name, and Flux shortens it.
const LONGEST_RELEASE: usize = 53;

type Context<'a> = (&'a Cluster, &'a mut Sources, &'a mut Checkout);

/// Also reads a `HelmChart`, which only names its chart. `values_maps` gains the `data` of each ConfigMap that
/// gives values.
pub(crate) fn read(
    reader: &mut Reader,
    context: Context,
    applied: &Applied,
    values_maps: &mut HashSet<Id>,
) -> Option<()> {
    let (cluster, spec, name) = (context.0, applied.spec()?, applied.object.name());
    if applied.object.kind() == "HelmChart" {
        return from_template(reader, context, applied, &spec).map(drop);
    }
    let (_, sources, checkout) = context;
    let chart = chart(reader, (cluster, &mut *sources, &mut *checkout), applied, &spec)?;
    let target = text_at_path(&spec, "targetNamespace");
    let own = Some(applied.object.namespace()).filter(|namespace| !namespace.is_empty());
    let default_name = target.map_or(name.to_owned(), |target| format!("{target}-{name}"));
    let mut release = Release {
        chart,
        name: shortened(text_at_path(&spec, "releaseName").unwrap_or(&default_name)),
        namespace: target.or(own).unwrap_or("default").to_owned(),
        layers: Vec::new(),
        parameters: Vec::new(),
        top: (spec.node.clone(), &["values"]),
        post_renderer: post_renderer(reader, &spec),
    };
    for reference in spec.each_at("valuesFrom") {
        let path = text_at_path(&reference, "targetPath").map(values::set_path);
        let key = text_at_path(&reference, "valuesKey").unwrap_or("values.yaml");
        let map = cluster.find(applied, &reference).map(|found| &found.object.root);
        let text = map.and_then(|map| map.get("data")?.get(key));
        reader.provenance.texts.extend(map.cloned());
        values_maps.extend(text.map(|text| text.id()));
        match (text, path) {
            (Some(text), Some(path)) => {
                let value = values::set_value(reader.text_in(text).unwrap_or_default());
                release.parameters.push((path, value, Some(text.clone())));
            }
            (Some(text), None) => release.layers.extend(reader.yaml_in(text).unwrap_or_default()),
            (None, Some(path)) if !path.iter().any(|step| values::is_about_images(step.key())) => {
                release.parameters.push((path, STAND_IN.into(), None));
            }
            (None, _) => {
                let [kind, from] = ["kind", "name"].map(|key| reference.text_at(key).unwrap_or_default());
                let message = format!("{name} is rendered without the values in the {kind} {from}");
                reader.doubt(
                    &reference,
                    Cause::Unread,
                    message,
                    "keep what bears on images in a ConfigMap of the checkout",
                );
            }
        }
    }
    release.layers.extend(spec.get("values").cloned());
    let mut sync = release.layers.iter().rev().filter_map(|layer| at_path(&Cursor::root(layer), SYNC_VALUES));
    let sync = sync.find(|sync| sync.get("url").is_some());
    if sync.is_some_and(|sync| bootstrap::point_at_site(reader, checkout, &sync).is_some()) {
        // The proof lets only images differ, so both renderings get one address.
        let path = values::keys(&format!("{SYNC_VALUES}.url"));
        release.parameters.push((path, "https://localhost/checkout".into(), None));
    }
    release.install(reader, &applied.root(), &applied.site);
    Some(())
}

fn shortened(name: &str) -> String {
    if name.len() <= LONGEST_RELEASE {
        return name.to_owned();
    }
    format!("{}-{}", &name[..name.floor_char_boundary(40)], &Digest::of(name.as_bytes()).hex()[..12])
}

fn chart(reader: &mut Reader, context: Context, release: &Applied, spec: &Cursor) -> Option<Chart> {
    let Some(reference) = spec.at("chartRef") else {
        return match at_path(spec, "chart.spec") {
            Some(template) => from_template(reader, context, release, &template),
            None => lacks_source(reader, release, spec),
        };
    };
    match context.0.find(release, &reference) {
        Some(source) if source.object.kind() == "OCIRepository" => {
            context.1.oci_chart(reader, &source.spec()?)
        }
        Some(source) if source.object.kind() == "HelmChart" => {
            from_template(reader, context, source, &source.spec()?)
        }
        _ => lacks_source(reader, release, &reference),
    }
}

/// `template` has a chart's name or path, its version, and its source.
fn from_template(
    reader: &mut Reader,
    context: Context,
    holder: &Applied,
    template: &Cursor,
) -> Option<Chart> {
    let (cluster, sources, checkout) = context;
    let (Some(reference), Some(name)) = (template.at("sourceRef"), template.at("chart")) else {
        return lacks_source(reader, holder, template);
    };
    if let Some(files) = template.at("valuesFiles").or_else(|| template.at("valuesFile")) {
        let message =
            format!("{} is rendered with the chart's values.yaml, and not these files", holder.object.name());
        reader.doubt(&files, Cause::Unread, message, "repeat what bears on images under `values`");
    }
    let source = cluster.find(holder, &reference);
    if reference.text_at("kind") == Some("HelmRepository") {
        let Some(spec) = source.and_then(Applied::spec) else {
            return lacks_source(reader, holder, &reference);
        };
        sources.mark_used(&spec);
        let url = reader.required(&spec, "url")?;
        return chart_in_repository(reader, &url, template, ["chart", "version"], Some(&spec));
    }
    let path = reader.text(&name)?;
    match sources.folder(reader, checkout, (&reference, source), &path)? {
        Folder::Own(folder) => chart_folder::deployed(reader, &name, &folder),
        Folder::Fetched(want) => chart_in_git(reader, &name, &want, &path),
    }
}

fn lacks_source(reader: &mut Reader, release: &Applied, at: &Cursor) -> Option<Chart> {
    let message =
        format!("the chart of {} has no source in the documents, and is not carried", release.object.name());
    reader.doubt(at, Cause::Unread, message, "give the whole checkout, with that source's object");
    None
}

fn post_renderer(reader: &mut Reader, spec: &Cursor) -> PostRenderer {
    let mut changes = Vec::new();
    for kustomize in spec.each_at("postRenderers").iter().filter_map(|renderer| renderer.at("kustomize")) {
        changes.extend(kustomize.each_at("images").iter().filter_map(|entry| ImageChange::of(entry)));
        for patches in kustomize.each().iter().filter(|field| field.key() != "images") {
            if values::of_node(patches).to_string().contains("image") {
                let message =
                    "a post-renderer's patch names an image, and is not applied to the chart's rendering";
                reader.doubt(
                    patches,
                    Cause::Unread,
                    message,
                    "set the image in the values, or under `images`",
                );
            }
        }
    }
    PostRenderer { images: pinned_changes(reader, &changes), holder: Some(spec.node.clone()) }
}
