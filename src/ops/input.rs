//! Opens what a command was pointed at, a bundle of any kind or a site, and the bases of a delta.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{reporter::Event, session::Session};
use crate::{
    base::{Error, Progress, Result, Store},
    bundle::{
        Bundle, Signers, Supply,
        signature::{self, Provenance},
    },
    cache::Cache,
    plan::Carried,
    release::{Catalog, Release, parse_stream},
    setting::settings,
    site::{Site, git_support},
};

settings! {
    pub struct Input {
        /// A bundle, any one of its volumes, or a site
        #[arg(value_name = "BUNDLE|SITE")]
        pub path: PathBuf => flag_only,
        /// Another folder with volumes in it
        #[arg(long, value_name = "DIR")]
        pub volumes: Vec<PathBuf> => flag_only,
        /// The stream that is meant, in a site with several
        #[arg(long, value_name = "NAME", value_parser = parse_stream)]
        pub stream: Option<String> => flag_only,
        /// Require a signature from this allowed_signers file
        #[arg(long, env = "STOWAGE_TRUST", value_name = "FILE")]
        pub trust: Option<PathBuf> => file_paths,
    }
}

/// A bundle or a site whose signature has been checked, if anyone is trusted.
pub(crate) struct Opened {
    pub content: BundleOrSite,
    pub trusted: Option<Signers>,
    pub provenance: Provenance,
}

impl Input {
    /// Opens it, and reports whether its signature was checked.
    pub(super) fn open(&self, session: &Session) -> Result<Opened> {
        let opened = self.open_quietly()?;
        session.tell(Event::Signature(&opened.provenance));
        opened.content.name_blobs(&session.progress);
        Ok(opened)
    }

    pub(super) fn open_quietly(&self) -> Result<Opened> {
        let content = BundleOrSite::open(&self.path, &self.volumes)?.in_stream(self.stream.as_deref())?;
        let trusted = self.trust.as_deref().map(Signers::load).transpose()?;
        let provenance = content.provenance(trusted.as_ref())?;
        Ok(Opened { content, trusted, provenance })
    }

    /// Opens what `--base` names. Their volumes are looked for where the delta's are.
    pub(super) fn open_bases(&self, paths: &[PathBuf]) -> Result<Vec<BundleOrSite>> {
        paths.iter().map(|path| BundleOrSite::open(path, &self.volumes)).collect()
    }
}

#[derive(Clone)]
pub(crate) enum BundleOrSite {
    Bundle(Arc<Bundle>),
    Site(Box<Site>),
}

impl BundleOrSite {
    pub(crate) fn open(path: &Path, volumes: &[PathBuf]) -> Result<Self> {
        if path.is_dir() {
            Ok(Self::Site(Box::new(Site::open(path)?)))
        } else {
            Ok(Self::Bundle(Arc::new(Bundle::open(path, volumes)?)))
        }
    }

    /// Fails if a stream is named and it has none of that name.
    pub(crate) fn in_stream(self, name: Option<&str>) -> Result<Self> {
        match self {
            Self::Site(site) => site.in_known_stream(name).map(|site| Self::Site(Box::new(site))),
            Self::Bundle(bundle) => match name.filter(|name| *name != bundle.root.contents.stream()) {
                Some(name) => Err(Error::input(format!("{} is not of stream {name}", bundle.path.display()))),
                None => Ok(Self::Bundle(bundle)),
            },
        }
    }

    pub(crate) fn bundle(&self) -> Option<&Bundle> {
        match self {
            Self::Bundle(bundle) => Some(bundle),
            Self::Site(_) => None,
        }
    }

    pub(crate) fn active(&self) -> Result<Release> {
        match self {
            Self::Bundle(bundle) => bundle.release(),
            Self::Site(site) => site.active(),
        }
    }

    pub(crate) fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Bundle(bundle) => bundle.clone(),
            Self::Site(site) => Arc::new(Site::clone(site)),
        }
    }

    pub(crate) fn catalog(&self) -> Result<Catalog> {
        match self {
            Self::Bundle(bundle) => {
                Ok(Catalog { releases: vec![Arc::new(bundle.release()?)], chosen: 0, store: self.store() })
            }
            Self::Site(site) => site.catalog(),
        }
    }

    /// Lets progress show each blob by the name of an artifact that it belongs to.
    pub(crate) fn name_blobs(&self, progress: &Progress) {
        let content = self.clone();
        progress.tasks.name_blobs(move || {
            let releases = content.catalog().map(|catalog| catalog.releases).unwrap_or_default();
            releases.iter().rev().flat_map(|release| release.blob_names()).collect()
        });
    }

    fn provenance(&self, trusted: Option<&Signers>) -> Result<Provenance> {
        match self {
            Self::Bundle(bundle) => {
                let signature = bundle.signature()?;
                signature::check(&bundle.root_bytes, signature.as_deref(), trusted, chrono::Utc::now())
                    .map_err(|error| error.about(bundle.path.display()))
            }
            Self::Site(site) => site.provenance(trusted),
        }
    }

    /// Checks every byte that is held, and that the releases resolve from it.
    pub(crate) fn verify(&self, catalog: &Catalog, progress: &Progress) -> Result<()> {
        match self {
            Self::Bundle(bundle) => {
                bundle.check_bytes(progress)?;
                bundle.check_complete(catalog.active())
            }
            Self::Site(site) => site.verify(progress),
        }
    }

    /// Supplies blobs from this, its `bases` and then the `fallback`. What it rebuilds goes under the cache.
    pub(crate) fn supply(&self, bases: &[Self], fallback: Option<Arc<dyn Store>>, cache: &Cache) -> Supply {
        let mut bundles = Vec::new();
        let mut stores = Vec::new();
        for each in std::iter::once(self).chain(bases) {
            match each {
                Self::Bundle(bundle) => bundles.push(bundle.clone()),
                Self::Site(_) => stores.push(each.store()),
            }
        }
        stores.extend(fallback);
        Supply::new(bundles, stores, &cache.scratch())
    }
}

/// The releases of the bases. A delta's git history counts only once its own base has been found.
pub(super) fn releases_with_whole_history(bases: &[BundleOrSite]) -> Result<Vec<Arc<Release>>> {
    let mut whole = Vec::new();
    let mut pending = Vec::new();
    for base in bases {
        match base {
            BundleOrSite::Site(site) => whole.extend(site.catalog()?.releases),
            BundleOrSite::Bundle(bundle) => pending.push(bundle.release()?),
        }
    }
    while let Some(at) = pending.iter_mut().position(|release| git_support(release, &whole) == 0) {
        whole.push(Arc::new(pending.swap_remove(at)));
    }
    Ok(whole)
}

/// Whether some of its blobs must be rebuilt, or read from a base.
pub(crate) fn needs_restoring(bundle: &Bundle) -> bool {
    bundle.root.compact.is_some() || bundle.root.base.is_some()
}

/// The documents that travelled with the release.
pub(crate) fn carried_documents(release: &Release, store: &dyn Store) -> Result<Carried> {
    let mut carried = Carried { documents: Default::default(), reading: release.contents.reading.clone() };
    for (path, blob) in &release.contents.documents {
        carried.documents.insert(path.clone(), store.read(*blob)?);
    }
    Ok(carried)
}
