//! The mirror's own archives: upstream's suites and components, listing just what was carried.

use std::{collections::BTreeMap, io::Write};

use flate2::{Compression, write::GzEncoder};

use super::{
    key::{FIXED_DATE, SigningKey},
    package::pin_of,
    path::{index_path, is_flat, plain_path, suite_folder},
    release::PINNING_FIELDS,
};
use crate::{
    artifact::{Blob, Digest},
    catalog::{AptArchive, AptMirror},
    error::{Error, Result},
    lock::{AptPin, ArchivePin, PackagePin, SuitePin},
};

/// Builds and signs each archive. The same pin and key give the same bytes, which never expire.
/// It also gives the files to store: those that are not packages.
pub fn publish(pin: &AptPin, key: &SigningKey) -> Result<(AptMirror, Vec<Vec<u8>>)> {
    let mut mirror = AptMirror {
        fingerprint: key.fingerprint(),
        public_key: key.public_key()?,
        archives: BTreeMap::new(),
    };
    let mut stored = BTreeMap::new();
    for (name, archive) in &pin.archives {
        let files = archive_files(archive, key, &mut stored)
            .map_err(|error| error.about(format!("apt archive {name}")))?;
        let id = Digest::of(&serde_json::to_vec(&files).map_err(Error::failed)?).short();
        mirror.archives.insert(name.clone(), AptArchive { id, files });
    }
    check(pin, &mirror)?;
    Ok((mirror, stored.into_values().collect()))
}

fn archive_files(
    archive: &ArchivePin,
    key: &SigningKey,
    stored: &mut BTreeMap<Digest, Vec<u8>>,
) -> Result<BTreeMap<String, Blob>> {
    let mut files = BTreeMap::new();
    let mut add = |path: String, blob| match files.insert(path.clone(), blob) {
        Some(other) if other != blob => {
            Err(Error::failed(format!("two different files have the path {path}")))
        }
        _ => Ok(()),
    };
    for (name, suite) in &archive.suites {
        let folder = suite_folder(name)?;
        let mut metadata = indexes(archive, name, suite)?;
        let release = release(archive, name, suite, &metadata);
        let [inline, detached] = key.sign(&release)?;
        metadata.extend(
            [("InRelease", inline), ("Release.gpg", detached), ("Release", release.into())]
                .map(|(path, bytes)| (path.to_owned(), bytes)),
        );
        for (path, bytes) in metadata {
            let blob = Blob::of(&bytes);
            add(format!("{folder}{path}"), blob)?;
            stored.insert(blob.digest, bytes);
        }
        suite.packages.iter().try_for_each(|package| add(package.filename.clone(), package.blob))?;
    }
    Ok(files)
}

/// Empty indexes are written too, or apt would complain of a component that the host's sources name.
fn indexes(archive: &ArchivePin, name: &str, suite: &SuitePin) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut listings = BTreeMap::new();
    if is_flat(name) {
        listings.insert(index_path("", "")?, suite.packages.iter().map(stanza).collect());
    } else {
        for component in &archive.components {
            for architecture in &archive.architectures {
                let belongs = |package: &&PackagePin| {
                    let for_all = package.architecture == "all"
                        && (package.only_for.is_empty() || package.only_for.contains(architecture));
                    package.component == *component && (for_all || package.architecture == *architecture)
                };
                let text: String = suite.packages.iter().filter(belongs).map(stanza).collect();
                listings.insert(index_path(component, architecture)?, text);
            }
        }
    }
    let mut files = BTreeMap::new();
    for (path, text) in listings {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(text.as_bytes())?;
        files.insert(format!("{path}.gz"), gzip.finish()?);
        files.insert(path, text.into_bytes());
    }
    Ok(files)
}

/// Upstream's stanza and a blank line, with the file name in its plain form.
fn stanza(package: &PackagePin) -> String {
    let line = |line: &str| match line.split_once(':') {
        Some((name, _)) if name.eq_ignore_ascii_case("Filename") => format!("{name}: {}\n", package.filename),
        _ => format!("{line}\n"),
    };
    package.stanza.lines().chain([""]).map(line).collect()
}

