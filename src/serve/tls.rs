//! TLS for the server.

use std::{io, path::Path, sync::Arc, time::Duration};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{net::TcpStream, task::JoinSet};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{
    base::{Error, Result},
    net::tls_provider,
};

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(20);

/// From a PEM certificate chain and its key.
pub(crate) fn acceptor(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let read = |path: &Path| fs_err::read(path).map_err(Error::input);
    let chain = CertificateDer::pem_slice_iter(&read(certificate)?)
        .collect::<Result<Vec<_>, _>>()
        .unwrap_or_default();
    let private = PrivateKeyDer::from_pem_slice(&read(key)?);
    let private = private.map_err(|_| Error::input(format!("{} holds no PEM private key", key.display())))?;
    let config = rustls::ServerConfig::builder_with_provider(tls_provider().clone())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    let unusable =
        |cause| Error::input(format!("{} cannot be used with that key: {cause}", certificate.display()));
    Ok(Arc::new(config.map_err(unusable)?).into())
}

/// Shakes hands in the background, so that a slow client holds up no other.
pub(crate) struct Listener<L: axum::serve::Listener> {
    plain: L,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, L::Addr)>>,
}

impl<L: axum::serve::Listener> Listener<L> {
    pub(crate) fn new(plain: L, acceptor: TlsAcceptor) -> Self {
        Self { plain, acceptor, handshakes: JoinSet::new() }
    }
}

impl<L: axum::serve::Listener<Io = TcpStream, Addr: 'static>> axum::serve::Listener for Listener<L> {
    type Io = TlsStream<TcpStream>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (connection, peer) = self.plain.accept() => {
                    let handshake = tokio::time::timeout(HANDSHAKE_LIMIT, self.acceptor.accept(connection));
                    self.handshakes.spawn(async { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(done) = self.handshakes.join_next() => if let Ok(Some(accepted)) = done {
                    return accepted;
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.plain.local_addr()
    }
}
