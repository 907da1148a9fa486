//! Takes each request through the login to its protocol, and keeps the records.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderValue, Method, StatusCode, header::*},
    response::{IntoResponse, Response},
};
use tokio::net::TcpListener;

use super::{
    access_log::{AccessLog, Line, shortened},
    connections::{Connections, Handler},
    exchange::{Asked, Missed},
    files::{self, Round},
    follow::{Follower, Terms},
    git,
    health::Health,
    lfs,
    logins::Logins,
    missing::Missing,
    registry,
    tally::{Counted, Page, Sent, Tally},
    tls::Tls,
};
use crate::{
    base::{Result, blocking},
    net::header,
    release::Catalog,
    site::Site,
};

/// How often the server looks at its files and its site.
const TICK: Duration = Duration::from_millis(500);

pub(crate) struct Options {
    /// What stands before every repository's name.
    pub prefix: String,
    pub tls: Option<Arc<Tls>>,
    pub logins: Option<Logins>,
    pub access_log: Option<AccessLog>,
    pub missing: Missing,
    pub client_timeout: Duration,
    pub drain_timeout: Duration,
}

pub(crate) struct Server {
    options: Options,
    follower: Follower,
    connections: Arc<Connections>,
    health: Health,
    tally: Tally,
}

pub(super) struct Client {
    address: IpAddr,
    round: Round,
}

impl Server {
    /// With a `site`, the server follows its changes, as long as they meet the terms.
    pub(crate) async fn new(
        catalog: Catalog,
        site: Option<&Site>,
        terms: Terms,
        mut options: Options,
    ) -> Result<Self> {
        let parts = options.prefix.split('/').filter(|part| !part.is_empty());
        options.prefix = parts.map(|part| format!("{part}/")).collect();
        let follower = Follower::new(catalog, site, terms)?;
        options.missing.save(&follower.views().await[0])?;
        let connections = Arc::new(Connections::new(options.client_timeout));
        Ok(Self { options, follower, connections, health: Health::default(), tally: Tally::default() })
    }

    /// Returns once `stop` has come and the requests in progress have been answered.
    pub(crate) async fn run(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let server = Arc::new(self);
        let tending = tokio::spawn({
            let server = server.clone();
            async move {
                loop {
                    tokio::time::sleep(TICK).await;
                    server.tend().await;
                }
            }
        });
        let (tls, drain) = (server.options.tls.clone(), server.options.drain_timeout);
        server.connections.clone().run(listener, tls, server.clone(), stop, drain).await;
        tending.abort();
        server.tend().await;
        server.options.access_log.iter().for_each(AccessLog::flush);
    }

    async fn tend(self: &Arc<Self>) {
        self.follower.tend().await;
        let (server, view) = (self.clone(), self.follower.views().await.swap_remove(0));
        let tended = blocking(move || {
            let Options { tls, logins, missing, .. } = &server.options;
            tls.iter().for_each(|tls| tls.refresh());
            logins.iter().for_each(Logins::refresh);
            missing.save(&view)
        });
        if let Err(error) = tended.await {
            tracing::warn!("the list of what is missing cannot be written: {error}");
        }
    }

    /// Gives the user too, if the request has proved one.
    async fn admit(
        &self,
        asked: &Asked,
        client: &Client,
        path: &str,
        request: Request,
    ) -> (Response, Option<Arc<str>>) {
        let mut user = None;
        if let Some(logins) = self.options.logins.as_ref().filter(|_| path != "healthz") {
            if let Some(proof) = header(request.headers(), AUTHORIZATION) {
                user = logins.get().identify(proof).await;
            }
            if user.is_none() {
                return (registry::login_needed(), None);
            }
        }
        let method = request.method().clone();
        let response = self.route(asked, client, path, request).await.unwrap_or_else(|error| {
            tracing::warn!("{method} {path:?}: {error}");
            (StatusCode::INTERNAL_SERVER_ERROR, "the content cannot be read\n").into_response()
        });
        if let Some(Missed(name)) = response.extensions().get() {
            self.options.missing.note(name, asked.current(), client.address);
        }
        (response, user)
    }

