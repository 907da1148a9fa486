//! The mirror's own repositories, which list just what was carried, and the `.repo` file for them.

use std::{collections::BTreeMap, io::Write};

use flate2::{Compression, write::GzEncoder};
use quick_xml::escape::escape;

use super::{
    pins::{PackagePin, Published, RepositoryPin, RpmMirror, RpmPin, plain_name, repository_path},
    remote::INDEX_PATH,
    sources::RepoFile,
    xml::{Element, edited},
};
use crate::{
    base::{Blob, Digest, Error, Result, encode_path},
    kinds::target::Target,
    pgp::{FIXED_DATE, SigningKey},
};

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const NAMESPACES: &str = "http://linux.duke.edu/metadata";
/// zypper looks for the key of the index here.
const MIRROR_KEY: &str = "repodata/repomd.xml.key";

/// Builds and signs each repository. The same pin and key give the same bytes. `store` is given each file that is
/// not a package.
pub(super) fn publish(
    pin: &RpmPin,
    key: &SigningKey,
    store: &dyn Fn(&[u8]) -> Result<Blob>,
) -> Result<RpmMirror> {
    let mut repositories = BTreeMap::new();
    for (name, repository) in &pin.repositories {
        let files =
            files(repository, key, store).map_err(|error| error.about(format!("rpm repository {name}")))?;
        let id = Digest::of(&serde_json::to_vec(&files).map_err(Error::failed)?).short();
        repositories.insert(name.clone(), Published { id, files });
    }
    Ok(RpmMirror { fingerprint: key.fingerprint(), public_key: key.public_key()?, repositories })
}

fn files(
    repository: &RepositoryPin,
    key: &SigningKey,
    store: &dyn Fn(&[u8]) -> Result<Blob>,
) -> Result<BTreeMap<String, Blob>> {
    let (mut files, mut packages) = (BTreeMap::new(), Vec::new());
    for package in &repository.packages {
        match files.insert(package.path(), package.blob) {
            None => packages.push(package),
            Some(other) if other == package.blob => {}
            Some(_) => {
                return Err(Error::failed(format!("two different files have the path {}", package.path())));
            }
        }
    }
    let mut index =
        format!("{DECLARATION}\n<repomd xmlns=\"{NAMESPACES}/repo\">\n<revision>{FIXED_DATE}</revision>\n");
    for (kind, name, text) in metadata(repository, &packages)? {
        // Old clients read groups only from a plain file.
        let (name, bytes) = if kind == "group" {
            (name.to_owned(), text.clone().into())
        } else {
            (format!("{name}.gz"), gzip(&text)?)
        };
        let blob = store(&bytes)?;
        let (hash, path) = (blob.digest.hex(), format!("repodata/{}-{name}", blob.digest.hex()));
        index += &format!(
            "<data type=\"{kind}\">\n  <checksum type=\"sha256\">{hash}</checksum>\n  \
             <open-checksum type=\"sha256\">{}</open-checksum>\n  <location href=\"{path}\"/>\n  \
             <timestamp>{FIXED_DATE}</timestamp>\n  <size>{}</size>\n  <open-size>{}</open-size>\n</data>\n",
            Digest::of(text.as_bytes()).hex(),
            blob.size,
            text.len(),
        );
        files.insert(path, blob);
    }
    index += "</repomd>\n";
    let [_, signature] = key.sign(&index)?;
    files.insert(INDEX_PATH.to_owned(), store(index.as_bytes())?);
    files.insert(format!("{INDEX_PATH}.asc"), store(&signature)?);
    files.insert(MIRROR_KEY.to_owned(), store(key.public_key()?.as_bytes())?);
    for key in &repository.keys {
        files.insert(key_path(key), store(key.as_bytes())?);
    }
    Ok(files)
}

pub(super) fn key_path(key: &str) -> String {
    format!("keys/vendor-{}.asc", Digest::of(key.as_bytes()).short())
}

