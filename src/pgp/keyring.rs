//! Checking OpenPGP signatures. The `pgp` crate does the mathematics; which keys and hashes count is decided here.

use std::io::Read;

use indexmap::{IndexMap, map::Entry};
use pgp::{
    armor::{ArmorCrc24Status, Dearmor, DearmorOptions},
    composed::{
        CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey,
    },
    crypto::hash::HashAlgorithm,
    packet::{Signature, SignatureType, SubpacketData},
    types::{KeyDetails, Tag, Timestamp, VerifyingKey},
};

use crate::base::{Error, Result};

const KEY_HEADER: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const KEY_FOOTER: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const SIGNATURE_HEADER: &[u8] = b"-----BEGIN PGP SIGNATURE-----";

const STRONG_HASHES: [HashAlgorithm; 6] = [
    HashAlgorithm::Sha224,
    HashAlgorithm::Sha256,
    HashAlgorithm::Sha384,
    HashAlgorithm::Sha512,
    HashAlgorithm::Sha3_256,
    HashAlgorithm::Sha3_512,
];

/// The keys that may sign an archive.
pub(crate) struct Keyring(Vec<SignedPublicKey>);

/// Text that a trusted key has signed.
pub(crate) struct Signed {
    pub text: String,
    /// The primary key's fingerprint.
    pub signer: String,
    /// The signature is sound, but it or its key has expired.
    pub expired: bool,
}

impl Keyring {
    /// The hint when no key fits. The caller knows where one is given, and adds that.
    pub(crate) const KEY_HINT: &str = "give the archive's key, as `gpg --export` writes it";

    /// Reads keyrings, armoured or binary. Like gpg, it passes over keys of kinds that it does not know.
    pub(crate) fn parse(keyrings: &[Vec<u8>]) -> Result<Self> {
        let mut keys = IndexMap::new();
        for key in keyrings.iter().flat_map(|bytes| keys_in(bytes)) {
            match keys.entry(fingerprint(&key)) {
                Entry::Vacant(free) => _ = free.insert(key),
                Entry::Occupied(held) => merge(held.into_mut(), key),
            }
        }
        if keys.is_empty() {
            return Err(Error::input("there is no OpenPGP public key to check its signature with")
                .hint(Self::KEY_HINT));
        }
        Ok(Self(keys.into_values().collect()))
    }

    /// Checks an InRelease file.
    pub(crate) fn verify_inline(&self, message: &[u8]) -> Result<Signed> {
        if let Some(start) = memchr::memmem::rfind(message, SIGNATURE_HEADER) {
            dearmor(&message[start..])?;
        }
        if str::from_utf8(message).is_err() {
            // The parser takes only text, so each byte passes through it as one character.
            let widened: String = message.iter().copied().map(char::from).collect();
            let (message, _) = CleartextSignedMessage::from_armor(widened.as_bytes()).map_err(unreadable)?;
            let bytes: Vec<_> = message.signed_text().chars().flat_map(u8::try_from).collect();
            return self.verify(message.signatures(), &bytes);
        }
        let (message, _) = CleartextSignedMessage::from_armor(message).map_err(unreadable)?;
        self.verify(message.signatures(), message.signed_text().as_bytes())
    }

    /// Checks a Release file against its Release.gpg, which is binary or has any number of armoured blocks.
    pub(crate) fn verify_detached(&self, text: &[u8], file: &[u8]) -> Result<Signed> {
        let mut packets = Vec::new();
        let mut rest = file;
        while let Some(start) = memchr::memmem::rfind(rest, SIGNATURE_HEADER) {
            packets.extend(dearmor(&rest[start..])?);
            rest = &rest[..start];
        }
        let packets = if packets.is_empty() { file } else { &packets };
        let (signatures, _) = DetachedSignature::from_reader_many(packets).map_err(unreadable)?;
        let signatures: Result<Vec<_>, _> =
            signatures.map(|read| read.map(|detached| detached.signature)).collect();
        self.verify(&signatures.map_err(unreadable)?, text)
    }

