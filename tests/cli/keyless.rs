//! Keyless signatures, from an authority and a log that openssl plays.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::*;

const IDENTITY: &str = "https://forge.example/team/app/release.yml@refs/tags/v1";
const ISSUER: &str = "https://issuer.example";

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn hex_of(bytes: &[u8]) -> String {
    sha256(bytes)["sha256:".len()..].to_owned()
}

/// Holds the keys and certificates, and `root.json`.
struct Sigstore(Home);

impl Sigstore {
    fn new() -> Self {
        let home = Home::new();
        home.sh(&format!(
            "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
            openssl req -x509 $key -subj /O=site/CN=ca -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.pem
            openssl req -x509 $key -subj / -keyout signer.key -out signer.pem -CA ca.pem -CAkey ca.key \
              -addext basicConstraints=CA:FALSE -addext keyUsage=critical,digitalSignature \
              -addext extendedKeyUsage=codeSigning -addext subjectAltName=critical,URI:{IDENTITY} \
              -addext 1.3.6.1.4.1.57264.1.8=ASN1:UTF8String:{ISSUER}
            openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out log.key
            openssl pkey -in log.key -pubout -outform DER -out log.der
            for name in ca signer; do openssl x509 -in $name.pem -outform DER -out $name.der; done"
        ));
        let (sigstore, always) = (Self(home), json!({ "start": "2020-01-01T00:00:00Z" }));
        let key = json!({ "rawBytes": base64(sigstore.0.bytes("log.der")), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": always });
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "tlogs": [{
                "baseUrl": "https://log.example",
                "hashAlgorithm": "SHA2_256",
                "publicKey": key,
                "logId": { "keyId": base64(sigstore.log_id()) },
            }],
            "certificateAuthorities": [{
                "subject": { "organization": "site", "commonName": "ca" },
                "uri": "https://ca.example",
                "certChain": { "certificates": [{ "rawBytes": base64(sigstore.0.bytes("ca.der")) }] },
                "validFor": always,
            }],
        });
        sigstore.0.write("root.json", root.to_string());
        sigstore
    }

    fn log_id(&self) -> Vec<u8> {
        hex::decode(hex_of(&self.0.bytes("log.der"))).unwrap()
    }

    fn sign(&self, key: &str, message: &[u8]) -> Vec<u8> {
        self.0.write("message", message);
        self.0.ok(&format!("openssl dgst -sha256 -sign {key}.key -out signature message"));
        self.0.bytes("signature")
    }

    /// The log's entry for `body`, made so many seconds from now, and its signature of that. Keys are in the
    /// order that canonical JSON gives them.
    fn log(&self, body: &Value, delay: i64) -> (Value, String) {
        let (time, id) = (chrono::Utc::now().timestamp() + delay, hex::encode(self.log_id()));
        let entry =
            json!({ "body": base64(body.to_string()), "integratedTime": time, "logID": id, "logIndex": 0 });
        let signature = base64(self.sign("log", entry.to_string().as_bytes()));
        (entry, signature)
    }

