//! Finding signatures, attestations and SBOMs, both as referrers and under cosign's tags.
//!
//! One list of a repository's tags says which of those tags exist. Only where the list cannot be had, or cannot be
//! believed, is each tag asked for.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::{try_join, try_join_all};

use super::repository::{Expect, Graph, Repository};
use crate::{
    base::{Class, Digest, Error, Problem, Result},
    oci::{Attachment, Manifest, Referrers, referrers_tag},
};

/// Finds what is attached to the graph's manifests, and to those attachments in turn, and adds it all.
/// `made_here` is a manifest that upstream has never seen.
pub(crate) async fn find_attachments(
    source: &Repository,
    graph: &mut Graph,
    made_here: Option<Digest>,
) -> Result<(BTreeSet<Attachment>, Vec<Problem>)> {
    search_graph(source, graph, made_here).await.map_err(|error| Error {
        hint: error
            .hint
            .clone()
            .filter(|_| error.class != Class::Denied)
            .or_else(|| Some("check the login; --no-attachments takes images without them".to_owned())),
        ..error.about("cannot look for its signatures")
    })
}

async fn search_graph(
    source: &Repository,
    graph: &mut Graph,
    made_here: Option<Digest>,
) -> Result<(BTreeSet<Attachment>, Vec<Problem>)> {
    let children: BTreeSet<_> = graph.0.values().flat_map(|manifest| &manifest.pin.manifests).collect();
    let upstream = || graph.0.keys().copied().filter(|digest| Some(*digest) != made_here);
    let Some(top) = upstream().find(|digest| !children.contains(digest)).or(upstream().next()) else {
        return Ok(Default::default());
    };
    let search = Search::new(source, top).await?;
    let built: BTreeSet<_> = graph.0.values().flat_map(Manifest::build_attestations).collect();
    let (mut asked, mut all) = (BTreeSet::from_iter(made_here), BTreeSet::new());
    let mut warnings = Vec::new();
    loop {
        let subjects: Vec<_> = graph.0.keys().copied().filter(|digest| asked.insert(*digest)).collect();
        if subjects.is_empty() {
            return Ok((all, warnings));
        }
        // A signature of the index covers BuildKit's own entries, so they are worth no request.
        let subjects =
            subjects.into_iter().filter(|subject| !built.contains(subject) || search.has_tags_for(*subject));
        let found = try_join_all(subjects.map(|subject| search.attached_to(subject))).await?;
        let (found, noticed): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        warnings.extend(noticed.into_iter().flatten());
        let found: BTreeSet<_> = found.into_iter().flatten().collect();
        source.add_attachments(&found, graph).await?;
        all.extend(found);
    }
}

/// The search in one repository, for one image.
pub(super) struct Search<'a> {
    source: &'a Repository,
    /// The repository's tags, if it gives a list that can be believed.
    tags: Option<&'a HashSet<String>>,
}

impl<'a> Search<'a> {
    /// A caching proxy may list only what has been pulled through it. So a list must have the image's own tag, and
    /// must not lack the signature of `top` if that exists.
    pub(super) async fn new(source: &'a Repository, top: Digest) -> Result<Self> {
        let mut tags = source.listed_tags().await;
        let signature = format!("{}.sig", referrers_tag(top));
        if tags.is_some_and(|tags| !tags.contains(&signature)) && !source.upstream.net.settings().offline {
            match source.find(&signature, Expect::Absent).await {
                Ok(Some(bytes)) if Digest::of(&bytes) != top => tags = None,
                Err(error) if error.class != Class::Denied => return Err(error),
                _ => {}
            }
        }
        Ok(Self { source, tags })
    }

    fn has_tags_for(&self, subject: Digest) -> bool {
        if self.source.upstream.net.settings().offline {
            return self.noted(subject).is_some();
        }
        let tag = |suffix| format!("{}{suffix}", referrers_tag(subject));
        self.tags.is_some_and(|tags| {
            ["", ".sig", ".att", ".sbom"].iter().any(|suffix| tags.contains(&tag(suffix)))
        })
    }

    fn note_key(&self, subject: Digest) -> String {
        format!("attached {} {subject}", self.source.remote.name())
    }

    fn noted(&self, subject: Digest) -> Option<Vec<Attachment>> {
        self.source.upstream.cache.note(&self.note_key(subject))
    }

    /// It also warns of what may be missing.
    pub(super) async fn attached_to(&self, subject: Digest) -> Result<(Vec<Attachment>, Vec<Problem>)> {
        let (upstream, noted) = (&self.source.upstream, self.noted(subject));
        if let (true, Some(noted)) = (upstream.net.settings().offline, &noted) {
            return Ok((noted.clone(), Vec::new()));
        }
        let tagged = try_join_all(["sig", "att", "sbom"].map(|suffix| async move {
            let tag = format!("{}.{suffix}", referrers_tag(subject));
            let found = self.under_tag(&tag, subject).await?;
            Ok(found.map(|manifest| Attachment { subject, digest: manifest.blob.digest, tag: Some(tag) }))
        }));
        let (tagged, (referrers, warnings)) = try_join(tagged, self.referrers(subject)).await?;
        let referrers = referrers.into_iter().map(|digest| Attachment { subject, digest, tag: None });
        let found: Vec<_> = tagged.into_iter().flatten().chain(referrers).collect();
        if noted.as_ref() != Some(&found) {
            upstream.cache.set_note(&self.note_key(subject), &found)?;
        }
        Ok((found, warnings))
    }

    async fn under_tag(&self, tag: &str, subject: Digest) -> Result<Option<Manifest>> {
        if self.tags.is_some_and(|tags| !tags.contains(tag)) {
            return Ok(None);
        }
        match self.source.find(tag, Expect::Present).await {
            // Some registries answer 403 for a tag that they lack.
            Err(error) if error.class == Class::Denied && self.source.lacks_tag(tag).await => Ok(None),
            // GitLab reads such a tag as a digest, and gives the subject itself.
            found => found?.filter(|bytes| Digest::of(bytes) != subject).map(Manifest::parse).transpose(),
        }
    }

    async fn referrers(&self, subject: Digest) -> Result<(Vec<Digest>, Vec<Problem>)> {
        let (name, mut warnings) = (self.source.remote.name(), Vec::new());
        let mut listed = match self.source.remote.referrers(subject).await? {
            Referrers::Listed(listed) => listed,
            Referrers::Unsupported => Vec::new(),
            Referrers::Refused => {
                let message =
                    format!("{name} refuses to list referrers, so only signatures under tags travel");
                warnings.push(Problem::warning(message).hint("if it has others, check the login's rights"));
                Vec::new()
            }
        };
        // A registry may have gained the API after clients had begun to keep this index.
        if (listed.is_empty() || self.tags.is_some())
            && let Some(index) = self.under_tag(&referrers_tag(subject), subject).await?
        {
            listed.extend(index.pin.manifests);
        }
        let mut present = Vec::new();
        for digest in BTreeSet::from_iter(listed) {
            match self
                .source
                .find(&digest.to_string(), Expect::Present)
                .await?
                .map(Manifest::parse)
                .transpose()?
            {
                Some(manifest) if manifest.subject == Some(subject) => present.push(digest),
                Some(_) => tracing::debug!("{name} lists {digest} for {subject}, which is not its subject"),
                // Deleting a referrer does not take it off the clients' index.
                None => {
                    warnings.push(Problem::warning(format!("{name} lists referrer {digest}, which is gone")))
                }
            }
        }
        Ok((present, warnings))
    }
}
