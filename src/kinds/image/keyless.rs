//! cosign's keyless signatures: a short-lived certificate that names the signer, and a log's word on when it was
//! used. All of it is checked offline, against a trusted root that the user gives.

use std::{collections::BTreeMap, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;
use serde_json::{Value, json};
use sigstore_verify::{
    VerificationPolicy, Verifier,
    trust_root::TrustedRoot,
    types::{Artifact, Bundle, Sha256Hash},
};

use crate::base::{Digest, Error, Result};

/// A table in `[policy.signatures]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Identity {
    identity: Option<String>,
    identity_regex: Option<String>,
    issuer: String,
    pub trusted_root: PathBuf,
}

pub(super) struct Keyless {
    verifier: Verifier,
    policy: VerificationPolicy,
    identity: Regex,
    /// The identity and its issuer.
    pub name: String,
}

impl Keyless {
    pub(super) fn new(signer: &Identity) -> Result<Self> {
        let (identity, pattern) = match (&signer.identity, &signer.identity_regex) {
            (Some(identity), None) => (identity, regex::escape(identity)),
            (None, Some(pattern)) => (pattern, pattern.clone()),
            _ => return Err(Error::input("a keyless signer takes one of identity and identity-regex")),
        };
        // By itself first, so that no stray bracket can undo the anchors.
        Regex::new(&pattern).map_err(Error::input)?;
        let unusable = |cause: String| {
            Error::input(format!("{} is not a Sigstore trusted root: {cause}", signer.trusted_root.display()))
                .hint("`cosign trusted-root create` writes one")
        };
        let text = fs_err::read_to_string(&signer.trusted_root).map_err(Error::input)?;
        let text = text.trim_start_matches('\u{feff}');
        let root = TrustedRoot::from_json(text).map_err(|cause| unusable(cause.to_string()))?;
        let mut policy = VerificationPolicy::any_identity().require_issuer(&signer.issuer);
        // A private authority may keep no log of its certificates, and its root then names none.
        if serde_json::from_str::<Value>(text).is_ok_and(|root| root["ctlogs"][0].is_null()) {
            policy = policy.skip_sct();
        }
        Ok(Self {
            verifier: Verifier::new(&root).map_err(|cause| unusable(cause.to_string()))?,
            policy,
            identity: Regex::new(&format!("^(?:{pattern})$")).map_err(Error::input)?,
            name: format!("{identity} of {}", signer.issuer),
        })
    }

    /// Checks a Sigstore bundle whose statement is about `image`.
    pub(super) fn check_bundle(&self, bundle: &[u8], image: Digest) -> Result<()> {
        let digest = Sha256Hash::from_hex(&image.hex()).map_err(Error::failed)?;
        self.check(digest.into(), &String::from_utf8_lossy(bundle))
    }

    /// Checks cosign's older form, which has the parts of a bundle in a layer's annotations.
    pub(super) fn check_annotated(
        &self,
        payload: &[u8],
        signature: &str,
        annotations: &BTreeMap<String, String>,
    ) -> Result<()> {
        let bundle = bundle_of(payload, signature, annotations);
        let bundle = bundle.ok_or_else(|| Error::failed("it has no certificate, or no entry in a log"))?;
        self.check(payload.into(), &bundle.to_string())
    }

    fn check(&self, artifact: Artifact, bundle: &str) -> Result<()> {
        let bundle = Bundle::from_json(bundle).map_err(Error::failed)?;
        let verified = self.verifier.verify(artifact, &bundle, &self.policy).map_err(Error::failed)?;
        match verified.identity().map(|identity| identity.as_str()) {
            Some(identity) if self.identity.is_match(identity) => Ok(()),
            other => Err(Error::failed(format!("it is by {}", other.unwrap_or("nobody").escape_debug()))),
        }
    }
}

fn bundle_of(payload: &[u8], signature: &str, annotations: &BTreeMap<String, String>) -> Option<Value> {
    let certificate = annotations.get("dev.sigstore.cosign/certificate")?;
    let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
    let logged: Value = serde_json::from_str(annotations.get("dev.sigstore.cosign/bundle")?).ok()?;
    let entry = &logged["Payload"];
    let body: Value = serde_json::from_slice(&BASE64_STANDARD.decode(entry["body"].as_str()?).ok()?).ok()?;
    Some(json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": { "certificates": [{ "rawBytes": BASE64_STANDARD.encode(certificate) }] },
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": { "keyId": BASE64_STANDARD.encode(hex::decode(entry["logID"].as_str()?).ok()?) },
                "kindVersion": { "kind": body["kind"], "version": body["apiVersion"] },
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": { "signedEntryTimestamp": logged["SignedEntryTimestamp"] },
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": { "algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(Digest::of(payload).0) },
            "signature": signature,
        },
    }))
}