    /// cosign's older form.
    fn annotated(&self, image: &Image, delay: i64) -> Image {
        let payload =
            json!({ "critical": { "image": { "docker-manifest-digest": image.digest() } } }).to_string();
        let (signature, certificate) =
            (base64(self.sign("signer", payload.as_bytes())), self.0.read("signer.pem"));
        let spec = json!({
            "data": { "hash": { "algorithm": "sha256", "value": hex_of(payload.as_bytes()) } },
            "signature": { "content": signature, "publicKey": { "content": base64(&certificate) } },
        });
        let (entry, promise) =
            self.log(&json!({ "apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec }), delay);
        let layer = ("application/vnd.dev.cosign.simplesigning.v1+json", payload.into());
        Image::of_layers(vec![layer], &[]).edited(|manifest| {
            manifest["layers"][0]["annotations"] = json!({
                "dev.cosignproject.cosign/signature": signature,
                "dev.sigstore.cosign/certificate": certificate,
                "dev.sigstore.cosign/bundle": json!({ "SignedEntryTimestamp": promise, "Payload": entry }).to_string(),
            });
        })
    }

    /// Its newer form, with the proof for a log of one entry.
    fn bundled(&self, image: &Image) -> Image {
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{ "digest": { "sha256": hex_of(&image.manifest) }, "annotations": {} }],
            "predicateType": "https://sigstore.dev/cosign/sign/v1",
            "predicate": {},
        })
        .to_string();
        let kind = "application/vnd.in-toto+json";
        let message = format!("DSSEv1 {} {kind} {} {statement}", kind.len(), statement.len());
        let signature = base64(self.sign("signer", message.as_bytes()));
        let envelope = json!({ "payload": base64(&statement), "payloadType": kind, "signatures": [{ "sig": signature }] });
        let hash = |text: &str| json!({ "algorithm": "sha256", "value": hex_of(text.as_bytes()) });
        let spec = json!({
            "envelopeHash": hash(&envelope.to_string()),
            "payloadHash": hash(&statement),
            "signatures": [{ "signature": signature, "verifier": base64(self.0.read("signer.pem")) }],
        });
        let body = json!({ "apiVersion": "0.0.1", "kind": "dsse", "spec": spec });
        let (entry, promise) = self.log(&body, 0);
        let root = base64(hex::decode(hex_of(format!("\0{body}").as_bytes())).unwrap());
        let note = format!("log.example - 1\n1\n{root}\n");
        let seal = base64([&self.log_id()[..4], &self.sign("log", note.as_bytes())].concat());
        let checkpoint = json!({ "envelope": format!("{note}\n\u{2014} log.example {seal}\n") });
        let media_type = "application/vnd.dev.sigstore.bundle.v0.3+json";
        let bundle = json!({
            "mediaType": media_type,
            "dsseEnvelope": envelope,
            "verificationMaterial": {
                "certificate": { "rawBytes": base64(self.0.bytes("signer.der")) },
                "tlogEntries": [{
                    "logIndex": "0",
                    "logId": { "keyId": base64(self.log_id()) },
                    "kindVersion": { "kind": "dsse", "version": "0.0.1" },
                    "integratedTime": entry["integratedTime"].to_string(),
                    "inclusionPromise": { "signedEntryTimestamp": promise },
                    "inclusionProof": { "logIndex": "0", "rootHash": root, "treeSize": "1", "hashes": [], "checkpoint": checkpoint },
                    "canonicalizedBody": entry["body"],
                }],
            },
        });
        Image::of_layers(vec![(media_type, bundle.to_string().into())], &[])
            .edited(|manifest| manifest["subject"] = descriptor(&image.media_type, &image.manifest))
    }
}

#[test]
fn a_keyless_signature_must_have_the_identity_the_issuer_and_the_root_of_the_policy() {
    let (home, source, ours, theirs) = (Home::new(), Registry::start(), Sigstore::new(), Sigstore::new());
    let [older, newer, early] = [1, 2, 3].map(|seed| Image::new(&[seed]));
    source.put(&format!("app:{}.sig", older.fallback_tag()), &ours.annotated(&older, 0));
    source.attach("app", &newer, &ours.bundled(&newer));
    source.put(&format!("app:{}.sig", early.fallback_tag()), &ours.annotated(&early, -3600));
    let lock = |image: &Image, identity: &str, issuer: &str, sigstore: &Sigstore| {
        let root = sigstore.0.path("root.json");
        let signer = format!("{{ {identity}, issuer = '{issuer}', trusted-root = '{}' }}", root.display());
        home.write("stowage.toml", format!("[policy.signatures]\n'{}' = {signer}", source.host));
        home.write("v.yaml", naming(&[source.put("app:1", image)], &[]));
        home.run("stowage lock v.yaml")
    };
    let exact = format!("identity = '{IDENTITY}'");
    for image in [&older, &newer] {
        lock(image, &exact, ISSUER, &ours).exits(0);
        assert!(home.read("stowage.lock").contains(IDENTITY));
        lock(image, "identity-regex = 'https://forge.example/team/.*'", ISSUER, &ours).exits(0);
        lock(image, "identity-regex = 'https://forge.example/team'", ISSUER, &ours).exits(1).says("it is by");
        lock(image, &exact, "https://other.example", &ours).exits(1).says("the policy demands");
        lock(image, &exact, ISSUER, &theirs).exits(1).says("the policy demands");
    }
    lock(&early, &exact, ISSUER, &ours).exits(1).says("the policy demands");
    lock(&older, "identiti = 'a'", ISSUER, &ours).exits(2).says("identiti");
}