    /// Checks the signatures in a package, each of which is binary and covers all that `content` gives. A package
    /// outlives its key, so it is enough that the key was good when it signed.
    pub(crate) fn verify_package<R: Read>(
        &self,
        packets: &[Vec<u8>],
        content: impl Fn() -> Result<R>,
    ) -> Result<()> {
        // A package may also be signed in a way that is newer than this library.
        let readable = packets.iter().filter_map(|packet| DetachedSignature::from_bytes(&packet[..]).ok());
        let signatures: Vec<_> = readable.map(|detached| detached.signature).collect();
        if signatures.is_empty() {
            return Err(unreadable("no packet could be parsed"));
        }
        match self.best_signer(&signatures, content, |signature| {
            signature.created().unwrap_or_else(Timestamp::now)
        })? {
            (true, signer) => {
                Err(Error::failed(format!("it was signed by {signer} after that key had expired")))
            }
            (false, _) => Ok(()),
        }
    }

    /// Its keys as one armoured text.
    pub(crate) fn armored(&self) -> Result<String> {
        self.0.iter().map(|key| key.to_armored_string(Default::default()).map_err(Error::failed)).collect()
    }

    fn verify(&self, signatures: &[Signature], text: &[u8]) -> Result<Signed> {
        let (expired, signer) = self.best_signer(signatures, || Ok(text), |_| Timestamp::now())?;
        Ok(Signed { text: String::from_utf8_lossy(text).into_owned(), signer, expired })
    }

    /// Whether the best signature had expired at the time that `when` gives for it, and its key's fingerprint.
    ///
    /// As for apt, one good signature is enough, those by unknown keys are passed over, and a false one is fatal.
    fn best_signer<R: Read>(
        &self,
        signatures: &[Signature],
        content: impl Fn() -> Result<R>,
        when: impl Fn(&Signature) -> Timestamp,
    ) -> Result<(bool, String)> {
        let (mut good, mut refusal) = (Vec::new(), None);
        for signature in signatures {
            for key in &self.0 {
                let subkey = key.public_subkeys.iter().find(|subkey| issued_by(signature, subkey));
                let outcome = match subkey {
                    Some(subkey) => signature.verify(subkey, content()?),
                    None if issued_by(signature, key) => signature.verify(key, content()?),
                    None => continue,
                };
                let signer = fingerprint(key);
                if !signature.hash_alg().is_some_and(|hash| STRONG_HASHES.contains(&hash)) {
                    refusal = Some(format!("its signature by {signer} uses a weak hash, such as SHA-1"));
                    continue;
                }
                outcome.map_err(|_| {
                    Error::failed(format!("its signature by {signer} does not match its text"))
                })?;
                match signs_until(key, subkey) {
                    Ok(end) => {
                        let own_end = signature.created().zip(signature.signature_expiration_time());
                        let own_end = own_end.and_then(|(start, life)| end_of(start, life.as_secs()));
                        let now = u64::from(when(signature).as_secs());
                        good.push((end.into_iter().chain(own_end).any(|end| end <= now), signer));
                    }
                    Err(why) => refusal = Some(format!("it is signed by {signer}, which {why}")),
                }
            }
        }
        match (good.into_iter().min(), refusal) {
            (Some(best), _) => Ok(best),
            (None, Some(refusal)) => Err(Error::failed(refusal)),
            (None, None) => {
                let issuers: Vec<_> =
                    signatures.iter().flat_map(Signature::issuer_key_id).map(hex::encode_upper).collect();
                Err(Error::failed(format!(
                    "it is signed by no key that was given for it, but by [{}]",
                    issuers.join(", ")
                ))
                .hint(Self::KEY_HINT))
            }
        }
    }
}

pub(crate) fn fingerprint(key: &impl KeyDetails) -> String {
    hex::encode_upper(key.fingerprint().as_bytes())
}

