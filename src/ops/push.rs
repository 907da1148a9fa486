//! Uploads the images and OCI charts of a bundle or a site to a registry.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use super::{
    addresses::{Addresses, no_registry},
    input::{BundleOrSite, Input, Opened, needs_restoring},
    session::Session,
    status::stop_after,
};
use crate::{
    base::{Blob, Class, Error, Result, Store, blocking},
    bundle::Bundle,
    cache::Cache,
    oci::{Access, TagChange},
    publish::{Origin, Publisher, RegistryStore, StoreOrigin, push},
    release::{Catalog, Verdict, Web},
    setting::settings,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// Say what would be sent, and check the right to send it
        #[arg(long)]
        pub dry_run: bool => flag_only,
        /// It has no effect: an index's children are always tagged
        #[arg(long, hide = true)]
        pub tag_children: bool => file,
        /// For a delta: its base's bundles, or a site that holds it [default: what the registry holds]
        #[arg(long, value_name = "BUNDLE|SITE")]
        pub base: Vec<PathBuf> => flag_only,
        #[command(flatten)]
        pub addresses: Addresses => group,
    }
}

/// What was sent, or in a dry run what would be.
pub struct Pushed {
    pub dry_run: bool,
    pub registry: Publisher,
    pub new_blobs: BTreeSet<Blob>,
    pub new_manifests: usize,
    pub tags: Vec<TagChange>,
    /// The top folders of what a registry cannot hold.
    pub still_to_serve: BTreeSet<String>,
    pub verdict: Verdict,
}

pub async fn run(session: &Session, request: Request) -> Result<Pushed> {
    let request = session.with_file(request)?;
    let address = request.addresses.destination()?.ok_or_else(no_registry)?.push;
    let Opened { content, trusted, .. } = request.input.open(session)?;
    let catalog = content.catalog()?;
    if catalog.active().contents.images_elsewhere {
        return Err(Error::input("`mirror` made this site, and sent its images straight to a registry")
            .hint("run `stowage mirror` again"));
    }
    if trusted.is_some() {
        content.verify(&catalog, &session.progress)?;
    } else if let Some(bundle) = content.bundle() {
        bundle.check_complete(catalog.active()).map_err(|error| bundle.explain(error))?;
    }

    let registry = Publisher::new(&session.target_net(), address, Access::Push);
    // It must outlive the push: it keeps other runs from clearing what was rebuilt.
    let mut cache = None;
    let prepare = async |blobs: &BTreeSet<Blob>| {
        let store = match content.bundle() {
            Some(bundle) if needs_restoring(bundle) => {
                let cache = cache.insert(session.cache()?);
                let bases = request.input.open_bases(&request.base)?;
                restore(session, &content, bundle, &bases, &registry, blobs, cache).await?
            }
            _ => catalog.store.clone(),
        };
        Ok(Arc::new(StoreOrigin(store)) as Arc<dyn Origin>)
    };
    let sent = push(&registry, &catalog.repositories(), (!request.dry_run).then_some(prepare)).await?;
    if !sent.problems.is_empty() {
        let failure = stop_after(session.report(sent.problems), Class::Failed, "the push is not complete");
        return Err(match content.bundle() {
            Some(bundle) => bundle.explain(failure),
            None => failure,
        });
    }
    Ok(Pushed {
        dry_run: request.dry_run,
        registry,
        new_blobs: sent.new_blobs,
        new_manifests: sent.new_manifests,
        tags: sent.tags,
        still_to_serve: web_folders(&catalog)?,
        verdict: Verdict::of(catalog.active(), &*catalog.store)?,
    })
}

/// Makes the blobs readable, from the bundle and its bases, or with none from the registry's own copy of the base.
async fn restore(
    session: &Session,
    content: &BundleOrSite,
    bundle: &Bundle,
    bases: &[BundleOrSite],
    registry: &Publisher,
    blobs: &BTreeSet<Blob>,
    cache: &Cache,
) -> Result<Arc<dyn Store>> {
    let repositories = bundle.root.base.iter().flat_map(|base| &base.repositories);
    let homes =
        repositories.map(|(digest, name)| Ok((*digest, registry.remote(name)?))).collect::<Result<_>>()?;
    let in_registry =
        RegistryStore { homes, cache: cache.clone(), runtime: tokio::runtime::Handle::current() };
    let fallback = bases.is_empty().then(|| Arc::new(in_registry) as Arc<dyn Store>);
    let supply = content.supply(bases, fallback, cache);
    let blobs = blobs.clone();
    let progress = session.progress.clone();
    let (lacking, supply) = blocking(move || Ok((supply.prepare(&blobs, &progress)?, supply)))
        .await
        .map_err(|error| bundle.explain(error))?;
    if !lacking.is_empty() {
        return Err(bundle.base_missing(lacking.len()));
    }
    Ok(Arc::new(supply))
}

fn web_folders(catalog: &Catalog) -> Result<BTreeSet<String>> {
    let web = Web::of([catalog.active()])?;
    Ok(web.tree.files().keys().filter_map(|path| path.split('/').next()).map(str::to_owned).collect())
}
