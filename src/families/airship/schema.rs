//! What a Deckhand document's `schema` says that it is.

use crate::text::yaml::Node;

/// `SoftwareVersions` for `pegleg/SoftwareVersions/v1`.
pub(crate) fn kind(document: &Node) -> &str {
    document.text_at("schema").and_then(|schema| schema.rsplit('/').nth(1)).unwrap_or_default()
}

pub(crate) fn is_deckhand(root: &Node) -> bool {
    !kind(root).is_empty() && (root.get("data").is_some() || root.get("metadata").is_some())
}

/// An apt archive's public key is kept like a secret, but is none.
pub(crate) fn is_secret(root: &Node) -> bool {
    let kind = kind(root);
    let public =
        root.text_at("data").is_some_and(|data| data.trim_start().starts_with("-----BEGIN PGP PUBLIC KEY"));
    let encrypted =
        root.get("metadata").and_then(|metadata| metadata.text_at("storagePolicy")) == Some("encrypted");
    let by_kind = is_secret_kind(root.text_at("schema").unwrap_or_default());
    is_deckhand(root) && (encrypted || by_kind) && !(public && kind == "PublicKey")
}

pub(crate) fn is_secret_kind(schema: &str) -> bool {
    let kind = schema.rsplit('/').nth(1).unwrap_or_default();
    matches!(kind, "Passphrase" | "PeglegManagedDocument" | "Certificate" | "CertificateAuthority")
        || kind.ends_with("Key")
}
