//! An installation whose values come in layers, of which one in the deployer's own object takes the overrides.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::{
    base::{Cause, Result, join_relative},
    families::{
        kubernetes::note_likely_images,
        kustomize::{Inflated, append_at, map_of, pinned_changes, text_at_path},
        reading::{Chart, Deployer, Installation, Reader, chart_sources, images},
        writing::{Form, Mirrored, Output, Overrides, Unchanged, ValuesForm, set_value},
    },
    kinds::{Group, Want, git::RefSet},
    oci::ImageRef,
    text::{
        editor::Intended,
        values::{self, Step, ValuePath},
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Release {
    pub chart: Chart,
    pub name: String,
    pub namespace: String,
    /// The last wins.
    pub layers: Vec<Node>,
    /// Single values that win over every layer.
    pub parameters: Vec<(ValuePath, Json, Option<Node>)>,
    /// A map, and the keys that lead from it to the layer that takes the overrides.
    pub top: (Node, &'static [&'static str]),
    pub post_renderer: PostRenderer,
}

/// What changes a chart's output before it is applied.
#[derive(Debug, Default)]
pub(crate) struct PostRenderer {
    /// The images that it puts in the place of those with some name.
    pub images: Vec<(String, ImageRef)>,
    /// The map that can take Flux's `postRenderers`.
    pub holder: Option<Node>,
}

impl Release {
    /// `site` tells it from a release of the same name in another cluster.
    pub(crate) fn install(self, reader: &mut Reader, at: &Cursor, site: &str) {
        let mut merged = json!({});
        for layer in self.layers.iter().filter(|layer| layer.map().is_some()) {
            values::merge(&mut merged, &values::of_node(layer));
            if reader.inputs.renders {
                note_likely_images(reader, layer);
            } else {
                reader.leniently(|reader| images::in_values(reader, &Cursor::root(layer)));
            }
        }
        let mut parameters = Vec::new();
        for (path, value, scalar) in self.parameters {
            values::set_growing(&mut merged, &path, value);
            parameters.extend(scalar.map(|scalar| (path, scalar)));
        }

        let name = format!("{}/{}", self.namespace, self.name);
        let first_key = if site.is_empty() { name } else { format!("{name} in {site}") };
        let (place, known) = (reader.place(at), &reader.findings.installations);
        let is_same = |other: &Installation| {
            other.place == place
                && other.chart.name() == self.chart.name()
                && other.values == merged
                && other.form.replaced_images() == self.post_renderer.images
        };
        let mut key = first_key.clone();
        for number in 2.. {
            match known.get(&key) {
                // A bootstrapped cluster applies its own folder once more.
                Some(other) if is_same(other) => return,
                Some(_) => key = format!("{first_key} ({number})"),
                None => break,
            }
        }
        let (holder, keys) = self.top;
        let installation = Installation {
            key,
            place,
            chart: self.chart,
            deployer: Deployer::Helm,
            release: self.name,
            namespace: self.namespace,
            values: merged,
            form: Arc::new(TopLayer { holder, keys, parameters, post_renderer: self.post_renderer }),
        };
        reader.add_installation(at, installation);
    }
}

#[derive(Debug)]
struct TopLayer {
    holder: Node,
    keys: &'static [&'static str],
    parameters: Vec<(ValuePath, Node)>,
    post_renderer: PostRenderer,
}

impl ValuesForm for TopLayer {
    fn write(&self, overrides: &Overrides, output: &mut Output) -> Result<()> {
        let start: ValuePath = self.keys.iter().map(|key| Step::Key((*key).to_owned())).collect();
        let changed = values::with(overrides.values, overrides.settings);
        let mut outcome = Ok(());
        for (path, new) in overrides.settings {
            if let Some((_, scalar)) = self.parameters.iter().rfind(|(own, _)| own == path) {
                let text = new.as_str().map_or_else(|| new.to_string(), str::to_owned);
                outcome = outcome.and(output.changes.set(scalar, &text));
                continue;
            }
            // helm replaces a list as a whole, so one from a lower layer is repeated in this one.
            let list = values::merged_part(path);
            let is_here =
                start.iter().chain(list).try_fold(&self.holder, |node, step| node.get(step.key())).is_some();
            let (path, new) = match values::get(&changed, list) {
                Some(whole) if !is_here => (list, whole),
                _ => (&path[..], new),
            };
            outcome =
                outcome.and(set_value(&self.holder, &[&start, path].concat(), new, &mut output.changes));
        }
        let Some(holder) = self.post_renderer.holder.as_ref().filter(|_| !overrides.post_rendered.is_empty())
        else {
            return outcome;
        };
        let is_new =
            |(name, _): &&(String, ImageRef)| self.post_renderer.images.iter().all(|(own, _)| own != name);
        let entry = |(name, image): &(String, ImageRef)| {
            let mut entry = json!({ "name": name, "newName": image.name() });
            if image.tag.is_some() || image.digest.is_none() {
                entry["newTag"] = image.tag.as_deref().unwrap_or("latest").into();
            }
            if let Some(digest) = image.digest {
                entry["digest"] = digest.to_string().into();
            }
            entry
        };
        let entries: Vec<_> = overrides.post_rendered.iter().filter(is_new).map(entry).collect();
        let renderers =
            (!entries.is_empty()).then(|| Intended::of_json(&json!({ "kustomize": { "images": entries } })));
        outcome.and(append_at(&mut output.changes, holder, &["postRenderers"], Vec::from_iter(renderers)))
    }

