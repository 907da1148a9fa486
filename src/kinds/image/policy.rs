//! Demanding a cosign signature, made with a known key, before an image is taken.

use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde_json::Value;

use super::{
    attachments::attached_to,
    repository::{Graph, Repository},
};
use crate::{
    base::{Digest, Error, Result, Store},
    net::tls_provider,
    oci::ImageRef,
};

const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGSTORE_BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_LIMIT: u64 = 4 << 20;

/// Images under `prefix` must be signed with `key`.
#[derive(Clone, Debug)]
pub(crate) struct SignatureRule {
    prefix: String,
    key: SubjectPublicKeyInfoDer<'static>,
    key_name: String,
}

impl SignatureRule {
    /// `prefix` is a registry, a namespace or a repository, spelled as a document would.
    pub(crate) fn new(prefix: &str, key: &Path) -> Result<Self> {
        let pem = fs_err::read(key).map_err(Error::input)?;
        let unusable =
            |_| Error::input(format!("{} is not a PEM public key, such as cosign.pub", key.display()));
        let probe: ImageRef = format!("{}/a/a", prefix.trim_end_matches('/'))
            .parse()
            .map_err(|_| Error::input(format!("the policy prefix {prefix:?} is not HOST or HOST/PATH")))?;
        Ok(Self {
            prefix: probe.name().strip_suffix("a/a").unwrap_or_default().to_owned(),
            key: SubjectPublicKeyInfoDer::from_pem_slice(&pem).map_err(unusable)?,
            key_name: key.display().to_string(),
        })
    }

    /// `docker.io/postgres` covers `docker.io/library/postgres`, which is what it means in a document.
    pub(crate) fn covers(&self, image: &ImageRef) -> bool {
        let name = format!("{}/", image.name());
        name.starts_with(&self.prefix) || name.replacen("docker.io/library/", "docker.io/", 1) == self.prefix
    }

    pub(crate) fn fingerprint(&self) -> String {
        Digest::of(&self.key).to_string()
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let (Ok(key), Ok(signature)) =
            (webpki::RawPublicKeyEntity::try_from(&self.key), BASE64_STANDARD.decode(signature))
        else {
            return false;
        };
        let mut algorithms = tls_provider().signature_verification_algorithms.all.iter();
        algorithms.any(|algorithm| key.verify_signature(*algorithm, message, &signature).is_ok())
    }

    /// cosign's older form: a payload that names the digest, with the signature in an annotation.
    fn accepts_simple(&self, payload: &[u8], signature: &str, image: Digest) -> bool {
        let claim: Value = serde_json::from_slice(payload).unwrap_or_default();
        claim["critical"]["image"]["docker-manifest-digest"] == image.to_string()
            && self.signed(payload, signature)
    }

    /// Its newer form: an in-toto statement in a DSSE envelope. An attestation has another predicate.
    fn accepts_bundle(&self, bundle: &[u8], image: Digest) -> Option<bool> {
        let bundle: Value = serde_json::from_slice(bundle).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let (kind, payload) = (envelope["payloadType"].as_str()?, envelope["payload"].as_str()?);
        let payload = BASE64_STANDARD.decode(payload).ok()?;
        let statement: Value = serde_json::from_slice(&payload).ok()?;
        let message =
            [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
        let mut signatures = envelope["signatures"].as_array()?.iter().filter_map(|one| one["sig"].as_str());
        Some(
            statement["predicateType"] == "https://sigstore.dev/cosign/sign/v1"
                && statement["subject"]
                    .as_array()?
                    .iter()
                    .any(|subject| subject["digest"]["sha256"] == image.hex())
                && signatures.any(|signature| self.signed(&message, signature)),
        )
    }

    /// Fails unless upstream holds a signature of `image` by the rule's key.
    pub(crate) async fn enforce(&self, source: &Repository, image: Digest) -> Result<()> {
        let (mut graph, mut seen) = (Graph::default(), 0);
        source
            .add_attachments(&attached_to(source, image).await?.0.into_iter().collect(), &mut graph)
            .await?;
        for manifest in graph.0.values() {
            for (layer, &blob) in manifest.layers().iter().zip(manifest.pin.blobs.iter().skip(1)) {
                let is_bundle = layer.media_type.starts_with(SIGSTORE_BUNDLE);
                if !(is_bundle || layer.media_type == SIMPLE_SIGNING) || blob.size > SIGNATURE_LIMIT {
                    continue;
                }
                seen += 1;
                source.download(blob, &graph).await?;
                let content = source.upstream.cache.read(blob)?;
                let annotation =
                    layer.annotations.as_ref().and_then(|all| all.get("dev.cosignproject.cosign/signature"));
                let accepted = match annotation {
                    _ if is_bundle => self.accepts_bundle(&content, image).unwrap_or(false),
                    Some(signature) => self.accepts_simple(&content, signature, image),
                    None => false,
                };
                if accepted {
                    return Ok(());
                }
            }
        }
        let found = if seen == 0 { "it has none".to_owned() } else { format!("none of its {seen} is one") };
        Err(Error::new(
            crate::base::Class::Forbidden,
            format!("the policy demands a signature of {image} by {}, and {found}", self.key_name),
        ))
    }
}
