//! The mirror's own archives: upstream's suites and components, listing just what was carried.

use std::{collections::BTreeMap, io::Write};

use flate2::{Compression, write::GzEncoder};

use super::{
    check::check,
    path::{index_path, is_flat, suite_folder},
    pins::{AptArchive, AptMirror, AptPin, ArchivePin, PackagePin, SuitePin},
    release::PINNING_FIELDS,
    repository::signed_by,
};
use crate::{
    base::{Blob, Digest, Error, Result},
    pgp::{FIXED_DATE, SigningKey},
};

/// Builds and signs each archive. The same pin and key give the same bytes, which never expire.
/// It also gives the files to store: those that are not packages.
pub(crate) fn publish(pin: &AptPin, key: &SigningKey) -> Result<(AptMirror, Vec<Vec<u8>>)> {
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
    check(pin, &mirror, &|blob| Ok(stored[&blob.digest].clone()))?;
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
    let mut listings = BTreeMap::<String, String>::new();
    if is_flat(name) {
        listings.insert(index_path("", "")?, suite.packages.iter().map(stanza).collect());
    } else {
        for component in &archive.components {
            for architecture in &archive.architectures {
                // Two spellings of a component, such as `main` and `main/`, share an index.
                let text = listings.entry(index_path(component, architecture)?).or_default();
                for package in &suite.packages {
                    if package.component == *component && is_listed_for(archive, package, architecture) {
                        text.push_str(&stanza(package));
                    }
                }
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

/// A host whose architecture the archive lacks reads the indexes of the others, so what it needs goes in those.
fn is_listed_for(archive: &ArchivePin, package: &PackagePin, architecture: &str) -> bool {
    let mut needed = archive.architectures_needing(package).into_iter();
    needed.any(|name| name == architecture || !archive.has_architecture(name))
}

/// Upstream's stanza and a blank line, with the file name in its plain form and with no phasing. Upstream raises
/// a phased update's percentage day by day; a copy of it would hold the update back from most hosts for good.
fn stanza(package: &PackagePin) -> String {
    let mut text = String::new();
    let mut field = "";
    for line in package.stanza.lines() {
        let continues = line.starts_with([' ', '\t']);
        if !continues {
            field = line.split(':').next().unwrap_or(line).trim_end();
        }
        if field.eq_ignore_ascii_case("Filename") {
            if !continues {
                text += &format!("{field}: {}\n", package.filename);
            }
        } else if !field.eq_ignore_ascii_case("Phased-Update-Percentage") {
            text.extend([line, "\n"]);
        }
    }
    text + "\n"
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
pub(crate) fn sources_file(
    pin: &AptPin,
    mirror: &AptMirror,
    url: impl Fn(&str, &AptArchive) -> Result<String>,
) -> Result<String> {
    let key = signed_by(&mirror.public_key);
    let mut entries = Vec::new();
    for (name, archive) in &pin.archives {
        let address = url(name, mirror.archive(name)?)?;
        // apt takes `all` packages from every index that this field names. Without it a host reads only its own.
        let architectures =
            if differs_by_host(pin, archive) { String::new() } else { archive.architectures.join(" ") };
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
                    ("Architectures", architectures.clone()),
                ];
                entries.push(format!("{}{key}", paragraph(&fields)));
            }
        }
    }
    Ok(entries.join("\n"))
}

/// Whether the archive keeps a version of an `all` package from hosts that are meant to get another.
fn differs_by_host(pin: &AptPin, archive: &ArchivePin) -> bool {
    let mut limited = BTreeMap::new();
    for package in archive.suites.values().flat_map(|suite| &suite.packages) {
        if package.only_for.iter().any(|name| !archive.has_architecture(name)) {
            return false;
        }
        if !package.only_for.is_empty() {
            limited.insert(&package.name, &package.version);
        }
    }
    pin.packages()
        .any(|(_, other)| limited.get(&other.name).is_some_and(|version| **version != other.version))
}
