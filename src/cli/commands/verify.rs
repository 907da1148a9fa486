//! `stowage verify`.

use std::path::PathBuf;

use crate::{
    artifact::Problem,
    bundle::{Bundle, Encoding, check_release},
    catalog::{Catalog, Release},
    cli::{
        console::Status,
        flags::{Addresses, Holder},
        holding::{Holding, supply},
        session::Session,
        stop_after,
        summary::tally,
    },
    error::{Class, Error, Result},
    publish::{Keepers, Publisher, missing_live},
    registry::Access,
    site::git_support,
};

/// Check every byte, and that every pinned reference resolves from the bundle or site alone
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  stowage verify site.tar.zst --trust allowed_signers\n  stowage verify /srv/site --live --registry registry.site.example --web https://files.site.example"
)]
pub struct Verify {
    #[command(flatten)]
    holder: Holder,
    /// Check that the registry and the web server hold everything, instead of reading the bytes here
    #[arg(long)]
    live: bool,
    /// For a delta: its base's bundles, or a site that holds it
    #[arg(long, value_name = "BUNDLE|SITE")]
    base: Vec<PathBuf>,
    #[command(flatten)]
    addresses: Addresses,
}

impl Verify {
    pub async fn run(&self, session: &Session) -> Result<Status> {
        let Addresses { registry, web, target } = &self.addresses;
        if !self.live && (!registry.is_empty() || web.is_some() || !target.is_empty()) {
            return Err(Error::input("--registry, --web and --target go with --live"));
        }
        let (holding, _) = session.open(&self.holder)?;
        let catalog = holding.catalog()?;
        let verdict = if self.live {
            self.check_live(session, &catalog).await?
        } else {
            holding.verify(session, &catalog)?;
            match &holding {
                Holding::Bundle(bundle) => self.check_absent(session, &holding, bundle, catalog.active())?,
                Holding::Site(_) => "intact and complete".to_owned(),
            }
        };
        let release = catalog.active();
        let contents = tally(release.artifacts().iter().map(|artifact| artifact.kind));
        session.console.record("release", release.contents.id());
        session.console.record("left_out", &release.lock.left_out);
        if session.warn_if_incomplete(release) {
            session
                .console
                .print(format!("release {}: {contents}: intact, but incomplete", release.contents.id()));
            return Ok(Status::Incomplete);
        }
        session.console.print(format!("release {}: {contents}: {verdict}", release.contents.id()));
        session.tell_left_out(&release.lock);
        Ok(Status::Done)
    }

    /// Checks what the bundle does not hold as it is: it rebuilds compacted blobs, and reads those of a base.
    fn check_absent(
        &self,
        session: &Session,
        holding: &Holding,
        bundle: &Bundle,
        release: &Release,
    ) -> Result<String> {
        let root = &bundle.root;
        let unchecked = root.base.as_ref().filter(|_| self.base.is_empty());
        let mut wanted = root.blobs_in(&Encoding::Rebuilt);
        match unchecked {
            Some(_) if root.compact.as_ref().is_some_and(|recipe| !recipe.needs.is_empty()) => wanted.clear(),
            Some(_) => {}
            None => wanted.extend(root.blobs_in(&Encoding::Base)),
        }
        if !wanted.is_empty() || !self.base.is_empty() {
            let bases = self
                .base
                .iter()
                .map(|path| Holding::open(path, &self.holder.volumes))
                .collect::<Result<Vec<_>>>()?;
            let (cache, progress) = (session.cache()?, &session.console.progress);
            let supply = supply(&std::iter::once(holding).chain(&bases).collect::<Vec<_>>(), None, &cache);
            let (mut earlier, mut deltas, mut release) = (Vec::new(), Vec::new(), release.clone());
            for base in &bases {
                match base {
                    Holding::Site(site) => earlier.extend(site.catalog()?.releases),
                    Holding::Bundle(bundle) => deltas.push(bundle.release()?),
                }
            }
            // A base's history counts only once its own base has been found.
            while let Some(at) = deltas.iter_mut().position(|delta| git_support(delta, &earlier) == 0) {
                earlier.push(deltas.swap_remove(at).into());
            }
            let commits = if unchecked.is_none() { git_support(&mut release, &earlier) } else { 0 };
            let absent = commits + supply.prepare(&wanted, progress)?.len();
            if absent > 0 {
                return Err(bundle.base_missing(absent));
            }
            supply.check(&wanted)?;
            check_release(&release, &supply, false)?;
        }
        Ok(match unchecked {
            Some(base) => {
                format!("intact; it is a delta on {}, which --base would check it against", base.name())
            }
            None => "intact and complete".to_owned(),
        })
    }

    async fn check_live(&self, session: &Session, catalog: &Catalog) -> Result<String> {
        let destination = session.destination(&self.addresses)?;
        let target =
            session.target(destination.as_ref(), &self.addresses, catalog.active().contents.naming, false)?;
        let publisher =
            Publisher::new(&session.target_net(), target.registry.clone(), Access::Pull, Keepers::None);
        let gone = missing_live(catalog, &publisher, &target).await?;
        session.console.record("gone", &gone);
        match session.console.problems(gone.into_iter().map(Problem::error)) {
            0 => Ok("all there".to_owned()),
            errors => Err(stop_after(errors, Class::Failed, "the site is not whole").hint(
                if catalog.active().contents.images_elsewhere {
                    "run `stowage mirror` again"
                } else {
                    "`stowage push` repairs the registry, and `stowage load` a site folder"
                },
            )),
        }
    }
}
