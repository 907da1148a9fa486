//! Demanding a cosign signature, by a known key or identity, before an image is taken.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

use super::{
    attachments::Search,
    keyless::{Identity, Keyless},
    repository::{Graph, Repository},
};
use crate::{
    base::{Class, Digest, Error, Result, Store},
    net::tls_provider,
    oci::{Attachment, Endorsements, ImageRef},
};

const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGSTORE_BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIGNATURE_LIMIT: u64 = 4 << 20;

/// A value in `[policy.signatures]`.
#[derive(Clone)]
pub enum Signer {
    /// A cosign public key.
    Key(PathBuf),
    Keyless(Identity),
}

impl<'de> Deserialize<'de> for Signer {
    /// An untagged enum would not say which key of a table is wrong.
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::String(path) => Ok(Self::Key(path.into())),
            table => Identity::deserialize(table).map(Self::Keyless).map_err(D::Error::custom),
        }
    }
}

enum Check {
    Key(SubjectPublicKeyInfoDer<'static>),
    Keyless(Box<Keyless>),
}

/// Images under `prefix` must have a signature that passes `check`.
pub(crate) struct SignatureRule {
    prefix: String,
    check: Check,
    signer_name: String,
}

impl SignatureRule {
    /// `prefix` is a registry, a namespace or a repository, spelled as a document would.
    pub(crate) fn new(prefix: &str, signer: &Signer) -> Result<Self> {
        let probe: ImageRef = format!("{}/a/a", prefix.trim_end_matches('/'))
            .parse()
            .map_err(|_| Error::input(format!("the policy prefix {prefix:?} is not HOST or HOST/PATH")))?;
        let (signer_name, check) = match signer {
            Signer::Key(path) => {
                let pem = fs_err::read(path).map_err(Error::input)?;
                let unusable = |_| {
                    Error::input(format!("{} is not a PEM public key, such as cosign.pub", path.display()))
                };
                let key = SubjectPublicKeyInfoDer::from_pem_slice(&pem).map_err(unusable)?;
                (path.display().to_string(), Check::Key(key))
            }
            Signer::Keyless(identity) => {
                let keyless = Keyless::new(identity)
                    .map_err(|error| error.about(format!("the policy for {prefix}")))?;
                (keyless.name.clone(), Check::Keyless(Box::new(keyless)))
            }
        };
        Ok(Self {
            prefix: probe.name().strip_suffix("a/a").unwrap_or_default().to_owned(),
            check,
            signer_name,
        })
    }

    /// `docker.io/postgres` covers `docker.io/library/postgres`, which is what it means in a document.
    pub(crate) fn covers(&self, image: &ImageRef) -> bool {
        let name = format!("{}/", image.name());
        name.starts_with(&self.prefix) || name.replacen("docker.io/library/", "docker.io/", 1) == self.prefix
    }

    /// What a lock records of the signer.
    pub(crate) fn fingerprint(&self) -> String {
        match &self.check {
            Check::Key(key) => Digest::of(key).to_string(),
            Check::Keyless(keyless) => keyless.name.clone(),
        }
    }

    /// cosign's older form: a payload that names the digest, with the signature in an annotation.
    fn check_simple(
        &self,
        payload: &[u8],
        annotations: &BTreeMap<String, String>,
        image: Digest,
    ) -> Result<()> {
        let claim: Value = serde_json::from_slice(payload).unwrap_or_default();
        if claim["critical"]["image"]["docker-manifest-digest"] != image.to_string() {
            return Err(Error::failed("it is of another image"));
        }
        let signature = annotations.get("dev.cosignproject.cosign/signature").map_or("", String::as_str);
        match &self.check {
            Check::Key(key) => check_key(key, payload, [signature].into_iter()),
            Check::Keyless(keyless) => keyless.check_annotated(payload, signature, annotations),
        }
    }

