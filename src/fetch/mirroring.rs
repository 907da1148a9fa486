//! Copying from upstream straight to registries.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::run::Run;
use crate::{
    base::{Blob, ByteStream, Digest, Result, Store},
    cache::Cache,
    kinds::image::{Graph, Repository},
    net::Lane,
    oci::{self, Manifests, Naming},
    publish::{Named, Origin, Publisher, StoreOrigin, fetch_stream},
    release::{Lock, repositories},
};

/// One image, as upstream has it.
#[derive(Clone)]
struct UpstreamOrigin {
    cache: Cache,
    source: Repository,
    graph: Arc<Graph>,
    /// Several targets want each blob, so it goes through the cache.
    staged: bool,
}

impl Origin for UpstreamOrigin {
    fn manifest(&self, blob: Blob) -> Result<Bytes> {
        self.cache.read(blob).map(Bytes::from)
    }

    fn open(&self, blob: Blob) -> ByteStream {
        let this = self.clone();
        let opened = async move {
            let mut requests = this.source.blob_requests(blob, &this.graph);
            if this.staged || requests.len() > 1 || this.cache.holds(blob.digest).await?.is_some() {
                this.source.download(blob, &this.graph).await?;
                return Ok(StoreOrigin(Arc::new(this.cache)).open(blob));
            }
            let lane = Lane::for_size(blob.size);
            Ok::<_, crate::base::Error>(fetch_stream(
                this.source.remote.net(),
                requests.remove(0).lane(lane),
                blob,
            ))
        };
        stream::once(opened).try_flatten().boxed()
    }

    fn has_locally(&self, blob: Blob) -> bool {
        self.cache.lacks(blob) == 0
    }
}

/// Gives the target all that is under `tops`. No tag moves yet.
pub(crate) async fn copy(
    run: &Run,
    target: &Publisher,
    name: &str,
    tops: impl Iterator<Item = Digest>,
    source: &Repository,
    graph: &Graph,
) -> Result<()> {
    let gaps = target.gaps(name, &untagged(tops, graph)).await?;
    let staged = run.destination.registries.len() > 1;
    if staged {
        // Before any upload waits for them, or holds a place that these downloads need.
        let lacking = target.unheld(&gaps.blobs).into_iter();
        futures_util::future::try_join_all(lacking.map(|blob| source.download(blob, graph))).await?;
    }
    let (cache, source, graph) = (run.upstream.cache.clone(), source.clone(), Arc::new(graph.clone()));
    target.fill_whole(&gaps, &(Arc::new(UpstreamOrigin { cache, source, graph, staged }) as _)).await
}

pub(crate) async fn copy_cached(
    run: &Run,
    target: &Publisher,
    name: &str,
    tops: impl Iterator<Item = Digest>,
    graph: &Graph,
) -> Result<()> {
    let gaps = target.gaps(name, &untagged(tops, graph)).await?;
    target.fill_whole(&gaps, &(Arc::new(StoreOrigin(Arc::new(run.upstream.cache.clone()))) as _)).await
}

fn untagged(tops: impl Iterator<Item = Digest>, graph: &Graph) -> oci::Repository {
    let mut manifests = Manifests::default();
    graph.add_to(&mut manifests);
    let mut repository = oci::Repository::default();
    tops.for_each(|top| repository.add(&manifests, top, None));
    repository
}

/// Moves the target's tags to what the lock pins, once all of it is there.
pub(crate) async fn set_tags(
    target: &Publisher,
    lock: &Lock,
    naming: Naming,
    cache: &Cache,
    keep_going: bool,
) -> Named {
    let origin = StoreOrigin(Arc::new(cache.clone()));
    target.set_names(&repositories([(lock, naming)]), None, &origin, keep_going).await
}
