//! A proxy on loopback that stands for the whole network, so that commands can use the addresses that the guides show.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// The hosts that have a trusted certificate. Any other shows one from an unknown authority.
const CERTIFIED: [&str; 11] = [
    "apt.example",
    "cdn.example",
    "charts.example",
    "downloads.example",
    "git.example",
    "hub.example",
    "python.example",
    "registry.example",
    "registry.internal.example",
    "registry.vendor.example",
    "rpm.example",
];

/// From an address that the guides use, such as `https://git.example`, to its server's `127.0.0.1:PORT`.
type Routes = BTreeMap<String, String>;

pub struct Internet {
    pub proxy: String,
    routes: Arc<Mutex<Routes>>,
    certificates: Home,
    task: tokio::task::JoinHandle<()>,
    _router: Web,
}

impl Internet {
    pub fn start() -> Self {
        let routes = Arc::<Mutex<Routes>>::default();
        let known = routes.clone();
        let router = Web::start(move |asked| {
            let routes = known.lock().unwrap().clone();
            forward(&routes, asked)
        });
        let certificates = Home::new();
        let (trusted, unknown) = (acceptor(&certificates, "trusted"), acceptor(&certificates, "unknown"));
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (proxy, behind) = (format!("http://{}", listener.local_addr().unwrap()), router.host.clone());
        let task = spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, behind.clone(), trusted.clone(), unknown.clone()));
            }
        });
        Self { routes, proxy, certificates, task, _router: router }
    }

    pub fn route(&self, address: &str, server: &str) {
        self.routes.lock().unwrap().insert(address.to_owned(), server.to_owned());
    }

    /// The `127.0.0.1:PORT` behind an address.
    pub fn server_at(&self, address: &str) -> String {
        self.routes.lock().unwrap()[address].clone()
    }

    /// Does something with only the hosts inside the gap in reach.
    pub fn inside_the_gap(&self, work: impl FnOnce()) {
        let is_outside = |address: &String, _: &mut String| {
            !address.contains("mirror.example") && !address.contains("internal.example")
        };
        let outside: Routes = self.routes.lock().unwrap().extract_if(.., is_outside).collect();
        work();
        self.routes.lock().unwrap().extend(outside);
    }

    /// What sends a program's requests here, and makes it trust the answers.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let authority = self.certificates.path("trusted-ca.pem").display().to_string();
        let proxies = ["http_proxy", "https_proxy"].map(|name| (name, self.proxy.clone()));
        let trust =
            ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"].map(|name| (name, authority.clone()));
        proxies.into_iter().chain(trust).collect()
    }
}

impl Drop for Internet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Makes an authority, `NAME-ca.pem`, and shows a certificate from it.
fn acceptor(folder: &Home, name: &str) -> TlsAcceptor {
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let hosts = CERTIFIED.map(|host| format!("DNS:{host}")).join(",");
    folder.ok(&format!("{request} -subj /CN={name} -keyout ca.key -out {name}-ca.pem"));
    folder.ok(&format!(
        "{request} -subj /CN=server -CA {name}-ca.pem -CAkey ca.key -keyout server.key -out server.pem \
         -addext basicConstraints=CA:FALSE -addext subjectAltName={hosts}"
    ));
    let certificate = CertificateDer::from_pem_slice(&folder.bytes("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_slice(&folder.bytes("server.key")).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let settings =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let settings = settings.unwrap().with_no_client_auth();
    Arc::new(settings.with_single_cert(vec![certificate], key).unwrap()).into()
}

/// Passes a connection on to the router, and takes the TLS off a tunnel first.
async fn relay(
    client: TcpStream,
    router: String,
    trusted: TlsAcceptor,
    unknown: TlsAcceptor,
) -> std::io::Result<(u64, u64)> {
    let (mut client, mut router) = (BufReader::new(client), TcpStream::connect(router).await?);
    if !client.fill_buf().await?.starts_with(b"CONNECT ") {
        return copy_bidirectional(&mut client, &mut router).await;
    }
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    let is_certified = CERTIFIED.iter().any(|host| head.starts_with(&format!("CONNECT {host}:")));
    let acceptor = if is_certified { trusted } else { unknown };
    copy_bidirectional(&mut acceptor.accept(client).await?, &mut router).await
}

fn forward(routes: &Routes, asked: &Asked) -> Answer {
    // Only a request that came through no tunnel has its origin in its path.
    let plain = format!("http://{}", asked.header("host"));
    let (address, path) = match asked.path.strip_prefix(&plain) {
        Some(path) => (plain.clone(), path),
        None => (format!("https://{}", asked.header("host")), asked.path.as_str()),
    };
    let Some(server) = routes.get(&address) else {
        return Answer::new(403, format!("no route to {address}"));
    };
    let mut answer = Asked { path: path.to_owned(), ..asked.clone() }.send(&format!("http://{server}"));
    // The servers' links name them by their ports, and know nothing of the TLS before them.
    for value in answer.headers.values_mut() {
        *value = value.replace(&plain, &address);
        for (address, server) in routes {
            *value = value.replace(&format!("http://{server}/"), &format!("{address}/"));
        }
    }
    answer
}
