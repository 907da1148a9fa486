//! `stowage serve`.

use std::path::PathBuf;

use serde_json::json;

use crate::{
    catalog::Verdict,
    cli::{console::Status, flags::Holder, holding::Holding, session::Session},
    error::{Error, Result},
    serve::{Server, acceptor, listen},
};

/// Serve images, git, charts, apt and files on one port, read-only
#[derive(clap::Args)]
#[command(after_help = "Example:\n  stowage serve site.tar.zst --listen 0.0.0.0:5000")]
pub struct Serve {
    #[command(flatten)]
    holder: Holder,
    /// The address and port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5000")]
    listen: String,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// What the documents put before every repository, if they were rewritten for HOST/PREFIX
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: String,
}

impl Serve {
    pub async fn run(&self, session: &Session) -> Result<Status> {
        let tls = self
            .tls_cert
            .as_ref()
            .zip(self.tls_key.as_ref())
            .map(|(cert, key)| acceptor(cert, key))
            .transpose()?;
        let (holding, trusted) = session.open(&self.holder)?;
        let catalog = holding.catalog()?;
        let site = match &holding {
            Holding::Site(site) => Some(site.clone()),
            Holding::Bundle(bundle) if bundle.root.compact.is_some() || bundle.root.base.is_some() => {
                let path = self.holder.path.display();
                let form = if bundle.root.compact.is_some() { "compact" } else { "delta" };
                return Err(Error::input(format!(
                    "{path} is a {form} bundle, which cannot be served in place"
                ))
                .hint(format!("run `stowage load {path} --into SITE`, and serve SITE")));
            }
            Holding::Bundle(bundle) => {
                // A site was checked when it was loaded. Either way, content is hashed again as it is sent.
                if trusted.is_some() {
                    holding.verify(session, &catalog)?;
                } else {
                    bundle.check_complete(catalog.active()).map_err(|error| bundle.explain(error))?;
                }
                None
            }
        };
        session.tell_verdict(Verdict::of(catalog.active(), &*catalog.store)?);
        let server = Server::new(&catalog, site, trusted, &self.prefix)?;
        let listener = listen(&self.listen).await;
        let listener =
            listener.map_err(|cause| Error::failed(format!("cannot listen on {}: {cause}", self.listen)))?;
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let release = catalog.active().contents.id();
        session.console.end_progress();
        session.console.record("release", &release);
        session.console.record("url", json!(url));
        session.console.report_now();
        session.console.print(format!("serving release {release} at {url}"));
        drop(catalog);
        tokio::spawn(server.run(listener, tls)).await.map_err(Error::failed)?.map(|()| Status::Done)
    }
}
