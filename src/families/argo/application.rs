//! An `Application`: each of its sources is a chart, a kustomization or a folder of manifests.

use std::collections::BTreeSet;

use globset::Glob;

use super::{
    helm::{self, Application},
    repository::{self, Folder},
};
use crate::{
    base::{Cause, join_relative},
    families::{
        chart_folder,
        deployer::{AppliedPath, Checkout, Target, chart_in_git, chart_in_repository},
        kustomize::{File, Object, Overlay, at_path, inside, put_at, text_at_path},
        reading::{Reach, Reader},
    },
    text::{
        source::Role,
        yaml::{Cursor, Node},
    },
};

fn sources(root: &Cursor) -> Vec<Cursor> {
    let several = at_path(root, "spec.sources").map(|sources| sources.each()).unwrap_or_default();
    if several.is_empty() { Vec::from_iter(at_path(root, "spec.source")) } else { several }
}

/// The paths that an Application applies from git.
pub(crate) fn applied_paths(root: &Cursor) -> Vec<AppliedPath> {
    let applied = |source: &Cursor| {
        let (location, path) = (source.text_at("repoURL")?.to_owned(), source.text_at("path")?.to_owned());
        Some(AppliedPath { location, path, by: source.node.clone() })
    };
    sources(root).iter().filter_map(applied).collect()
}

/// The `repoURL` of each of an Application's sources.
pub(crate) fn addresses(root: &Cursor) -> Vec<Node> {
    sources(root).iter().filter_map(|source| source.get("repoURL").cloned()).collect()
}

/// A source with no path, or with the top for its path, does not show whether its repository is the checkout.
/// Another with the same address may.
pub(crate) fn learn_own_addresses(reader: &Reader, checkout: &mut Checkout, root: &Cursor) {
    for source in sources(root).iter().filter(|source| source.get("chart").is_none()) {
        if let (Some(url), Some(path)) = (source.text_at("repoURL"), source.text_at("path"))
            && checkout.may_be_at(url)
            && checkout.locate(reader, source, path, false).is_some()
        {
            checkout.add_address(url);
        }
    }
}

/// Installs its charts, and gives what else it applies.
pub(crate) fn targets(
    reader: &mut Reader,
    checkout: &mut Checkout,
    object: &Object,
    site: &str,
) -> Vec<Target> {
    let root = Cursor::root(&object.root);
    let application = Application { sources: sources(&root), object, site };
    if application.sources.is_empty() {
        let message =
            format!("the Application {} names no source, so what it applies is not read", object.name());
        reader.doubt(&root, Cause::Unread, message, "give it `source` or `sources`");
    }
    let targets = application
        .sources
        .iter()
        .filter_map(|source| target(reader, checkout, &application, source))
        .collect();
    for source in application.sources.iter().filter(|it| it.get("ref").is_some() && it.get("path").is_none())
    {
        repository::name(reader, checkout, source);
    }
    targets
}

fn target(
    reader: &mut Reader,
    checkout: &mut Checkout,
    application: &Application,
    source: &Cursor,
) -> Option<Target> {
    if source.at("chart").is_some() {
        let url = reader.required(source, "repoURL")?;
        let chart = chart_in_repository(reader, &url, source, ["chart", "targetRevision"], None)?;
        application.install(reader, checkout, source, chart, None);
        return None;
    }
    if source.get("ref").is_some() && source.get("path").is_none() {
        return None;
    }
    let path = reader.optional(source, "path")?.unwrap_or_default();
    let folder = repository::open(reader, checkout, source, &path)?;
    let written = source;
    let source = &with_overrides(reader, written, &folder, application.object.name());
    let is_directory = source.get("directory").is_some();
    if let Some(plugin) = source.at("plugin") {
        let message =
            format!("a plug-in makes the manifests of {}, so they are not read", application.object.name());
        reader.doubt(&plugin, Cause::Unread, message, "run it, and give the manifests that come out");
        None
    } else if !is_directory
        && source.get("kustomize").is_none()
        && folder.tree.files.contains_key(&join_relative(&folder.path, "Chart.yaml")?)
    {
        let chart = match &folder.revision {
            Some(revision) => chart_in_git(reader, source, revision, &folder.path)?,
            None => chart_folder::deployed(reader, source, &folder.path)?,
        };
        application.install(reader, checkout, source, chart, Some(&folder));
        None
    } else if !is_directory && folder.tree.kustomization(&folder.path).is_some() {
        let overlay = Overlay {
            fields: source.at("kustomize"),
            namespace: text_at_path(source, "kustomize.namespace").map(str::to_owned),
            patches: (written.node.clone(), &["kustomize", "patches"]),
        };
        Some(Target::Build {
            tree: folder.tree,
            folder: folder.path,
            overlay: Some(overlay),
            substitution: None,
        })
    } else {
        Some(directory(reader, source, &folder))
    }
}

/// The source, under the hidden files with which its folder overrides it. The Image Updater writes its tags there.
fn with_overrides(reader: &mut Reader, source: &Cursor, folder: &Folder, application: &str) -> Cursor {
    let mut roots = Vec::new();
    for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{application}.yaml")] {
        let Some(path) = join_relative(&folder.path, &name) else { continue };
        match folder.tree.files.get(&path) {
            Some(file) => roots.extend(file.documents(reader).unwrap_or_default()),
            None => folder.tree.ask_for(reader, source, &path, Role::Data),
        }
    }
    if roots.is_empty() {
        return source.clone();
    }
    let mut merged = source.node.clone();
    for (tool, fields) in roots.iter().flat_map(Node::entries) {
        fields.entries().for_each(|(key, value)| put_at(&mut merged, &[tool, key], value.clone()));
    }
    Cursor::root(&merged)
}

fn directory(reader: &mut Reader, source: &Cursor, folder: &Folder) -> Target {
    let glob = |key| Some(Glob::new(text_at_path(source, key)?).ok()?.compile_matcher());
    let (included, excluded) = (glob("directory.include"), glob("directory.exclude"));
    let recurses = text_at_path(source, "directory.recurse") == Some("true");
    folder.tree.ask_for_hidden(reader, &folder.path, if recurses { Reach::Everything } else { Reach::Top });
    let (mut objects, mut read) = (Vec::new(), BTreeSet::new());
    let mut has_jsonnet =
        at_path(source, "directory.jsonnet").is_some_and(|it| it.children().next().is_some());
    for (path, file) in folder.tree.under(&folder.path) {
        let name = inside(path, &folder.path).unwrap_or(path);
        if name.contains('/') && !recurses
            || included.as_ref().is_some_and(|glob| !glob.is_match(name))
            || excluded.as_ref().is_some_and(|glob| glob.is_match(name))
        {
            continue;
        }
        if name.ends_with(".jsonnet") {
            has_jsonnet = true;
            // It travels, so that the bundle's copy of the checkout has this folder too.
            file.text(reader, source);
        }
        if helm::is_manifest_name(name) && file.holds_objects(reader) {
            let roots = file.documents(reader).unwrap_or_default();
            objects.extend(Object::all_in(&roots, folder.revision.is_some()));
            if let File::Local(index) = file {
                read.insert(*index);
            }
        }
    }
    if has_jsonnet || objects.is_empty() {
        let message =
            format!("{} holds Jsonnet, or no manifest, so what it applies is not read", folder.path);
        reader.doubt(source, Cause::Unread, message, "give the manifests that come out of it");
    }
    Target::Objects(objects, read)
}
