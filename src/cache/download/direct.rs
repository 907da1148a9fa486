//! Fetching many small things at one round trip each, where a HEAD before each would double the time.

use std::io::Write;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{Blob, Class, Digest, Error, Result},
    cache::Cache,
    net::{Allowance, Lane, Net, Reply, Request, shown},
};

impl Cache {
    /// Makes sure that the cache holds the content with this digest, whose size is not known.
    pub async fn download_unsized(&self, net: &Net, request: Request, digest: Digest) -> Result<Blob> {
        if let Some(blob) = self.holds(digest).await? {
            return Ok(blob);
        }
        let attempt = || async {
            let reply = net.send(&request).await?.successful().await?;
            match reply.length() {
                // Ranges and resume are worth a second request.
                Some(size) if matches!(Lane::for_size(size), Lane::Bulk(_)) => Ok(Blob { digest, size }),
                _ => self.receive(net, reply, u64::MAX).await,
            }
        };
        // After wrong bytes too, this is what asks again and names the fault.
        let blob = Blob { digest, size: net.retry(attempt).await?.size };
        self.download(net, request, blob).await.map(|()| blob)
    }

    /// Fetches content of at most `size` bytes. The caller must check it.
    pub async fn download_small(&self, net: &Net, request: &Request, size: u64) -> Result<Blob> {
        net.retry(|| async { self.receive(net, net.send(request).await?.successful().await?, size).await })
            .await
    }

    async fn receive(&self, net: &Net, mut reply: Reply, limit: u64) -> Result<Blob> {
        let mut allowance = Allowance::new(net, &self.scratch(), reply.length().unwrap_or(0))?;
        let (mut writer, mut size) = (self.writer()?, 0);
        while let Some(chunk) = reply.chunk().await? {
            size += chunk.len() as u64;
            if size > limit {
                return Err(Error::new(
                    Class::Changed,
                    format!("{} has more than {limit} bytes", shown(reply.url())),
                ));
            }
            allowance.take(chunk.len())?;
            writer.write_all(&chunk)?;
            net.progress().expected.add(chunk.len() as u64);
            net.progress().done.add(chunk.len() as u64);
        }
        writer.finish()
    }

    /// Asks upstream and notes the answer under `key`. `--offline` gives what was noted last.
    pub async fn remembering<T: Serialize + DeserializeOwned>(
        &self,
        net: &Net,
        key: &str,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if net.settings().offline {
            return self.note(key).ok_or_else(|| {
                Error::failed("it is not in the cache, and --offline is set")
                    .hint("run once without --offline to fill the cache")
            });
        }
        let answer = ask.await?;
        self.set_note(key, &answer)?;
        Ok(answer)
    }
}
