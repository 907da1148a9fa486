//! The tar members that make an unpacked bundle useful without Stowage.

use std::collections::{BTreeMap, BTreeSet};

use tar::{Builder, EntryType};

use super::frames::{blob_path, tar_header};
use crate::{
    base::{Blob, Result},
    kinds::Resource,
    oci::index_of,
    release::{Release, Web},
};

/// One compressed frame. It links only to blobs that are `present`.
pub(crate) fn trailer(release: &Release, present: &BTreeSet<Blob>) -> Result<Vec<u8>> {
    let generated = |path: &str, bytes: Vec<u8>| (path.to_owned(), Resource::Generated(bytes.into()));
    let mut members = vec![
        generated("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#.to_vec()),
        generated("index.json", index(release)),
        ("stowage.lock".to_owned(), Resource::Blob(release.contents.lock)),
    ];
    let documents = release.contents.documents.iter();
    members.extend(documents.map(|(path, blob)| (format!("documents/{path}"), Resource::Blob(*blob))));
    for (path, file) in Web::of([release])?.tree.files() {
        members.push((format!("public/{path}"), file.resource.clone()));
    }

    let mut tar = Builder::new(Vec::new());
    for (path, resource) in members {
        match resource {
            Resource::Generated(bytes) => {
                tar.append_data(&mut tar_header(EntryType::Regular, bytes.len() as u64), path, &bytes[..])?;
            }
            Resource::Blob(blob) if present.contains(&blob) => {
                tar.append_link(&mut tar_header(EntryType::Link, 0), path, blob_path(blob))?;
            }
            Resource::Blob(_) => {}
        }
    }
    // Taken before the builder can end the archive: the root is still to come.
    Ok(zstd::bulk::compress(tar.get_ref(), zstd::DEFAULT_COMPRESSION_LEVEL)?)
}

/// Only images get names, because containerd tries to unpack whatever has one.
fn index(release: &Release) -> Vec<u8> {
    let lock = &release.lock;
    let mut entries = Vec::new();
    let mut unnamed: BTreeSet<_> =
        lock.pins.charts.values().flat_map(|chart| chart.endorsements.tops(chart.manifest)).collect();
    for (image, pin) in &lock.pins.images {
        let mut entry = lock.pins.manifests.0[&pin.digest].entry(pin.digest);
        // A runtime asks for `name:tag@digest` as `name@digest`.
        let name =
            image.digest.map_or_else(|| image.to_string(), |digest| format!("{}@{digest}", image.name()));
        let names = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
        entry.annotations = Some(BTreeMap::from(names.map(|key| (key.to_owned(), name.clone()))));
        entries.push(entry);
        unnamed.extend(pin.tops().skip(1));
    }
    entries.extend(unnamed.into_iter().map(|digest| lock.pins.manifests.0[&digest].entry(digest)));
    index_of(entries)
}
