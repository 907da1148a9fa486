//! One suite of an upstream archive: its signed Release, and the indexes that a run needs from it.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{
    index::{self, Folder, is_absence},
    scope::Scope,
};
use crate::{
    base::{Blob, Error, Problem, Result, Store, blocking},
    kinds::apt::{
        index::Listing,
        path::{index_path, is_flat},
        pins::{ArchivePin, SuitePin},
        release::Release,
        repository::AptRepository,
    },
    pgp::{Keyring, Signed},
};

/// Readings of a Release that differ each time and never check out.
const MOST_READINGS: usize = 12;
const RELEASE_LIMIT: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Suite<'a> {
    pub scope: &'a Scope<'a>,
    pub repository: &'a AptRepository,
    pub archive: &'a ArchivePin,
    pub name: &'a str,
    pub keyring: &'a Arc<Keyring>,
}

/// A Release as the server has it: InRelease alone, or Release and Release.gpg.
#[derive(Clone, Copy, PartialEq)]
struct Reading {
    text: Blob,
    signature: Option<Blob>,
}

pub(crate) struct OpenedSuite {
    pub pin: SuitePin,
    pub indexes: Vec<(Listing, Blob)>,
    pub warnings: Vec<Problem>,
}

/// An index, with its path in the suite's folder.
type Located = (Listing, String);

impl Suite<'_> {
    /// A Release may be damaged on the way, or be replaced while its indexes are fetched. So after any failure it
    /// is read again, and the failure stands once the same bytes have come twice.
    pub(crate) async fn open(self) -> Result<OpenedSuite> {
        let upstream = self.scope.upstream;
        let mut failures: Vec<(Reading, Error)> = Vec::new();
        loop {
            let reading = self.read().await?;
            if let Some((_, error)) = failures.iter().find(|(earlier, _)| *earlier == reading) {
                return Err(error.clone());
            }
            match self.open_with(reading).await {
                Err(error) if !upstream.net.settings().offline && failures.len() < MOST_READINGS => {
                    tracing::debug!("{error}; reading the Release again");
                    failures.push((reading, error));
                }
                outcome => return outcome,
            }
            for file in ["InRelease", "Release", "Release.gpg"] {
                upstream.cache.forget_latest(&self.folder().get(file)?);
            }
        }
    }

    fn folder(&self) -> Folder<'_> {
        Folder { upstream: self.scope.upstream, archive: &self.archive.url, suite: self.name }
    }

    async fn read(&self) -> Result<Reading> {
        let (upstream, offline) = (self.scope.upstream, self.scope.upstream.net.settings().offline);
        let latest = |file| async move {
            upstream.cache.download_latest(&upstream.net, self.folder().get(file)?).await
        };
        let absent = match latest("InRelease").await {
            Err(error) if offline || is_absence(&error) => error,
            text => return Ok(Reading { text: text?, signature: None }),
        };
        if !offline {
            // Otherwise `--offline` would go back to an InRelease that the archive has dropped.
            upstream.cache.forget_latest(&self.folder().get("InRelease")?);
        }
        match tokio::join!(latest("Release"), latest("Release.gpg")) {
            (Err(error), _) if is_absence(&error) => Err(absent),
            (Ok(_), Err(error)) if is_absence(&error) => {
                Err(Error::failed(format!("{self} is not signed: it has neither InRelease nor Release.gpg")))
            }
            (text, signature) => Ok(Reading { text: text?, signature: Some(signature?) }),
        }
    }

    async fn open_with(&self, reading: Reading) -> Result<OpenedSuite> {
        let (signed_by, release) =
            self.verified(reading).await.map_err(|error| error.about(format!("the Release of {self}")))?;
        let (listings, absent) = self.listings(&release)?;
        let fetches = listings.iter().map(|(_, path)| index::fetch(self.folder(), &release, path));
        let blobs = join_all(fetches).await.into_iter().collect::<Result<Vec<_>>>()?;
        let mut warnings = Vec::new();
        let mut warn = |message| warnings.push(Problem::warning(message).at(self.repository.place.clone()));
        let names = release.names();
        if !is_flat(self.name)
            && !names.is_empty()
            && !names.iter().any(|name| self.name.split('/').any(|part| part == name) || name == self.name)
        {
            warn(format!("the Release of {self} calls itself {}", names.join(", ")));
        }
        for component in absent {
            warn(format!(
                "{self} has no component {component} for {}",
                self.scope.architectures.join(" or ")
            ));
        }
        let pin = SuitePin { signed_by, release: release.pinning, packages: Vec::new() };
        let indexes = listings.into_iter().map(|(listing, _)| listing).zip(blobs).collect();
        Ok(OpenedSuite { pin, indexes, warnings })
    }

    /// The signer and what it signed.
    async fn verified(&self, Reading { text, signature }: Reading) -> Result<(String, Release)> {
        if text.size.max(signature.map_or(0, |blob| blob.size)) > RELEASE_LIMIT {
            return Err(Error::failed("it is over the limit of 32 MiB"));
        }
        let (cache, keyring) = (self.scope.upstream.cache.clone(), self.keyring.clone());
        let (Signed { signer, expired, .. }, release) = blocking(move || {
            let signed = match signature {
                Some(signature) => keyring.verify_detached(&cache.read(text)?, &cache.read(signature)?)?,
                None => keyring.verify_inline(&cache.read(text)?)?,
            };
            Release::parse(&signed.text).map(|release| (signed, release))
        })
        .await?;
        let lapse = match release.valid_until.filter(|end| *end < chrono::Utc::now()) {
            Some(end) => Some(format!("it expired on {}", end.date_naive())),
            None => expired.then(|| format!("its signature, or the key {signer}, has expired")),
        };
        match lapse.filter(|_| !self.scope.options.allow_expired) {
            Some(lapse) => Err(Error::failed(lapse)
                .hint("a stale archive can hide security updates; for a snapshot or a retired release, pass --apt-allow-expired")),
            None => Ok((signer, release)),
        }
    }

    /// The indexes to read, and the components that have none.
    fn listings(&self, release: &Release) -> Result<(Vec<Located>, Vec<&String>)> {
        let listing = |component: &str, architecture: &str| {
            let listing = Listing {
                repository: self.repository.name.clone(),
                suite: self.name.to_owned(),
                component: component.to_owned(),
                architecture: architecture.to_owned(),
                priority: release.priority(),
                suite_names: release.names(),
            };
            index_path(component, architecture).map(|path| (listing, path))
        };
        if is_flat(self.name) {
            return Ok((vec![listing("", "all")?], Vec::new()));
        }
        if self.archive.components.is_empty() {
            return Err(Error::input(format!("{self} is given no components")));
        }
        let wanted = self.archive.architectures.iter().filter(|name| self.scope.architectures.contains(name));
        let mut architectures: Vec<_> = wanted.map(String::as_str).collect();
        if architectures.is_empty() {
            return Ok(Default::default());
        }
        architectures.extend(release.separates_all.then_some("all"));
        let (mut listings, mut absent) = (Vec::new(), Vec::new());
        for component in &self.archive.components {
            let mut found =
                architectures.iter().map(|name| listing(component, name)).collect::<Result<Vec<_>>>()?;
            found.retain(|(_, path)| index::is_listed(release, path));
            absent.extend(found.is_empty().then_some(component));
            listings.append(&mut found);
        }
        Ok((listings, absent))
    }
}

impl std::fmt::Display for Suite<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.folder().fmt(f)
    }
}
