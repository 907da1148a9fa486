//! The images of a run.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::{join_all, try_join, try_join_all};
use tokio::sync::{SemaphorePermit, mpsc};

use super::{
    endorsements::{attachments, enforce_policy},
    mirroring::copy,
    run::Run,
};
use crate::{
    base::{Blob, Class, Error, Phase, Problem, Result, on_all_cores},
    cache::SMALLEST_LENT,
    kinds::{
        Label, Need, Sink, Want,
        image::{self, Change, Graph, ImagePin, Repository, Selection},
    },
    oci::{Endorsements, ImageRef, schema1},
    release::Lock,
};

/// Takes an image's blobs as soon as its manifests are read. Dropping it says that there is no more.
type Announce = Option<mpsc::UnboundedSender<BTreeSet<Blob>>>;

/// The images that the documents name. Their blobs are a bundle's first section.
pub(crate) async fn take_named(run: &Arc<Run>, needs: Vec<Need>) {
    let (announce, mut announced) = mpsc::unbounded_channel();
    let tasks: Vec<_> = needs.into_iter().map(|need| (need, Some(announce.clone()))).collect();
    drop(announce);
    let section = async {
        let mut section = BTreeSet::new();
        while let Some(blobs) = announced.recv().await {
            section.extend(blobs);
        }
        run.destination.expect(Label::Image, section);
        run.layout_wait.end();
    };
    tokio::join!(on_all_cores(tasks, |(need, announce)| take(run.clone(), need, None, announce)), section);
    warn_of_shared_tags(run);
}

pub(crate) async fn take(run: Arc<Run>, need: Need, discovered_in: Option<String>, announce: Announce) {
    let Want::Image(image) = &need.want else { return };
    run.upstream.tasks().expect(Phase::Resolving, 1);
    run.upstream.tasks().expect(run.destination.phase(), 1);
    let turn = run.images_at_once.acquire().await.ok();
    // Boxed, so that an image that waits its turn takes little memory.
    match Box::pin(pin_image(&run, image, announce, turn)).await {
        Ok((pin, graph)) => {
            if let Some(Change::FilteredFrom(index)) = pin.change {
                let message =
                    format!("{image}: --platform made a new index, which no signature of {index} covers");
                run.warn(Problem::warning(message).at(need.place()));
            }
            let mut lock = run.lock.lock().unwrap();
            graph.add_to(&mut lock.pins.manifests);
            lock.pins.images.insert(image.clone(), ImagePin { discovered_in, ..pin });
        }
        Err(error) => run.fail(need.failure(error)),
    }
}

async fn pin_image(
    run: &Run,
    image: &ImageRef,
    mut announce: Announce,
    mut turn: Option<SemaphorePermit<'_>>,
) -> Result<(ImagePin, Graph)> {
    let resolving = run.upstream.tasks().start(Phase::Resolving, image);
    let name = run.options.naming.repository(image);
    let copies = run.destination.registries.iter().map(|target| target.remote(&name));
    let source = run.registries.open(&image.name())?.with_copies(copies.collect::<Result<_>>()?);
    let mut pinned = run.options.image_pin(image);
    let mut is_lost = pinned.is_some() && run.options.update.is_some() && source.has_lost(image).await;
    let fresh = match pinned {
        Some(_) => None,
        None => match (source.top(image).await, run.options.last_image_pin(image)) {
            (Err(Error { class: Class::Missing, .. }), Some(last)) => {
                (pinned, is_lost) = (Some(last), true);
                None
            }
            (top, _) => Some(top?),
        },
    };
    let (mut pin, graph) = match (fresh, pinned) {
        (Some(top), _) => {
            // Converting takes the layers, and the bundle's layout must not wait for those.
            announce.take_if(|_| schema1::is_schema1(&top));
            let platforms = if image.digest.is_some() { &[][..] } else { &run.options.platforms };
            image::resolve(&source, top, Selection::Platforms(platforms)).await?
        }
        (None, Some((lock, pin))) => {
            announce.take_if(|_| matches!(pin.change, Some(Change::ConvertedFrom(_))));
            as_pinned(run, &source, image, lock, pin).await?
        }
        (None, None) => unreachable!("an image with no pin has been looked up"),
    };
    if is_lost {
        let message = format!("upstream no longer has {image}, so it keeps its pin, {}", pin.digest);
        run.warn(
            Problem::warning(message)
                .hint("keep the cache or the last bundle, or name a tag that still exists"),
        );
    }
    let _ = announce.take().map(|announce| announce.send(graph.blobs()));
    drop(resolving);
    // Large blobs go straight to the bundle once every image's manifests are read, so they must not hold those up.
    let mut large = graph.blobs();
    large.retain(|blob| blob.size >= SMALLEST_LENT && run.destination.wants(*blob));
    if run.destination.places_early() && !large.is_empty() {
        drop(turn.take());
        run.layout_wait.before(&large, &run.upstream.cache).await;
        turn = run.large_images_at_once.acquire().await.ok();
    }
    let _turn = turn;

    if !run.options.platforms.is_empty()
        && let Some(only) = source.platform(pin.digest, &graph).await?
        && !run.options.platforms.iter().any(|wanted| wanted.accepts(&only))
    {
        run.warn(Problem::warning(format!("{image} exists only for {only}, and travels as it is")));
    }
    let locked = pinned.map(|(_, pin)| &pin.endorsements);
    let signed_by = enforce_policy(run, image, pin.upstream_digest(), &source, locked).await?;
    let _task = run.upstream.tasks().start(run.destination.phase(), image);
    let mut whole = graph.clone();
    let attachments = attachments(run, &source, &mut whole, pin.change.map(|_| pin.digest), locked);
    let attachments = try_join(attachments, deliver(run, image, &pin, &source, &graph)).await?.0;
    pin.endorsements = Endorsements { attachments, signed_by };
    if !pin.endorsements.attachments.is_empty() {
        deliver(run, image, &pin, &source, &whole).await?;
    }
    Ok((pin, whole))
}

