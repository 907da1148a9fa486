//! The key that signs a mirror's archives. Its signatures depend only on the text, never on the clock.

use std::{io::Write, path::Path};

use pgp::{
    composed::{
        ArmorOptions, CleartextSignedMessage, Deserializable, DetachedSignature, KeyType,
        SecretKeyParamsBuilder, SignedSecretKey,
    },
    crypto::hash::HashAlgorithm,
    packet::{SignatureConfig, SignatureType, Subpacket, SubpacketData},
    types::{self, KeyDetails, KeyVersion, Password, Tag, Timestamp},
};

use super::keyring::{fingerprint, signs_until};
use crate::base::{Error, Result};

/// 1 January 2020. It lies in the past even for a host whose clock is years behind.
pub(crate) const FIXED_DATE: u32 = 1_577_836_800;

/// It has neither `Debug` nor `Display`, so that it cannot be printed.
pub struct SigningKey {
    secret: SignedSecretKey,
    /// The secret subkey that signs, when the primary key does not.
    subkey: Option<usize>,
}

impl SigningKey {
    /// Reads an OpenPGP secret key, armoured or binary.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = fs_err::read(path).map_err(Error::input)?;
        let parsed =
            SignedSecretKey::from_reader_single(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        // The parser's own message could quote the key.
        let unreadable = |_| {
            Error::input("it is not an OpenPGP secret key").hint("`gpg --export-secret-keys KEY` writes one")
        };
        parsed
            .map_err(unreadable)
            .and_then(|(secret, _)| Self::new(secret))
            .map_err(|error| error.about(path.display()))
    }

    /// Makes the key if there is none, and says whether it did. Of two runs that race, both get the winner's key.
    pub fn load_or_create(path: &Path) -> Result<(Self, bool)> {
        if path.try_exists()? {
            return Ok((Self::load(path)?, false));
        }
        let folder = std::path::absolute(path)?.with_file_name("");
        fs_err::create_dir_all(&folder)?;
        // A temporary file is made with mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&generate().map_err(Error::failed)?)?;
        file.as_file().sync_all()?;
        let made = match file.persist_noclobber(path) {
            Ok(_) => true,
            Err(lost) if lost.error.kind() == std::io::ErrorKind::AlreadyExists => false,
            Err(failed) => return Err(Error::from(failed.error).about(path.display())),
        };
        fs_err::File::open(folder)?.sync_all()?;
        Ok((Self::load(path)?, made))
    }

    fn new(secret: SignedSecretKey) -> Result<Self> {
        if secret.version() != KeyVersion::V4 {
            return Err(Error::input("it is not a version 4 key, the only kind that every apt reads"));
        }
        let public = secret.to_public_key();
        let subkeys = secret.secret_subkeys.iter().enumerate().map(|(place, subkey)| {
            (Some(place), signs_until(&public, Some(&subkey.signed_public_key())), subkey.secret_params())
        });
        let primary = (None, signs_until(&public, None), secret.primary_key.secret_params());
        let mut refusal = Error::input(format!("the key {}", primary.1.err().unwrap_or("cannot sign")));
        for (subkey, end, parameters) in std::iter::once(primary).chain(subkeys).collect::<Vec<_>>() {
            refusal = match end {
                Err(_) => refusal,
                Ok(_) if parameters.is_encrypted() => Error::input("the key is locked with a passphrase")
                    .hint("export a copy that has none; `gpg --passwd KEY` removes it"),
                Ok(Some(_)) => Error::input(
                    "the key has an expiry date, after which no host could use the mirror",
                )
                .hint("remove it with `gpg --quick-set-expire FINGERPRINT never`, and export the key again"),
                Ok(None) => return Ok(Self { secret: secret.clone(), subkey }),
            };
        }
        Err(refusal)
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&self.secret.primary_key)
    }

    pub fn public_key(&self) -> Result<String> {
        self.secret.to_public_key().to_armored_string(ArmorOptions::default()).map_err(Error::failed)
    }

    /// The text with its signature inline, as in InRelease, and the signature alone.
    pub fn sign(&self, release: &str) -> Result<[Vec<u8>; 2]> {
        match self.subkey {
            Some(place) => sign(&self.secret.secret_subkeys[place].key, release),
            None => sign(&self.secret.primary_key, release),
        }
        .map_err(|cause| Error::failed(format!("the mirror's key cannot sign: {cause}")))
    }
}

fn sign(key: &impl types::SigningKey, text: &str) -> pgp::errors::Result<[Vec<u8>; 2]> {
    let password = Password::empty();
    // The line break before the signature belongs to the armour.
    let inline =
        CleartextSignedMessage::new(text.trim_end(), config(key, SignatureType::Text)?, key, &password)?;
    let detached =
        DetachedSignature::new(config(key, SignatureType::Binary)?.sign(key, &password, text.as_bytes())?);
    Ok([
        inline.to_armored_bytes(ArmorOptions::default())?,
        detached.to_armored_bytes(ArmorOptions::default())?,
    ])
}

fn config(key: &impl types::SigningKey, kind: SignatureType) -> pgp::errors::Result<SignatureConfig> {
    // gpgv refuses a signature that is older than its key.
    let date = Timestamp::from_secs(key.created_at().as_secs().max(FIXED_DATE));
    let mut config = SignatureConfig::v4(kind, key.algorithm(), HashAlgorithm::Sha512);
    config.hashed_subpackets = vec![
        Subpacket::regular(SubpacketData::SignatureCreationTime(date))?,
        Subpacket::regular(SubpacketData::IssuerFingerprint(key.fingerprint()))?,
    ];
    config.unhashed_subpackets = vec![Subpacket::regular(SubpacketData::IssuerKeyId(key.legacy_key_id()))?];
    Ok(config)
}

/// An armoured RSA key, which even the oldest apt can check.
fn generate() -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut key = SecretKeyParamsBuilder::default()
        .key_type(KeyType::Rsa(3072))
        .can_certify(true)
        .can_sign(true)
        .created_at(Timestamp::from_secs(FIXED_DATE))
        .primary_user_id("Stowage apt mirror".into())
        .build()?
        .generate(&mut rand::rng())?;
    // The builder dates the self-signature today, which a host with a slow clock would refuse.
    let primary = &key.primary_key;
    for user in &mut key.details.users {
        let mut config = config(primary, SignatureType::CertPositive)?;
        config
            .hashed_subpackets
            .push(Subpacket::regular(SubpacketData::KeyFlags(user.signatures[0].key_flags()))?);
        user.signatures = vec![config.sign_certification(
            primary,
            primary.public_key(),
            &Password::empty(),
            Tag::UserId,
            &user.id,
        )?];
    }
    Ok(key.to_armored_bytes(ArmorOptions::default())?)
}

/// The error for a release whose package indexes the site's hosts would refuse.
pub(crate) fn key_changed(new: &str, known: &str) -> Error {
    Error::failed(format!("the package indexes are signed with key {new}, and the site knows key {known}"))
        .hint("bundle with the old key (--apt-key), or pass --new-apt-key and give every host the new one")
}
