//! Finds the file of a package that a host would install, and brings it into the cache, checked against the lock.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    choose::{Preferences, is_wheel},
    host::Host,
    index,
    metadata::Metadata,
    pins::FilePin,
    project::{Entry, Index, Link, Project, Source},
};
use crate::{
    base::{Blob, Checksum, Class, Error, Result, Store, blocking, without_tokens},
    kinds::{file, upstream::Upstream},
};

/// The file of one package that a host installs, now in the cache.
pub(super) struct Taken {
    /// `None` if it travels as a file.
    pub file: Option<FilePin>,
    pub metadata: Arc<Metadata>,
}

pub(super) struct Fetcher {
    upstream: Upstream,
    indexes: Vec<Index>,
    host: Host,
    preferences: Preferences,
}

impl Fetcher {
    pub(super) fn new(upstream: &Upstream, project: &Project, indexes: &[Index], host: &Host) -> Self {
        Self {
            upstream: upstream.clone(),
            indexes: indexes.to_vec(),
            host: host.clone(),
            preferences: Preferences::of(host, project),
        }
    }

    pub(super) async fn take(&self, entry: &Entry) -> Result<Taken> {
        let (link, index, locked) = match &entry.source {
            Source::File { url, hashes } => {
                let blob = file::fetch(&self.upstream, url, hashes, None).await?.blob;
                return Ok(Taken {
                    file: None,
                    metadata: self.metadata(&Link::new(url.clone()), blob).await?,
                });
            }
            Source::Links(links) => {
                let link = self.choose(entry, links)?;
                (link.clone(), entry.want.index.clone(), !link.hashes.is_empty())
            }
            Source::Index { url, hashes } => {
                let (link, index) = self.search(entry, url.clone(), hashes).await?;
                (link, index, !hashes.is_empty())
            }
            Source::Tree => unreachable!("a source tree has no file to take"),
        };
        let blob = self.download(&link).await?;
        let metadata = self.metadata(&link, blob).await?;
        if let Source::Index { hashes, .. } = &entry.source
            && !hashes.is_empty()
        {
            self.check_any(&link, blob, hashes).await?;
        }
        let url = without_tokens(&link.url);
        let restricted = url != link.url;
        let Link { name, yanked, .. } = link;
        let requires_python = metadata.requires_python.clone();
        let file = FilePin { name, url, blob, index, locked, requires_python, yanked, restricted };
        Ok(Taken { file: Some(file), metadata })
    }

    fn choose<'a>(&self, entry: &Entry, links: &'a [Link]) -> Result<&'a Link> {
        self.preferences.choose(&entry.want.name, links).ok_or_else(|| {
            Error::missing(format!(
                "it has no wheel for {} that may be used, and no source package",
                self.host
            ))
            .hint("check the hosts' Python and platform, which --python-for names")
        })
    }

    /// The file, from the first index that has one, and that index's folder.
    async fn search(
        &self,
        entry: &Entry,
        url: Option<String>,
        hashes: &BTreeSet<Checksum>,
    ) -> Result<(Link, Option<String>)> {
        let own = url.map(|url| [Index { url, folder: entry.want.index.clone(), is_flat: false }]);
        let mut error = Error::missing("no index has this version");
        for index in own.as_ref().map_or(&self.indexes[..], |own| own) {
            let mut links = match index::links(&self.upstream, index, &entry.want).await {
                // Some indexes answer 403 for every project that they lack. Only hashes make it safe to go on.
                Err(denied) if denied.class == Class::Denied && !hashes.is_empty() => {
                    error = denied;
                    continue;
                }
                links => links?,
            };
            if links.is_empty() {
                continue;
            }
            // A file with no hash of the lock's sort is checked once it is here.
            let is_comparable =
                |link: &Link| link.hashes.iter().any(|own| hashes.iter().any(|it| it.kind == own.kind));
            links.retain(|link| !is_comparable(link) || !link.hashes.is_disjoint(hashes));
            match self.choose(entry, &links) {
                Ok(link) => return Ok((link.clone(), index.folder.clone())),
                Err(_) if links.is_empty() => {
                    error = Error::new(
                        Class::Changed,
                        "none of the index's files has a hash that the lock gives",
                    );
                }
                Err(unfit) => error = unfit,
            }
        }
        Err(error)
    }

    async fn download(&self, link: &Link) -> Result<Blob> {
        let Upstream { cache, net, .. } = &self.upstream;
        let request = self.upstream.get(&link.url)?;
        match (link.sha256(), link.size) {
            (Some(digest), Some(size)) => {
                let blob = Blob { digest, size };
                cache.download(net, request, blob).await.map(|()| blob)
            }
            (Some(digest), None) => cache.download_unsized(net, request, digest).await,
            (None, _) => Ok(file::fetch(&self.upstream, &link.url, &link.hashes, None).await?.blob),
        }
    }

    /// Fails unless the file has one of the hashes.
    async fn check_any(&self, link: &Link, blob: Blob, hashes: &BTreeSet<Checksum>) -> Result<()> {
        for hash in hashes {
            if self.upstream.cache.check(blob, &[hash.clone()].into()).await.is_ok() {
                return Ok(());
            }
        }
        let message = format!("{} hashes to {}, which the lock does not allow", link.name, blob.digest);
        Err(Error::new(Class::Changed, message))
    }

    async fn metadata(&self, link: &Link, blob: Blob) -> Result<Arc<Metadata>> {
        let (cache, name) = (self.upstream.cache.clone(), link.name.clone());
        let kind = if is_wheel(&name) { "wheel" } else { "source package" };
        let read = blocking(move || Metadata::read(&name, cache.open(blob)?)).await;
        read.map(Arc::new).map_err(|error| error.about(format!("{} cannot be read as a {kind}", link.name)))
    }
}