/// Reads the very manifests that the lock lists.
async fn as_pinned(
    run: &Run,
    source: &Repository,
    image: &ImageRef,
    lock: &Lock,
    locked: &ImagePin,
) -> Result<(ImagePin, Graph)> {
    let manifests = lock.pins.manifests.under(locked.tops());
    run.upstream
        .spares
        .add_pinned_manifests(manifests.iter().map(|(digest, pin)| Blob { digest: *digest, size: pin.size }));
    let at = |digest| ImageRef { digest: Some(digest), ..image.clone() };
    let top = match source.top(&at(locked.upstream_digest())).await {
        // What was made from upstream's manifest is all that has travelled.
        Err(error) if locked.change.is_some() => source.top(&at(locked.digest)).await.map_err(|_| error)?,
        top => top?,
    };
    let entries = lock.pins.manifests.0[&locked.digest].manifests.iter().copied().collect();
    let (pin, graph) = image::resolve(source, top, Selection::Entries(entries)).await?;
    if pin.digest != locked.digest {
        return Err(Error::failed(format!("it gives {}, where the lock has {}", pin.digest, locked.digest)));
    }
    Ok((ImagePin { change: locked.change, ..pin }, graph))
}

async fn deliver(
    run: &Run,
    image: &ImageRef,
    pin: &ImagePin,
    source: &Repository,
    graph: &Graph,
) -> Result<()> {
    if !run.destination.registries.is_empty() {
        let name = run.options.naming.repository(image);
        let copies = run
            .destination
            .registries
            .iter()
            .map(|target| copy(run, target, &name, pin.tops(), source, graph));
        return join_all(copies).await.into_iter().collect();
    }
    let wanted = graph.blobs().into_iter().filter(|blob| run.destination.wants(*blob));
    try_join_all(wanted.map(|blob| async move {
        source.download(blob, graph).await?;
        run.destination.arrived(blob);
        Ok(())
    }))
    .await
    .map(drop)
}

/// `app:1@A` and `app:1@B` both travel, but a tag can mean only one.
fn warn_of_shared_tags(run: &Run) {
    let lock = run.lock.lock().unwrap();
    let tagged: Vec<_> = lock.pins.images.iter().filter(|(image, _)| image.tag.is_some()).collect();
    for group in tagged.chunk_by(|(a, _), (b, _)| (a.name(), &a.tag) == (b.name(), &b.tag)) {
        let (winner, kept) = group[0];
        for (other, _) in group.iter().filter(|(_, pin)| pin.digest != kept.digest) {
            let message = format!(
                "{other} shares its tag with {winner}; both travel, and the tag means {}",
                kept.digest
            );
            run.warn(Problem::warning(message));
        }
    }
}
