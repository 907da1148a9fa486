//! Flux's git, OCI and Helm sources.

use std::{collections::HashSet, rc::Rc};

use super::{cluster::Applied, oci};
use crate::{
    base::{Cause, Problem, Result},
    families::{
        deployer::Checkout,
        kustomize::{GitAddress, Tree, at_path, text_at_path},
        reading::{Chart, Reader, chart_sources},
        writing::{Finish, Output},
    },
    kinds::{Want, git::RefSet},
    text::yaml::{Cursor, Id, Node},
};

/// The name of the source that `flux bootstrap` and the Flux operator make for the cluster's own repository.
pub(super) const BOOTSTRAP: &str = "flux-system";

#[derive(Default)]
pub(crate) struct Sources {
    /// Those that something refers to, by their `spec`.
    used: HashSet<Id>,
}

/// A folder of a source.
pub(super) enum Folder {
    Own(String),
    Fetched(Want),
}

impl Sources {
    pub(super) fn mark_used(&mut self, spec: &Node) {
        self.used.insert(spec.id());
    }

    /// Where `path` of a source is. With no `source`, the checkout does not define what `reference` names.
    pub(super) fn folder(
        &mut self,
        reader: &mut Reader,
        checkout: &mut Checkout,
        (reference, source): (&Cursor, Option<&Applied>),
        path: &str,
    ) -> Option<Folder> {
        let name = reference.text_at("name").unwrap_or_default();
        let spec = source.and_then(Applied::spec);
        let url = spec.as_ref().and_then(|spec| spec.at("url"));
        let is_git = source.is_none_or(|source| source.object.kind() == "GitRepository");
        let is_sure = is_git
            && (name == BOOTSTRAP
                || url.as_ref().and_then(|it| it.text()).is_some_and(|it| checkout.is_at(it)));
        // A source that is made by hand holds this checkout if the path fits, but not the empty one, which fits any.
        let is_likely = is_sure || source.is_none() && !path.trim_matches(['.', '/']).is_empty();
        let is_possible = !reader.is_fetched(reference)
            && url.as_ref().and_then(|it| it.text()).map_or(is_likely, |it| checkout.may_be_at(it));
        if is_git && (is_sure || is_possible) {
            Checkout::ask_if_hidden(reader, reference, path);
        }
        let local = checkout.locate(reader, reference, path, is_likely);
        if let Some(local) = local.filter(|_| is_git && (is_sure || is_possible)) {
            spec.iter().for_each(|spec| self.mark_used(spec));
            url.iter()
                .for_each(|url| _ = checkout.point_at_site(reader, url, spec.as_ref().is_some_and(recurses)));
            return Some(Folder::Own(local));
        }
        match source {
            Some(source) if !is_sure => self.want(reader, source).map(Folder::Fetched),
            _ => {
                let message =
                    format!("{path} of the source {name} is not in the folders given, so it is not read");
                reader.doubt(
                    reference,
                    Cause::Unread,
                    message,
                    "give the whole checkout, with that source's object",
                );
                None
            }
        }
    }

    /// The tree that holds `path` of a source, and the folder in it.
    pub(super) fn tree(
        &mut self,
        reader: &mut Reader,
        checkout: &mut Checkout,
        source: (&Cursor, Option<&Applied>),
        path: &str,
        fetched_folder: &str,
    ) -> Option<(Rc<Tree>, String)> {
        match self.folder(reader, checkout, source, path)? {
            Folder::Own(folder) => Some((checkout.tree.clone(), folder)),
            Folder::Fetched(want) => {
                Some((Tree::fetched(reader, source.0, &want, fetched_folder)?, path.to_owned()))
            }
        }
    }

