//! Bringing content from a URL into the cache.

mod direct;
mod format;
mod latest;

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::{
    Cache, Room, SMALLEST_LENT,
    linked::{Linked, Stage},
    partial::Partial,
};
use crate::{
    base::{Blob, Class, Digest, Error, Result, blocking, durable::check_space},
    net::{Lane, Net, Request, Span, shown},
};

/// Fresh downloads after a wrong hash. A server that gives the same wrong bytes twice gets no more.
pub(crate) const MOST_DOWNLOADS: usize = 10;

/// A running download moves to its room only while it has less than this, since the copying holds up its task.
const MOST_MOVED: u64 = 512 << 20;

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
        let named = Blob { digest: name, size };
        let partial = self.claim(named).await?;
        if let Some(digest) = want
            && let Some(blob) = self.holds(digest).await?
        {
            net.progress().done.add(size);
            return partial.remove().map(|()| blob);
        }
        net.progress().done.add(partial.filled());
        if let Some(room) = self.take_room(named) {
            let partial = partial.clone();
            blocking(move || partial.move_into(room)).await?;
        }
        let mut wrong = Vec::new();
        loop {
            // After a wrong hash, one request has fewer chances to be damaged than many.
            if wrong.is_empty() {
                try_join_all(partial.gaps().into_iter().map(|gap| {
                    let span = Span::new(net, request.clone(), gap.clone(), size).only_by_range();
                    self.fill(net, named, &partial, gap.start, span)
                }))
                .await?;
            }
            let start = partial.frontier();
            self.fill(net, named, &partial, start, Span::new(net, request.clone(), start..size, size))
                .await?;
            let blob = hash(&partial).await?;
            let Some(want) = want.filter(|want| *want != blob.digest) else {
                partial.finish(&self.path(blob.digest))?;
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

    /// The download's file, with whatever an earlier run left of it.
    async fn claim(&self, blob: Blob) -> Result<Arc<Partial>> {
        let folder = self.0.root.join("partial");
        check_space(&folder, self.lacks(blob))?;
        let partial = Partial::claim(&folder.join(blob.digest.hex()), blob.size).await?;
        let (linked, record) = Linked::find(&self.0.root, blob.digest, Stage::Begun).unzip();
        let partial = partial.resume(record.map(|record| record.content)).await?;
        if let Some(linked) = linked {
            linked.abandon(blob.digest);
            linked.remove_if_unused();
        }
        Ok(Arc::new(partial))
    }

    fn take_room(&self, blob: Blob) -> Option<Arc<Room>> {
        if blob.size < SMALLEST_LENT {
            return None;
        }
        self.0.rooms.lock().unwrap().remove(&blob)
    }

    /// Writes on the async thread: a chunk takes a fraction of a millisecond, less than handing it over would. All
    /// the spans of a blob run in one task, so none of them writes while another moves the content.
    async fn fill(
        &self,
        net: &Net,
        blob: Blob,
        partial: &Arc<Partial>,
        mut offset: u64,
        mut span: Span,
    ) -> Result<()> {
        while let Some(chunk) = span.chunk().await? {
            if let Some(room) = self.take_room(blob)
                && partial.filled() < MOST_MOVED
            {
                partial.move_into(room)?;
            }
            partial.write(offset, &chunk)?;
            offset += chunk.len() as u64;
            net.progress().done.add(chunk.len() as u64);
        }
        hash(partial).await.map(drop)
    }
}

async fn hash(partial: &Arc<Partial>) -> Result<Blob> {
    if partial.hashed() == partial.frontier() && partial.hashed() > 0 {
        return partial.catch_up();
    }
    let partial = partial.clone();
    blocking(move || partial.catch_up()).await
}
