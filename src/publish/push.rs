//! Pushing whole repositories: survey, check the rights, send, and only then move the tags.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::{join_all, try_join, try_join_all};

use super::{Gaps, Named, Origin, Publisher, fill::Refusals};
use crate::{
    base::{Blob, Class, Error, Result},
    oci::{Repositories, Repository, TagChange},
};

#[derive(Default)]
pub(crate) struct Pushed {
    /// The blobs that no repository at the target had.
    pub new_blobs: BTreeSet<Blob>,
    pub new_manifests: usize,
    /// In a dry run, the tags that would be set.
    pub named: Named,
}

/// One repository that can be written to, and what it lacks.
struct Survey {
    name: String,
    repository: Repository,
    gaps: Gaps,
    tags: Vec<TagChange>,
}

/// `prepare` is told which blobs will be read, before they are. With no `prepare` it is a dry run.
pub(crate) async fn push(
    publisher: &Publisher,
    repositories: Repositories,
    keep_going: bool,
    prepare: Option<impl AsyncFnMut(&BTreeSet<Blob>) -> Result<Arc<dyn Origin>>>,
) -> Result<Pushed> {
    let pushed = survey_and_send(publisher, repositories, keep_going, prepare).await;
    publisher.opened.cancel_all().await;
    pushed
}

async fn survey_and_send(
    publisher: &Publisher,
    repositories: Repositories,
    keep_going: bool,
    prepare: Option<impl AsyncFnMut(&BTreeSet<Blob>) -> Result<Arc<dyn Origin>>>,
) -> Result<Pushed> {
    let (mut pushed, mut surveys) = (Pushed::default(), Vec::new());
    let outcomes =
        join_all(repositories.iter().map(|(name, repository)| survey(publisher, name, repository))).await;
    for ((name, repository), outcome) in repositories.into_iter().zip(outcomes) {
        match outcome {
            Ok((gaps, tags)) => surveys.push(Survey { name, repository, gaps, tags }),
            Err(error) => pushed.named.refused.push((publisher.address.name(&name), cannot_write(error))),
        }
    }
    if !pushed.named.refused.is_empty() && !keep_going {
        return Ok(pushed);
    }
    for survey in &surveys {
        pushed.new_blobs.extend(publisher.unheld(&survey.gaps.blobs));
        pushed.new_manifests += survey.gaps.manifests.len();
    }
    let Some(mut prepare) = prepare else {
        pushed.named.tags = surveys.into_iter().flat_map(|survey| survey.tags).collect();
        return Ok(pushed);
    };

    let origin = prepare(&pushed.new_blobs).await?;
    let all_refusals =
        try_join_all(surveys.iter().map(|survey| publisher.fill(&survey.gaps, &origin))).await?;
    for (survey, mut refusals) in surveys.iter_mut().zip(all_refusals) {
        if let Some(again) = publisher.doubted(&survey.gaps, &refusals, &*origin).await?
            && let Ok(origin) = prepare(&again.blobs.iter().copied().collect()).await
        {
            pushed.new_blobs.extend(&again.blobs);
            refusals = publisher.fill(&again, &origin).await?;
        }
        pushed.new_blobs.retain(|blob| !refusals.contains_key(&blob.digest));
        pushed.new_manifests -=
            survey.gaps.manifests.iter().filter(|(blob, ..)| refusals.contains_key(&blob.digest)).count();
        pushed.named.refused.extend(survey.leave_out(&refusals));
    }
    if !pushed.named.refused.is_empty() && !keep_going {
        return Ok(pushed);
    }

    let (repositories, tags): (Repositories, _) =
        surveys.into_iter().map(|survey| ((survey.name, survey.repository), survey.tags)).unzip();
    let named = publisher.set_names(&repositories, Some(tags), &*origin, keep_going).await;
    pushed.named.tags = named.tags;
    pushed.named.refused.extend(named.refused);
    Ok(pushed)
}

async fn survey(
    publisher: &Publisher,
    name: &str,
    repository: &Repository,
) -> Result<(Gaps, Vec<TagChange>)> {
    let (gaps, tags) =
        try_join(publisher.gaps(name, repository), publisher.tag_changes(name, repository)).await?;
    if !gaps.is_empty() || !tags.is_empty() {
        publisher.opened.check_writable(&gaps.remote).await?;
    }
    Ok((gaps, tags))
}

impl Survey {
    /// Keeps names from what did not arrive whole. Gives each image or attachment that is lost so, with the cause.
    fn leave_out(&mut self, refusals: &Refusals) -> Vec<(String, Error)> {
        let (repository, mut lost) = (&mut self.repository, Refusals::new());
        // Children come first. A manifest that was there already can still lack a blob.
        for (digest, pin) in &repository.manifests {
            let own = pin.blobs.iter().map(|blob| &blob.digest).chain([digest]);
            let cause = own
                .filter_map(|part| refusals.get(part))
                .chain(pin.manifests.iter().filter_map(|child| lost.get(child)))
                .next();
            if let Some(cause) = cause.cloned() {
                lost.insert(*digest, cause);
            }
        }
        let mut named = Vec::new();
        for (top, cause) in lost.iter().filter(|(digest, _)| repository.tops.contains(digest)) {
            let tag = repository.tags.iter().find(|(_, digest)| *digest == top).map(|(tag, _)| tag);
            let reference = tag.map_or_else(|| format!("@{top}"), |tag| format!(":{tag}"));
            let is_attached = tag.is_some_and(|tag| tag.starts_with("sha256-"))
                || repository.referrers.values().any(|referrers| referrers.contains(top));
            let cause = match cause.clone() {
                cause if is_attached => {
                    cause.hint("it is attached to an image; --no-attachments sends images alone")
                }
                cause => cause,
            };
            named.push((format!("{}{reference}", self.gaps.remote.name()), cause));
        }
        self.tags.retain(|change| !lost.contains_key(&change.to));
        for referrers in repository.referrers.values_mut() {
            referrers.retain(|digest| !lost.contains_key(digest));
        }
        named
    }
}

pub(crate) fn cannot_write(error: Error) -> Error {
    match error.class {
        Class::Denied | Class::Missing => error.hint(
            "create the project or repository (`push --list-repositories` names them all), or log in as someone who may push to it",
        ),
        _ => error,
    }
}
