//! `verify --live`: what a site's registry and web server no longer hold.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{
    StreamExt, TryStreamExt,
    future::{try_join, try_join_all},
    stream,
};
use reqwest::{Method, header::CONTENT_LENGTH};

use super::{
    Publisher,
    git::{git_sources, missing_at_git_server},
};
use crate::{
    base::{Class, Digest, Error, Phase, Result},
    kinds::{Resource, Stability, Target, git::is_git_folder},
    net::{Net, Request, header, parse_url},
    oci::Repository,
    release::{Catalog, repositories},
};

/// One line for each thing that is gone or has changed.
pub(crate) async fn missing_live(
    catalog: &Catalog,
    publisher: &Publisher,
    target: &Target,
) -> Result<BTreeSet<String>> {
    let all = repositories(catalog.releases.iter().map(|release| (&release.lock, release.contents.naming)));
    let in_registry =
        try_join_all(all.iter().map(|(name, repository)| in_registry(publisher, name, repository)));
    let (in_registry, on_web) = try_join(in_registry, on_web(catalog, &publisher.net, target)).await?;
    let mut gone: BTreeSet<_> = in_registry.into_iter().flatten().chain(on_web).collect();
    if let Some(server) = &target.git {
        let sources = git_sources(server, &Vec::from_iter(catalog.all()), |_| true)?;
        gone.extend(missing_at_git_server(&publisher.net, &sources).await?);
    }
    Ok(gone)
}

async fn in_registry(publisher: &Publisher, name: &str, repository: &Repository) -> Result<Vec<String>> {
    let _task = publisher.net.progress().tasks.start(Phase::Checking, name);
    let (gaps, tags) =
        try_join(publisher.gaps(name, repository), publisher.tag_changes(name, repository)).await?;
    let (name, mut gone) = (gaps.remote.name(), Vec::new());
    let mut lost: BTreeMap<Digest, &str> = gaps.blobs.iter().map(|blob| (blob.digest, "blob")).collect();
    lost.extend(gaps.manifests.iter().map(|(blob, ..)| (blob.digest, "manifest")));
    // Children come first, so one pass carries each loss up to the tops.
    let mut causes = BTreeMap::<Digest, BTreeSet<Digest>>::new();
    for (&digest, pin) in &repository.manifests {
        let own =
            pin.blobs.iter().map(|blob| blob.digest).chain([digest]).filter(|part| lost.contains_key(part));
        let all = pin
            .manifests
            .iter()
            .filter_map(|child| causes.get(child))
            .flatten()
            .copied()
            .chain(own)
            .collect();
        causes.insert(digest, all);
    }
    for top in repository.tops.iter().filter(|top| !causes[top].is_empty()) {
        let tag = repository.tags.iter().find(|(_, digest)| *digest == top);
        let reference = tag.map_or_else(|| format!("@{top}"), |(tag, _)| format!(":{tag}"));
        let parts: Vec<_> =
            causes[top].iter().map(|part| format!("{} {}", lost[part], part.short())).collect();
        gone.push(format!("{name}{reference} lacks {}", parts.join(", ")));
    }
    gone.extend(tags.iter().filter(|change| !lost.contains_key(&change.to)).map(
        |change| match change.from {
            Some(other) => format!("{name}:{} is {other}, not {}", change.tag, change.to),
            None => format!("{name}:{} is not tagged", change.tag),
        },
    ));
    for (subject, ..) in publisher.unlisted_referrers(&gaps.remote, repository).await? {
        gone.push(format!("{name}@{subject} does not list all its signatures and attestations"));
    }
    Ok(gone)
}

async fn on_web(catalog: &Catalog, net: &Net, target: &Target) -> Result<Vec<String>> {
    let web = catalog.web()?;
    // What `current` and the generated files hold depends on the site's other releases.
    let lasting = web.tree.files().iter().filter(|(_, file)| file.stability == Stability::Lasting);
    let is_git = |path: &str| {
        let inside =
            path.strip_prefix("streams/").and_then(|rest| Some(rest.split_once('/')?.1)).unwrap_or(path);
        is_git_folder(inside.split('/').next().unwrap_or_default())
    };
    let lasting = lasting.filter(|(path, _)| target.git.is_none() || !is_git(path));
    let checks = lasting.map(|(path, file)| async move {
        let _task = net.progress().tasks.start(Phase::Checking, path);
        let url = target.url(path)?;
        let answer = match net.fetch(&Request::new(Method::HEAD, parse_url(&url)?), u64::MAX).await {
            Err(error) if error.class == Class::Missing => return Ok(Some(format!("{url} is gone"))),
            answer => answer?,
        };
        let size = header(&answer.headers, CONTENT_LENGTH).and_then(|size| size.parse::<u64>().ok());
        Ok::<_, Error>(match (&file.resource, size) {
            (Resource::Blob(blob), Some(size)) if size != blob.size => {
                Some(format!("{url} has {size} bytes, not {}", blob.size))
            }
            _ => None,
        })
    });
    let found: Vec<_> = stream::iter(checks).buffer_unordered(64).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
