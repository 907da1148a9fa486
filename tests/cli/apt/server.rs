//! A static web server that logs its requests and can be told to misbehave.

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use axum::{
    http::{Method, StatusCode, Uri, header::ETAG},
    response::{IntoResponse, Response},
};
use stowage::artifact::Digest;

/// Sees a GET's path and the file's bytes, and may answer in the file's place.
type Meddler = Box<dyn FnMut(&str, &[u8]) -> Option<Response> + Send>;

pub struct Server {
    pub url: String,
    log: Arc<Mutex<Vec<String>>>,
    meddler: Arc<Mutex<Meddler>>,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn of(root: &Path) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (log, meddler) = (
            Arc::new(Mutex::new(Vec::new())),
            Arc::new(Mutex::new(Box::new(|_: &str, _: &[u8]| None) as Meddler)),
        );
        let shared = (root.to_owned(), log.clone(), meddler.clone());
        let answer = async move |method: Method, uri: Uri| {
            let (root, log, meddler) = shared;
            log.lock().unwrap().push(format!("{method} {}", uri.path()));
            // As S3 does, it reads a bare `+` as a space.
            let path = uri.path()[1..].replace('+', " ");
            let path = percent_encoding::percent_decode_str(&path).decode_utf8_lossy();
            let Ok(bytes) = std::fs::read(root.join(&*path)) else {
                return StatusCode::NOT_FOUND.into_response();
            };
            let tag = [(ETAG, format!("\"{}\"", Digest::of(&bytes).short()))];
            let meddled = (method == Method::GET).then(|| meddler.lock().unwrap()(&path, &bytes)).flatten();
            (tag, meddled.unwrap_or_else(|| bytes.into_response())).into_response()
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, log, meddler, _runtime: runtime }
    }

    pub fn meddle(&self, meddler: impl FnMut(&str, &[u8]) -> Option<Response> + Send + 'static) {
        *self.meddler.lock().unwrap() = Box::new(meddler);
    }

    /// `METHOD /path` for each request since the last call.
    pub fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}