    fn replaced_images(&self) -> &[(String, ImageRef)] {
        &self.post_renderer.images
    }

    fn can_post_render(&self) -> bool {
        self.post_renderer.holder.is_some()
    }
}

/// A chart's repository is one scalar, and its version is a key of a map that may lie in another document.
#[derive(Debug)]
struct FromRepository {
    url: Node,
    version: (Node, &'static str),
    /// The map that must say `insecure` for a registry that speaks plain HTTP.
    flux_source: Option<Node>,
}

impl Form for FromRepository {
    fn write(&self, chart: &Mirrored, output: &mut Output) -> Result<()> {
        if let Some(version) = chart.other_chart_version()? {
            output.changes.put_text(&self.version.0, self.version.1, version)?;
        }
        let address = chart.address()?;
        if let Some(source) = self.flux_source.as_ref().filter(|_| address.starts_with("oci://")) {
            chart.open_flux_source(source, &mut output.changes)?;
        }
        let has_scheme = self.url.text().is_some_and(|url| url.contains("://"));
        output
            .changes
            .set(&self.url, if has_scheme { &address } else { address.trim_start_matches("oci://") })
    }
}

/// `keys` are those of the chart's name and of its version in `map`. An address with no scheme is a registry's.
pub(crate) fn chart_in_repository(
    reader: &mut Reader,
    url: &Cursor,
    map: &Cursor,
    keys: [&'static str; 2],
    flux_source: Option<&Node>,
) -> Option<Chart> {
    let text = reader.text(url)?;
    let text = if text.contains("://") { text } else { format!("oci://{text}") };
    let repository = reader.check_url(url, text, &["https", "http", "oci"])?.trim_end_matches('/').to_owned();
    let name = reader.required(map, keys[0]).and_then(|at| reader.text(&at))?;
    let version = reader.optional(map, keys[1])?.unwrap_or_else(|| "*".to_owned());
    if [&repository, &name, &version].iter().any(|text| text.contains("${")) {
        let message =
            format!("a variable with no known value stands in the address or the version of {name}");
        reader.gap(map, Group::Charts, name, &message, "set the variable in a ConfigMap of the checkout");
        return None;
    }
    let form = FromRepository {
        url: url.node.clone(),
        version: (map.node.clone(), keys[1]),
        flux_source: flux_source.cloned(),
    };
    Some(Chart::fetched(reader.add_chart(map, repository, name, version, form), None))
}

/// The chart in a folder of a revision that is wanted already.
pub(crate) fn chart_in_git(reader: &mut Reader, at: &Cursor, revision: &Want, folder: &str) -> Option<Chart> {
    let Want::Git(want) = revision else { return None };
    let reference = match RefSet::of(&want.reference) {
        Some(RefSet::Semver(_)) => {
            let message = "a chart from a range of git tags is not rendered, so its images are not known";
            reader.gap(at, Group::Charts, revision.to_string(), message, "name one tag");
            return None;
        }
        Some(RefSet::Matching(name)) => name,
        None => want.reference.clone(),
    };
    let subpath = join_relative("", folder).filter(|path| !path.is_empty()).unwrap_or_else(|| ".".to_owned());
    let need = reader.add_git(at, want.location.clone(), reference, Unchanged);
    need.subpaths.insert(subpath.clone());
    Some(Chart::fetched(need.want.clone(), Some(subpath)))
}

/// An entry of a kustomization's `helmCharts`.
pub(crate) fn inflate(reader: &mut Reader, inflated: &Inflated, site: &str) -> Option<()> {
    let entry = &inflated.entry;
    let name = reader.required(entry, "name").and_then(|at| reader.text(&at))?;
    let chart = match (entry.at("repo"), &inflated.home) {
        _ if reader.is_fetched(entry) => {
            let message = "a fetched kustomization names this chart, so it cannot be pointed at the mirror";
            reader.gap(entry, Group::Charts, name, message, "copy that kustomization into the checkout");
            return None;
        }
        (Some(url), _) => chart_in_repository(reader, &url, entry, ["name", "version"], None)?,
        (None, home) => chart_sources::local(reader, entry, &join_relative(home.as_ref()?, &name)?)?.0,
    };
    let [file, additional] = inflated.values.clone();
    let inline = Vec::from_iter(entry.get("valuesInline").cloned());
    let layers = match entry.text_at("valuesMerge") {
        Some("merge") => [inline, file, additional].concat(),
        Some("replace") if !inline.is_empty() => [inline, additional].concat(),
        _ => [file, inline, additional].concat(),
    };
    let top = match layers.last().filter(|layer| layer.map().is_some()) {
        Some(layer) => (map_of(entry, [("values", layer.clone())]), &["values"][..]),
        None => (entry.node.clone(), &["valuesInline"][..]),
    };
    if inflated.is_patched {
        let message =
            format!("a patch that names an image may apply to the chart {name}, and is not applied to it");
        reader.doubt(entry, Cause::Unread, message, "set the image in the chart's values");
    }
    let release = Release {
        chart,
        name: text_at_path(entry, "releaseName").unwrap_or("release-name").to_owned(),
        namespace: text_at_path(entry, "namespace").unwrap_or("default").to_owned(),
        layers,
        parameters: Vec::new(),
        top,
        post_renderer: PostRenderer { images: pinned_changes(reader, &inflated.images), holder: None },
    };
    release.install(reader, entry, site);
    Some(())
}
