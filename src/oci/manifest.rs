//! Manifests and indexes. They travel as bytes; the parsed form is only ever read.

use std::collections::BTreeSet;

use bytes::Bytes;
use oci_client::manifest::{
    IMAGE_MANIFEST_MEDIA_TYPE, ImageIndexEntry, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
    OciDescriptor, OciImageIndex, OciImageManifest, OciManifest,
};
use serde_json::Value;

use super::{pins::ManifestPin, platform::Platform};
use crate::base::{Blob, Digest, Error, Result};

/// Twice what the distribution specification asks registries to accept.
pub(crate) const MANIFEST_LIMIT: u64 = 8 << 20;

#[derive(Clone)]
pub struct Manifest {
    pub bytes: Bytes,
    pub blob: Blob,
    pub pin: ManifestPin,
    pub parsed: OciManifest,
    /// The manifest that it is a referrer of.
    pub subject: Option<Digest>,
}

impl Manifest {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let blob = Blob::of(&bytes);
        Self::read(bytes, blob)
            .map_err(|error| Error::failed(format!("manifest {} is not valid: {error}", blob.digest)))
    }

    fn read(bytes: Bytes, blob: Blob) -> Result<Self> {
        let mut value: Value = serde_json::from_slice(&bytes).map_err(Error::failed)?;
        let is_index = value.get("manifests").is_some();
        // Such a document would be an image to one reader and an index to another.
        if is_index && value.get("layers").is_some() {
            return Err(Error::failed("it has both layers and manifests"));
        }
        // Go writes an empty list as null.
        if let Some(fields) = value.as_object_mut() {
            let list = fields.entry(if is_index { "manifests" } else { "layers" }).or_insert(Value::Null);
            if list.is_null() {
                *list = Value::Array(Vec::new());
            }
        }
        let subject = value["subject"]["digest"].as_str().and_then(|digest| digest.parse().ok());
        let entries = value.get_mut("manifests").and_then(Value::as_array_mut).into_iter().flatten();
        for entry in entries.filter_map(Value::as_object_mut) {
            // Some tools write an empty platform for none.
            entry.retain(|key, value| {
                key != "platform"
                    || ["os", "architecture"]
                        .iter()
                        .all(|part| value[part].as_str().is_some_and(|name| !name.is_empty()))
            });
        }
        let mut pin =
            ManifestPin { media_type: String::new(), size: blob.size, manifests: vec![], blobs: vec![] };
        let parsed = if is_index {
            let mut index: OciImageIndex = serde_json::from_value(value).map_err(Error::failed)?;
            pin.media_type = index.media_type.as_deref().unwrap_or(OCI_IMAGE_INDEX_MEDIA_TYPE).to_owned();
            for entry in index.manifests.extract_if(.., |entry| is_blob(&entry.media_type)) {
                pin.blobs.push(blob_of(&entry.digest, entry.size)?);
            }
            pin.manifests =
                index.manifests.iter().map(|entry| entry.digest.parse()).collect::<Result<_>>()?;
            OciManifest::ImageIndex(index)
        } else {
            let image: OciImageManifest = serde_json::from_value(value).map_err(Error::failed)?;
            let parts = || std::iter::once(&image.config).chain(&image.layers);
            let docker = image.config.media_type.starts_with("application/vnd.docker.")
                && !parts().any(|part| part.media_type.starts_with("application/vnd.oci."));
            let usual = if docker { IMAGE_MANIFEST_MEDIA_TYPE } else { OCI_IMAGE_MEDIA_TYPE };
            pin.media_type = image.media_type.as_deref().unwrap_or(usual).to_owned();
            pin.blobs = parts().map(|part| blob_of(&part.digest, part.size)).collect::<Result<_>>()?;
            OciManifest::Image(image)
        };
        Ok(Self { bytes, blob, pin, parsed, subject })
    }

    /// Whether `pin` describes it. Where an image states no media type, either of the two may have been taken for it.
    pub fn is_pinned_by(&self, pin: &ManifestPin) -> bool {
        let is_unstated = matches!(&self.parsed, OciManifest::Image(image) if image.media_type.is_none());
        let may_be =
            is_unstated && [IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE].contains(&&pin.media_type[..]);
        *pin == self.pin
            || may_be && *pin == ManifestPin { media_type: pin.media_type.clone(), ..self.pin.clone() }
    }

    /// The entries that BuildKit adds to an index, to describe how the others were built.
    pub fn build_attestations(&self) -> impl Iterator<Item = Digest> {
        let entries = self.entries().iter().zip(self.pin.manifests.iter().copied());
        entries.filter_map(|(entry, digest)| {
            (entry.annotations.as_ref()?.get("vnd.docker.reference.type")? == "attestation-manifest")
                .then_some(digest)
        })
    }

    pub fn layers(&self) -> &[OciDescriptor] {
        match &self.parsed {
            OciManifest::Image(image) => &image.layers,
            OciManifest::ImageIndex(_) => &[],
        }
    }

    pub fn entries(&self) -> &[ImageIndexEntry] {
        match &self.parsed {
            OciManifest::Image(_) => &[],
            OciManifest::ImageIndex(index) => &index.manifests,
        }
    }

    /// This manifest as a list of referrers shows it.
    pub fn as_referrer(&self) -> ImageIndexEntry {
        let (artifact_type, annotations) = match &self.parsed {
            OciManifest::Image(image) => (
                image.artifact_type.clone().or_else(|| Some(image.config.media_type.clone())),
                &image.annotations,
            ),
            OciManifest::ImageIndex(index) => (index.artifact_type.clone(), &index.annotations),
        };
        ImageIndexEntry {
            artifact_type,
            annotations: annotations.clone(),
            ..self.pin.entry(self.blob.digest)
        }
    }

    /// The entries for these platforms, with their attestations and with those that name no platform.
    pub fn entries_for(&self, platforms: &[Platform]) -> Result<BTreeSet<Digest>> {
        let entries = || self.entries().iter().zip(self.pin.manifests.iter().copied());
        let mut kept: BTreeSet<_> = entries()
            .filter(|(entry, _)| {
                platform_of(entry)
                    .is_none_or(|offered| platforms.iter().any(|wanted| wanted.accepts(&offered)))
            })
            .map(|(_, digest)| digest)
            .collect();
        if kept.is_empty() && !self.entries().is_empty() {
            let offered: Vec<_> =
                self.entries().iter().filter_map(platform_of).map(|one| one.to_string()).collect();
            return Err(Error::failed(format!(
                "it has none of the platforms asked for, only {}",
                offered.join(", ")
            )));
        }
        for (entry, digest) in entries() {
            let subject = entry.annotations.as_ref().and_then(|all| all.get("vnd.docker.reference.digest"));
            if subject.and_then(|subject| subject.parse().ok()).is_some_and(|subject| kept.contains(&subject))
            {
                kept.insert(digest);
            }
        }
        Ok(kept)
    }

    /// This index with only the `kept` entries. It is edited as JSON, since the typed form drops unknown fields.
    pub fn keeping(&self, kept: &BTreeSet<Digest>) -> Result<Self> {
        let mut value: Value = serde_json::from_slice(&self.bytes).map_err(Error::failed)?;
        if let Some(entries) = value["manifests"].as_array_mut() {
            entries.retain(|entry| {
                let digest = entry["digest"].as_str().and_then(|digest| digest.parse().ok());
                digest.is_some_and(|digest| kept.contains(&digest) || !self.pin.manifests.contains(&digest))
            });
        }
        Self::parse(value.to_string().into())
    }
}

