//! The kinds that are plain downloads, and the one way in which they are fetched. Images, git and Helm have hooks
//! of their own in `fetch` instead.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{
    hosts::HostSettings,
    kind::Kind,
    label::Label,
    need::{Failure, Need, Outcome},
    presence::{Found, FoundRepository, Inquiry},
    update::Update,
    upstream::{Probe, Upstream},
};
use crate::{
    base::{Blob, Error, Phase, Problem, Result},
    cache::Cache,
    pgp::SigningKey,
};

/// All that a run asks of one kind.
pub struct Order<'a, K: Downloaded> {
    pub upstream: &'a Upstream,
    pub options: &'a <K::Settings as KindSettings>::Options,
    pub hosts: &'a HostSettings,
    pub declared: &'a K::Declared,
    /// Those that the selection takes.
    pub needs: Vec<Need<K::Want>>,
    /// From `--lock`.
    pub pinned: Option<&'a K::Pins>,
    /// From `--lock --update`, for a kind that pins a set and must resolve it again.
    pub earlier: Option<Earlier<'a, K::Pins>>,
}

/// Pins to stay with, but for those that `update` refreshes.
pub struct Earlier<'a, P> {
    pub pins: &'a P,
    pub update: &'a Update,
}

pub struct Download {
    /// For messages.
    pub name: String,
    /// What `--update` knows it by. A version follows an `=` or an `@`.
    pub pin: String,
    pub blob: Blob,
    pub url: Result<String>,
}

/// A kind's flags, and its keys in `stowage.toml`.
pub trait KindSettings: crate::setting::Settings {
    /// The settings once they are checked, and their files read.
    type Options;

    /// The files that they name, which no output may replace.
    fn inputs(&self) -> Vec<&std::path::PathBuf>;

    fn options(&self) -> Result<Self::Options>;
}

pub trait Downloaded: Kind {
    /// Whether pinning takes the content itself. Then nothing is left to download afterwards.
    const PINS_BY_DOWNLOADING: bool;
    /// Whether `seal` needs the mirror's key.
    const SIGNS: bool;

    type Settings: KindSettings;
    /// What documents say besides their wants, such as the repositories to take them from.
    type Declared: Default;

    /// What is wrong with the order, before anything is fetched. `any_named` is whether the documents name any
    /// want of this kind, selected or not.
    fn review(order: &Order<Self>, any_named: bool) -> Vec<Problem>;

    /// For `doctor`: asks each of the order's hosts a small question, in the way that `resolve` would reach it.
    fn probe(order: &Order<Self>) -> impl Future<Output = Vec<Probe>> + Send;

    fn resolve(order: &Order<Self>) -> impl Future<Output = Outcome<Self::Pins>> + Send;

    fn downloads(pins: &Self::Pins) -> Vec<Download>;

    /// Brings one of `downloads` into the cache. A kind has its own if it has mirrors to try, or if the content
    /// carries a signature.
    fn download(
        order: &Order<Self>,
        _pins: &Self::Pins,
        download: &Download,
    ) -> impl Future<Output = Result<()>> + Send {
        let upstream = order.upstream;
        async move { upstream.download(&download.url.clone()?, download.blob).await }
    }

    /// For `check`: what clients meet when they ask for each of the needs. Hosts may differ, so there can be several
    /// answers for one.
    fn find(inquiry: &Inquiry<Self::Pins, Self::Declared>, needs: &[Need<Self::Want>]) -> Vec<Vec<Found>>;

    /// The same for each repository that the documents declare.
    fn find_repositories(inquiry: &Inquiry<Self::Pins, Self::Declared>) -> Vec<FoundRepository>;

    /// Makes and signs its indexes, and puts them into the cache. It blocks.
    fn seal(pins: &Self::Pins, key: Option<&SigningKey>, cache: &Cache) -> Result<Self::Sealed>;

    /// The fingerprint of the key that sealed it.
    fn signer(sealed: &Self::Sealed) -> Option<&str>;
}

