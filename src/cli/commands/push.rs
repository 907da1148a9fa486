//! `stowage push`.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use crate::{
    artifact::Blob,
    bundle::Bundle,
    catalog::{Catalog, Store, Web},
    cli::{
        console::{Status, count, size},
        flags::{Addresses, Holder},
        holding::{Holding, supply},
        session::Session,
        stop_after,
    },
    error::{Class, Error, Result, blocking},
    publish::{Origin, Publisher, RegistryStore, StoreOrigin, push},
    registry::Access,
};

/// Upload images and OCI charts to a registry, and say what else still has to be served
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage push site.tar.zst --registry harbor.site.example/mirror")]
pub struct Push {
    #[command(flatten)]
    holder: Holder,
    /// Say what would be sent, and check the right to send it
    #[arg(long)]
    dry_run: bool,
    /// It has no effect: an index's children are always tagged
    #[arg(long, hide = true)]
    tag_children: bool,
    /// For a delta: its base's bundles, or a site that holds it [default: what the registry holds]
    #[arg(long, value_name = "BUNDLE|SITE")]
    base: Vec<PathBuf>,
    #[command(flatten)]
    addresses: Addresses,
}

impl Push {
    pub async fn run(&self, session: &Session) -> Result<Status> {
        let unnamed = || Error::input("no registry was given").hint("name it with --registry or --target");
        let address = session.destination(&self.addresses)?.ok_or_else(unnamed)?.push;
        let (console, (holding, trusted)) = (&session.console, session.open(&self.holder)?);
        let catalog = holding.catalog()?;
        if catalog.active().contents.images_elsewhere {
            return Err(Error::input("`mirror` made this site, and sent its images straight to a registry")
                .hint("run `stowage mirror` again"));
        }
        match &holding {
            _ if trusted.is_some() => holding.verify(session, &catalog)?,
            Holding::Bundle(bundle) => {
                bundle.check_complete(catalog.active()).map_err(|error| bundle.explain(error))?
            }
            Holding::Site(_) => {}
        }
        let all = catalog.repositories();
        let publisher = Publisher::new(&session.target_net(), address, Access::Push);
        // It must outlive the push: it keeps other runs from clearing what was rebuilt.
        let mut cache = None;
        let prepare = async |blobs: &BTreeSet<Blob>| match &holding {
            Holding::Bundle(bundle) if bundle.root.compact.is_some() || bundle.root.base.is_some() => {
                self.restore(session, &holding, bundle, &publisher, blobs, cache.insert(session.cache()?))
                    .await
            }
            _ => Ok(Arc::new(StoreOrigin(catalog.store.clone())) as Arc<dyn Origin>),
        };
        let pushed = push(&publisher, &all, (!self.dry_run).then_some(prepare)).await?;
        if !pushed.problems.is_empty() {
            let failure =
                stop_after(console.problems(pushed.problems), Class::Failed, "the push is not complete");
            return Err(if let Holding::Bundle(bundle) = &holding {
                bundle.explain(failure)
            } else {
                failure
            });
        }
        let bytes = pushed.new_blobs.iter().map(|blob| blob.size).sum();
        session.tell_tags(&pushed.tags, self.dry_run);
        console.record("new_bytes", bytes);
        console.record("written", &publisher.written);
        console.print(format!(
            "{} {}: {} ({}), {} and {}",
            if self.dry_run { "would send to" } else { "sent to" },
            publisher.address,
            count(pushed.new_blobs.len(), "blob"),
            size(bytes),
            count(pushed.new_manifests, "manifest"),
            count(pushed.tags.len(), "tag"),
        ));
        tell_unserved(session, &catalog)?;
        session.conclude(catalog.active(), &*catalog.store)
    }

    /// Makes the blobs readable, from the bundle, its `--base` and the registry's own copy of the base.
    async fn restore(
        &self,
        session: &Session,
        holding: &Holding,
        bundle: &Bundle,
        publisher: &Publisher,
        blobs: &BTreeSet<Blob>,
        cache: &crate::cache::Cache,
    ) -> Result<Arc<dyn Origin>> {
        let bases = self
            .base
            .iter()
            .map(|path| Holding::open(path, &self.holder.volumes))
            .collect::<Result<Vec<_>>>()?;
        let homes = bundle.root.base.iter().flat_map(|base| &base.repositories);
        let homes =
            homes.map(|(digest, name)| Ok((*digest, publisher.remote(name)?))).collect::<Result<_>>()?;
        let registry =
            RegistryStore { homes, cache: cache.clone(), runtime: tokio::runtime::Handle::current() };
        let registry = bases.is_empty().then(|| Arc::new(registry) as Arc<dyn Store>);
        let supply = supply(&std::iter::once(holding).chain(&bases).collect::<Vec<_>>(), registry, cache);
        let (blobs, progress) = (blobs.clone(), session.console.progress.clone());
        let (lacking, supply) = blocking(move || Ok((supply.prepare(&blobs, &progress)?, supply)))
            .await
            .map_err(|error| bundle.explain(error))?;
        if !lacking.is_empty() {
            return Err(bundle.base_missing(lacking.len()));
        }
        Ok(Arc::new(StoreOrigin(Arc::new(supply))))
    }
}

fn tell_unserved(session: &Session, catalog: &Catalog) -> Result<()> {
    let web = Web::of([catalog.active()])?;
    let folders: BTreeSet<_> = web.files.keys().filter_map(|path| path.split('/').next()).collect();
    session.console.record("still_to_serve", &folders);
    if !folders.is_empty() {
        let folders = Vec::from_iter(folders).join(", ");
        session.console.print(format!(
            "a registry cannot hold these, which `stowage serve` or a loaded site must serve: {folders}"
        ));
    }
    Ok(())
}
