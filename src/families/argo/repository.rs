//! The git repository that a source or a generator names: the checkout itself, or one that is fetched.

use std::rc::Rc;

use crate::{
    base::{Cause, join_relative},
    families::{
        deployer::Checkout,
        kustomize::{GitAddress, Tree},
        reading::{Reader, chart_sources},
    },
    kinds::{Group, Want, git::RefSet},
    text::yaml::Cursor,
};

pub(super) struct Folder {
    pub tree: Rc<Tree>,
    pub path: String,
    /// Absent for the checkout.
    pub revision: Option<Want>,
}

/// A file or a folder of the repository that `source` names. `None` until it has been fetched.
pub(super) fn open(
    reader: &mut Reader,
    checkout: &mut Checkout,
    source: &Cursor,
    path: &str,
) -> Option<Folder> {
    let url = reader.required(source, "repoURL")?;
    let Some(path) = join_relative("", path) else {
        return reader.error(source, "the path leads out of its repository", "write it without `..`");
    };
    let is_sure = checkout.is_at(url.text()?);
    let is_possible =
        is_sure || !reader.is_fetched(source) && url.text().is_some_and(|url| checkout.may_be_at(url));
    if is_possible {
        Checkout::ask_if_hidden(reader, source, &path);
    }
    let local = checkout.locate(reader, source, &path, is_sure).filter(|_| is_possible);
    if is_sure || local.is_some() {
        checkout.point_at_site(reader, &url, true)?;
        if local.is_none() {
            let message = format!("the folders given hold no manifest in {path}, so it is not read");
            reader.doubt(
                source,
                Cause::Unread,
                message,
                "give the whole checkout, or the manifests that it makes",
            );
        }
        return Some(Folder { tree: checkout.tree.clone(), path: local?, revision: None });
    }
    let want = revision(reader, source, &url)?;
    // Components may lie anywhere in the repository.
    let has_components = source.get("kustomize").is_some_and(|it| it.get("components").is_some());
    let tree = Tree::fetched(reader, &url, &want, if has_components { "" } else { &path })?;
    Some(Folder { tree, path, revision: Some(want) })
}

/// For a source that gives no manifests of its own.
pub(super) fn name(reader: &mut Reader, checkout: &mut Checkout, source: &Cursor) -> Option<()> {
    let url = reader.required(source, "repoURL")?;
    if checkout.is_at(url.text()?) {
        checkout.point_at_site(reader, &url, true)
    } else {
        revision(reader, source, &url).map(drop)
    }
}

fn revision(reader: &mut Reader, source: &Cursor, url: &Cursor) -> Option<Want> {
    if url.text()?.starts_with("oci://") {
        let message = "an OCI source is read only as a chart";
        reader.gap(
            url,
            Group::Charts,
            url.text()?.to_owned(),
            message,
            "name the registry's folder in `repoURL`, and give `chart`",
        );
        return None;
    }
    let location = chart_sources::git_location(reader, url)?;
    let key = if source.get("revision").is_some() { "revision" } else { "targetRevision" };
    let text = reader.optional(source, key)?.unwrap_or_else(|| "HEAD".to_owned());
    let is_range = text.contains(['*', '^', '~', '>', '<', ' ']) || text.ends_with(".x");
    let revision = if is_range { RefSet::Semver(text) } else { RefSet::Matching(text) };
    reader.add_git_revision(
        url,
        location,
        revision,
        GitAddress { scalar: url.node.clone(), rest: String::new(), recurses: true },
    )
}
