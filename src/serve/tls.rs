//! TLS for the server.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::TlsAcceptor;

use super::reloaded::Reloaded;
use crate::{
    base::{Error, Result},
    net::tls_provider,
};

pub(crate) type Tls = Reloaded<TlsAcceptor>;

impl Tls {
    /// From a PEM certificate chain and its key.
    pub(crate) fn load(certificate: &Path, key: &Path) -> Result<Self> {
        Self::new(vec![certificate.to_owned(), key.to_owned()], acceptor)
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        TlsAcceptor::clone(&self.get())
    }
}

fn acceptor(paths: &[PathBuf], pems: &[Vec<u8>]) -> Result<TlsAcceptor> {
    let (certificate, key) = (paths[0].display(), paths[1].display());
    let chain = CertificateDer::pem_slice_iter(&pems[0]).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    let private = PrivateKeyDer::from_pem_slice(&pems[1]);
    let private = private.map_err(|_| Error::input(format!("{key} holds no PEM private key")))?;
    let config = rustls::ServerConfig::builder_with_provider(tls_provider().clone())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    let unusable = |cause| Error::input(format!("{certificate} cannot be used with that key: {cause}"));
    Ok(Arc::new(config.map_err(unusable)?).into())
}
