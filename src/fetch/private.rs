//! Finding which artifacts are private.
//!
//! Some pins say so themselves. Any other origin for which the user has a login is asked once without it. The
//! cache keeps the answer for runs that are offline, or that get the content from the cache with no login.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use futures_util::{StreamExt, stream};
use indexmap::IndexSet;
use url::Url;

use super::run::Run;
use crate::{
    base::{Blob, Class, Result},
    kinds::{Label, git::lfs},
    net::parse_url,
    oci::{Access, Found, Registries, RegistryAddress},
    release::Lock,
};

const AT_ONCE: usize = 8;
/// After this many refusals a web server is taken to refuse the rest, so that it does not ban the run.
const MOST_REFUSALS: usize = 8;

/// How to ask for something of an origin's.
enum Question {
    Registry { repository: String, reference: String },
    Address(Label),
    Lfs(Blob),
}

/// The origins in `lock` that upstream does not give to strangers.
pub(super) async fn origins(run: &Run, lock: &Lock) -> BTreeSet<String> {
    let asker =
        Asker { run, strangers: Registries::anonymous(run.upstream.net.clone()), refusals: Mutex::default() };
    let (asker, mut asks) = (&asker, Vec::new());
    let restricted = lock.artifacts().into_iter().filter(|artifact| artifact.restricted);
    let mut private: BTreeSet<_> = restricted.map(|artifact| artifact.origin).collect();
    let questions = questions(lock, run.destination.registries.is_empty());
    for (origin, question) in questions.into_iter().filter(|(origin, _)| !private.contains(origin)) {
        asks.push(async move { asker.is_private(&origin, &question).await.then_some(origin) });
    }
    let answers: Vec<_> = stream::iter(asks).buffer_unordered(AT_ONCE).collect().await;
    private.extend(answers.into_iter().flatten());
    // A chart's archive is as private as any submodule in it.
    for (location, pin) in &lock.pins.git {
        for submodule in &pin.embedded {
            if asker.is_private(submodule, &Question::Address(Label::Git)).await {
                private.extend([location.clone(), submodule.clone()]);
            }
        }
    }
    // An open repository may keep its LFS files on a closed server.
    for (location, pin) in &lock.pins.git {
        let Some(&blob) = pin.lfs.values().flatten().next() else { continue };
        let own = pin.lfs_servers.is_empty().then(|| lfs::endpoint(location));
        for server in pin.lfs_servers.iter().chain(&own) {
            if !private.contains(location) && asker.is_private(server, &Question::Lfs(blob)).await {
                private.insert(location.clone());
            }
        }
    }
    private
}

/// Images that go straight to a registry are that registry's to guard.
fn questions(lock: &Lock, with_images: bool) -> Vec<(String, Question)> {
    let others = lock.artifacts().into_iter().filter(|artifact| artifact.kind != Label::Image);
    let others = others.filter(|artifact| !artifact.origin.starts_with("oci://"));
    let others: BTreeMap<_, _> = others.map(|artifact| (artifact.origin, artifact.kind)).collect();

    let mut repositories = BTreeMap::new();
    for image in lock.pins.images.keys().filter(|_| with_images) {
        let reference = image.digest.map(|digest| digest.to_string()).or_else(|| image.tag.clone());
        repositories.insert(image.name(), (image.name(), reference.unwrap_or_else(|| "latest".to_owned())));
    }
    for chart in lock.pins.charts.values() {
        if let Some(folder) = chart.repository.strip_prefix("oci://") {
            let question = (chart.repository.clone(), chart.manifest.to_string());
            repositories.insert(format!("{folder}/{}", chart.name), question);
        }
    }
    let in_registries = repositories
        .into_iter()
        .map(|(repository, (origin, reference))| (origin, Question::Registry { repository, reference }));
    others.into_iter().map(|(origin, kind)| (origin, Question::Address(kind))).chain(in_registries).collect()
}

struct Asker<'a> {
    run: &'a Run,
    strangers: Registries,
    /// By host.
    refusals: Mutex<BTreeMap<String, usize>>,
}

