//! Everything that is kept for one origin: its TLS settings, its queues and its state of health.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use reqwest::{
    Certificate, Client, Identity, StatusCode,
    header::{ACCEPT_ENCODING, HeaderMap, HeaderValue},
};
use rustls::crypto::CryptoProvider;
use serde::Deserialize;
use tokio::time::Instant;
use url::Url;

use super::{
    Lane, NetSettings, Password,
    gate::{Gate, Permit},
    reply::root_cause,
    shown,
};
use crate::base::{Class, Error, Result};

/// How long a host that has never answered gets, before its name or port is taken to be wrong.
const FIRST_CONTACT: Duration = Duration::from_secs(2);

/// A `[hosts."NAME"]` table of `stowage.toml`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct HostPolicy {
    /// PEM certificates that this host, and no other, may chain to.
    pub ca: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    /// The most requests in each of the host's two queues.
    pub connections: Option<usize>,
    /// The registry at this host speaks HTTP (true) or HTTPS (false), whatever its address suggests.
    pub plain_http: Option<bool>,
}

impl NetSettings {
    /// The policy for `HOST:PORT`, or else for `HOST`.
    pub fn policy(&self, url: &Url) -> HostPolicy {
        let name = url.host_str().unwrap_or_default();
        let with_port = format!("{name}:{}", url.port_or_known_default().unwrap_or_default());
        self.hosts.get(&with_port).or_else(|| self.hosts.get(name)).cloned().unwrap_or_default()
    }
}

/// Reading the system's certificates is slow, so hosts with the same policy share a client.
#[derive(Default)]
pub(super) struct Clients(Mutex<HashMap<(HostPolicy, bool), Client>>);

impl Clients {
    fn get(&self, policy: &HostPolicy, tls: bool) -> Result<Client> {
        let mut clients = self.0.lock().unwrap();
        let key = (policy.clone(), tls);
        if !clients.contains_key(&key) {
            clients.insert(key.clone(), build_client(policy, tls)?);
        }
        Ok(clients[&key].clone())
    }
}

/// The process's cryptography, installed on first use.
pub(crate) fn tls_provider() -> &'static Arc<CryptoProvider> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    CryptoProvider::get_default().expect("just installed")
}

fn build_client(policy: &HostPolicy, tls: bool) -> Result<Client> {
    tls_provider();
    let mut builder = Client::builder()
        .user_agent(concat!("stowage/", env!("CARGO_PKG_VERSION")))
        // Without this header, a server is free to choose any encoding.
        .default_headers(HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20));
    let read = |path: &PathBuf| fs_err::read(path).map_err(Error::input);
    let proxy_tls = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")));
    if let Some(path) = &policy.ca {
        let certificates = Certificate::from_pem_bundle(&read(path)?).ok().filter(|all| !all.is_empty());
        let missing = || Error::input(format!("{} holds no PEM certificate", path.display()));
        builder = builder.tls_certs_merge(certificates.ok_or_else(missing)?);
    } else if !tls && !proxy_tls {
        // A bare host inside the gap may have no certificates at all.
        builder = builder.tls_certs_only([]);
    }
    if let Some(path) = &policy.client_cert {
        let key = policy.client_key.as_ref().map(read).transpose()?.unwrap_or_default();
        let identity = Identity::from_pem(&[read(path)?, key].join(&b'\n'));
        let unusable =
            |_| Error::input(format!("{} and its key are no PEM certificate and key", path.display()));
        builder = builder.identity(identity.map_err(unusable)?);
    }
    builder.build().map_err(|cause| Error::input(format!("cannot set up TLS: {}", root_cause(&cause))))
}

pub(super) struct Host {
    pub client: Client,
    pub password: Arc<Password>,
    small: Arc<Gate>,
    bulk: Arc<Gate>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    paused_until: Option<Instant>,
    answered: bool,
    first_refused: Option<Instant>,
}

impl Host {
    pub(crate) fn new(url: &Url, settings: &NetSettings, clients: &Clients) -> Result<Self> {
        let policy = settings.policy(url);
        let width = |usual: usize| policy.connections.unwrap_or(usual);
        Ok(Self {
            client: clients.get(&policy, url.scheme() == "https")?,
            password: Password::from_netrc(url)?,
            small: Gate::new(width(settings.jobs * 4)),
            bulk: Gate::new(width(settings.jobs)),
            health: Mutex::default(),
        })
    }

    pub(crate) async fn admit(&self, lane: Lane) -> Option<Permit> {
        match lane {
            Lane::Small(priority) => Some(self.small.enter(priority).await),
            Lane::Bulk(priority) => Some(self.bulk.enter(priority).await),
            Lane::Nested => None,
        }
    }

    pub(crate) async fn unpaused(&self) {
        let pause = || self.health.lock().unwrap().paused_until.filter(|until| *until > Instant::now());
        while let Some(until) = pause() {
            tokio::time::sleep_until(until).await;
        }
    }

    pub(crate) fn succeeded(&self) {
        self.health.lock().unwrap().answered = true;
        self.small.widen();
        self.bulk.widen();
    }

    /// A 429 speaks for the whole host. A 503 may be one back end's, so only its own request waits.
    pub(crate) fn pushed_back(&self, status: StatusCode, error: &Error) {
        let mut health = self.health.lock().unwrap();
        health.answered = true;
        if let (StatusCode::TOO_MANY_REQUESTS, Class::Transient { wait: Some(wait) }) = (status, error.class)
        {
            health.paused_until = health.paused_until.max(Some(Instant::now() + wait));
        }
        if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            self.small.narrow();
            self.bulk.narrow();
        }
    }

    /// Says why a request got no answer, and whether another could.
    pub(crate) fn explain(&self, url: &Url, error: reqwest::Error) -> Error {
        let message = format!("cannot reach {}: {}", shown(url), root_cause(&error));
        match tls_failure(&error) {
            Some(rustls::Error::InvalidMessage(_)) => Error::failed(message)
                .hint("if the host speaks plain HTTP, write http:// or set plain-http for it"),
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_)) => {
                Error::failed(message).hint(format!(
                    "set ca, or client-cert and client-key, under [hosts.\"{}\"] in stowage.toml",
                    url.authority()
                ))
            }
            _ if error.is_connect() && self.never_there() => Error::failed(message)
                .hint("check the address, and HTTPS_PROXY if this network needs a proxy"),
            _ => Error::transient(message),
        }
    }

    fn never_there(&self) -> bool {
        let mut health = self.health.lock().unwrap();
        !health.answered && health.first_refused.get_or_insert_with(Instant::now).elapsed() > FIRST_CONTACT
    }
}

fn tls_failure(error: &reqwest::Error) -> Option<&rustls::Error> {
    // `io::Error::source` skips the error that it wraps.
    let causes =
        std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |cause| match cause
            .downcast_ref::<std::io::Error>(
        ) {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
            None => cause.source(),
        });
    causes.filter_map(|cause| cause.downcast_ref()).next()
}
