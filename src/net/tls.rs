//! Which certificates a host may show, and which one it is shown.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use url::Url;
use x509_cert::{
    der::{Decode, oid::ObjectIdentifier},
    ext::pkix::ExtendedKeyUsage,
};

use super::{helm_repositories, settings::HostPolicy, shown::host_and_port};
use crate::base::{Error, Result};

const SERVER_USAGE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");

/// A bare host inside the gap may have none.
static SYSTEM: LazyLock<Vec<CertificateDer>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// The process's cryptography, installed on first use.
pub(crate) fn tls_provider() -> &'static Arc<CryptoProvider> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    CryptoProvider::get_default().expect("just installed")
}

/// The certificate files for one host.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Certificates {
    trusted: Vec<PathBuf>,
    /// A client certificate and its key, which may be one file.
    client: Option<(PathBuf, PathBuf)>,
}

impl Certificates {
    /// From `stowage.toml`, the container tools' `certs.d` folders and Helm's list of repositories.
    pub(super) fn of(url: &Url, policy: &HostPolicy) -> Result<Self> {
        let mut found = Self::default();
        found.add(policy.ca.as_ref(), policy.client_cert.as_ref(), policy.client_key.as_ref());
        for path in in_certs_folders(url) {
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("crt") => found.add(Some(&path), None, None),
                Some("cert") if is_readable(&path.with_extension("key")) => {
                    found.add(None, Some(&path), Some(&path.with_extension("key")));
                }
                _ => {}
            }
        }
        for repository in helm_repositories::at(url)? {
            found.add(
                repository.ca.as_ref(),
                repository.client_cert.as_ref(),
                repository.client_key.as_ref(),
            );
        }
        Ok(found)
    }

    fn add(&mut self, ca: Option<&PathBuf>, client_cert: Option<&PathBuf>, client_key: Option<&PathBuf>) {
        self.trusted.extend(ca.cloned());
        if let (None, Some(certificate)) = (&self.client, client_cert) {
            self.client = Some((certificate.clone(), client_key.unwrap_or(certificate).clone()));
        }
    }

    pub(super) fn has_client(&self) -> bool {
        self.client.is_some()
    }

    pub(super) fn client_config(&self) -> Result<ClientConfig> {
        let mut trusted = SYSTEM.clone();
        for path in &self.trusted {
            trusted.extend(read_certificates(path)?);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        let verifier =
            Verifier { roots, trusted, algorithms: tls_provider().signature_verification_algorithms };
        let versions = ClientConfig::builder_with_provider(tls_provider().clone())
            .with_safe_default_protocol_versions()
            .map_err(Error::failed)?;
        let builder = versions.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.client {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let unusable = || {
                    Error::input(format!(
                        "{} and its key are no PEM certificate and key",
                        certificate.display()
                    ))
                };
                let key = fs_err::read(key).map_err(Error::input)?;
                let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| unusable())?;
                builder.with_client_auth_cert(read_certificates(certificate)?, key).map_err(|_| unusable())?
            }
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(config)
    }
}

fn in_certs_folders(url: &Url) -> Vec<PathBuf> {
    let own =
        dirs::config_dir().into_iter().flat_map(|folder| [folder.join("containers"), folder.join("docker")]);
    let mut paths = Vec::new();
    for folder in own.chain(["/etc/containers", "/etc/docker", "/etc/containerd"].map(PathBuf::from)) {
        let entries = std::fs::read_dir(folder.join("certs.d").join(host_and_port(url)))
            .into_iter()
            .flatten()
            .flatten();
        let mut here: Vec<_> = entries.map(|entry| entry.path()).filter(|path| is_readable(path)).collect();
        here.sort();
        paths.append(&mut here);
    }
    paths
}

/// A daemon's files may be for root alone.
fn is_readable(path: &Path) -> bool {
    std::fs::File::open(path).is_ok()
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let bytes = fs_err::read(path).map_err(Error::input)?;
    let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes);
    match CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Error::input(format!("{} holds no PEM certificate", path.display()))),
    }
}

/// The usual checks, with the one addition that OpenSSL and Go make: a server may show the very certificate that is
/// trusted. `openssl req -x509` marks its result as an authority, which rustls otherwise refuses from a server.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(shown)?;
        if self.trusted.iter().any(|trusted| trusted[..] == shown[..]) {
            check_dates_and_usage(shown, now)?;
        } else {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates_and_usage(certificate: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let malformed = |_| CertificateError::BadEncoding;
    let fields = x509_cert::Certificate::from_der(certificate).map_err(malformed)?.tbs_certificate;
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    match fields.get::<ExtendedKeyUsage>().map_err(malformed)? {
        Some((_, usage)) if !usage.0.contains(&SERVER_USAGE) => Err(CertificateError::InvalidPurpose),
        _ => Ok(()),
    }
}
