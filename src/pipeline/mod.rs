//! The work queue. All kinds resolve and download at once, and a fetched artifact can add wants of its own.

mod bundling;
mod charts;
mod files;
mod images;
mod job;
mod mirroring;
mod packages;
mod selection;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, mpsc},
};

pub use bundling::{BundleOptions, Drafted, draft_bundle};
use futures_util::future::join_all;
pub use job::Job;
pub use mirroring::set_tags;
pub use selection::{Selection, Shard};

use crate::{
    artifact::{AptRepository, Blob, Checksum, Platform, Problem},
    bundle::Base,
    catalog::GitPack,
    layout::Naming,
    lock::Lock,
    publish::Publisher,
    source::{
        self, Failure, Upstream,
        image::{follow::Follow, policy::SignatureRule},
    },
};

/// What to take, and how.
pub struct Options {
    pub selection: Selection,
    /// From `--lock`.
    pub pinned: Option<Lock>,
    pub naming: Naming,
    pub platforms: Vec<Platform>,
    pub attachments: bool,
    pub chart_archives: bool,
    pub discover: bool,
    pub render: bool,
    /// Every doubt is a gap.
    pub strict: bool,
    pub follow: Vec<Follow>,
    pub signature_rules: Vec<SignatureRule>,
    /// By URL, from `stowage.toml`.
    pub checksums: BTreeMap<String, Checksum>,
    pub apt: source::apt::Options,
    /// From `--apt-sources`.
    pub apt_sources: Vec<AptRepository>,
}

/// Where content goes once it is pinned.
#[derive(Default)]
pub struct Destination {
    /// False for `lock`, which downloads only what it must in order to pin.
    pub download: bool,
    /// What need not be fetched.
    pub base: Option<Arc<Base>>,
    /// Images go straight to these, and not to the cache.
    pub registries: Vec<Arc<Publisher>>,
    events: Option<mpsc::Sender<bundling::Event>>,
}

impl Destination {
    pub fn new(download: bool, registries: Vec<Arc<Publisher>>) -> Self {
        Self { download, registries, ..Self::default() }
    }

    fn wants(&self, blob: Blob) -> bool {
        self.download && !self.base.as_ref().is_some_and(|base| base.blobs.contains(&blob))
    }

    fn tell(&self, event: bundling::Event) {
        // A writer that has stopped gives its reason when it is joined.
        let _ = self.events.as_ref().map(|events| events.send(event));
    }
}

/// One pass over a plan's needs.
struct Run {
    upstream: Arc<Upstream>,
    options: Arc<Options>,
    destination: Destination,
    images_at_once: tokio::sync::Semaphore,
    lock: Mutex<Lock>,
    packs: Mutex<BTreeMap<String, GitPack>>,
}

/// What a run got.
pub struct Gathered {
    pub lock: Lock,
    packs: BTreeMap<String, GitPack>,
    pub failures: Vec<Failure>,
    /// The warnings and doubts that came up while fetching.
    pub warnings: Vec<Problem>,
}

/// Runs one task for each item, on all cores, and gives their results in order.
async fn each<I, T, F>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> F) -> Vec<T>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let done = join_all(items.into_iter().map(|item| tokio::spawn(work(item)))).await;
    done.into_iter()
        .map(|task| task.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic())))
        .collect()
}
