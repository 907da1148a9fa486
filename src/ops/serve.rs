//! Checks a bundle or a site, and serves it on one port.

use std::path::{Path, PathBuf};

use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{
    input::{BundleOrSite, Input, Opened, needs_restoring},
    reporter::Event,
    session::Session,
};
use crate::{
    base::{Error, Result},
    bundle::Bundle,
    release::Verdict,
    serve::{Server, acceptor, listen},
    setting::settings,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// The address and port
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5000")]
        pub listen: String => flag_only,
        /// Serve HTTPS with this PEM certificate chain
        #[arg(long, value_name = "FILE", requires = "tls_key")]
        pub tls_cert: Option<PathBuf> => flag_only,
        /// The certificate's PEM key
        #[arg(long, value_name = "FILE", requires = "tls_cert")]
        pub tls_key: Option<PathBuf> => flag_only,
        /// What the documents put before every repository, if they were rewritten for HOST/PREFIX
        #[arg(long, default_value = "", hide_default_value = true)]
        pub prefix: String => flag_only,
    }
}

/// A server that has its port, and answers once [`Listening::serve`] is called.
pub struct Listening {
    pub release: String,
    pub url: String,
    server: Server,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listening {
    pub async fn serve(self) -> Result<()> {
        tokio::spawn(self.server.run(self.listener, self.tls)).await.map_err(Error::failed)?
    }
}

pub async fn run(session: &Session, request: Request) -> Result<Listening> {
    let request = session.with_file(request)?;
    let tls = match (&request.tls_cert, &request.tls_key) {
        (Some(certificate), Some(key)) => Some(acceptor(certificate, key)?),
        _ => None,
    };
    let Opened { content, trusted, .. } = request.input.open(session)?;
    let catalog = content.catalog()?;
    // A site was checked when it was loaded. Either way, content is hashed again as it is sent.
    if let Some(bundle) = content.bundle() {
        if needs_restoring(bundle) {
            return Err(must_be_loaded(bundle, &request.input.path));
        }
        if trusted.is_some() {
            content.verify(&catalog, &session.progress)?;
        } else {
            bundle.check_complete(catalog.active()).map_err(|error| bundle.explain(error))?;
        }
    }
    session.tell(Event::Verdict(&Verdict::of(catalog.active(), &*catalog.store)?));

    let site = match content {
        BundleOrSite::Site(site) => Some(site),
        BundleOrSite::Bundle(_) => None,
    };
    let server = Server::new(&catalog, site, trusted, &request.prefix)?;
    let listener = listen(&request.listen)
        .await
        .map_err(|cause| Error::failed(format!("cannot listen on {}: {cause}", request.listen)))?;
    let scheme = if tls.is_some() { "https" } else { "http" };
    let url = format!("{scheme}://{}", listener.local_addr()?);
    Ok(Listening { release: catalog.active().contents.id(), url, server, listener, tls })
}

fn must_be_loaded(bundle: &Bundle, path: &Path) -> Error {
    let path = path.display();
    let form = if bundle.root.compact.is_some() { "compact" } else { "delta" };
    Error::input(format!("{path} is a {form} bundle, which cannot be served in place"))
        .hint(format!("run `stowage load {path} --into SITE`, and serve SITE"))
}