fn release(
    archive: &ArchivePin,
    name: &str,
    suite: &SuitePin,
    indexes: &BTreeMap<String, Vec<u8>>,
) -> String {
    let date = chrono::DateTime::from_timestamp_secs(FIXED_DATE.into()).unwrap_or_default();
    let mut fields: Vec<_> =
        PINNING_FIELDS.iter().filter_map(|&field| Some((field, suite.release.get(field)?.clone()))).collect();
    fields.push(("Date", date.to_rfc2822()));
    if !is_flat(name) {
        fields.push(("Architectures", archive.architectures.join(" ")));
        fields.push(("Components", archive.components.join(" ")));
    }
    let hashes =
        indexes.iter().map(|(path, bytes)| format!(" {} {} {path}\n", Digest::of(bytes).hex(), bytes.len()));
    format!("{}SHA256:\n{}", paragraph(&fields), hashes.collect::<String>())
}

/// Each value stays on its own line, and empty ones are left out.
fn paragraph(fields: &[(&str, String)]) -> String {
    let filled = fields.iter().filter(|(_, value)| !value.is_empty());
    filled.map(|(name, value)| format!("{name}: {}\n", value.replace(char::is_control, " "))).collect()
}

/// The `.sources` text for a site, with the key inline. `url` gives an archive's address.
pub fn sources_file(
    pin: &AptPin,
    mirror: &AptMirror,
    url: impl Fn(&str, &AptArchive) -> Result<String>,
) -> Result<String> {
    let key: String = mirror
        .public_key
        .lines()
        .map(|line| format!(" {}\n", if line.is_empty() { "." } else { line }))
        .collect();
    let mut entries = Vec::new();
    for (name, archive) in &pin.archives {
        let address = url(name, published(mirror, name)?)?;
        // apt takes no components beside a flat suite.
        let (flat, pooled): (Vec<_>, Vec<_>) =
            archive.suites.keys().map(String::as_str).partition(|suite| is_flat(suite));
        for (suites, components) in [(pooled, &archive.components[..]), (flat, &[])] {
            if !suites.is_empty() {
                let fields = [
                    ("Types", "deb".to_owned()),
                    ("URIs", address.clone()),
                    ("Suites", suites.join(" ")),
                    ("Components", components.join(" ")),
                    ("Architectures", archive.architectures.join(" ")),
                ];
                entries.push(format!("{}Signed-By:\n{key}", paragraph(&fields)));
            }
        }
    }
    Ok(entries.join("\n"))
}

/// Checks that every pinned package is in its archive, as its stanza describes it, and that every path is plain.
pub fn check(pin: &AptPin, mirror: &AptMirror) -> Result<()> {
    for path in mirror.archives.values().flat_map(|archive| archive.files.keys()) {
        if plain_path(path)? != *path {
            return Err(Error::failed(format!("{path:?} is not a plain path")));
        }
    }
    for (name, archive) in &pin.archives {
        let files = &published(mirror, name)?.files;
        let fault = |what| Err(Error::failed(format!("apt archive {name}: {what}")));
        for (suite_name, suite) in &archive.suites {
            if !files.contains_key(&format!("{}InRelease", suite_folder(suite_name)?)) {
                return fault(format!("the suite {suite_name} has no InRelease"));
            }
            for package in &suite.packages {
                let described = pin_of(&package.stanza, &package.component)
                    .map(|pin| PackagePin { only_for: package.only_for.clone(), ..pin });
                if described.ok().as_ref() != Some(package) || package.stanza.lines().any(str::is_empty) {
                    return fault(format!("the pin of {} disagrees with its stanza", package.name));
                }
                if files.get(&package.filename) != Some(&package.blob) {
                    return fault(format!("{} is missing, or is not the pinned file", package.filename));
                }
            }
        }
    }
    Ok(())
}

fn published<'a>(mirror: &'a AptMirror, name: &str) -> Result<&'a AptArchive> {
    mirror
        .archives
        .get(name)
        .ok_or_else(|| Error::failed(format!("the apt archive {name} was not published")))
}
