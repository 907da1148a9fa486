//! A read-only server for a catalog: the registry's pull API, git, charts, apt and files on one port.

mod content;
mod git;
mod registry;
mod tls;

use std::{
    collections::BTreeMap,
    sync::{Arc, RwLock},
};

use axum::{
    Router,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::{
    base::{Error, Result, blocking},
    bundle::Signers,
    kinds::Resource,
    release::{Catalog, Web},
    site::Site,
};

pub(crate) use tls::acceptor;

/// All that is needed to answer requests, for one state of the catalog.
struct View {
    site: Option<Site>,
    repositories: BTreeMap<String, registry::Served>,
    web: Web,
    content: content::Checked,
}

impl View {
    fn new(catalog: &Catalog, site: Option<Site>) -> Result<Self> {
        let all = catalog.repositories();
        Ok(Self {
            site,
            repositories: all.into_iter().map(|(name, repository)| (name, repository.into())).collect(),
            web: catalog.web()?,
            content: content::Checked::new(catalog.store.clone()),
        })
    }
}

pub(crate) struct Server {
    view: RwLock<Arc<View>>,
    reloading: tokio::sync::Mutex<()>,
    trusted: Option<Signers>,
    /// What stands before every repository's name, with its final slash.
    prefix: String,
}

impl Server {
    /// With a `site`, the server follows its changes, as long as they are signed by someone `trusted`.
    pub(crate) fn new(
        catalog: &Catalog,
        site: Option<Site>,
        trusted: Option<Signers>,
        prefix: &str,
    ) -> Result<Self> {
        let prefix =
            prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/")).collect();
        Ok(Self {
            view: RwLock::new(Arc::new(View::new(catalog, site)?)),
            reloading: tokio::sync::Mutex::default(),
            trusted,
            prefix,
        })
    }

    pub(crate) async fn run(self, listener: TcpListener, tls: Option<TlsAcceptor>) -> Result<()> {
        let app = Router::new().fallback(answer).with_state(Arc::new(self));
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        match tls {
            Some(acceptor) => axum::serve(tls::Listener::new(listener, acceptor), app).await?,
            None => axum::serve(listener, app).await?,
        }
        Ok(())
    }

    /// Looks for a change before each request, so that a client never sees the old state once `load` has returned.
    async fn view(&self) -> Arc<View> {
        let current = || self.view.read().unwrap().clone();
        let stale =
            || current().site.as_ref().filter(|site| !site.is_current()).map(|site| site.folder().to_owned());
        if stale().is_some() {
            let _one_at_a_time = self.reloading.lock().await;
            if let Some(folder) = stale() {
                let trusted = self.trusted.clone();
                let reload = blocking(move || {
                    let site = Site::open(&folder)?;
                    site.provenance(trusted.as_ref())?;
                    tracing::info!("now serving release {}", site.state.active);
                    View::new(&site.catalog()?, Some(site))
                });
                match reload.await {
                    Ok(view) => *self.view.write().unwrap() = Arc::new(view),
                    Err(error) => {
                        tracing::warn!("the site has changed, and the change is not being served: {error}")
                    }
                }
            }
        }
        current()
    }
}

/// Has room for a whole cluster connecting at once. Past the usual 128, a client waits a second to try again.
pub(crate) async fn listen(address: &str) -> std::io::Result<TcpListener> {
    let listener = TcpListener::bind(address).await?;
    rustix::net::listen(&listener, 4096)?;
    Ok(listener)
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let mut response = route(&server, request).await.unwrap_or_else(|error| {
        tracing::warn!("{method} {}: {error}", uri.path());
        (StatusCode::INTERNAL_SERVER_ERROR, "the content cannot be read\n").into_response()
    });
    tracing::debug!("{method} {} {}", uri.path(), response.status().as_u16());
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, header::HeaderValue::from_static("nosniff"));
    response
}

async fn route(server: &Server, request: Request) -> Result<Response> {
    let path = percent_encoding::percent_decode_str(request.uri().path()).decode_utf8_lossy();
    // apt asks for a flat repository's files under `./`.
    let path = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
    let view = server.view().await;
    if let Some((folder, advertise)) = git::target(&view, &path, &request) {
        return git::answer(view, folder, advertise, request).await;
    }
    let (parts, _) = request.into_parts();
    if let Some(rest) = path.strip_prefix("v2").filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        return registry::answer(&view, &server.prefix, rest.trim_start_matches('/'), &parts).await;
    }
    if !matches!(parts.method, Method::GET | Method::HEAD) {
        return Ok(StatusCode::METHOD_NOT_ALLOWED.into_response());
    }
    if path == "healthz" {
        return Ok("ok\n".into_response());
    }
    let Some(file) = view.web.tree.get(&path) else {
        let headers = axum::response::AppendHeaders(view.web.tree.absence(&path).to_vec());
        return Ok((StatusCode::NOT_FOUND, headers, "not found\n").into_response());
    };
    let mut response = match &file.resource {
        Resource::Blob(blob) => view.content.respond(*blob, &parts, content::Client::Trusting)?,
        Resource::Generated(bytes) => bytes.clone().into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static(file.media_type));
    for (name, value) in &file.headers {
        headers.insert(*name, value.parse().map_err(Error::failed)?);
    }
    Ok(response)
}
