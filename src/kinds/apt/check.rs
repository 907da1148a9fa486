//! Proves that a mirror offers what the lock pins, by the way that apt takes: from the key to each InRelease,
//! from there to the indexes, and from those to the packages.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
};

use flate2::read::GzDecoder;

use super::{
    package::pin_of,
    path::{index_path, is_flat, plain_path, suite_folder},
    pins::{AptMirror, AptPin, ArchivePin, PackagePin, SuitePin},
    release::Release,
};
use crate::{
    base::{Blob, Class, Error, LeftOut, Result},
    pgp::Keyring,
};

/// Gives a blob's bytes, or an error of class `Missing`.
type ReadBlob<'a> = &'a dyn Fn(Blob) -> Result<Vec<u8>>;

/// Checks that every path is plain and every index sound. Gives a gap for each pinned package that a host does not
/// find in them.
///
/// The trail ends at a file that `read` does not have. A delta leaves files to its base, and a compact bundle has
/// to rebuild some, so those are checked again once all their files are at hand.
pub(crate) fn check(pin: &AptPin, mirror: &AptMirror, read: ReadBlob) -> Result<Vec<LeftOut>> {
    for path in mirror.archives.values().flat_map(|archive| archive.files.keys()) {
        if plain_path(path)? != *path {
            return Err(Error::failed(format!("{path:?} is not a plain path")));
        }
    }
    let keyring = Keyring::parse(&[mirror.public_key.clone().into_bytes()])
        .map_err(|_| Error::failed("the apt mirror's public key cannot be read"))?;
    let mut unlisted = Vec::new();
    for (archive_name, archive) in &pin.archives {
        let files = &mirror.archive(archive_name)?.files;
        for (name, pin) in &archive.suites {
            let suite = Suite { archive, name, pin, folder: suite_folder(name)?, files, read };
            let gaps = suite
                .check(&keyring, &mirror.fingerprint)
                .map_err(|error| error.about(format!("apt archive {archive_name}, suite {name}")))?;
            unlisted.extend(gaps);
        }
    }
    Ok(unlisted)
}

struct Suite<'a> {
    archive: &'a ArchivePin,
    name: &'a str,
    pin: &'a SuitePin,
    folder: String,
    /// All of the archive's, by path.
    files: &'a BTreeMap<String, Blob>,
    read: ReadBlob<'a>,
}

/// What an index tells apt of a package.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    name: String,
    version: String,
    architecture: String,
    filename: String,
    blob: Blob,
}

impl From<PackagePin> for Listed {
    fn from(PackagePin { name, version, architecture, filename, blob, .. }: PackagePin) -> Self {
        Self { name, version, architecture, filename, blob }
    }
}

/// The packages in each index, by its path. None for an index that is not at hand.
type Indexes = BTreeMap<String, Option<BTreeSet<Listed>>>;

impl Suite<'_> {
    fn check(&self, keyring: &Keyring, fingerprint: &str) -> Result<Vec<LeftOut>> {
        for package in &self.pin.packages {
            self.check_file(package)?;
        }
        let Some(release) = self.release(keyring, fingerprint)? else { return Ok(Vec::new()) };
        let mut indexes = Indexes::new();
        for path in self.index_paths()? {
            let packages = self.index(&release, &path).map_err(|error| error.about(&path))?;
            indexes.insert(path, packages);
        }
        Ok(self.pin.packages.iter().filter_map(|package| self.unlisted(package, &indexes)).collect())
    }

    fn check_file(&self, package: &PackagePin) -> Result<()> {
        let described = pin_of(&package.stanza, &package.component)
            .map(|pin| PackagePin { only_for: package.only_for.clone(), ..pin });
        if described.ok().as_ref() != Some(package) || package.stanza.lines().any(str::is_empty) {
            return Err(Error::failed(format!("the pin of {} disagrees with its stanza", package.name)));
        }
        if self.files.get(&package.filename) != Some(&package.blob) {
            return Err(Error::failed(format!("{} is missing, or is not the pinned file", package.filename)));
        }
        Ok(())
    }

    fn release(&self, keyring: &Keyring, fingerprint: &str) -> Result<Option<Release>> {
        let blob = self.file("InRelease").ok_or_else(|| Error::failed("it has no InRelease"))?;
        let Some(bytes) = self.at_hand(blob)? else { return Ok(None) };
        let signed = keyring
            .verify_inline(&bytes)
            .map_err(|error| Error::failed(format!("its InRelease fails with the mirror's key: {error}")))?;
        if signed.signer != fingerprint || signed.expired {
            return Err(Error::failed(format!("its InRelease has no valid signature by {fingerprint}")));
        }
        let release = Release::parse(&signed.text)?;
        for (path, blob) in &release.files {
            if self.file(path) != Some(*blob) {
                return Err(Error::failed(format!(
                    "{path} is missing, or is not the file that InRelease lists"
                )));
            }
        }
        Ok(Some(release))
    }

    /// The indexes that the hosts' sources ask for.
    fn index_paths(&self) -> Result<BTreeSet<String>> {
        if is_flat(self.name) {
            return Ok([index_path("", "")?].into());
        }
        let mut paths = BTreeSet::new();
        for component in &self.archive.components {
            for architecture in &self.archive.architectures {
                paths.insert(index_path(component, architecture)?);
            }
        }
        Ok(paths)
    }

    fn index(&self, release: &Release, path: &str) -> Result<Option<BTreeSet<Listed>>> {
        let plain = *release.files.get(path).ok_or_else(|| Error::failed("InRelease does not list it"))?;
        if let Some(&packed) = release.files.get(&format!("{path}.gz"))
            && let Some(bytes) = self.at_hand(packed)?
            && Blob::of_reader(GzDecoder::new(&bytes[..]).take(plain.size.saturating_add(1)))? != plain
        {
            return Err(Error::failed("its compressed form, which apt prefers, holds other text"));
        }
        let Some(bytes) = self.at_hand(plain)? else { return Ok(None) };
        let mut packages = BTreeSet::new();
        for stanza in String::from_utf8_lossy(&bytes).split_inclusive("\n\n") {
            packages.insert(pin_of(stanza, "")?.into());
        }
        Ok(Some(packages))
    }

    fn unlisted(&self, package: &PackagePin, indexes: &Indexes) -> Option<LeftOut> {
        let wanted = Listed::from(package.clone());
        let is_in = |architecture: &str| {
            let component = if is_flat(self.name) { "" } else { &package.component };
            let index = index_path(component, architecture).ok().and_then(|path| indexes.get(&path));
            index.is_some_and(|index| index.as_ref().is_none_or(|packages| packages.contains(&wanted)))
        };
        for architecture in self.archive.architectures_needing(package) {
            let found = if self.archive.has_architecture(architecture) {
                is_in(architecture)
            } else {
                self.archive.architectures.iter().any(|other| is_in(other))
            };
            if !found {
                let name = format!("{}={}", package.name, package.version);
                return Some(LeftOut::gap("package", name, &format!("it is in no index for {architecture}")));
            }
        }
        None
    }

    fn file(&self, path: &str) -> Option<Blob> {
        self.files.get(&format!("{}{path}", self.folder)).copied()
    }

    fn at_hand(&self, blob: Blob) -> Result<Option<Vec<u8>>> {
        match (self.read)(blob) {
            Err(error) if error.class == Class::Missing => Ok(None),
            bytes => bytes.map(Some),
        }
    }
}
