//! Setting tags, once their content has arrived.
//!
//! A registry cannot set several tags at once, and many cannot remove one. So the steps that are likeliest to be
//! refused come first, a refusal stops those after it, and the result says exactly what was set.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use oci_client::manifest::OCI_IMAGE_INDEX_MEDIA_TYPE;

use super::{Origin, Publisher};
use crate::{
    base::{Blob, Digest, Error, Phase, Result},
    oci::{Manifest, Repositories, Repository, TagChange, index_of, referrers_tag},
};

const LONGEST_WAIT_FOR_OTHERS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Named {
    /// The tags that were set.
    pub tags: Vec<TagChange>,
    /// Each name that could not be set, with the cause.
    pub refused: Vec<(String, Error)>,
}

impl Named {
    /// What a run that stops here has done to the names.
    pub(crate) fn consequence(&self) -> String {
        if self.tags.is_empty() {
            return "no tag was moved".to_owned();
        }
        let lines =
            self.tags.iter().map(|change| format!("\n  {}:{} {}", change.repository, change.tag, change.to));
        format!("these tags were set, and no others:{}", lines.collect::<String>())
    }
}

impl Publisher {
    /// `surveyed` is the changes for each repository in turn, if they are known already.
    pub(crate) async fn set_names(
        &self,
        repositories: &Repositories,
        surveyed: Option<Vec<Vec<TagChange>>>,
        origin: &dyn Origin,
        keep_going: bool,
    ) -> Named {
        let mut named = Named::default();
        let surveys = match surveyed {
            Some(surveys) => surveys.into_iter().map(Ok).collect(),
            None => {
                join_all(repositories.iter().map(|(name, repository)| self.tag_changes(name, repository)))
                    .await
            }
        };
        let listed =
            repositories.iter().map(|(name, repository)| self.list_referrers(name, repository, origin));
        let mut changes = Vec::new();
        for (((name, repository), survey), listed) in
            repositories.iter().zip(surveys).zip(join_all(listed).await)
        {
            if let Err(error) = listed {
                named.refused.push((format!("the referrers in {}", self.address.name(name)), error));
            }
            match survey {
                Ok(survey) => changes.extend(survey.into_iter().map(|change| (name, repository, change))),
                Err(error) => named.refused.push((self.address.name(name), error)),
            }
        }

        // A registry with immutable tags refuses a move, and takes a new tag.
        let (moves, new): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|(.., change)| change.from.is_some());
        for step in [moves, new] {
            if !named.refused.is_empty() && !keep_going {
                break;
            }
            let puts =
                step.iter().map(|(name, repository, change)| self.set_tag(name, repository, change, origin));
            let outcomes = join_all(puts).await;
            for ((.., change), outcome) in step.into_iter().zip(outcomes) {
                match outcome {
                    Ok(()) => named.tags.push(change),
                    Err(error) => {
                        named.refused.push((format!("{}:{}", change.repository, change.tag), error))
                    }
                }
            }
        }
        named.tags.sort_by(|a, b| (&a.repository, &a.tag).cmp(&(&b.repository, &b.tag)));
        named
    }

    async fn set_tag(
        &self,
        name: &str,
        repository: &Repository,
        change: &TagChange,
        origin: &dyn Origin,
    ) -> Result<()> {
        let _task = self.net.progress().tasks.start(Phase::Tagging, name);
        let pin = &repository.manifests[&change.to];
        let bytes = origin.manifest(Blob { digest: change.to, size: pin.size })?;
        let remote = self.remote(name)?;
        let mut outcome = remote.put_manifest(&change.tag, &pin.media_type, bytes).await;
        // The registry may have set the tag, and lost only its answer.
        if outcome.is_err()
            && remote.manifest(&change.tag).await.is_ok_and(|now| Digest::of(&now) == change.to)
        {
            outcome = Ok(());
        }
        match outcome {
            Err(error) if change.from.is_some() && error.hint.is_none() => Err(error.hint(
                "if tags are immutable there, remove the old one or name the image by digest; --keep-going sets the rest",
            )),
            outcome => outcome.map(|()| self.written.tags.add(1)),
        }
    }

    /// Lists referrers under their fallback tag, if the registry has no API for them.
    ///
    /// A registry has no lock for a tag, so another run that read the list before this one wrote it drops these entries.
    /// Such a run needs about as long as this one did, so the list is read back after that time.
    async fn list_referrers(&self, name: &str, repository: &Repository, origin: &dyn Origin) -> Result<()> {
        let remote = self.remote(name)?;
        let attempt = || async {
            let began = Instant::now();
            let subjects = self.unlisted_referrers(&remote, repository).await?;
            if subjects.is_empty() {
                return Ok(());
            }
            for (subject, unlisted, mut entries) in subjects {
                for digest in unlisted {
                    let bytes = origin.manifest(Blob { digest, size: repository.manifests[&digest].size })?;
                    entries.push(Manifest::parse(bytes)?.as_referrer());
                }
                remote
                    .put_manifest(
                        &referrers_tag(subject),
                        OCI_IMAGE_INDEX_MEDIA_TYPE,
                        index_of(entries).into(),
                    )
                    .await?;
                self.written.tags.add(1);
            }
            tokio::time::sleep(began.elapsed().min(LONGEST_WAIT_FOR_OTHERS)).await;
            match self.unlisted_referrers(&remote, repository).await?.first() {
                Some((subject, ..)) => Err(Error::transient(format!(
                    "the tag {} loses what is added to it",
                    referrers_tag(*subject)
                ))),
                None => Ok(()),
            }
        };
        self.net.retry(attempt).await
    }
}