/// When `key`, or its `subkey`, stops being good for signing, in Unix time. The error says why it is no good at all.
pub(crate) fn signs_until(
    key: &SignedPublicKey,
    subkey: Option<&SignedPublicSubKey>,
) -> Result<Option<u64>, &'static str> {
    let (primary, details) = (&key.primary_key, &key.details);
    if details.revocation_signatures.iter().any(|signature| signature.verify_key(primary).is_ok()) {
        return Err("is revoked");
    }
    let certification = newest(details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && signature.verify_certification(primary, Tag::UserId, &user.id).is_ok()
        })
    }));
    let direct =
        newest(details.direct_signatures.iter().filter(|signature| signature.verify_key(primary).is_ok()));
    let mut terms = certification.or(direct).ok_or("has no valid self-signature")?;
    let life = |signature: &Signature| signature.key_expiration_time().and_then(|life| life.as_secs());
    let mut end = end_of(primary.created_at(), life(terms).or(direct.and_then(life)));
    if let Some(subkey) = subkey {
        let own = |kind| {
            subkey.signatures.iter().filter(move |signature| {
                signature.typ() == Some(kind) && signature.verify_subkey_binding(primary, &subkey.key).is_ok()
            })
        };
        if own(SignatureType::SubkeyRevocation).next().is_some() {
            return Err("has revoked that subkey");
        }
        // The subkey must vouch for the primary key too, or anyone could adopt it.
        let vouches = |back: &Signature| back.verify_primary_key_binding(&subkey.key, primary).is_ok();
        terms = newest(own(SignatureType::SubkeyBinding))
            .filter(|binding| binding.embedded_signature().is_some_and(vouches))
            .ok_or("does not own that subkey")?;
        end = end.into_iter().chain(end_of(subkey.created_at(), life(terms))).min();
    }
    let mut subpackets = terms.config().into_iter().flat_map(|config| config.hashed_subpackets());
    if subpackets.any(|packet| matches!(&packet.data, SubpacketData::KeyFlags(flags) if !flags.sign())) {
        return Err("is not meant for signing");
    }
    Ok(end)
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(Timestamp::as_secs))
}

fn end_of(start: Timestamp, seconds: Option<u32>) -> Option<u64> {
    seconds.map(|seconds| u64::from(start.as_secs()) + u64::from(seconds))
}

fn issued_by(signature: &Signature, key: &impl VerifyingKey) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

/// The packets in an armoured block. A damaged signature looks like one by an unknown key, so without the checksum
/// damage to one of several could pass, and change the signer in the lock.
fn dearmor(block: &[u8]) -> Result<Vec<u8>> {
    let mut reader = Dearmor::with_options(block, DearmorOptions::default().enable_crc24_check());
    let mut packets = Vec::new();
    reader.read_to_end(&mut packets).map_err(unreadable)?;
    // When a character is lost, the decoder can take the checksum's `=` for padding, and then sees no checksum.
    let mut lines = block.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let has_checksum = lines.any(|line| line.len() == 5 && line[0] == b'=');
    if has_checksum && !matches!(reader.crc24_status(), ArmorCrc24Status::CheckedOk { .. }) {
        return Err(unreadable("its checksum was read as data"));
    }
    Ok(packets)
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    tracing::debug!("unreadable signature: {cause}");
    Error::failed("it holds no readable OpenPGP signature")
}

fn keys_in(bytes: &[u8]) -> Vec<SignedPublicKey> {
    let read = |bytes: &[u8]| -> Vec<_> {
        SignedPublicKey::from_reader_many(bytes).into_iter().flat_map(|(keys, _)| keys).flatten().collect()
    };
    let blocks = key_blocks(&String::from_utf8_lossy(bytes));
    if blocks.is_empty() {
        read(bytes)
    } else {
        blocks.iter().flat_map(|block| read(block.as_bytes())).collect()
    }
}

/// An armoured file may hold several blocks, have any text around them, and be indented as it was in a document.
pub(crate) fn key_blocks(text: &str) -> Vec<String> {
    let text: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let blocks = text.split(KEY_HEADER).skip(1).filter_map(|rest| rest.split_once(KEY_FOOTER));
    blocks.map(|(block, _)| format!("{KEY_HEADER}{block}{KEY_FOOTER}\n")).collect()
}

/// Joins two copies of a key, so that a revocation or a later expiry in either one counts.
fn merge(key: &mut SignedPublicKey, copy: SignedPublicKey) {
    key.details.revocation_signatures.extend(copy.details.revocation_signatures);
    key.details.direct_signatures.extend(copy.details.direct_signatures);
    key.details.users.extend(copy.details.users);
    for subkey in copy.public_subkeys {
        match key.public_subkeys.iter_mut().find(|held| held.fingerprint() == subkey.fingerprint()) {
            Some(held) => held.signatures.extend(subkey.signatures),
            None => key.public_subkeys.push(subkey),
        }
    }
}
