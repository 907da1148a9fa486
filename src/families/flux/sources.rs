//! Flux's git, OCI and Helm sources.

use std::{collections::HashSet, rc::Rc};

use super::cluster::Applied;
use crate::{
    base::{Cause, Result},
    families::{
        deployer::Checkout,
        kustomize::{GitAddress, Tree, add_revision, at_path, text_at_path},
        reading::{Chart, Reader, chart_sources},
        writing::{Form, Mirrored, Output},
    },
    kinds::{Group, Want, git::RefSet},
    oci::ImageRef,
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

    /// A source that nothing in the checkout refers to is still reconciled.
    pub(crate) fn read_unused(
        &mut self,
        reader: &mut Reader,
        checkout: &mut Checkout,
        source: &Applied,
    ) -> Option<()> {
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
            "OCIRepository" => artifact(reader, &spec),
            kind => {
                let message =
                    format!("what the {kind} {} holds is not read or carried", source.object.name());
                reader.doubt(
                    &spec,
                    Cause::NotCarried,
                    message,
                    "serve it inside the site, and give its manifests",
                );
                None
            }
        }
    }

    /// The chart that an `OCIRepository` holds.
    pub(super) fn oci_chart(&mut self, reader: &mut Reader, spec: &Cursor) -> Option<Chart> {
        self.mark_used(spec);
        let url = oci_url(reader, spec)?;
        let (repository, name) = url.rsplit_once('/').filter(|(repository, _)| *repository != "oci:/")?;
        let (range, tag) = (at_path(spec, "ref.semver"), at_path(spec, "ref.tag"));
        let by_digest = at_path(spec, "ref.digest").and_then(|_| artifact(reader, spec));
        let version = match reader.optional_text(range.as_ref().or(tag.as_ref()))? {
            Some(version) => version.replace('_', "+"),
            None if by_digest.is_some() => {
                let message =
                    "a chart that is named only by its digest is not rendered, so its images are not known";
                reader.gap(spec, Group::Charts, url.clone(), message, "give `ref.tag` as well");
                return None;
            }
            None => "latest".to_owned(),
        };
        let form =
            OciChart { spec: spec.node.clone(), name: name.to_owned(), range: range.map(|at| at.node) };
        Some(Chart::fetched(
            reader.add_chart(spec, repository.to_owned(), name.to_owned(), version, form),
            None,
        ))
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
        add_revision(reader, &url, location.clone(), RefSet::Matching(branch.clone()), form.clone());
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
    add_revision(reader, &url, location, revision, form)
}

fn oci_url(reader: &mut Reader, spec: &Cursor) -> Option<String> {
    if let Some(verify) = spec.at("verify").filter(|verify| verify.get("secretRef").is_none()) {
        let message = "Flux checks a keyless signature with Sigstore's public services";
        reader.doubt(&verify, Cause::NotCarried, message, "verify with a key, or take `verify` out");
    }
    let url = reader.required(spec, "url")?;
    Some(reader.url(&url, &["oci"])?.trim_end_matches('/').to_owned())
}

/// An artifact that is no chart travels as an image does.
fn artifact(reader: &mut Reader, spec: &Cursor) -> Option<Want> {
    let url = oci_url(reader, spec)?;
    let digest = reader.optional_text(at_path(spec, "ref.digest").as_ref())?;
    let name = url.trim_start_matches("oci://");
    let reference = match (digest, at_path(spec, "ref.semver")) {
        (Some(digest), _) => format!("{name}@{digest}"),
        (None, Some(range)) => {
            let message = "a range of versions is followed only for a chart";
            reader.gap(&range, Group::Images, url.clone(), message, "give `ref.tag` in its place");
            return None;
        }
        (None, None) => {
            let tag = reader.optional_text(at_path(spec, "ref.tag").as_ref())?;
            format!("{name}:{}", tag.as_deref().unwrap_or("latest"))
        }
    };
    let image: ImageRef = reader.parse_image(spec, &reference)?;
    reader.add_image(&spec.at("url")?, image.clone(), Artifact(spec.node.clone()));
    Some(Want::Image(image))
}

#[derive(Debug)]
struct Artifact(Node);

impl Form for Artifact {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        artifact.open_flux_source(&self.0, &mut output.changes)?;
        output.changes.put_text(&self.0, "url", &format!("oci://{}", artifact.image()?.name()))
    }
}

#[derive(Debug)]
struct OciChart {
    spec: Node,
    name: String,
    range: Option<Node>,
}

impl Form for OciChart {
    fn write(&self, chart: &Mirrored, output: &mut Output) -> Result<()> {
        if let (Some(range), Some(version)) = (&self.range, chart.other_chart_version()?) {
            output.changes.set(range, version)?;
        }
        chart.open_flux_source(&self.spec, &mut output.changes)?;
        output.changes.put_text(&self.spec, "url", &format!("{}/{}", chart.address()?, self.name))
    }
}
