//! Small images, built byte by byte and put into a real registry.

use serde_json::{Value, json};

use super::{Asked, Home, Registry, noise, sha256};

pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const GZIP_LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

#[derive(Clone)]
pub struct Image {
    pub manifest: Vec<u8>,
    pub media_type: String,
    /// The config, then the layers.
    pub blobs: Vec<Vec<u8>>,
    pub children: Vec<Image>,
}

pub fn tar(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        tar.append_data(&mut header, path, *content).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn gzip(plain: &[u8]) -> Vec<u8> {
    let home = Home::new();
    home.write("plain", plain);
    home.ok("gzip -n plain");
    home.bytes("plain.gz")
}

pub fn descriptor(media_type: &str, content: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": sha256(content), "size": content.len() })
}

impl Image {
    /// One layer for each seed. Images with a seed in common share that layer.
    pub fn new(seeds: &[u64]) -> Self {
        Self::of_tars(
            &seeds
                .iter()
                .map(|seed| tar(&[(&format!("file-{seed}"), &noise(*seed, 20_000))]))
                .collect::<Vec<_>>(),
        )
    }

    pub fn of_tars(tars: &[Vec<u8>]) -> Self {
        let diff_ids: Vec<_> = tars.iter().map(|tar| sha256(tar)).collect();
        Self::of_layers(tars.iter().map(|tar| (GZIP_LAYER, gzip(tar))).collect(), &diff_ids)
    }

    pub fn of_layers(layers: Vec<(&str, Vec<u8>)>, diff_ids: &[String]) -> Self {
        let rootfs = json!({ "type": "layers", "diff_ids": diff_ids });
        let history =
            vec![json!({ "created": "2020-01-01T00:00:00Z", "created_by": "COPY" }); diff_ids.len()];
        let config = json!({ "architecture": "amd64", "os": "linux", "config": { "Cmd": ["/app"] }, "rootfs": rootfs, "history": history });
        let config = config.to_string().into_bytes();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": descriptor("application/vnd.oci.image.config.v1+json", &config),
            "layers": layers.iter().map(|(kind, bytes)| descriptor(kind, bytes)).collect::<Vec<_>>(),
        });
        let blobs = std::iter::once(config).chain(layers.into_iter().map(|(_, bytes)| bytes)).collect();
        Self {
            manifest: manifest.to_string().into(),
            media_type: OCI_MANIFEST.to_owned(),
            blobs,
            children: Vec::new(),
        }
    }

    /// Each child with its `OS/ARCHITECTURE[/VARIANT]`.
    pub fn index(children: &[(&str, &Self)]) -> Self {
        let entries = children.iter().map(|(platform, child)| {
            let mut entry = descriptor(&child.media_type, &child.manifest);
            let fields = ["os", "architecture", "variant"].into_iter().zip(platform.split('/'));
            entry["platform"] = fields.collect();
            entry
        });
        let manifest =
            json!({ "schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries.collect::<Vec<_>>() });
        let children = children.iter().map(|(_, child)| Self::clone(child)).collect();
        Self {
            manifest: manifest.to_string().into(),
            media_type: OCI_INDEX.to_owned(),
            blobs: Vec::new(),
            children,
        }
    }

    pub fn edited(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut manifest = serde_json::from_slice(&self.manifest).unwrap();
        edit(&mut manifest);
        self.manifest = serde_json::to_vec_pretty(&manifest).unwrap();
        self
    }

    pub fn digest(&self) -> String {
        sha256(&self.manifest)
    }
}

impl Registry {
    /// `name` is `REPOSITORY:TAG`, or a bare repository for a push by digest. Gives the image's full name.
    pub fn put(&self, name: &str, image: &Image) -> String {
        let (repository, tag) = name.split_once(':').unwrap_or((name, ""));
        for child in &image.children {
            self.put(repository, child);
        }
        for blob in &image.blobs {
            let session = Asked::new("POST", "").send(&self.url(&format!("{repository}/blobs/uploads/")));
            let put = Asked {
                body: blob.clone().into(),
                ..Asked::new("PUT", &format!("&digest={}", sha256(blob)))
            };
            assert_eq!(put.send(&session.headers["location"]).status, 201);
        }
        let reference = if tag.is_empty() { image.digest() } else { tag.to_owned() };
        let put = Asked { body: image.manifest.clone().into(), ..Asked::new("PUT", "") }
            .with("content-type", &image.media_type);
        let answer = put.send(&self.url(&format!("{repository}/manifests/{reference}")));
        assert_eq!(answer.status, 201, "{}", String::from_utf8_lossy(&answer.body));
        format!("{}/{repository}{}{reference}", self.host, if tag.is_empty() { '@' } else { ':' })
    }

    /// The folder that `--naming full` gives this registry's repositories.
    pub fn folder(&self) -> String {
        self.host.replace(':', "-")
    }
}

impl Home {
    /// Pulls with skopeo, which checks every blob. Gives the digest of what came.
    #[track_caller]
    pub fn pull(&self, reference: &str) -> String {
        // skopeo refuses a tag beside a digest; runtimes go by the digest.
        let reference = regex::Regex::new(":[^:/@]+@").unwrap().replace(reference, "@");
        self.ok(&format!("skopeo --insecure-policy copy --all --preserve-digests --src-tls-verify=false docker://{reference} dir:pulled"));
        sha256(&self.bytes("pulled/manifest.json"))
    }
}

impl Image {
    /// An artifact that names `subject` as its own.
    pub fn referring_to(subject: &Self, seed: u64) -> Self {
        Self::new(&[seed])
            .edited(|manifest| manifest["subject"] = descriptor(&subject.media_type, &subject.manifest))
    }

    /// The tag under which clients list its referrers. cosign adds a suffix to it.
    pub fn fallback_tag(&self) -> String {
        self.digest().replace(':', "-")
    }
}

impl Registry {
    /// Stores a referrer, and lists it under its subject's fallback tag.
    pub fn attach(&self, repository: &str, subject: &Image, referrer: &Image) {
        self.put(
            &format!("{repository}:{}", subject.fallback_tag()),
            &Image::index(&[("unknown/unknown", referrer)]),
        );
    }
}
