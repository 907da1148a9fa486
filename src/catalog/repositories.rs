//! Releases as a registry shows them: repositories, tags and referrers.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    artifact::{Blob, Digest, Problem},
    layout::{Naming, chart_tag},
    lock::{Endorsements, Lock, ManifestPin},
};

#[derive(Clone, Debug, Default)]
pub struct Repository {
    pub tags: BTreeMap<String, Digest>,
    /// Children before their index.
    pub manifests: indexmap::IndexMap<Digest, ManifestPin>,
    /// The manifests that were asked for, as opposed to their children.
    pub tops: BTreeSet<Digest>,
    /// By subject.
    pub referrers: BTreeMap<Digest, BTreeSet<Digest>>,
}

impl Repository {
    pub fn add(&mut self, lock: &Lock, top: Digest, tag: Option<&str>) {
        self.tops.insert(top);
        self.manifests
            .extend(lock.manifests_under([top]).into_iter().map(|(digest, pin)| (digest, pin.clone())));
        if let Some(tag) = tag {
            self.tags.entry(tag.to_owned()).or_insert(top);
        }
    }

    fn attach(&mut self, lock: &Lock, endorsements: &Endorsements) {
        for attachment in &endorsements.attachments {
            self.add(lock, attachment.digest, attachment.tag.as_deref());
            if attachment.tag.is_none() {
                self.referrers.entry(attachment.subject).or_default().insert(attachment.digest);
            }
        }
    }

    /// Configs and layers.
    pub fn blobs(&self) -> BTreeSet<Blob> {
        self.manifests.values().flat_map(|manifest| manifest.blobs.iter().copied()).collect()
    }
}

/// By name at the target. Where two locks give one tag, the earlier wins; within a lock, a plain tag wins over
/// one that stands beside a digest, since only the plain one is pulled by its tag.
pub fn repositories<'a>(locks: impl IntoIterator<Item = (&'a Lock, Naming)>) -> BTreeMap<String, Repository> {
    let mut all = BTreeMap::<_, Repository>::new();
    for (lock, naming) in locks {
        // References sort with the plain tag first.
        for (image, pin) in &lock.images {
            let repository = all.entry(naming.repository(image)).or_default();
            repository.add(lock, pin.digest, image.tag.as_deref());
            repository.attach(lock, &pin.endorsements);
        }
        for chart in lock.charts.values() {
            let repository = all.entry(naming.chart_repository(chart)).or_default();
            repository.add(lock, chart.manifest, Some(&chart_tag(chart.listed_version())));
            repository.attach(lock, &chart.endorsements);
        }
    }
    all
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct TagChange {
    pub repository: String,
    pub tag: String,
    pub from: Option<Digest>,
    pub to: Digest,
}

/// The tags that mean something else in `new`.
pub fn tag_moves(old: &BTreeMap<String, Repository>, new: &BTreeMap<String, Repository>) -> Vec<TagChange> {
    let tags = new.iter().flat_map(|(name, repository)| repository.tags.iter().map(move |tag| (name, tag)));
    tags.filter_map(|(name, (tag, to))| {
        let from = old.get(name)?.tags.get(tag).filter(|from| *from != to)?;
        Some(TagChange { repository: name.clone(), tag: tag.clone(), from: Some(*from), to: *to })
    })
    .collect()
}

/// An error for each target repository that two different sources would share. Each pair is (target, source).
pub fn check_names(names: impl IntoIterator<Item = (String, String)>) -> Vec<Problem> {
    let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
    for (target, source) in names {
        sources.entry(target).or_default().insert(source);
    }
    let clash = |(target, sources): (String, BTreeSet<String>)| {
        Problem::error(format!(
            "{} would share the repository {target}",
            Vec::from_iter(sources).join(" and ")
        ))
        .hint("--naming full keeps names apart; or leave one out with --skip")
    };
    sources.into_iter().filter(|(_, sources)| sources.len() > 1).map(clash).collect()
}
