//! Moving a registry's tags back to images that it already holds.

use futures_util::future::try_join_all;

use super::Publisher;
use crate::{
    base::{Error, Result},
    oci::{Repositories, Repository, TagChange},
};

impl Publisher {
    /// Fails unless the registry has all of the repositories' content, and takes writes where a tag must move.
    pub async fn check_retag(&self, repositories: &Repositories) -> Result<()> {
        let check = async |name: &str, repository: &Repository| {
            let gaps = self.gaps(name, repository).await?;
            if !gaps.is_empty() {
                return Err(Error::failed(format!(
                    "{} no longer has all of that release",
                    gaps.remote.name()
                ))
                .hint("`stowage mirror --lock` with that night's lock sends it again"));
            }
            if !self.tag_changes(name, repository).await?.is_empty() {
                gaps.remote.cancel(gaps.remote.check_writable().await?).await;
            }
            Ok(())
        };
        try_join_all(repositories.iter().map(|(name, repository)| check(name, repository))).await.map(drop)
    }

    pub async fn retag(&self, repositories: &Repositories) -> Result<Vec<TagChange>> {
        let retag = async |name: &str, repository: &Repository| {
            let (remote, changes) = (self.remote(name)?, self.tag_changes(name, repository).await?);
            for change in &changes {
                let manifest = remote.manifest(&change.to.to_string()).await?;
                remote
                    .put_manifest(&change.tag, &repository.manifests[&change.to].media_type, manifest)
                    .await?;
            }
            Ok::<_, Error>(changes)
        };
        Ok(try_join_all(repositories.iter().map(|(name, repository)| retag(name, repository)))
            .await?
            .concat())
    }
}
