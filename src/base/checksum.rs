//! The hashes that publishers give for their files.

use std::{fmt, str::FromStr};

use super::{error::Error, serde_as_text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChecksumKind {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl ChecksumKind {
    /// The hash of all that `content` gives, in lower-case hex.
    pub fn hex_of(self, mut content: impl std::io::Read) -> std::io::Result<String> {
        let mut hasher: Box<dyn sha2::digest::DynDigest> = match self {
            Self::Md5 => Box::new(md5::Md5::default()),
            Self::Sha1 => Box::new(sha1::Sha1::default()),
            Self::Sha256 => Box::new(sha2::Sha256::default()),
            Self::Sha512 => Box::new(sha2::Sha512::default()),
        };
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = content.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
        Ok(hex::encode(hasher.finalize_reset()))
    }
}

const CHECKSUM_KINDS: [(ChecksumKind, &str, usize); 4] = [
    (ChecksumKind::Md5, "md5", 32),
    (ChecksumKind::Sha1, "sha1", 40),
    (ChecksumKind::Sha256, "sha256", 64),
    (ChecksumKind::Sha512, "sha512", 128),
];

/// A file's published hash. Written as `ALGORITHM:HEX`; `SHA-256:HEX` and bare hex are read too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checksum {
    pub kind: ChecksumKind,
    /// Lower case.
    pub hex: String,
}

impl FromStr for Checksum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let (name, hex) = lower.split_once(':').unwrap_or(("", &lower));
        let name = name.replace('-', "");
        CHECKSUM_KINDS
            .iter()
            .find(|(_, known, digits)| hex.len() == *digits && (name.is_empty() || name == *known))
            .filter(|_| hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .map(|&(kind, ..)| Self { kind, hex: hex.to_owned() })
            .ok_or_else(|| {
                Error::input(format!("{text:?} is not an MD5, SHA-1, SHA-256 or SHA-512 checksum"))
            })
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", CHECKSUM_KINDS[self.kind as usize].1, self.hex)
    }
}

serde_as_text!(Checksum);
