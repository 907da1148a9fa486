//! A scripted web server, which can also stand in front of a real one, and a plain client.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    response::Response,
};
use futures_util::{StreamExt, stream};

use super::{RUNTIME, block_on, sha256};

/// A request. Header names are in lower case.
#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Bytes,
    pub at: Instant,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// After so many bytes, wait so long and then hang up.
    pub cut: Option<(usize, Duration)>,
}

impl Asked {
    pub fn new(method: &str, path: &str) -> Self {
        Self {
            method: method.to_owned(),
            path: path.to_owned(),
            headers: BTreeMap::new(),
            body: Bytes::new(),
            at: Instant::now(),
        }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn is(&self, method: &str, part_of_path: &str) -> bool {
        self.method == method && self.path.contains(part_of_path)
    }

    /// Sends it to `origin`, and follows no redirect. The `host` header goes along, as through a reverse proxy.
    pub fn send(&self, origin: &str) -> Answer {
        block_on(async {
            let client = reqwest::Client::builder()
                .tls_certs_only([])
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none());
            let mut request = client
                .build()
                .unwrap()
                .request(self.method.parse().unwrap(), format!("{origin}{}", self.path));
            for (name, value) in &self.headers {
                request = request.header(name, value);
            }
            let response = request.body(self.body.clone()).send().await.unwrap();
            let (status, mut headers) = (response.status().as_u16(), texts(response.headers()));
            headers.remove("transfer-encoding");
            let body = response.bytes().await;
            let cut = body.is_err().then_some((0, Duration::ZERO));
            Answer { status, headers, body: body.unwrap_or_default().into(), cut }
        })
    }
}

fn texts(headers: &reqwest::header::HeaderMap) -> BTreeMap<String, String> {
    let joined = |name| {
        headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>().join(", ")
    };
    headers.keys().map(|name| (name.to_string(), joined(name))).collect()
}

impl Answer {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn cut_after(self, bytes: usize) -> Self {
        Self { cut: Some((bytes, Duration::from_millis(100))), ..self }
    }

    pub fn stalled_after(self, bytes: usize) -> Self {
        Self { cut: Some((bytes, Duration::from_secs(600))), ..self }
    }

    /// A static file, with an ETag and ranges.
    pub fn file(asked: &Asked, content: &[u8]) -> Self {
        let tag = format!("\"{}\"", sha256(content));
        let range = asked.header("range").strip_prefix("bytes=").and_then(|range| range.split_once('-'));
        match range.filter(|_| ["", &tag].contains(&asked.header("if-range"))) {
            Some((first, last)) => {
                let (first, last) = (first.parse().unwrap(), last.parse().unwrap_or(content.len() - 1));
                Self::new(206, &content[first..=last])
                    .with("content-range", &format!("bytes {first}-{last}/{}", content.len()))
            }
            None => Self::new(200, content),
        }
        .with("etag", &tag)
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub fn get(url: &str) -> Answer {
    Asked::new("GET", "").send(url)
}

type Script = dyn Fn(&Asked) -> Answer + Send + Sync;
type Log = Arc<Mutex<Vec<Asked>>>;

pub struct Web {
    /// `127.0.0.1:PORT`.
    pub host: String,
    pub url: String,
    log: Log,
    task: tokio::task::JoinHandle<()>,
}

impl Web {
    /// The script may block, and may pass a request on with [`Asked::send`].
    pub fn start(script: impl Fn(&Asked) -> Answer + Send + Sync + 'static) -> Self {
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (host, log) = (listener.local_addr().unwrap().to_string(), Log::default());
        let app =
            axum::Router::new().fallback(respond).with_state((Arc::new(script) as Arc<Script>, log.clone()));
        let task = RUNTIME.spawn(async { axum::serve(listener, app).await.unwrap() });
        Self { url: format!("http://{host}"), host, log, task }
    }

    /// Serves the files in a folder, as they are at each request.
    pub fn folder(root: std::path::PathBuf) -> Self {
        Self::start(move |asked| {
            let path = percent_encoding::percent_decode_str(asked.path.split('?').next().unwrap())
                .decode_utf8_lossy();
            std::fs::read(root.join(&path[1..]))
                .map_or(Answer::new(404, ""), |content| Answer::file(asked, &content))
        })
    }

    /// Stands before the server at `host`. The script is given each request, and a way to pass one on.
    pub fn before(
        host: &str,
        script: impl Fn(&Asked, &dyn Fn(&Asked) -> Answer) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let origin = format!("http://{host}");
        Self::start(move |asked| script(asked, &|asked| asked.send(&origin)))
    }

    /// The requests since this was last called.
    pub fn take_log(&self) -> Vec<Asked> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn respond(State((script, log)): State<(Arc<Script>, Log)>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return Response::builder().status(400).body(Body::empty()).unwrap();
    };
    let asked = Asked {
        headers: texts(&parts.headers),
        body,
        ..Asked::new(parts.method.as_str(), &parts.uri.to_string())
    };
    log.lock().unwrap().push(asked.clone());
    let mut answer = tokio::task::spawn_blocking(move || script(&asked)).await.unwrap();
    if parts.method != "HEAD" || !answer.body.is_empty() {
        answer.headers.insert("content-length".to_owned(), answer.body.len().to_string());
    }
    let response = answer
        .headers
        .iter()
        .fold(Response::builder().status(answer.status), |all, (name, value)| all.header(name, value));
    let Some((length, pause)) = answer.cut else { return response.body(answer.body.into()).unwrap() };
    answer.body.truncate(length);
    let hang_up = stream::once(async move {
        tokio::time::sleep(pause).await;
        Err(std::io::Error::other("cut"))
    });
    response.body(Body::from_stream(stream::iter([Ok(answer.body)]).chain(hang_up))).unwrap()
}
