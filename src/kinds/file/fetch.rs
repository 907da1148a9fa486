//! Files by URL, checked against whatever checksums are known.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use super::{
    checksum_list::checksums_for,
    local,
    pins::{FilePin, Want},
};
use crate::{
    base::{Blob, Checksum, ChecksumKind, Class, Digest, Error, Result, Store, blocking},
    cache::MOST_DOWNLOADS,
    kinds::{downloaded::KindSettings, need::Need, upstream::Upstream},
};

crate::setting::settings! {
    pub struct FileSettings {}
}

impl KindSettings for FileSettings {
    type Options = Options;

    fn inputs(&self) -> Vec<&PathBuf> {
        Vec::new()
    }

    /// Their checksums come with the rest of `[policy]`.
    fn options(&self) -> Result<Options> {
        Ok(Options::default())
    }
}

/// What `stowage.toml` demands of files.
#[derive(Clone, Default)]
pub struct Options {
    /// By URL.
    pub checksums: Arc<BTreeMap<String, Checksum>>,
}

impl Options {
    /// Fetches the file, and holds it to the checksums of its documents, of the policy and of its pin.
    pub async fn pin(
        &self,
        upstream: &Upstream,
        need: &Need<Want>,
        pinned: Option<&FilePin>,
    ) -> Result<FilePin> {
        let url = &need.want.url;
        let demanded = self.checksums.get(url);
        let mut checksums = need.checksums.clone();
        checksums.extend(demanded.cloned());
        checksums.extend(pinned.iter().flat_map(|pin| pin.checksums.iter().cloned()));
        // A lock has what the lists said when it was made.
        if pinned.is_none_or(|pin| pin.checksums.is_empty()) {
            for list in &need.checksum_lists {
                let listed = listed_checksums(upstream, list, url).await;
                checksums.extend(listed.map_err(|error| error.about(format!("the checksum list {list}")))?);
            }
        }
        let pinned = pinned.map(|pin| pin.blob);
        let fetched = if local::is_local(url) {
            local::take(&upstream.cache, need.on_disk.clone(), checksums, pinned).await
        } else {
            fetch(upstream, url, &checksums, pinned).await
        };
        fetched.map_err(|error| match error.class {
            Class::Changed if demanded.is_some() => Error { class: Class::Forbidden, ..error },
            _ => error,
        })
    }
}

async fn listed_checksums(upstream: &Upstream, list: &str, url: &str) -> Result<BTreeSet<Checksum>> {
    let blob = upstream.cache.download_latest(&upstream.net, upstream.get(list)?).await?;
    let (cache, url) = (upstream.cache.clone(), url.to_owned());
    blocking(move || checksums_for(&String::from_utf8_lossy(&cache.read(blob)?), &url)).await
}

/// Brings the file into the cache. With a pin it must be that very file.
pub(crate) async fn fetch(
    upstream: &Upstream,
    url: &str,
    checksums: &BTreeSet<Checksum>,
    pinned: Option<Blob>,
) -> Result<FilePin> {
    check_links_agree(upstream, url, checksums).await?;
    let (cache, request) = (&upstream.cache, upstream.get(url)?);
    let known = checksums.iter().find(|checksum| checksum.kind == ChecksumKind::Sha256);
    let mut held = match (pinned, known) {
        (Some(blob), _) => {
            upstream.download(url, blob).await?;
            Some(blob)
        }
        (None, Some(checksum)) => cache.holds(Digest::from_hex(&checksum.hex)?).await?,
        (None, None) => None,
    };
    let mut wrong = Vec::new();
    loop {
        let blob = match held.take() {
            Some(blob) => blob,
            None => cache.download_file(&upstream.net, &request, checksums).await?,
        };
        match cache.check(blob, checksums).await {
            Ok(()) => return Ok(FilePin { blob, checksums: checksums.clone() }),
            Err(error) => {
                cache.forget_latest(&request);
                let hopeless = pinned.is_some() || wrong.contains(&blob) || wrong.len() + 1 == MOST_DOWNLOADS;
                if hopeless || error.class != Class::Changed {
                    return Err(error);
                }
                wrong.push(blob);
            }
        }
    }
}

/// Links that differ only in their tokens share a name. They may be one link renewed, or two files, as share links
/// are, and only their content tells.
async fn check_links_agree(upstream: &Upstream, url: &str, checksums: &BTreeSet<Checksum>) -> Result<()> {
    let links = upstream.links(url)?;
    if links.len() < 2 {
        return Ok(());
    }
    let mut contents = BTreeMap::new();
    for (request, place) in links {
        let line = format!("{}:{}", place.file, place.line);
        let blob = upstream.cache.download_file(&upstream.net, &request, checksums).await;
        contents.insert(blob.map_err(|error| error.about(format!("the link at {line}")))?, line);
    }
    if contents.len() == 1 {
        return Ok(());
    }
    let mut lines = Vec::from_iter(contents.into_values());
    lines.sort();
    let message =
        format!("the links at {} differ only in their tokens, and give different files", lines.join(" and "));
    Err(Error::failed(message).hint("give each a name of its own by ending its URL with #NAME"))
}