/// Each file's type, name and text.
fn metadata(
    repository: &RepositoryPin,
    packages: &[&PackagePin],
) -> Result<Vec<(&'static str, &'static str, String)>> {
    let document = |root: &str, attributes: &str, records: &[String]| {
        format!("{DECLARATION}\n<{root}{attributes}>\n{}\n</{root}>\n", records.join("\n"))
    };
    let primary = packages.iter().map(|package| primary_record(package)).collect::<Result<Vec<_>>>()?;
    let lists: Vec<_> =
        packages.iter().map(|it| it.files.clone()).filter(|files| !files.is_empty()).collect();
    let common =
        format!(r#" xmlns="{NAMESPACES}/common" xmlns:rpm="{NAMESPACES}/rpm" packages="{}""#, primary.len());
    let filelists = format!(r#" xmlns="{NAMESPACES}/filelists" packages="{}""#, lists.len());
    let mut all = vec![
        ("primary", "primary.xml", document("metadata", &common, &primary)),
        ("filelists", "filelists.xml", document("filelists", &filelists, &lists)),
    ];
    if !repository.groups.is_empty() {
        all.push(("group", "comps.xml", document("comps", "", &repository.groups)));
    }
    if !repository.modules.is_empty() {
        all.push(("modules", "modules.yaml", repository.modules.concat()));
    }
    if !repository.errata.is_empty() {
        all.push(("updateinfo", "updateinfo.xml", document("updates", "", &repository.errata)));
    }
    Ok(all)
}

/// Upstream's record, with the mirror's location. The paths that others require are added to what it provides,
/// because zypper never reads the file lists, and dnf 5 does only when it is told to.
fn primary_record(package: &PackagePin) -> Result<String> {
    let record = Element::parse(&package.record)?;
    let format = record.child("format")?;
    let location = format!(r#"<location href="{}"/>"#, escape(package.path()));
    let mut edits = vec![(record.child("location")?.span.clone(), location)];
    let listed: Vec<_> = format.all("file").map(Element::text).collect();
    let paths = package.required_paths.iter().filter(|path| !listed.iter().any(|known| known == *path));
    let entries: String = paths.map(|path| format!(r#"<rpm:entry name="{}"/>"#, escape(path))).collect();
    if let Some(last) = format.items("provides").last() {
        edits.push((last.span.end..last.span.end, entries));
    }
    edits.sort_by_key(|(span, _)| span.start);
    Ok(edited(&package.record, edits))
}

fn gzip(text: &str) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes())?;
    Ok(encoder.finish()?)
}

/// One section of a `.repo` file, which dnf and zypper both read. `url` is the mirror's copy of the repository.
pub(super) fn repo_section(name: &str, repository: &RepositoryPin, url: &str) -> String {
    let keys = repository.keys.iter().map(|key| key_path(key)).chain([MIRROR_KEY.to_owned()]);
    let keys: Vec<_> = keys.map(|path| format!("{url}/{}", encode_path(&path))).collect();
    let name = plain_name(name);
    format!(
        "[stowage-{name}]\nname={name} at the mirror\nbaseurl={url}/\nenabled=1\npriority={}\nmodule_hotfixes={}\n\
         gpgcheck=1\nrepo_gpgcheck=1\npkg_gpgcheck=1\ngpgkey={}\n\
         skip_if_unavailable=0\nmetadata_expire=0\nautorefresh=1\n",
        repository.priority,
        u8::from(repository.module_hotfixes),
        keys.join(" "),
    )
}

/// What takes the place of a `.repo` file, which may be upstream's or one that was written here. `None` if the
/// repositories stay upstream, as they do when the release has no rpm packages.
pub(crate) fn repo_file(
    file: &RepoFile,
    pin: &Option<RpmPin>,
    mirror: &Option<RpmMirror>,
    target: &Target,
) -> Result<Option<String>> {
    let (Some(pin), Some(mirror)) = (pin, mirror) else { return Ok(None) };
    let mut sections = BTreeMap::new();
    for (id, is_whole) in file.ids() {
        let is_meant = |(name, it): &(&String, &RepositoryPin)| {
            it.id == id || id.strip_prefix("stowage-") == Some(name) || !is_whole && it.id.starts_with(id)
        };
        let found: Vec<_> = pin.repositories.iter().filter(is_meant).collect();
        if found.is_empty() {
            let error = Error::input(format!("the rpm repository {id} is not in the bundle"));
            return Err(error.hint("make a new bundle from these documents, with a package to take from it"));
        }
        for (name, repository) in found {
            let url = target.url(&repository_path(name, &mirror.repository(name)?.id))?;
            sections.insert(name, repo_section(name, repository, &url));
        }
    }
    Ok(Some(Vec::from_iter(sections.into_values()).join("\n")))
}
