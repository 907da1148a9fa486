//! Everything that is kept for one origin: its TLS settings, its queues and its state of health.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use reqwest::{
    Client, Proxy,
    header::{ACCEPT_ENCODING, HeaderMap, HeaderValue},
};
use rustls::CertificateError::{
    Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet, NotValidYetContext,
};
use url::Url;

use super::{
    Lane, NetSettings,
    gate::{Gate, Permit},
    proxy::proxy_for,
    reply::root_cause,
    shown::{host_and_port, shown},
    throttle::Throttle,
    tls::{Certificates, tls_provider},
};
use crate::base::{Error, Result};

/// How long a host that has never answered gets, before its name or port is taken to be wrong.
const FIRST_CONTACT: Duration = Duration::from_secs(2);

/// All that a client is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    /// `None` where nothing speaks TLS, which spares reading the system's certificates.
    certificates: Option<Certificates>,
    proxy: Option<Url>,
}

/// Hosts that are reached in the same way share a client.
#[derive(Default)]
pub(super) struct Clients(Mutex<HashMap<Route, Client>>);

impl Clients {
    fn get(&self, route: &Route) -> Result<Client> {
        let mut clients = self.0.lock().unwrap();
        if !clients.contains_key(route) {
            clients.insert(route.clone(), build_client(route)?);
        }
        Ok(clients[route].clone())
    }
}

fn build_client(route: &Route) -> Result<Client> {
    tls_provider();
    let unusable = |cause| Error::input(format!("cannot set up connections: {}", root_cause(&cause)));
    let builder = Client::builder()
        .user_agent(concat!("stowage/", env!("CARGO_PKG_VERSION")))
        // Without this header, a server is free to choose any encoding.
        .default_headers(HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("identity"))]))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20));
    let builder = match &route.proxy {
        Some(proxy) => builder.proxy(Proxy::all(proxy.as_str()).map_err(unusable)?),
        None => builder.no_proxy(),
    };
    let builder = match &route.certificates {
        Some(certificates) => builder.tls_backend_preconfigured(certificates.client_config()?),
        None => builder.tls_certs_only([]),
    };
    builder.build().map_err(unusable)
}

pub(super) struct Host {
    pub client: Client,
    pub throttle: Throttle,
    /// `SCHEME://HOST:PORT`, without its login.
    pub proxy: Option<String>,
    small: Arc<Gate>,
    bulk: Arc<Gate>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    answered: bool,
    first_refused: Option<Instant>,
}

impl Host {
    pub(crate) fn new(
        url: &Url,
        is_registry: bool,
        settings: &NetSettings,
        clients: &Clients,
    ) -> Result<Self> {
        let (policy, proxy) = (settings.policy(url), proxy_for(url, is_registry)?);
        let speaks_tls = proxy.iter().chain([url]).any(|hop| hop.scheme() == "https");
        let route =
            Route { certificates: speaks_tls.then(|| Certificates::of(url, &policy)).transpose()?, proxy };
        let width = |usual: usize| policy.connections.unwrap_or(usual);
        Ok(Self {
            client: clients.get(&route)?,
            throttle: Throttle::new(settings.idle_timeout),
            proxy: route.proxy.map(|proxy| format!("{}://{}", proxy.scheme(), host_and_port(&proxy))),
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

    pub(crate) fn succeeded(&self) {
        self.health.lock().unwrap().answered = true;
        self.small.widen();
        self.bulk.widen();
    }

    /// `is_overloaded` says that the status was one which fewer requests at once may cure.
    pub(crate) fn pushed_back(&self, is_overloaded: bool) {
        self.health.lock().unwrap().answered = true;
        if is_overloaded {
            self.small.narrow();
            self.bulk.narrow();
        }
    }

    /// Says why a request got no answer, and whether another could.
    pub(crate) fn explain(&self, url: &Url, error: reqwest::Error) -> Error {
        let through = self.proxy.as_ref().map(|proxy| format!(" through {proxy}")).unwrap_or_default();
        let message = format!("cannot reach {}{through}: {}", shown(url), root_cause(&error));
        match tls_failure(&error) {
            Some(rustls::Error::InvalidMessage(_)) => Error::failed(message)
                .hint("if the host speaks plain HTTP, write http:// or set plain-http for it"),
            Some(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                Error::failed(message).hint("use a name that the certificate lists in its subjectAltName")
            }
            Some(rustls::Error::InvalidCertificate(
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
            )) => Error::failed(message).hint("check this machine's clock, or have the certificate renewed"),
            Some(rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(_)) => {
                Error::failed(message).hint(format!(
                    "set ca, or client-cert and client-key, under [hosts.\"{}\"] in stowage.toml",
                    host_and_port(url)
                ))
            }
            _ if error.is_connect() && self.proxy.is_some() && self.never_there() => {
                Error::failed(message).hint("check the proxy and its login, or name this host in NO_PROXY")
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