impl Asker<'_> {
    async fn is_private(&self, origin: &str, question: &Question) -> bool {
        let (cache, pinned) = (&self.run.upstream.cache, self.run.options.pinned.as_ref());
        if pinned.is_some_and(|lock| lock.private.contains(origin)) {
            return true;
        }
        let (name, answer) = match question {
            Question::Registry { repository, reference } => {
                (&repository[..], self.registry_refuses(repository, reference).await)
            }
            Question::Address(kind) => (origin, self.server_refuses(origin, *kind).await),
            Question::Lfs(blob) => (origin, self.lfs_server_refuses(origin, *blob).await),
        };
        let key = format!("private {}", self.run.upstream.remapped(name));
        match answer {
            Ok(Some(refuses)) => {
                if let Err(error) = cache.set_note(&key, &refuses) {
                    tracing::warn!("the cache cannot note whether {origin} is private: {error}");
                }
                refuses
            }
            Ok(None) => cache.note(&key).unwrap_or(false),
            // There is a login, and only a lock can say that it is not needed.
            Err(_) => cache.note(&key).unwrap_or(pinned.is_none()),
        }
    }

    /// `None` if the user has no login for it.
    async fn registry_refuses(&self, repository: &str, reference: &str) -> Result<Option<bool>> {
        let address: RegistryAddress = self.run.upstream.remapped(repository).parse()?;
        if self.run.upstream.net.has_client_certificate(&parse_url(&address.origin())?) {
            return Ok(Some(true));
        }
        if !self.run.registries.open(repository)?.remote.has_login().await.unwrap_or(false) {
            return Ok(None);
        }
        let remote = self.strangers.remote(&address, address.prefix.clone(), Access::Pull)?;
        match remote.look_up(reference, |_| true).await {
            Err(error) if error.class == Class::Denied => Ok(Some(true)),
            found => Ok(Some(!matches!(found?, Found::Present(..)))),
        }
    }

    /// `None` if the user has no login for it.
    async fn lfs_server_refuses(&self, endpoint: &str, blob: Blob) -> Result<Option<bool>> {
        let (net, endpoint) = (&self.run.upstream.net, self.run.upstream.remapped(endpoint));
        let Ok(url) = parse_url(&endpoint) else { return Ok(None) };
        if net.has_client_certificate(&url) {
            return Ok(Some(true));
        }
        if net.asked_with_login(&url).is_empty() && !net.has_password(&url).await? {
            return Ok(None);
        }
        lfs::Server::refuses_strangers(net, &endpoint, blob).await.map(Some)
    }

    /// `None` if the user has no login for it.
    async fn server_refuses(&self, origin: &str, kind: Label) -> Result<Option<bool>> {
        let (upstream, net) = (&self.run.upstream, &self.run.upstream.net);
        let location = upstream.remapped(origin);
        let Ok(url) = parse_url(&location) else {
            // SSH has no strangers.
            let scheme = location.split_once("://").map(|(scheme, _)| scheme);
            let is_ssh =
                scheme.map_or(kind == Label::Git && !location.starts_with('/'), |it| it.contains("ssh"));
            return Ok(is_ssh.then_some(true));
        };
        if net.has_client_certificate(&url) {
            return Ok(Some(true));
        }
        let (asked, has_token) = (net.asked_with_login(&url), upstream.get(origin)?.url != url);
        if asked.is_empty() && !has_token && !net.has_password(&url).await? {
            return Ok(None);
        }
        let host = url.authority().to_owned();
        if self.refusals.lock().unwrap().get(&host).is_some_and(|count| *count >= MOST_REFUSALS) {
            return Ok(Some(true));
        }
        let inside = |path: &str| parse_url(&format!("{}/{path}", location.trim_end_matches('/')));
        let own = match kind {
            Label::Git => Some(inside("info/refs?service=git-upload-pack")?),
            Label::Helm => Some(inside("index.yaml")?),
            _ => asked.is_empty().then_some(url),
        };
        // An open index may list closed content, which this run may have had from the cache.
        let key = format!("refused under {location}");
        let refused_before = upstream.cache.note::<Url>(&key);
        for url in refused_before.into_iter().chain(own).chain(asked).collect::<IndexSet<_>>() {
            if !net.is_open(&url).await? {
                *self.refusals.lock().unwrap().entry(host).or_default() += 1;
                upstream.cache.set_note(&key, &url)?;
                return Ok(Some(true));
            }
        }
        Ok(Some(false))
    }
}
