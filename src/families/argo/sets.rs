//! The Applications that an `ApplicationSet` makes from lists, from git, and from a matrix of those.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use globset::GlobBuilder;
use regex::{Captures, Regex};

use super::repository;
use crate::{
    base::{Cause, join_relative},
    families::{
        deployer::Checkout,
        kustomize::{Object, at_path, folder_of, inside, map_of, reworded, text, with_texts},
        reading::Reader,
    },
    text::yaml::{Cursor, Node},
};

const MOST_APPLICATIONS: usize = 10_000;

/// By dotted name. A value that a document holds is that node, so that an address in a list is changed there.
type Parameters = BTreeMap<String, Node>;

pub(crate) fn applications(reader: &mut Reader, checkout: &mut Checkout, set: &Object) -> Vec<Object> {
    let root = Cursor::root(&set.root);
    let Some(template) = at_path(&root, "spec.template") else { return Vec::new() };
    let mut applications = Vec::new();
    if let Some(patch) = at_path(&root, "spec.templatePatch") {
        unread(reader, &patch, "this patch is not applied to the Applications");
    }
    for generator in at_path(&root, "spec.generators").map(|list| list.each()).unwrap_or_default() {
        for parameters in generate(reader, checkout, &generator).unwrap_or_default() {
            let filled = fill(&template, &parameters);
            let mut sources = Vec::new();
            let spec = filled.get("spec").into_iter();
            spec.flat_map(|spec| spec.all("source").chain(spec.all("sources")))
                .for_each(|it| it.collect_scalars(&mut sources));
            if let Some(open) = sources.iter().find(|it| it.text().is_some_and(|text| text.contains("{{"))) {
                unread(
                    reader,
                    &Cursor::root(open),
                    "this template is more than a parameter, so its Applications are not read",
                );
                continue;
            }
            let head =
                [("apiVersion", text(&root, "argoproj.io/v1alpha1")), ("kind", text(&root, "Application"))];
            let fields = head.into_iter().chain(filled.entries().map(|(key, value)| (key, value.clone())));
            applications.extend(Object::all_in(&[map_of(&template, fields)], set.is_fetched));
        }
    }
    applications
}

fn unread(reader: &mut Reader, at: &Cursor, message: &str) {
    reader.doubt(at, Cause::Unread, message, "give the Applications that `argocd appset generate` prints");
}

fn fill(template: &Node, parameters: &Parameters) -> Node {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{-?\s*(?:index \.path\.segments (\d+)|\.?([\w.\[\]-]+))\s*-?\}\}")
            .expect("a valid pattern")
    });
    let value = |tag: &Captures| match tag.get(1) {
        Some(index) => parameters.get(&format!("path[{}]", index.as_str())),
        None => parameters.get(&tag[2]),
    };
    with_texts(template, &mut |scalar, text| {
        let first = TAG.captures(text)?;
        if let Some(written) =
            value(&first).filter(|value| first[0].len() == text.len() && value.id().serial > 0)
        {
            return Some(written.clone());
        }
        let filled = TAG.replace_all(text, |tag: &Captures| {
            value(tag).and_then(Node::text).unwrap_or(&tag[0]).to_owned()
        });
        Some(reworded(scalar, &filled))
    })
}