    /// Call it for every source. One that nothing in the checkout refers to is still reconciled.
    pub(crate) fn read_unused(
        &mut self,
        reader: &mut Reader,
        checkout: &mut Checkout,
        source: &Applied,
    ) -> Option<()> {
        let has_provider = |spec: &Cursor| spec.text_at("provider").is_some_and(|name| name != "generic");
        if let Some(spec) =
            source.spec().filter(|spec| source.object.kind() == "GitRepository" && has_provider(spec))
        {
            reader.add_finish(&spec, CloudLogin(spec.node.clone()));
        }
        let spec = source.spec().filter(|spec| !self.used.contains(&spec.id()))?;
        let (name, url) = (source.object.name(), spec.at("url"));
        match source.object.kind() {
            "GitRepository" if name == BOOTSTRAP || checkout.is_at(url.as_ref()?.text()?) => {
                checkout.point_at_site(reader, &url?, recurses(&spec))?;
            }
            "OCIRepository"
                if text_at_path(&spec, "layerSelector.mediaType").is_some_and(|it| it.contains("helm")) =>
            {
                self.oci_chart(reader, &spec)?;
            }
            "GitRepository" | "OCIRepository" | "Bucket" => _ = self.want(reader, source)?,
            "HelmRepository" => {
                let message =
                    format!("no release takes a chart from the repository {name}, so it stays upstream");
                reader.doubt(
                    &url?,
                    Cause::NotCarried,
                    message,
                    "take it out, or give the releases that use it",
                );
            }
            _ => {}
        }
        Some(())
    }

    fn want(&mut self, reader: &mut Reader, source: &Applied) -> Option<Want> {
        let spec = source.spec()?;
        self.mark_used(&spec);
        match source.object.kind() {
            "GitRepository" => git(reader, &spec),
            "OCIRepository" => oci::artifact(reader, &spec),
            kind => {
                let message =
                    format!("what the {kind} {} holds is not read or carried", source.object.name());
                reader.doubt(
                    &spec,
                    Cause::NotCarried,
                    message,
                    "serve it inside the gap, and give its manifests",
                );
                None
            }
        }
    }

    /// The chart that an `OCIRepository` holds.
    pub(super) fn oci_chart(&mut self, reader: &mut Reader, spec: &Cursor) -> Option<Chart> {
        self.mark_used(spec);
        oci::chart(reader, spec)
    }
}

fn recurses(spec: &Cursor) -> bool {
    spec.text_at("recurseSubmodules") == Some("true")
}

fn git(reader: &mut Reader, spec: &Cursor) -> Option<Want> {
    let url = reader.required(spec, "url")?;
    let location = chart_sources::git_location(reader, &url)?;
    let mut field = |key: &str| reader.optional_text(at_path(spec, &format!("ref.{key}")).as_ref());
    let (commit, name, range, tag, branch) =
        (field("commit")?, field("name")?, field("semver")?, field("tag")?, field("branch")?);
    let form = GitAddress { scalar: url.node.clone(), rest: String::new(), recurses: recurses(spec) };
    if let (Some(_), Some(branch)) = (&commit, &branch) {
        // Flux looks for the commit on that branch.
        reader.add_git_revision(&url, location.clone(), RefSet::Matching(branch.clone()), form.clone());
    }
    if spec.get("include").is_some() {
        let message = "the repositories that this one includes are not read as a part of it";
        reader.doubt(spec, Cause::Unread, message, "use an ArtifactGenerator, or give their manifests");
    }
    let revision = match (commit.or(name), range) {
        (Some(one), _) => RefSet::Matching(one),
        (None, Some(range)) => RefSet::Semver(range),
        (None, None) => RefSet::Matching(tag.or(branch).unwrap_or_else(|| "master".to_owned())),
    };
    reader.add_git_revision(&url, location, revision, form)
}

/// The `spec` of a `GitRepository` with a `provider`. Flux would ask that cloud for a token before each fetch.
#[derive(Debug)]
struct CloudLogin(Node);

impl Finish for CloudLogin {
    fn finish(&self, output: &mut Output) -> Result<()> {
        if !self.0.get("url").is_some_and(|url| output.changes.is_replaced(url)) {
            return Ok(());
        }
        if let Some(name) = text_at_path(&self.0, "secretRef.name") {
            let message = format!("the Secret {name} holds a cloud's login, and its repository has moved");
            output.notices.insert(Problem::warning(message).hint("put the git server's login in it"));
        }
        output.changes.put_text(&self.0, "provider", "generic")
    }
}
