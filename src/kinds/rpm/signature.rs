//! The vendors' keys, and each package's own signature. Many repositories sign nothing else.

use std::{
    io::{BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{header::Start, package::Nevra, remote::Remote, sources::KeySource};
use crate::{
    base::{Blob, Checksum, Error, Result, Store},
    pgp::{Keyring, key_blocks},
};

/// Tags in the header of signatures. The first two kinds cover the package's header, and the last the payload too.
const OPENPGP_LIST: u32 = 278;
const OVER_HEADER: [u32; 2] = [267, 268];
const OVER_ALL: [u32; 2] = [1002, 1005];
const PAYLOAD_DIGEST: u32 = 5092;

const KEY_HINT: &str = "give the vendor's key in the repository's gpgkey, or with --rpm-keyring FILE";

/// Each key, armoured. A file that `gpgkey` names is the hosts', so it may be absent here if there are `keyrings`.
pub(super) async fn vendor_keys(
    remote: Remote<'_>,
    sources: &[KeySource],
    keyrings: &[PathBuf],
) -> Result<Vec<String>> {
    let read = |path: &PathBuf| {
        let bytes = fs_err::read(path).map_err(|cause| Error::input(cause).hint(KEY_HINT))?;
        armored(bytes).map_err(|error| error.about(path.display()))
    };
    let mut keys = indexmap::IndexSet::new();
    for source in sources {
        match source {
            KeySource::File(path) if keyrings.is_empty() || path.exists() => keys.extend(read(path)?),
            KeySource::File(_) => {}
            KeySource::Url(url) => {
                keys.extend(
                    remote.latest(url).await.and_then(armored).map_err(|error| error.about("its gpgkey"))?,
                );
            }
        }
    }
    for path in keyrings {
        keys.extend(read(path)?);
    }
    if keys.is_empty() {
        return Err(Error::input("there is no key to check the packages' signatures with").hint(KEY_HINT));
    }
    Ok(keys.into_iter().collect())
}

/// The file's blocks as the vendor wrote them, also those whose keys are too new to be read here.
fn armored(bytes: Vec<u8>) -> Result<Vec<String>> {
    let blocks = key_blocks(&String::from_utf8_lossy(&bytes));
    let unreadable = |_| Error::input("it holds no OpenPGP public key that can be read").hint(KEY_HINT);
    let keyring = Keyring::parse(&[bytes]).map_err(unreadable)?;
    Ok(if blocks.is_empty() { key_blocks(&keyring.armored()?) } else { blocks })
}

pub(super) fn keyring(keys: &[String]) -> Result<Keyring> {
    Keyring::parse(&keys.iter().map(|key| key.clone().into_bytes()).collect::<Vec<_>>())
}

/// Fails unless one of `keys` has signed all of the package, and it is the package that its index says. It blocks.
pub(super) fn verify(store: &dyn Store, blob: Blob, expected: &Nevra, keys: &[String]) -> Result<()> {
    let mut file = BufReader::new(store.open(blob)?);
    let Start { signatures, header, offset } = Start::read(&mut file)?;
    let binary =
        |tags: [u32; 2]| Vec::from_iter(tags.iter().filter_map(|tag| signatures.binary(*tag)).map(Vec::from));
    let (mut over_header, over_all) = (binary(OVER_HEADER), binary(OVER_ALL));
    over_header
        .extend(signatures.texts(OPENPGP_LIST).iter().filter_map(|text| BASE64_STANDARD.decode(text).ok()));
    if over_header.is_empty() && over_all.is_empty() {
        return Err(Error::failed("it is not signed")
            .hint("hosts that check signatures would refuse it; sign it upstream"));
    }
    let keyring = keyring(keys)?;
    let with_hint = |error: Error| if error.hint.is_some() { error.hint(KEY_HINT) } else { error };
    match header.text(PAYLOAD_DIGEST).parse::<Checksum>() {
        Ok(digest) if !over_header.is_empty() => {
            keyring.verify_package(&over_header, || Ok(&header.bytes[..])).map_err(with_hint)?;
            if digest.kind.hex_of(file)? != digest.hex {
                return Err(Error::failed("its payload is not the one that was signed"));
            }
        }
        _ if over_all.is_empty() => return Err(Error::failed("its signature does not cover its payload")),
        _ => {
            let from_header = || {
                let mut file = store.open(blob)?;
                file.seek(SeekFrom::Start(offset))?;
                Ok(BufReader::with_capacity(256 << 10, file))
            };
            keyring.verify_package(&over_all, from_header).map_err(with_hint)?;
        }
    }
    match header.nevra() {
        signed if signed == *expected => Ok(()),
        signed => Err(Error::failed(format!("the file is {signed}, and not what its index says"))),
    }
}
