//! Checks a bundle or a site, and serves it on one port.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::net::TcpListener;

use super::{
    input::{BundleOrSite, Input, Opened, needs_restoring},
    reporter::Event,
    session::Session,
};
use crate::{
    base::{
        Error, Problem, Result,
        durable::{Author, Inputs},
    },
    bundle::Bundle,
    release::Verdict,
    serve::{AccessLog, Logins, Missing, Options, Server, Terms, Tls, listen},
    setting::settings,
};

settings! {
    pub struct Request {
        #[command(flatten)]
        pub input: Input => group,
        /// The address and port
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5000")]
        pub listen: String => flag_only,
        /// Serve HTTPS with this PEM certificate chain. It is read again when it changes
        #[arg(long, value_name = "FILE", requires = "tls_key")]
        pub tls_cert: Option<PathBuf> => flag_only,
        /// The certificate's PEM key
        #[arg(long, value_name = "FILE", requires = "tls_cert")]
        pub tls_key: Option<PathBuf> => flag_only,
        /// What the documents put before every repository, if they were rewritten for HOST/PREFIX
        #[arg(long, default_value = "", hide_default_value = true)]
        pub prefix: String => flag_only,
        /// Ask every client for a login from this file. It is made with `htpasswd -B`, and read again when it changes
        #[arg(long, value_name = "FILE")]
        pub htpasswd: Option<PathBuf> => flag_only,
        /// Give what needed a login upstream to anyone who can reach the port
        #[arg(long, conflicts_with = "htpasswd")]
        pub anonymous: bool => flag_only,
        /// Add a line of JSON for each request to this file. With -, it goes to standard output
        #[arg(long, value_name = "FILE")]
        pub access_log: Option<PathBuf> => flag_only,
        /// Keep what clients asked for and did not get in this file, as a document for `stowage bundle`
        #[arg(long, value_name = "FILE")]
        pub missing: Option<PathBuf> => flag_only,
        /// Close a connection that has been idle or stalled for this long
        #[arg(long, value_name = "TIME", default_value = "2m", value_parser = some_time)]
        pub client_timeout: Duration => flag_only,
        /// When told to stop, give the downloads in progress this long to finish
        #[arg(long, value_name = "TIME", default_value = "80s", value_parser = humantime::parse_duration)]
        pub drain_timeout: Duration => flag_only,
    }
}

/// A server that has its port, and answers once [`Listening::serve`] is called.
pub struct Listening {
    pub release: String,
    pub url: String,
    server: Server,
    listener: TcpListener,
}

impl Listening {
    /// Returns once `stop` has come and the requests in progress have been answered.
    pub async fn serve(self, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        tokio::spawn(self.server.run(self.listener, stop)).await.map_err(Error::failed)
    }
}

pub async fn run(session: &Session, request: Request) -> Result<Listening> {
    let request = session.with_file(request)?;
    let options = request.options(session)?;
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
    let listener = listen(&request.listen)
        .await
        .map_err(|cause| Error::failed(format!("cannot listen on {}: {cause}", request.listen)))?;
    let address = listener.local_addr()?;
    let is_local = address.ip().to_canonical().is_loopback();
    if options.logins.is_some() && options.tls.is_none() && !is_local {
        session.report([Problem::warning("passwords will cross the network in the clear")
            .hint("serve HTTPS with --tls-cert and --tls-key")]);
    }
    let url = format!("{}://{address}", if options.tls.is_some() { "https" } else { "http" });
    let terms = Terms { trusted, allows_private: is_local || request.anonymous || options.logins.is_some() };
    let release = catalog.active().contents.id();
    let server = Server::new(catalog, site.as_deref(), terms, options).await?;
    Ok(Listening { release, url, server, listener })
}

impl Request {
    fn options(&self, session: &Session) -> Result<Options> {
        let read = [&self.tls_cert, &self.tls_key, &self.htpasswd, &self.input.trust];
        let inputs = Inputs::new(read.into_iter().flatten().chain([&self.input.path]));
        let guard = session.guard(&inputs);
        if let Some(path) = &self.missing {
            guard.claim(path, "a list of what is missing", || {
                Author::stowage_if(Missing::is_own_file(path))
            })?;
        }
        if let Some(path) = self.access_log.as_ref().filter(|path| path.is_file()) {
            // A log is only added to, so any file will do that is not an input.
            guard.claim(path, "a log", || Author::Stowage)?;
        }
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(Options {
            prefix: self.prefix.clone(),
            tls: tls.map(|(certificate, key)| Tls::load(certificate, key).map(Arc::new)).transpose()?,
            logins: self.htpasswd.as_deref().map(Logins::load).transpose()?,
            access_log: self.access_log.as_deref().map(AccessLog::open).transpose()?,
            missing: Missing::open(self.missing.as_deref()),
            client_timeout: self.client_timeout,
            drain_timeout: self.drain_timeout,
        })
    }
}

fn some_time(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text).map_err(Error::input)?;
    if time.is_zero() || time > Duration::from_hours(24) {
        return Err(Error::input("give a time above zero, of up to a day"));
    }
    Ok(time)
}

fn must_be_loaded(bundle: &Bundle, path: &Path) -> Error {
    let path = path.display();
    let form = if bundle.root.compact.is_some() { "compact" } else { "delta" };
    Error::input(format!("{path} is a {form} bundle, which cannot be served in place"))
        .hint(format!("run `stowage load {path} --into SITE`, and serve SITE"))
}
