//! Pushing whole repositories: survey, check the rights, send, and only then move the tags.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures_util::future::{join_all, try_join};

use super::{Origin, Publisher};
use crate::{
    base::{Blob, Error, Problem, Result},
    oci::{Repository, TagChange},
};

#[derive(Default)]
pub(crate) struct Pushed {
    /// The blobs that no repository at the target had.
    pub new_blobs: BTreeSet<Blob>,
    pub new_manifests: usize,
    pub tags: Vec<TagChange>,
    /// One for each repository that failed. If there is any, it came before the tags were touched or while they were.
    pub problems: Vec<Problem>,
}

impl Pushed {
    /// Runs one step for all repositories at once. `None` if any failed.
    async fn step<'a, T>(
        &mut self,
        steps: impl Iterator<Item = (&'a str, impl Future<Output = Result<T>>)>,
    ) -> Option<Vec<T>> {
        let named = steps.map(|(name, step)| async move { step.await.map_err(|error| error.about(name)) });
        let mut done = Vec::new();
        for outcome in join_all(named).await {
            match outcome {
                Ok(value) => done.push(value),
                Err(error) => self.problems.push(error.into()),
            }
        }
        self.problems.is_empty().then_some(done)
    }
}

/// `prepare` is told which blobs will be read, before anything is written. With no `prepare` it is a dry run.
pub(crate) async fn push(
    publisher: &Publisher,
    repositories: &BTreeMap<String, Repository>,
    prepare: Option<impl AsyncFnOnce(&BTreeSet<Blob>) -> Result<Arc<dyn Origin>>>,
) -> Result<Pushed> {
    let mut pushed = Pushed::default();
    let names = || repositories.keys().map(String::as_str);
    let survey = repositories.iter().map(|(name, repository)| async move {
        let (gaps, tags) =
            try_join(publisher.gaps(name, repository), publisher.tag_changes(name, repository)).await?;
        if !gaps.is_empty() || !tags.is_empty() {
            gaps.remote.check_writable().await?;
        }
        Ok((gaps, tags))
    });
    let survey = survey.map(|step| async { step.await.map_err(cannot_write) });
    let Some(surveys) = pushed.step(names().zip(survey)).await else { return Ok(pushed) };
    for (gaps, tags) in &surveys {
        pushed.new_blobs.extend(publisher.unheld(&gaps.blobs));
        pushed.new_manifests += gaps.manifests.len();
        pushed.tags.extend(tags.iter().cloned());
    }
    let Some(prepare) = prepare else { return Ok(pushed) };
    let origin = &prepare(&pushed.new_blobs).await?;
    if pushed.step(names().zip(surveys.iter().map(|(gaps, _)| publisher.fill(gaps, origin)))).await.is_some()
    {
        let naming = repositories.iter().zip(&surveys);
        let naming =
            naming.map(|((name, repository), (_, tags))| publisher.name(name, repository, tags, &**origin));
        pushed.step(names().zip(naming)).await;
    }
    Ok(pushed)
}

fn cannot_write(error: Error) -> Error {
    use crate::base::Class::{Denied, Missing};
    match error.class {
        Denied | Missing => {
            error.hint("create the project or repository, or log in as someone who may push to it")
        }
        _ => error,
    }
}
