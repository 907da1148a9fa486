//! Opening what a command was pointed at: a bundle of any kind, or a site.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{flags::Holder, session::Session};
use crate::{
    bundle::{
        Bundle, Signers, Supply,
        signature::{self, Provenance},
    },
    cache::Cache,
    catalog::{Catalog, Release, Store},
    error::Result,
    site::Site,
};

pub enum Holding {
    Bundle(Arc<Bundle>),
    Site(Site),
}

impl Holding {
    pub fn open(path: &Path, volumes: &[PathBuf]) -> Result<Self> {
        Ok(if path.is_dir() {
            Self::Site(Site::open(path)?)
        } else {
            Self::Bundle(Arc::new(Bundle::open(path, volumes)?))
        })
    }

    pub fn active(&self) -> Result<Release> {
        match self {
            Self::Bundle(bundle) => bundle.release(),
            Self::Site(site) => site.active(),
        }
    }

    pub fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Bundle(bundle) => bundle.clone(),
            Self::Site(site) => Arc::new(site.clone()),
        }
    }

    pub fn catalog(&self) -> Result<Catalog> {
        match self {
            Self::Bundle(bundle) => {
                Ok(Catalog { releases: vec![Arc::new(bundle.release()?)], store: self.store() })
            }
            Self::Site(site) => site.catalog(),
        }
    }

    pub fn provenance(&self, trusted: Option<&Signers>) -> Result<Provenance> {
        match self {
            Self::Bundle(bundle) => signature::check(
                &bundle.root_bytes,
                bundle.signature()?.as_deref(),
                trusted,
                chrono::Utc::now(),
            )
            .map_err(|error| error.about(bundle.path.display())),
            Self::Site(site) => site.provenance(trusted),
        }
    }

    /// Checks every byte that is held, and that the releases resolve from it.
    pub fn verify(&self, session: &Session, catalog: &Catalog) -> Result<()> {
        match self {
            Self::Bundle(bundle) => {
                bundle.check_bytes(&session.console.progress)?;
                bundle.check_complete(catalog.active())
            }
            Self::Site(site) => site.verify(catalog, &session.console.progress),
        }
    }
}

/// A supply over `holdings` and then `more`. What it rebuilds goes under the cache.
pub fn supply(holdings: &[&Holding], more: Option<Arc<dyn Store>>, cache: &Cache) -> Supply {
    let (mut bundles, mut stores) = (Vec::new(), Vec::new());
    for holding in holdings {
        match holding {
            Holding::Bundle(bundle) => bundles.push(bundle.clone()),
            Holding::Site(_) => stores.push(holding.store()),
        }
    }
    stores.extend(more);
    Supply::new(bundles, stores, &cache.scratch())
}

impl Session {
    /// Opens it, checks its signature if anyone is trusted, and says which was the case.
    pub fn open(&self, flags: &Holder) -> Result<(Holding, Option<Signers>)> {
        let (holding, trusted) =
            (Holding::open(&flags.path, &flags.volumes)?, self.trusted(flags.trust.as_ref())?);
        self.tell_provenance(&holding.provenance(trusted.as_ref())?);
        Ok((holding, trusted))
    }
}
