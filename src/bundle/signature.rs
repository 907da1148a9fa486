//! Detached OpenSSH signatures over a bundle's root.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use ssh_key::{HashAlg, LineEnding, PrivateKey, SshSig};

use super::signers::{NAMESPACE, Signers};
use crate::base::{
    Error, Result,
    durable::{Author, Guard},
};

/// Far more than any key type needs.
const LARGEST: u64 = 1 << 20;

pub(crate) fn path_for(bundle: &Path) -> PathBuf {
    bundle.with_added_extension("sig")
}

/// Tells a signature over a bundle's root from any other `.sig` file, such as GnuPG's.
pub(super) fn author(path: &Path) -> Author {
    if !path.metadata().is_ok_and(|file| file.len() <= LARGEST) {
        return Author::Other;
    }
    let text = std::fs::read_to_string(path).unwrap_or_default();
    Author::stowage_if(SshSig::from_pem(&text).is_ok_and(|signature| signature.namespace() == NAMESPACE))
}

/// Refuses unless the bundle's signature may be written.
pub(crate) fn claim(bundle: &Path, guard: Guard) -> Result<()> {
    let path = path_for(bundle);
    guard.claim(&path, "a signature", || author(&path))
}

/// A key that can sign. It is read before the work starts, so that a wrong path does not waste a run.
pub(crate) enum Signer {
    Plain(Box<PrivateKey>),
    /// A key with a passphrase, one on a token, or a public key whose other half is in the agent.
    /// `ssh-keygen` knows how to reach all of those.
    OpenSsh(PathBuf),
}

impl Signer {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let text = fs_err::read_to_string(path).map_err(Error::input)?;
        match PrivateKey::from_openssh(&text) {
            Ok(key) if !key.is_encrypted() && key.algorithm().is_ed25519() => Ok(Self::Plain(Box::new(key))),
            _ if text.contains("PRIVATE KEY") || ssh_key::PublicKey::from_openssh(text.trim()).is_ok() => {
                Ok(Self::OpenSsh(path.to_owned()))
            }
            _ => Err(Error::input(format!("{} is not an SSH key", path.display()))),
        }
    }

    /// The armoured signature.
    pub(crate) fn sign(&self, root: &[u8]) -> Result<Vec<u8>> {
        let path = match self {
            Self::Plain(key) => {
                let signature =
                    key.sign(NAMESPACE, HashAlg::Sha512, root).and_then(|it| it.to_pem(LineEnding::LF));
                return Ok(signature.map_err(Error::failed)?.into_bytes());
            }
            Self::OpenSsh(path) => path,
        };
        let mut keygen = Command::new("ssh-keygen")
            .args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"])
            .arg(path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|cause| {
                Error::failed(format!("this key needs ssh-keygen, which cannot be run: {cause}"))
            })?;
        // If it stops before reading, its own message below says why.
        let _ = keygen.stdin.take().map(|mut input| input.write_all(root));
        let output = keygen.wait_with_output()?;
        if !output.status.success() {
            let cause = String::from_utf8_lossy(&output.stderr);
            return Err(Error::failed(format!("cannot sign with {}: {}", path.display(), cause.trim())));
        }
        Ok(output.stdout)
    }
}

/// What is known about who made a bundle.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Provenance {
    Unsigned,
    /// There is a signature, and nobody was named to check it against.
    Unchecked,
    Trusted {
        signer: String,
        key: String,
    },
}

impl std::fmt::Display for Provenance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unsigned => f.write_str("not checked (there is none)"),
            Self::Unchecked => f.write_str("not checked (there is one; check it with --trust FILE)"),
            Self::Trusted { signer, key } => write!(f, "good, by {signer} ({key})"),
        }
    }
}

/// With `trusted`, anything but a good signature by one of them is an error.
pub(crate) fn check(
    root: &[u8],
    signature: Option<&str>,
    trusted: Option<&Signers>,
    at: chrono::DateTime<chrono::Utc>,
) -> Result<Provenance> {
    let Some(trusted) = trusted else {
        return Ok(if signature.is_some() { Provenance::Unchecked } else { Provenance::Unsigned });
    };
    let signature = signature.ok_or_else(|| {
        Error::failed("it is not signed").hint("bring its .sig file too, or sign it with `stowage sign`")
    })?;
    let signature = SshSig::from_pem(signature.trim())
        .map_err(|cause| Error::failed(format!("its signature cannot be read: {cause}")))?;
    let key = ssh_key::PublicKey::from(signature.public_key().clone());
    let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
    let signer = trusted.name_of(signature.public_key(), at);
    let signer = signer
        .ok_or_else(|| Error::failed(format!("it is signed by {fingerprint}, which is not trusted")))?;
    key.verify(NAMESPACE, root, &signature)
        .map_err(|_| Error::failed("its signature does not match: it was changed after it was signed"))?;
    Ok(Provenance::Trusted { signer: signer.to_owned(), key: fingerprint })
}
