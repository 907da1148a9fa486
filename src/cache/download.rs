//! Bringing content from a URL into the cache.

use std::{io::Write, sync::Arc};

use futures_util::future::try_join_all;
use reqwest::{Method, header::*};
use serde::{Deserialize, Serialize};

use super::{Cache, partial::Partial};
use crate::{
    artifact::{Blob, Digest},
    error::{Class, Error, Result, blocking},
    net::{Lane, Net, Request, Span, header, shown},
};

/// Fresh downloads after a wrong hash. A server that gives the same wrong bytes twice gets no more.
pub const MOST_DOWNLOADS: usize = 10;

/// Which version of a URL the cache holds.
#[derive(Serialize, Deserialize)]
struct Seen {
    validator: Option<String>,
    blob: Blob,
}

impl Cache {
    /// Makes sure that the cache holds `blob`, fetching only what it lacks. Wrong bytes from the server
    /// are an error of class `Changed`.
    pub async fn download(&self, net: &Net, request: Request, blob: Blob) -> Result<()> {
        let _turn = self.turn(blob.digest).await;
        let held = match self.holds(blob.digest).await? {
            Some(held) => held,
            None => self.transfer(net, request, blob.digest, blob.size, Some(blob.digest)).await?,
        };
        if held.size != blob.size {
            return Err(Error::failed(format!("{} has {} bytes, not {}", blob.digest, held.size, blob.size)));
        }
        Ok(())
    }

    /// Fetches whatever the URL gives now, unless the server's ETag or date shows that the cache has it.
    /// `--offline` gives what it gave last.
    pub async fn download_latest(&self, net: &Net, request: Request) -> Result<Blob> {
        let key = format!("url {}", request.url);
        let _turn = self.turn(Digest::of(key.as_bytes())).await;
        let (key, request) = (&key, &request);
        net.retry(|| async move {
            let version = if net.settings().offline { None } else { probe(net, request).await? };
            if let Some(seen) = self.note::<Seen>(key)
                && (net.settings().offline
                    || version.is_some()
                        && version == seen.validator.map(|validator| (validator, seen.blob.size)))
                && self.holds(seen.blob.digest).await?.is_some()
            {
                return Ok(seen.blob);
            }
            let blob = match &version {
                Some((validator, size)) => {
                    let name = Digest::of(format!("{key} {validator} {size}").as_bytes());
                    match self
                        .transfer(net, request.clone().header(IF_RANGE, validator), name, *size, None)
                        .await
                    {
                        // Servers behind one name may each have an ETag of their own.
                        Err(error) if error.class == Class::Changed => {
                            self.transfer_whole(net, request).await?
                        }
                        blob => blob?,
                    }
                }
                None => self.transfer_whole(net, request).await?,
            };
            self.set_note(key, &Seen { validator: version.map(|(validator, _)| validator), blob })?;
            Ok(blob)
        })
        .await
    }

    /// Forgets which version of the URL the cache holds, after that version failed a check.
    pub fn forget_latest(&self, request: &Request) {
        let _ = std::fs::remove_file(self.note_path(&format!("url {}", request.url)));
    }

    /// One attempt with no resume, for a server that cannot say whether two answers are the same thing.
    pub async fn transfer_whole(&self, net: &Net, request: &Request) -> Result<Blob> {
        let mut reply = net.send(&request.clone().lane(Lane::URGENT)).await?.successful().await?;
        let mut writer = self.writer()?;
        while let Some(chunk) = reply.chunk().await? {
            writer.write_all(&chunk)?;
            net.progress().expected.add(chunk.len() as u64);
            net.progress().done.add(chunk.len() as u64);
        }
        writer.finish()
    }

    async fn transfer(
        &self,
        net: &Net,
        request: Request,
        name: Digest,
        size: u64,
        want: Option<Digest>,
    ) -> Result<Blob> {
        net.progress().expected.add(size);
        let request = if request.lane == Lane::URGENT { request } else { request.lane(Lane::for_size(size)) };
        let _open_file = self.0.open_files.enter(size).await;
        let partial = Arc::new(Partial::claim(&self.0.root.join("partial").join(name.hex()), size).await?);
        if let Some(digest) = want
            && let Some(blob) = self.holds(digest).await?
        {
            net.progress().done.add(size);
            return partial.remove().map(|()| blob);
        }
        net.progress()
            .done
            .add(size - partial.gaps().into_iter().map(|gap| gap.end - gap.start).sum::<u64>());
        let mut wrong = Vec::new();
        loop {
            // After a wrong hash, one request has fewer chances to be damaged than many.
            if wrong.is_empty() {
                try_join_all(partial.gaps().into_iter().map(|gap| {
                    fill(net, &partial, gap.start, Span::new(net, request.clone(), gap, size).only_by_range())
                }))
                .await?;
            }
            let start = partial.frontier();
            fill(net, &partial, start, Span::new(net, request.clone(), start..size, size)).await?;
            let blob = hash(&partial).await?;
            let Some(want) = want.filter(|want| *want != blob.digest) else {
                partial.move_to(&self.path(blob.digest))?;
                self.remember(blob);
                return Ok(blob);
            };
            let message =
                format!("{} hashes to {}, where {want} was expected", shown(&request.url), blob.digest);
            if wrong.contains(&blob.digest) || wrong.len() + 1 == MOST_DOWNLOADS {
                partial.remove()?;
                return Err(Error::new(Class::Changed, message));
            }
            tracing::debug!("{message}; fetching it afresh");
            net.progress().retries.add(1);
            net.progress().expected.add(size);
            wrong.push(blob.digest);
            partial.start_over()?;
        }
    }
}

/// Writes on the async thread: a chunk takes a fraction of a millisecond, less than handing it over would.
async fn fill(net: &Net, partial: &Arc<Partial>, mut offset: u64, mut span: Span) -> Result<()> {
    while let Some(chunk) = span.chunk().await? {
        partial.write(offset, &chunk)?;
        offset += chunk.len() as u64;
        net.progress().done.add(chunk.len() as u64);
    }
    hash(partial).await.map(drop)
}

async fn hash(partial: &Arc<Partial>) -> Result<Blob> {
    if partial.hashed() == partial.frontier() && partial.hashed() > 0 {
        return partial.catch_up();
    }
    let partial = partial.clone();
    blocking(move || partial.catch_up()).await
}

/// The URL's strong validator and size, if the server gives both. Some answer every HEAD with a size of 0.
async fn probe(net: &Net, request: &Request) -> Result<Option<(String, u64)>> {
    let reply = net.send(&Request { method: Method::HEAD, ..request.clone() }).await?;
    let field = |name| header(reply.headers(), name).filter(|_| reply.status().is_success());
    let validator = field(ETAG).filter(|tag| !tag.starts_with("W/")).or(field(LAST_MODIFIED));
    Ok(validator
        .map(str::to_owned)
        .zip(field(CONTENT_LENGTH).and_then(|size| size.parse().ok()).filter(|size| *size > 0)))
}