impl ManifestPin {
    /// The plainest index entry for this manifest.
    pub fn entry(&self, digest: Digest) -> ImageIndexEntry {
        ImageIndexEntry {
            media_type: self.media_type.clone(),
            digest: digest.to_string(),
            size: self.size as i64,
            platform: None,
            annotations: None,
            artifact_type: None,
        }
    }
}

impl Blob {
    pub fn descriptor(self, media_type: &str) -> OciDescriptor {
        let (digest, size) = (self.digest.to_string(), self.size as i64);
        OciDescriptor { media_type: media_type.to_owned(), digest, size, ..OciDescriptor::default() }
    }
}

/// An OCI index of these entries.
pub(crate) fn index_of(manifests: Vec<ImageIndexEntry>) -> Vec<u8> {
    let media_type = Some(OCI_IMAGE_INDEX_MEDIA_TYPE.to_owned());
    let index =
        OciImageIndex { schema_version: 2, media_type, manifests, artifact_type: None, annotations: None };
    serde_json::to_vec(&index).expect("every key is a string")
}

fn blob_of(digest: &str, size: i64) -> Result<Blob> {
    let size = size.try_into().map_err(|_| Error::failed("a size is negative"))?;
    Ok(Blob { digest: digest.parse()?, size })
}

/// BuildKit's caches are indexes that list layers and a config.
fn is_blob(media_type: &str) -> bool {
    [".layer.", ".rootfs.", ".cacheconfig."].iter().any(|part| media_type.contains(part))
}

fn platform_of(entry: &ImageIndexEntry) -> Option<Platform> {
    entry.platform.as_ref().map(Platform::from)
}

impl From<&oci_client::manifest::Platform> for Platform {
    fn from(platform: &oci_client::manifest::Platform) -> Self {
        Self {
            os: platform.os.to_string(),
            architecture: platform.architecture.to_string(),
            variant: platform.variant.clone(),
        }
    }
}