    /// Its newer form: an in-toto statement in a DSSE envelope. An attestation has another predicate.
    fn check_bundle(&self, bytes: &[u8], image: Digest) -> Result<()> {
        let bundle: Value = serde_json::from_slice(bytes).map_err(Error::failed)?;
        let envelope = &bundle["dsseEnvelope"];
        let [kind, payload] =
            ["payloadType", "payload"].map(|key| envelope[key].as_str().unwrap_or_default());
        let payload = BASE64_STANDARD.decode(payload).map_err(Error::failed)?;
        let statement: Value = serde_json::from_slice(&payload).unwrap_or_default();
        if statement["predicateType"] != "https://sigstore.dev/cosign/sign/v1" {
            return Err(Error::failed("it is an attestation"));
        }
        let mut subjects = statement["subject"].as_array().into_iter().flatten();
        if !subjects.any(|subject| subject["digest"]["sha256"] == image.hex()) {
            return Err(Error::failed("it is of another image"));
        }
        match &self.check {
            Check::Key(key) => {
                let head = format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len());
                let signatures = envelope["signatures"].as_array().into_iter().flatten();
                check_key(
                    key,
                    &[head.as_bytes(), &payload].concat(),
                    signatures.filter_map(|one| one["sig"].as_str()),
                )
            }
            // Written out again, so that the verifier cannot read another statement from a repeated key.
            Check::Keyless(keyless) => keyless.check_bundle(bundle.to_string().as_bytes(), image),
        }
    }

    /// Fails unless `image` has a signature by the rule's signer: among those that a lock lists, or else upstream.
    pub(crate) async fn enforce(
        &self,
        source: &Repository,
        image: Digest,
        locked: Option<&Endorsements>,
    ) -> Result<()> {
        let listed =
            locked.iter().flat_map(|locked| &locked.attachments).filter(|listed| listed.subject == image);
        if self.check_among(source, image, listed.cloned().collect()).await.is_ok() {
            return Ok(());
        }
        let (found, _) = Search::new(source, image).await?.attached_to(image).await?;
        self.check_among(source, image, found.into_iter().collect()).await
    }

    async fn check_among(
        &self,
        source: &Repository,
        image: Digest,
        attached: BTreeSet<Attachment>,
    ) -> Result<()> {
        let (mut graph, mut faults) = (Graph::default(), Vec::new());
        source.add_attachments(&attached, &mut graph).await?;
        for manifest in graph.0.values() {
            for (layer, &blob) in manifest.layers().iter().zip(manifest.pin.blobs.iter().skip(1)) {
                let is_bundle = layer.media_type.starts_with(SIGSTORE_BUNDLE);
                if !(is_bundle || layer.media_type == SIMPLE_SIGNING) || blob.size > SIGNATURE_LIMIT {
                    continue;
                }
                source.download(blob, &graph).await?;
                let content = source.upstream.cache.read(blob)?;
                let outcome = if is_bundle {
                    self.check_bundle(&content, image)
                } else {
                    self.check_simple(&content, &layer.annotations.clone().unwrap_or_default(), image)
                };
                let Err(fault) = outcome else { return Ok(()) };
                faults.push(fault.message);
            }
        }
        let found = match faults.len() {
            0 => "it has none".to_owned(),
            seen => format!(
                "none of its {seen} is one ({})",
                Vec::from_iter(BTreeSet::from_iter(faults)).join("; ")
            ),
        };
        let message =
            format!("the policy demands a signature of {image} by {}, and {found}", self.signer_name);
        Err(Error::new(Class::Forbidden, message))
    }
}

/// Passes if any of the signatures, in base 64, is the key's.
fn check_key<'a>(
    key: &SubjectPublicKeyInfoDer,
    message: &[u8],
    signatures: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let key = webpki::RawPublicKeyEntity::try_from(key).map_err(Error::failed)?;
    for signature in signatures.flat_map(|signature| BASE64_STANDARD.decode(signature)) {
        let mut algorithms = tls_provider().signature_verification_algorithms.all.iter();
        if algorithms.any(|algorithm| key.verify_signature(*algorithm, message, &signature).is_ok()) {
            return Ok(());
        }
    }
    Err(Error::failed("it is not by that key"))
}
