//! Bringing a repository's LFS objects into the cache.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use futures_util::future::join_all;

use super::{
    client::{Actions, Link, Server},
    endpoint, path_in_repository,
};
use crate::{
    base::{Blob, Class, Error, Result, blocking, has_secret_user},
    cache::Cache,
    kinds::{
        git::transport::{Address, lfs_login},
        upstream::Upstream,
    },
    net::{Password, parse_url},
};

/// Gives the objects that could not be had, each with the reason.
///
/// `servers` are those that the repository's commits use, with `None` for its own. Each is asked for what is still lacking.
pub(crate) async fn download(
    upstream: &Upstream,
    location: &str,
    servers: &BTreeSet<Option<String>>,
    blobs: BTreeSet<Blob>,
) -> BTreeMap<Blob, Error> {
    let (cache, all) = (upstream.cache.clone(), blobs.clone());
    let is_lacking = move |blob: &Blob| !cache.find(blob.digest).is_ok_and(|found| found == Some(*blob));
    let lacking = blocking(move || Ok(all.into_iter().filter(is_lacking).collect())).await.unwrap_or(blobs);
    let mut failed: BTreeMap<_, _> =
        lacking.into_iter().map(|blob| (blob, Error::missing("no LFS server has it"))).collect();
    for named in servers {
        let lacking = Vec::from_iter(failed.keys().copied());
        if lacking.is_empty() {
            break;
        }
        failed = match from_server(upstream, location, named.as_deref(), &lacking).await {
            Ok(failed) => failed,
            Err(error) => lacking.into_iter().map(|blob| (blob, error.clone())).collect(),
        };
    }
    for blob in Vec::from_iter(failed.keys().copied()) {
        if upstream.recover(location, blob).await.unwrap_or(false) {
            failed.remove(&blob);
        }
    }
    failed
}

async fn from_server(
    upstream: &Upstream,
    location: &str,
    named: Option<&str>,
    blobs: &[Blob],
) -> Result<BTreeMap<Blob, Error>> {
    let net = &upstream.net;
    let with_login = |url: &str| Server::at(net, url, Password::for_git(&parse_url(url)?)?);
    let server = match (named, Address::parse(&upstream.remapped(location))?) {
        (_, Address::Local(folder)) => {
            let (cache, blobs) = (upstream.cache.clone(), blobs.to_vec());
            let failure = move |blob| Some((blob, copy(&folder, blob, &cache).err()?));
            return blocking(move || Ok(blobs.into_iter().filter_map(failure).collect())).await;
        }
        (Some(url), _) if !is_plain_address(url) => {
            return Err(Error::failed(
                "the URL in .lfsconfig holds credentials, or is no https or http address",
            ));
        }
        (Some(url), _) => with_login(&upstream.remapped(url))?,
        (None, Address::Http(url)) => Server::at(net, &endpoint(url.as_str()), Password::for_git(&url)?)?,
        (None, Address::Ssh(ssh)) if !net.settings().offline => {
            let own = net.clone();
            let answer = blocking(move || lfs_login(&own, &ssh)).await?;
            let link: Link = serde_json::from_slice(&answer)
                .map_err(|_| Error::failed("git-lfs-authenticate names no LFS server"))?;
            Server::linked(net, &link)?
        }
        (None, Address::Ssh(other) | Address::Daemon(other)) => {
            with_login(&endpoint(&format!("https://{}/{}", other.host, other.path.trim_start_matches('/'))))?
        }
    };
    let mut failed = BTreeMap::new();
    for (number, batch) in blobs.chunks(Server::BATCH).enumerate() {
        let mut refused = match from_batch(upstream, &server, batch).await {
            Ok(refused) => refused,
            Err(error) => {
                failed.extend(blobs[number * Server::BATCH..].iter().map(|blob| (*blob, error.clone())));
                break;
            }
        };
        // A link can expire while it waits its turn, so the server is asked again for as long as that gains something.
        let mut asked = batch.len();
        loop {
            let denied = refused.iter().filter(|(_, error)| error.class == Class::Denied);
            let denied = Vec::from_iter(denied.map(|(blob, _)| *blob));
            if denied.is_empty() || denied.len() == asked {
                break;
            }
            let Ok(again) = from_batch(upstream, &server, &denied).await else { break };
            refused.retain(|_, error| error.class != Class::Denied);
            refused.extend(again);
            asked = denied.len();
        }
        failed.extend(refused);
    }
    Ok(failed)
}

/// Whether it may be asked, and may stand in a lock.
pub(in crate::kinds::git) fn is_plain_address(url: &str) -> bool {
    !has_secret_user(url) && !url.contains(['?', '#']) && parse_url(url).is_ok()
}

async fn from_batch(upstream: &Upstream, server: &Server, blobs: &[Blob]) -> Result<BTreeMap<Blob, Error>> {
    let answers = server.ask("download", blobs).await?;
    let fetches = blobs.iter().zip(answers).map(|(blob, actions)| fetch(upstream, server, *blob, actions));
    let results = blobs.iter().zip(join_all(fetches).await);
    Ok(results.filter_map(|(blob, result)| Some((*blob, result.err()?))).collect())
}

async fn fetch(upstream: &Upstream, server: &Server, blob: Blob, actions: Result<Actions>) -> Result<()> {
    upstream.cache.download(&upstream.net, server.download_request(&actions?)?, blob).await
}

/// From a repository on this machine, which only `--remap` can name.
fn copy(repository: &Path, blob: Blob, cache: &Cache) -> Result<()> {
    let path = git2::Repository::open(repository)?.commondir().join(path_in_repository(blob.digest));
    let mut writer = cache.writer()?;
    std::io::copy(&mut fs_err::File::open(&path)?, &mut writer)?;
    if writer.finish()? != blob {
        return Err(Error::failed(format!("{} is not what its pointer says", path.display())));
    }
    Ok(())
}