fn flatten(name: &str, node: &Node, parameters: &mut Parameters) {
    if node.scalar().is_some() {
        parameters.insert(name.to_owned(), node.clone());
    }
    for (key, value) in node.entries() {
        flatten(&if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") }, value, parameters);
    }
}

fn generate(reader: &mut Reader, checkout: &mut Checkout, generator: &Cursor) -> Option<Vec<Parameters>> {
    let own = generator.each().into_iter().find(|field| field.key() != "selector")?;
    if own.at("template").is_some() || generator.at("selector").is_some() {
        unread(reader, generator, "a generator's own template and selector are not applied");
    }
    match own.key() {
        "list" if own.get("elementsYaml").is_none() => {
            let of_element = |element: &Cursor| {
                let mut parameters = Parameters::new();
                flatten("", element, &mut parameters);
                parameters
            };
            Some(own.each_at("elements").iter().map(of_element).collect())
        }
        "git" => git(reader, checkout, &own),
        "matrix" => {
            let mut product = vec![Parameters::new()];
            for factor in own.each_at("generators") {
                let mut next = Vec::new();
                for earlier in &product {
                    let later = generate(reader, checkout, &Cursor::root(&fill(&factor, earlier)))?;
                    next.extend(
                        later.into_iter().map(|later| later.into_iter().chain(earlier.clone()).collect()),
                    );
                    if next.len() > MOST_APPLICATIONS {
                        let message =
                            format!("the matrix is over the limit of {MOST_APPLICATIONS} Applications");
                        return reader.error(&own, message, "split it");
                    }
                }
                product = next;
            }
            Some(product)
        }
        other => {
            unread(reader, &own, &format!("the Applications of this `{other}` generator are not read"));
            None
        }
    }
}

fn git(reader: &mut Reader, checkout: &mut Checkout, generator: &Cursor) -> Option<Vec<Parameters>> {
    let of_files = generator.get("files").is_some();
    let items = generator.each_at(if of_files { "files" } else { "directories" });
    let (excluded, wanted): (Vec<_>, Vec<_>) =
        items.iter().partition(|item| item.text_at("exclude") == Some("true"));
    let matcher = |item: &Cursor| {
        let pattern = join_relative("", item.text_at("path")?)?;
        Some(GlobBuilder::new(&pattern).literal_separator(!of_files).build().ok()?.compile_matcher())
    };
    let excluded: Vec<_> = excluded.into_iter().filter_map(matcher).collect();
    let mut all = BTreeMap::new();
    for item in wanted {
        let (pattern, glob) = (item.text_at("path")?, matcher(item)?);
        let start = join_relative(
            "",
            pattern.find(['*', '?', '[']).map_or(folder_of(pattern), |at| folder_of(&pattern[..at])),
        )?;
        let folder = repository::open(reader, checkout, generator, &start)?;
        let is_taken = |path: &str| glob.is_match(path) && !excluded.iter().any(|glob| glob.is_match(path));
        let (before, mut folders) = (all.len(), BTreeSet::new());
        for (path, file) in folder.tree.under(&folder.path) {
            let path = join_relative(&start, inside(path, &folder.path)?)?;
            folders
                .extend(path.match_indices('/').map(|(end, _)| path[..end].to_owned()).filter(|_| !of_files));
            if of_files && is_taken(&path) {
                let roots = file.documents(reader)?;
                for (number, root) in roots
                    .iter()
                    .flat_map(|root| root.list().unwrap_or(std::slice::from_ref(root)))
                    .enumerate()
                {
                    let mut parameters = of_path(generator, folder_of(&path));
                    parameters.insert("path.filename".to_owned(), text(generator, path.rsplit('/').next()?));
                    flatten("", root, &mut parameters);
                    all.insert((path.clone(), number), parameters);
                }
            }
        }
        all.extend(
            folders
                .into_iter()
                .filter(|path| is_taken(path))
                .map(|path| ((path.clone(), 0), of_path(generator, &path))),
        );
        if all.len() == before {
            unread(reader, item, "nothing that Stowage reads matches this path");
        }
    }
    Some(all.into_values().collect())
}

fn of_path(generator: &Node, path: &str) -> Parameters {
    let last = path.rsplit('/').next().unwrap_or_default();
    let normalized = last.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let named = [
        ("path", path),
        ("path.path", path),
        ("path.basename", last),
        ("path.basenameNormalized", &normalized),
    ];
    let segments = path.split('/').enumerate().map(|(index, part)| (format!("path[{index}]"), part));
    let all = named.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(segments);
    let mut parameters: Parameters = all.map(|(name, value)| (name, text(generator, value))).collect();
    if let Some(values) = generator.get("values") {
        flatten("values", &fill(values, &parameters), &mut parameters);
    }
    parameters
}