    async fn route(&self, asked: &Asked, client: &Client, path: &str, request: Request) -> Result<Response> {
        if let Some(name) = git::target(path, &request) {
            return git::answer(asked, name, request).await;
        }
        if let Some(name) = lfs::target(path, &request) {
            return Ok(lfs::answer(asked, name, request, self.options.tls.is_some()).await);
        }
        let (parts, _) = request.into_parts();
        if let Some(rest) = registry::target(path) {
            return registry::answer(asked, &self.options.prefix, rest, &parts).await;
        }
        match path {
            _ if !matches!(parts.method, Method::GET | Method::HEAD) => {
                Ok(StatusCode::METHOD_NOT_ALLOWED.into_response())
            }
            "healthz" => Ok(match self.fault(asked).await {
                Some(fault) => (StatusCode::SERVICE_UNAVAILABLE, format!("{fault}\n")).into_response(),
                None => "ok\n".into_response(),
            }),
            "metrics" => {
                Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4")], self.metrics(asked).await).into_response())
            }
            _ => files::answer(asked, &client.round, path, &parts),
        }
    }

    async fn fault(&self, asked: &Asked) -> Option<&'static str> {
        if self.follower.is_behind() {
            return Some("the site's present state cannot be served; the log says why");
        }
        self.health.fault(asked.current()).await
    }

    async fn metrics(&self, asked: &Asked) -> String {
        let (mut page, connections) = (Page::default(), &self.connections);
        page.single("healthy", "1 if /healthz passes.", u8::from(self.fault(asked).await.is_none()));
        let actives = asked.current().catalog.actives().map(|release| &release.contents);
        let actives =
            actives.map(|it| (format!("{{stream=\"{}\",release=\"{}\"}}", it.stream(), it.id()), 1));
        page.family("active_release", "The release that each stream serves.", actives);
        self.tally.write_to(&mut page);
        page.single("connections", "Open connections.", connections.count());
        page.single("timeouts_total", "Connections closed as idle or stalled.", connections.timed_out.get());
        page.single("displaced_total", "Quiet connections closed to make room.", connections.displaced.get());
        page.single(
            "missing_names",
            "Names that were asked for and are not here.",
            self.options.missing.count(),
        );
        let dropped = self.options.access_log.as_ref().map_or(0, |log| log.dropped.get());
        page.single("dropped_log_lines_total", "Lines that the access log has lost.", dropped);
        page.0
    }
}

impl Handler for Server {
    type Client = Client;

    fn greet(&self, peer: SocketAddr) -> Client {
        Client { address: peer.ip().to_canonical(), round: Round::default() }
    }

    async fn answer(self: Arc<Self>, client: &Client, request: Request) -> Response {
        let (start, path) = (Instant::now(), plain_path(request.uri().path()));
        let protocol = match &path[..] {
            "healthz" | "metrics" => "status",
            path if git::target(path, &request).or(lfs::target(path, &request)).is_some() => "git",
            path if registry::target(path).is_some() => "registry",
            _ => "files",
        };
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let agent =
            self.options.access_log.as_ref().and(header(request.headers(), USER_AGENT)).map(shortened);
        let asked = Asked { views: self.follower.views().await, chunk_size: self.connections.chunk_size() };
        let (mut response, user) = self.admit(&asked, client, &path, request).await;
        let status = response.status().as_u16();
        tracing::debug!("{method} {} {status}", uri.path());
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));

        let stated = header(response.headers(), CONTENT_LENGTH).and_then(|length| length.parse().ok());
        let length = if method == Method::HEAD { Some(0) } else { stated };
        // A client that is still being answered may go on to ask for more of the state in which it began.
        let (address, view) = (client.address, Arc::downgrade(asked.current()));
        let tell = move |end: Option<Sent>| {
            if let Some(view) = view.upgrade().filter(|_| protocol != "status") {
                view.mark_used();
            }
            let Some(sent) = end else { return };
            self.tally.add(protocol, status, sent, start.elapsed().as_secs_f64());
            let Some(log) = &self.options.access_log else { return };
            log.add(Line {
                time: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true),
                client: address,
                user: user.clone(),
                method: shortened(method.as_str()),
                path: shortened(uri.path()),
                status,
                bytes: sent.bytes,
                whole: sent.whole,
                milliseconds: start.elapsed().as_millis(),
                agent: agent.clone(),
            });
        };
        response.map(|body| Body::new(Counted::new(body, length, tell)))
    }
}

/// apt asks for a flat repository's files under `./`.
fn plain_path(path: &str) -> String {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")
}