/// Where downloads go once they are in the cache.
pub(crate) trait Sink: Sync {
    /// Whether the blob is needed at all.
    fn wants(&self, blob: Blob) -> bool;
    /// All of a kind's blobs are known, so room can be set aside for them.
    fn expect(&self, kind: Label, blobs: BTreeSet<Blob>);
    fn arrived(&self, blob: Blob);
}

pub(crate) async fn probe<K: Downloaded>(order: Order<'_, K>) -> Vec<Probe> {
    if order.needs.is_empty() { Vec::new() } else { K::probe(&order).await }
}

/// Does the order under `--update`. A kind with a pin for each name is given the lock without those to refresh. One
/// that pins a set is given the lock if that will do, and otherwise resolves again.
pub(crate) async fn fetch_updating<K: Downloaded>(
    order: Order<'_, K>,
    update: Option<&Update>,
    sink: &dyn Sink,
) -> Outcome<K::Pins> {
    let (Some(update), Some(pins)) = (update, order.pinned) else { return fetch(order, sink).await };
    let held = K::held(pins);
    if let Some(kept) = update.without_refreshed(pins, &held) {
        return fetch(Order { pinned: Some(&kept), ..order }, sink).await;
    }
    let parts = |pins: &K::Pins| BTreeSet::from_iter(K::downloads(pins).into_iter().map(|part| part.pin));
    let before = parts(pins);
    let will_do =
        held.len() == order.needs.len() && order.needs.iter().all(|need| K::holds(pins, &need.want));
    if will_do && !held.iter().chain(&before).any(|name| update.refreshes(name)) {
        return fetch(order, sink).await;
    }
    let mut outcome =
        fetch(Order { pinned: None, earlier: Some(Earlier { pins, update }), ..order }, sink).await;
    let after = parts(&outcome.pins);
    let dropped: Vec<_> = before.difference(&after).filter(|name| !update.refreshes(name)).cloned().collect();
    if !after.is_empty() && !dropped.is_empty() {
        let message = format!("the new set of {} no longer has {}", K::LABEL.share(), dropped.join(", "));
        outcome.trouble.warnings.push(Problem::warning(message));
    }
    outcome
}

/// Pins the order and brings its blobs into the cache. A set that lacks one dependency installs nothing reliably,
/// so one failed download fails every need.
async fn fetch<K: Downloaded>(order: Order<'_, K>, sink: &dyn Sink) -> Outcome<K::Pins> {
    if K::PINS_BY_DOWNLOADING || order.needs.is_empty() {
        sink.expect(K::LABEL, BTreeSet::new());
        return if order.needs.is_empty() { Outcome::default() } else { K::resolve(&order).await };
    }
    let mut outcome =
        order.upstream.tasks().run(Phase::Resolving, K::LABEL.share(), K::resolve(&order)).await;
    let mut downloads = K::downloads(&outcome.pins);
    sink.expect(K::LABEL, downloads.iter().map(|download| download.blob).collect());

    downloads.retain(|download| sink.wants(download.blob));
    downloads.sort_by_key(|download| std::cmp::Reverse(download.blob.size));
    let results =
        join_all(downloads.iter().map(|download| download_one(&order, &outcome.pins, download, sink))).await;
    let mut failures = Vec::new();
    for (download, result) in downloads.into_iter().zip(results) {
        if let Err(error) = result {
            failures.push(Failure { kind: K::LABEL.as_str(), name: download.name, place: None, error });
        }
    }
    if !failures.is_empty() {
        let pins = std::mem::take(&mut outcome.pins);
        let error = Error::failed(format!("the set of {} that it belongs to is not whole", K::LABEL.share()));
        let held = order.needs.iter().filter(|need| K::holds(&pins, &need.want));
        failures.extend(held.map(|need| Failure::of(K::LABEL, need, error.clone())));
        outcome.trouble.failures.extend(failures);
    }
    outcome
}

async fn download_one<K: Downloaded>(
    order: &Order<'_, K>,
    pins: &K::Pins,
    download: &Download,
    sink: &dyn Sink,
) -> Result<()> {
    let _task = order.upstream.tasks().start(Phase::Downloading, &download.name);
    K::download(order, pins, download).await?;
    sink.arrived(download.blob);
    Ok(())
}
