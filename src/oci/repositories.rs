//! Releases as a registry shows them: repositories, tags and referrers.

use std::collections::{BTreeMap, BTreeSet};

use super::pins::{Endorsements, ManifestPin, Manifests};
use crate::base::{Blob, Digest, Problem};

/// By name at the target.
pub(crate) type Repositories = BTreeMap<String, Repository>;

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
    /// A tag that is set already stays.
    pub fn add(&mut self, manifests: &Manifests, top: Digest, tag: Option<&str>) {
        self.tops.insert(top);
        self.manifests.extend(manifests.under([top]).into_iter().map(|(digest, pin)| (digest, pin.clone())));
        if let Some(tag) = tag {
            self.tags.entry(tag.to_owned()).or_insert(top);
        }
    }

    pub fn attach(&mut self, manifests: &Manifests, endorsements: &Endorsements) {
        for attachment in &endorsements.attachments {
            self.add(manifests, attachment.digest, attachment.tag.as_deref());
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

#[derive(Clone, Debug, serde::Serialize)]
pub struct TagChange {
    pub repository: String,
    pub tag: String,
    pub from: Option<Digest>,
    pub to: Digest,
}

/// The tags that mean something else in `new`.
pub(crate) fn tag_moves(old: &Repositories, new: &Repositories) -> Vec<TagChange> {
    let tags = new.iter().flat_map(|(name, repository)| repository.tags.iter().map(move |tag| (name, tag)));
    tags.filter_map(|(name, (tag, to))| {
        let from = old.get(name)?.tags.get(tag).filter(|from| *from != to)?;
        Some(TagChange { repository: name.clone(), tag: tag.clone(), from: Some(*from), to: *to })
    })
    .collect()
}

/// An error for each target repository that two different sources would share. Each pair is (target, source).
pub(crate) fn check_names(names: impl IntoIterator<Item = (String, String)>) -> Vec<Problem> {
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
