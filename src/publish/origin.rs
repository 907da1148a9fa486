//! Where the bytes that are published come from.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};

use crate::{
    base::{Blob, ByteStream, Content, Digest, Error, Hasher, Result, Store},
    cache::Cache,
    net::{Net, Request, Span, shown},
    oci::Remote,
};

pub trait Origin: Send + Sync {
    fn manifest(&self, blob: Blob) -> Result<Bytes>;

    /// A stream that fails, instead of giving its last bytes, if they are not `blob`.
    fn open(&self, blob: Blob) -> ByteStream;

    /// Whether opening the blob costs no download.
    fn has_locally(&self, blob: Blob) -> bool;
}

pub(crate) struct StoreOrigin(pub Arc<dyn Store>);

impl Origin for StoreOrigin {
    fn manifest(&self, blob: Blob) -> Result<Bytes> {
        self.0.read(blob).map(Bytes::from)
    }

    fn open(&self, blob: Blob) -> ByteStream {
        let store = self.0.clone();
        crate::base::stream(blob.size, move || store.open_verified(blob))
    }

    fn has_locally(&self, blob: Blob) -> bool {
        self.0.open(blob).is_ok()
    }
}

/// A download that is passed straight on. It resumes where the link breaks. Wrong bytes are a transient
/// error, so the upload that it feeds starts again.
pub(crate) fn fetch_stream(net: &Net, request: Request, blob: Blob) -> ByteStream {
    let url = shown(&request.url);
    let start = (Span::new(net, request, 0..blob.size, blob.size), Hasher::default(), url);
    stream::try_unfold(start, move |(mut span, mut hasher, url)| async move {
        let Some(chunk) = span.chunk().await? else { return Ok(None) };
        hasher.update(&chunk);
        if hasher.size() == blob.size && hasher.blob() != blob {
            let found = hasher.blob().digest;
            return Err(Error::transient(format!(
                "{url} hashes to {found}, where {} was expected",
                blob.digest
            )));
        }
        Ok(Some((chunk, (span, hasher, url))))
    })
    .boxed()
}

/// The layers of a delta's base, as the target registry holds them. Each is downloaded when first opened.
pub(crate) struct RegistryStore {
    pub homes: BTreeMap<Digest, Remote>,
    pub cache: Cache,
    pub runtime: tokio::runtime::Handle,
}

impl Store for RegistryStore {
    fn open(&self, blob: Blob) -> Result<Box<dyn Content>> {
        if let Some(remote) = self.homes.get(&blob.digest) {
            self.runtime.block_on(self.cache.download(
                remote.net(),
                remote.blob_request(blob.digest),
                blob,
            ))?;
        }
        self.cache.open(blob)
    }
}
