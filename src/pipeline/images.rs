//! The images of a run.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use futures_util::future::{join_all, try_join, try_join_all};
use tokio::sync::mpsc;

use super::{Run, bundling::Event, each};
use crate::{
    artifact::{Blob, Digest, ImageRef, Need, Problem, Want},
    error::{Error, Result},
    lock::{Attachment, Change, Endorsements, ImagePin},
    registry::schema1,
    source::{
        Failure,
        image::{Graph, Repository, Selection},
    },
};

/// Takes an image's blobs as soon as its manifests are read. Dropping it says that there is no more.
type Announce = Option<mpsc::UnboundedSender<BTreeSet<Blob>>>;

impl Run {
    /// The images that the documents name. Their blobs are a bundle's first section.
    pub(super) async fn images(self: &Arc<Self>, needs: Vec<Need>) {
        let (announce, mut announced) = mpsc::unbounded_channel();
        let tasks: Vec<_> = needs.into_iter().map(|need| (need, Some(announce.clone()))).collect();
        drop(announce);
        let section = async {
            let mut section = BTreeSet::new();
            while let Some(blobs) = announced.recv().await {
                section.extend(blobs);
            }
            self.destination.tell(Event::Section(0, section));
        };
        tokio::join!(each(tasks, |(need, announce)| self.clone().image(need, None, announce)), section);
        self.warn_of_shared_tags();
    }

    pub(super) async fn image(
        self: Arc<Self>,
        need: Need,
        discovered_in: Option<String>,
        announce: Announce,
    ) {
        let Want::Image(image) = &need.want else { return };
        let _turn = self.images_at_once.acquire().await;
        // Boxed, so that an image that waits its turn takes little memory.
        match Box::pin(self.pin_image(image, announce)).await {
            Ok((pin, graph)) => {
                if let Some(Change::FilteredFrom(index)) = pin.change {
                    let message =
                        format!("{image}: --platform made a new index, which no signature of {index} covers");
                    self.upstream.warn(Problem::warning(message).at(need.place()));
                }
                let mut lock = self.lock.lock().unwrap();
                graph.add_to(&mut lock);
                lock.images.insert(image.clone(), ImagePin { discovered_in, ..pin });
            }
            Err(error) => self.upstream.fail(Failure::of(&need, error)),
        }
    }

    async fn pin_image(&self, image: &ImageRef, mut announce: Announce) -> Result<(ImagePin, Graph)> {
        let source = Repository::new(&self.upstream, &image.name())?;
        let pinned = self.options.pinned.as_ref().and_then(|lock| Some((lock, lock.images.get(image)?)));
        let digest = pinned.map(|(_, pin)| pin.upstream_digest()).or(image.digest);
        let top: Bytes = source.top(&ImageRef { digest, ..image.clone() }).await?;
        // Converting takes the layers, and the bundle's layout must not wait for those.
        announce.take_if(|_| schema1::is_schema1(&top));
        let selection = match pinned {
            Some((lock, pin)) => {
                Selection::Entries(lock.manifests[&pin.digest].manifests.iter().copied().collect())
            }
            None if image.digest.is_some() => Selection::All,
            None => Selection::Platforms(&self.options.platforms),
        };
        let (mut pin, graph) = source.resolve(top, selection).await?;
        if let Some((_, locked)) = pinned.filter(|(_, locked)| locked.digest != pin.digest) {
            return Err(Error::failed(format!(
                "it gives {}, where the lock has {}",
                pin.digest, locked.digest
            )));
        }
        let _ = announce.take().map(|announce| announce.send(graph.blobs()));

        if !self.options.platforms.is_empty()
            && let Some(only) = source.platform(pin.digest, &graph).await?
            && !self.options.platforms.iter().any(|wanted| wanted.accepts(&only))
        {
            self.upstream
                .warn(Problem::warning(format!("{image} exists only for {only}, and travels as it is")));
        }
        let locked = pinned.map(|(_, pin)| &pin.endorsements);
        let signed_by = self.enforce_policy(image, pin.upstream_digest(), &source, locked).await?;
        let mut whole = graph.clone();
        let attachments = self.attachments(&source, &mut whole, pin.change.map(|_| pin.digest), locked);
        let attachments = try_join(attachments, self.deliver(image, &pin, &source, &graph)).await?.0;
        pin.endorsements = Endorsements { attachments, signed_by };
        if !pin.endorsements.attachments.is_empty() {
            self.deliver(image, &pin, &source, &whole).await?;
        }
        Ok((pin, whole))
    }

    /// The keys that have been found to sign the manifest, now or when it was `locked`.
    pub(super) async fn enforce_policy(
        &self,
        image: &ImageRef,
        digest: Digest,
        source: &Repository,
        locked: Option<&Endorsements>,
    ) -> Result<BTreeSet<String>> {
        let mut signed_by = locked.map(|locked| locked.signed_by.clone()).unwrap_or_default();
        for rule in self.options.signature_rules.iter().filter(|rule| rule.covers(image)) {
            source.enforce(rule, digest).await?;
            signed_by.insert(rule.fingerprint());
        }
        Ok(signed_by)
    }

    /// Adds the attachments' manifests to the graph.
    pub(super) async fn attachments(
        &self,
        source: &Repository,
        graph: &mut Graph,
        made_here: Option<Digest>,
        locked: Option<&Endorsements>,
    ) -> Result<BTreeSet<Attachment>> {
        match locked {
            Some(locked) => {
                source.add_attachments(&locked.attachments, graph).await.map(|()| locked.attachments.clone())
            }
            None if self.options.attachments => source.attachments(graph, made_here).await,
            None => Ok(BTreeSet::new()),
        }
    }

    async fn deliver(
        &self,
        image: &ImageRef,
        pin: &ImagePin,
        source: &Repository,
        graph: &Graph,
    ) -> Result<()> {
        if !self.destination.registries.is_empty() {
            let name = self.options.naming.repository(image);
            let copies = self
                .destination
                .registries
                .iter()
                .map(|target| self.copy(target, &name, pin.tops(), source, graph));
            return join_all(copies).await.into_iter().collect();
        }
        let wanted = graph.blobs().into_iter().filter(|blob| self.destination.wants(*blob));
        try_join_all(wanted.map(|blob| async move {
            source.download(blob, graph).await?;
            self.destination.tell(Event::Arrived(blob));
            Ok(())
        }))
        .await
        .map(drop)
    }

    /// `app:1@A` and `app:1@B` both travel, but a tag can mean only one.
    fn warn_of_shared_tags(&self) {
        let lock = self.lock.lock().unwrap();
        let tagged: Vec<_> = lock.images.iter().filter(|(image, _)| image.tag.is_some()).collect();
        for group in tagged.chunk_by(|(a, _), (b, _)| (a.name(), &a.tag) == (b.name(), &b.tag)) {
            let (winner, kept) = group[0];
            for (other, _) in group.iter().filter(|(_, pin)| pin.digest != kept.digest) {
                let message = format!(
                    "{other} shares its tag with {winner}; both travel, and the tag means {}",
                    kept.digest
                );
                self.upstream.warn(Problem::warning(message));
            }
        }
    }
}
