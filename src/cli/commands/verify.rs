//! `stowage verify`.

use std::path::PathBuf;

use crate::{
    artifact::{Cause, Problem},
    bundle::{Bundle, Encoding, check_release},
    catalog::{Catalog, Release, Store, Verdict},
    cli::{
        console::Status,
        flags::{Addresses, Holder},
        holding::{Holding, supply},
        session::Session,
        stop_after,
        summary::tally,
    },
    document::{Carried, Documents},
    error::{Class, Error, Result},
    lock::Doubt,
    publish::{Publisher, missing_live},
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
    /// Count every doubt as a gap
    #[arg(long)]
    strict: bool,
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
        let mut unchecked_base = None;
        if self.live {
            self.check_live(session, &catalog).await?;
        } else {
            holding.verify(session, &catalog)?;
            if let Holding::Bundle(bundle) = &holding {
                self.check_absent(session, &holding, bundle, catalog.active())?;
                unchecked_base = bundle.root.base.as_ref().filter(|_| self.base.is_empty());
            }
        }

        let release = catalog.active();
        let mut verdict = Verdict::of(release, &*catalog.store)?;
        verdict.doubts.extend(unaccounted(release, &*catalog.store)?);
        if self.strict || session.config.strict {
            verdict.gaps.extend(verdict.doubts.drain(..).map(Doubt::into_gap));
        }
        let state = if self.live { "all there" } else { "intact" };
        let result = match unchecked_base {
            _ if !verdict.is_complete() => format!("{state}, but {verdict}"),
            Some(base) => format!(
                "intact; it is a delta on {}, which --base would check it against; with that, {verdict}",
                base.name()
            ),
            None => format!("{state} and {verdict}"),
        };
        let contents = tally(release.artifacts().iter().map(|artifact| artifact.kind));
        session.console.record("release", release.contents.id());
        session.console.record("left_out", &release.lock.left_out);
        let status = session.tell_verdict(verdict);
        session.console.print(format!("release {}: {contents}: {result}", release.contents.id()));
        session.tell_left_out(&release.lock);
        Ok(status)
    }

    /// Checks what the bundle does not hold as it is: it rebuilds compacted blobs, and reads those of a base.
    fn check_absent(
        &self,
        session: &Session,
        holding: &Holding,
        bundle: &Bundle,
        release: &Release,
    ) -> Result<()> {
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
        Ok(())
    }

    async fn check_live(&self, session: &Session, catalog: &Catalog) -> Result<()> {
        let destination = session.destination(&self.addresses)?;
        let target =
            session.target(destination.as_ref(), &self.addresses, catalog.active().contents.naming, false)?;
        let publisher = Publisher::new(&session.target_net(), target.registry.clone(), Access::Pull);
        let gone = missing_live(catalog, &publisher, &target).await?;
        session.console.record("gone", &gone);
        match session.console.problems(gone.into_iter().map(Problem::error)) {
            0 => Ok(()),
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

/// A doubt for each reference in the carried documents that the lock does not mention. The Stowage that made the
/// release did not see it.
fn unaccounted(release: &Release, store: &dyn Store) -> Result<Vec<Doubt>> {
    let mut carried = Carried { documents: Default::default(), reading: release.contents.reading.clone() };
    for (path, blob) in &release.contents.documents {
        carried.documents.insert(path.clone(), store.read(*blob)?);
    }
    if carried.documents.is_empty() {
        return Ok(Vec::new());
    }
    let left_out: std::collections::HashSet<_> =
        release.lock.left_out.iter().map(|left| &left.name).collect();
    let mut doubts = Vec::new();
    for need in Documents::from_carried(&carried)?.read().needs {
        if !release.lock.holds(&need.want) && !left_out.contains(&need.want.to_string()) {
            let message = format!("{} is named, and is not carried", need.want);
            doubts.push(Doubt { cause: Cause::NotCarried, place: need.place(), message });
        }
    }
    Ok(doubts)
}
