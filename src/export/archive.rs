//! Images as one tar: an OCI layout with containerd's names, and the `manifest.json` that older Dockers read.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufReader, BufWriter, Read, Write},
    path::Path,
};

use serde_json::{Value, json};

use crate::{
    base::{Blob, Digest, Error, Progress, Result, Store, durable::Author},
    kinds::Target,
    oci::{ImageRef, Manifest, Platform},
    release::Release,
};

/// The owner of every entry, by which a later run knows the archive as its own.
const OWNER: &str = "stowage";
const BUFFER: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// `None` if the name is not an archive's.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy();
        let endings =
            [(".tar", Self::None), (".tar.gz", Self::Gzip), (".tgz", Self::Gzip), (".tar.zst", Self::Zstd)];
        endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, compression)| compression)
    }

    /// Who wrote the archive at `path`.
    pub(crate) fn author(self, path: &Path) -> Author {
        let mut first = [0; 512];
        let read = std::fs::File::open(path).and_then(|mut file| match self {
            Self::None => file.read_exact(&mut first),
            Self::Gzip => flate2::read::GzDecoder::new(file).read_exact(&mut first),
            Self::Zstd => zstd::Decoder::new(file)?.read_exact(&mut first),
        });
        Author::stowage_if(read.is_ok() && tar::Header::from_byte_slice(&first).username() == Ok(Some(OWNER)))
    }
}

#[derive(Default)]
pub(crate) struct ImageArchive {
    /// The entries of `index.json`, by the image's name.
    names: BTreeMap<String, Value>,
    /// The entries of `manifest.json`, by the manifest that each stands for.
    for_docker: BTreeMap<Digest, Value>,
    /// The indexes that were cut down to some platforms.
    made: BTreeMap<Blob, Vec<u8>>,
    pub blobs: BTreeSet<Blob>,
}

impl ImageArchive {
    /// With a `target`, the image has the name that rewritten documents give it.
    pub(crate) fn add(
        &mut self,
        image: &ImageRef,
        release: &Release,
        store: &dyn Store,
        platforms: &[Platform],
        target: Option<&Target>,
    ) -> Result<()> {
        let (pin, manifests) = (&release.lock.pins.images[image], &release.lock.pins.manifests);
        let name = target.map_or_else(|| image.clone(), |target| pin.at_target(image, target));
        let size = manifests.0[&pin.digest].size;
        let mut top = Manifest::parse(store.read(Blob { digest: pin.digest, size })?.into())?;
        // A name with a digest must keep its whole index.
        if !platforms.is_empty() && !top.entries().is_empty() && name.digest.is_none() {
            top = top.keeping(&top.entries_for(platforms).map_err(|error| error.about(image))?)?;
            self.blobs.extend(manifests.content_under(top.pin.manifests.iter().copied()));
            self.made.insert(top.blob, top.bytes.to_vec());
        } else {
            self.blobs.extend(manifests.content_under([pin.digest]));
        }

        // References sort with the plain tag first, and it wins over one that stands beside a digest.
        let tagged = name
            .tag
            .as_ref()
            .map(|tag| format!("{}:{tag}", name.name()))
            .filter(|it| !self.names.contains_key(it));
        let pinned = name.digest.map(|_| format!("{}@{}", name.name(), top.blob.digest));
        for full in tagged.iter().chain(&pinned) {
            let annotations =
                json!({ "io.containerd.image.name": full, "org.opencontainers.image.ref.name": full });
            let Blob { digest, size } = top.blob;
            let entry = json!({ "mediaType": top.pin.media_type, "digest": digest, "size": size, "annotations": annotations });
            self.names.insert(full.clone(), entry);
        }

        let chosen = one_platform(&top, platforms);
        if let Some([config, layers @ ..]) = manifests.0.get(&chosen).map(|manifest| &manifest.blobs[..]) {
            let layers: Vec<_> = layers.iter().map(blob_path).collect();
            let new = json!({ "Config": blob_path(config), "RepoTags": [], "Layers": layers });
            if let Value::Array(tags) = &mut self.for_docker.entry(chosen).or_insert(new)["RepoTags"] {
                tags.extend(tagged.map(Value::from));
            }
        }
        Ok(())
    }

    pub(crate) fn size(&self) -> u64 {
        self.blobs.iter().map(|blob| blob.size).sum()
    }

    /// The same images give the same bytes.
    pub(crate) fn write(
        &self,
        to: impl Write,
        compression: Compression,
        store: &dyn Store,
        progress: &Progress,
    ) -> Result<()> {
        let to = BufWriter::with_capacity(BUFFER, to);
        // Layers are compressed already, so the fastest level loses nothing.
        let mut to = match compression {
            Compression::None => self.write_tar(to, store, progress)?,
            Compression::Gzip => {
                let encoder = flate2::write::GzEncoder::new(to, flate2::Compression::fast());
                self.write_tar(encoder, store, progress)?.finish()?
            }
            Compression::Zstd => self.write_tar(zstd::Encoder::new(to, 1)?, store, progress)?.finish()?,
        };
        Ok(to.flush()?)
    }

    fn write_tar<W: Write>(&self, to: W, store: &dyn Store, progress: &Progress) -> Result<W> {
        let mut tar = tar::Builder::new(to);
        let mut append = |path: &str, size: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o644);
            header.set_username(OWNER)?;
            tar.append_data(&mut header, path, content).map_err(Error::from)
        };
        let index = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.index.v1+json",
            "manifests": Vec::from_iter(self.names.values()),
        });
        let lists = [
            ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
            ("index.json", index),
            ("manifest.json", json!(Vec::from_iter(self.for_docker.values()))),
        ];
        for (path, list) in lists {
            let text = list.to_string();
            append(path, text.len() as u64, &mut text.as_bytes())?;
        }
        for (blob, bytes) in self.made.iter().filter(|(blob, _)| !self.blobs.contains(blob)) {
            append(&blob_path(blob), blob.size, &mut &bytes[..])?;
        }
        for blob in &self.blobs {
            append(
                &blob_path(blob),
                blob.size,
                &mut BufReader::with_capacity(BUFFER, store.open_verified(*blob)?),
            )?;
            progress.done.add(blob.size);
        }
        Ok(tar.into_inner()?)
    }
}

fn blob_path(blob: &Blob) -> String {
    format!("blobs/sha256/{}", blob.digest.hex())
}

/// `manifest.json` has no indexes, so it takes the first platform that was asked for, or else this machine's.
fn one_platform(top: &Manifest, platforms: &[Platform]) -> Digest {
    let local = std::env::consts::ARCH.parse::<Platform>().ok();
    let entries = || top.entries().iter().zip(&top.pin.manifests);
    let matching = platforms.iter().chain(&local).find_map(|wanted| {
        entries()
            .find(|(entry, _)| entry.platform.as_ref().is_some_and(|offered| wanted.accepts(&offered.into())))
    });
    matching.or(entries().next()).map_or(top.blob.digest, |(_, digest)| *digest)
}
