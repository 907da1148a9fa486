//! Proves that a mirror offers what the lock pins, by the way that dnf takes: from the key to each `repomd.xml`,
//! from there to the primary index, and from that to the packages.

use std::{collections::BTreeSet, io::Read};

use flate2::read::GzDecoder;

use super::{
    index::lossy,
    package::{Location, Nevra},
    pins::{Published, RepositoryPin, RpmMirror, RpmPin},
    publish::key_path,
    remote::INDEX_PATH,
    repomd,
    signature::keyring,
    xml::{Element, records},
};
use crate::base::{Blob, ChecksumKind, Class, Error, LeftOut, METADATA_LIMIT, Result, Store, check_relative};

/// Gives a gap for each pinned package that a host does not find. The trail ends at a file that the store does not
/// have: a delta leaves files to its base, and those are checked once both are at hand.
pub(super) fn check(pin: &RpmPin, mirror: &RpmMirror, store: &dyn Store) -> Result<Vec<LeftOut>> {
    mirror.repositories.values().flat_map(|it| it.files.keys()).try_for_each(|path| check_relative(path))?;
    let mut gaps = Vec::new();
    for (name, repository) in &pin.repositories {
        match unlisted(repository, mirror.repository(name)?, mirror, store) {
            Ok(found) => gaps.extend(found),
            Err(error) if error.class == Class::Missing => {}
            Err(error) => return Err(error.about(format!("rpm repository {name}"))),
        }
    }
    Ok(gaps)
}

fn unlisted(
    repository: &RepositoryPin,
    published: &Published,
    mirror: &RpmMirror,
    store: &dyn Store,
) -> Result<Vec<LeftOut>> {
    let file = |path: &str| {
        published.files.get(path).copied().ok_or_else(|| Error::failed(format!("{path} is missing")))
    };
    let packages = repository.packages.iter().map(|package| (package.path(), package.blob));
    let keys = repository.keys.iter().map(|key| (key_path(key), Blob::of(key.as_bytes())));
    for (path, blob) in packages.chain(keys) {
        if file(&path)? != blob {
            return Err(Error::failed(format!("{path} is not the pinned file")));
        }
    }
    let (index, signature) =
        (store.read(file(INDEX_PATH)?)?, store.read(file(&format!("{INDEX_PATH}.asc"))?)?);
    let signed = keyring(std::slice::from_ref(&mirror.public_key))
        .and_then(|keys| keys.verify_detached(&index, &signature));
    if !signed.is_ok_and(|signed| signed.signer == mirror.fingerprint && !signed.expired) {
        return Err(Error::failed(format!("{INDEX_PATH} has no valid signature by {}", mirror.fingerprint)));
    }
    let listed = repomd::parse(&lossy(&index))?;
    for entry in listed.values() {
        if file(&entry.href)?.digest.hex() != entry.checksum.hex {
            return Err(Error::failed(format!("{} is not the file that {INDEX_PATH} lists", entry.href)));
        }
    }
    let primary = store.read(file(&listed["primary"].href)?)?;
    let mut offered = BTreeSet::new();
    records(GzDecoder::new(&primary[..]).take(METADATA_LIMIT), "package", |record| {
        let text = lossy(record);
        let record = Element::parse(&text)?;
        let Location { href, checksum, size } = Location::of(&record)?;
        let blob = file(&href)?;
        if size == blob.size && (checksum.kind != ChecksumKind::Sha256 || checksum.hex == blob.digest.hex()) {
            offered.insert((Nevra::of(&record)?, blob));
        }
        Ok(())
    })?;
    let absent =
        repository.packages.iter().filter(|package| !offered.contains(&(package.nevra(), package.blob)));
    Ok(absent.map(|package| LeftOut::gap("rpm", package.nevra().to_string(), "it is in no index")).collect())
}
