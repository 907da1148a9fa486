//! Filling the site's git server, for `push` and `mirror`.

use std::sync::Arc;

use futures_util::FutureExt;

use super::{
    input::{BundleOrSite, needs_restoring},
    session::Session,
    status::stop_after,
};
use crate::{
    base::{Class, LeftOut, Problem, Result, Store, blocking},
    cache::Cache,
    kinds::{GitServer, Label},
    publish::{GitPublisher, GitPushed, GitSource, Restore},
};

/// What a git server was sent.
pub struct Filled {
    pub server: GitServer,
    pub repositories: Vec<GitPushed>,
}

impl Filled {
    /// What the server does not have as the release does.
    pub fn gaps(&self) -> Vec<LeftOut> {
        let mut gaps = Vec::new();
        let mut add = |name: String, reason: &str| gaps.push(LeftOut::gap(Label::Git.as_str(), name, reason));
        for pushed in &self.repositories {
            for (name, reason) in pushed.left_alone.iter().chain(&pushed.refused) {
                add(format!("{}@{name}", pushed.address), reason);
            }
            if !pushed.errors.is_empty() {
                add(pushed.address.clone(), "the git server did not take it");
            }
        }
        gaps
    }
}

pub(super) struct GitPush<'a> {
    pub session: &'a Session,
    pub server: &'a GitServer,
    pub dry_run: bool,
    pub anonymous: bool,
    pub keep_going: bool,
}

impl GitPush<'_> {
    /// `bases` lend the history and the LFS files that a delta leaves out.
    pub(super) async fn send_content(
        &self,
        mut sources: Vec<GitSource>,
        content: &BundleOrSite,
        bases: &[BundleOrSite],
    ) -> Result<Filled> {
        for base in bases {
            for release in base.catalog()?.all() {
                for source in &mut sources {
                    let chains = source.locations.iter().flat_map(|location| release.git_chain(location));
                    source.repository.add_packs(chains.map(|link| link.pack));
                }
            }
        }
        let cache = self.session.cache()?;
        let supply = Arc::new(content.supply(bases, None, &cache));
        let restore = match content {
            BundleOrSite::Bundle(bundle) if needs_restoring(bundle) => {
                let (bundle, supply, progress) =
                    (bundle.clone(), supply.clone(), self.session.progress.clone());
                Some(Box::new(move |blobs| {
                    let (bundle, supply, progress) = (bundle.clone(), supply.clone(), progress.clone());
                    let work = move || match supply.prepare(&blobs, &progress)?.len() {
                        0 => Ok(()),
                        lacking => Err(bundle.base_missing(lacking)),
                    };
                    blocking(work).boxed()
                }) as Restore)
            }
            _ => None,
        };
        self.send(sources, supply, restore, &cache).await
    }

    pub(super) async fn send(
        &self,
        sources: Vec<GitSource>,
        store: Arc<dyn Store>,
        restore: Option<Restore>,
        cache: &Cache,
    ) -> Result<Filled> {
        let Self { session, dry_run, anonymous, .. } = *self;
        let (net, scratch) = (session.target_net(), cache.scratch());
        let repositories =
            GitPublisher { net, store, restore, scratch, dry_run, anonymous }.push(sources).await;
        let mut problems = Vec::new();
        for GitPushed { address, errors, other_default, .. } in &repositories {
            problems.extend(errors.iter().map(|error| Problem::from(error.clone().about(address))));
            problems.extend(other_default.iter().map(|branch| {
                Problem::warning(format!("the default branch of {address} is not upstream's"))
                    .hint(format!("no push can set it; make it {branch} on the server"))
            }));
        }
        let errors = session.report(problems);
        if errors > 0 && !self.keep_going {
            return Err(stop_after(errors, Class::Failed, "the git server does not have every repository"));
        }
        Ok(Filled { server: self.server.clone(), repositories })
    }
}
