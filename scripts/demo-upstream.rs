//! The internet of `demo.sh`: one image, git repository, Helm repository, file and apt archive, on a free loopback port.
//!
//! It writes the archive's key and sources file into the folder that it is given, then prints its address.

use std::{collections::HashMap, io::Write, path::PathBuf};

use axum::{
    Router,
    http::{StatusCode, Uri, header::CONTENT_TYPE},
    response::IntoResponse,
};
use flate2::{Compression, write::GzEncoder};
use pgp::{
    composed::{ArmorOptions, CleartextSignedMessage, KeyType, SecretKeyParamsBuilder},
    types::Password,
};
use serde_json::json;
use sha2::{Digest, Sha256};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const GREETING: &str = "Hello from the connected side.\n";
const BYTES: &str = "application/octet-stream";
const SOURCES: &str = "Types: deb\nURIs: https://apt.example/debian\nSuites: stable\nComponents: main\nSigned-By: archive.asc\n";

const CHART: &str = "apiVersion: v2\nname: greeter\nversion: 1.0.0\n";
const VALUES: &str = "image:\n  repository: registry.example/greeter\n  tag: '2.0'\n";
const TEMPLATE: &str = "\
apiVersion: v1
kind: Pod
metadata:
  name: greeter
spec:
  containers:
    - name: greeter
      image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
";

/// A content type and a body for each path.
#[derive(Clone, Default)]
struct Pages(HashMap<String, (&'static str, Vec<u8>)>);

impl Pages {
    fn add(&mut self, path: &str, content_type: &'static str, body: impl Into<Vec<u8>>) {
        self.0.insert(path.to_owned(), (content_type, body.into()));
    }

    fn image(&mut self) -> Result {
        const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
        let mut blob = |media_type: &str, body: Vec<u8>| {
            let (digest, size) = (format!("sha256:{}", sha256(&body)), body.len());
            self.add(&format!("/v2/greeter/blobs/{digest}"), BYTES, body);
            json!({"mediaType": media_type, "digest": digest, "size": size})
        };
        let layer = tar(&[("greeting.txt", GREETING)])?;
        let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]});
        let config = json!({"architecture": "amd64", "os": "linux", "rootfs": rootfs});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": blob("application/vnd.oci.image.config.v1+json", config.to_string().into()),
            "layers": [blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip(&layer)?)],
        })
        .to_string();
        for name in ["1.0", "2.0", &format!("sha256:{}", sha256(&manifest))] {
            self.add(&format!("/v2/greeter/manifests/{name}"), MANIFEST, manifest.as_str());
        }
        self.add("/v2/", "application/json", "{}");
        Ok(())
    }

    /// With one commit there is nothing to negotiate, so every fetch gets the same pack.
    fn git_repository(&mut self, folder: PathBuf) -> Result {
        let git = git2::Repository::init_bare(folder)?;
        let tree_of = |name: &str, id, mode: git2::FileMode| {
            let mut tree = git.treebuilder(None)?;
            tree.insert(name, id, mode.into())?;
            tree.write()
        };
        let chart = git.blob(CHART.as_bytes())?;
        let chart = tree_of("Chart.yaml", chart, git2::FileMode::Blob)?;
        let root = git.find_tree(tree_of("greeter", chart, git2::FileMode::Tree)?)?;
        let author = git2::Signature::new("Demo", "demo@git.example", &git2::Time::new(0, 0))?;
        let commit = git.commit(None, &author, &author, "Add the chart\n", &root, &[])?;
        let (mut builder, mut pack) = (git.packbuilder()?, git2::Buf::new());
        builder.insert_commit(commit)?;
        builder.write_buf(&mut pack)?;

        let packet = |line: &str| format!("{:04x}{line}\n", line.len() + 5);
        let (service, branch) =
            ("# service=git-upload-pack", format!("{commit} refs/heads/main\0side-band-64k"));
        let refs = format!("{}0000{}0000", packet(service), packet(&branch));
        self.add("/charts/info/refs", "application/x-git-upload-pack-advertisement", refs);
        let start = format!("{}{:04x}\x01", packet("NAK"), pack.len() + 5);
        let reply = [start.as_bytes(), &pack, b"0000"].concat();
        self.add("/charts/git-upload-pack", "application/x-git-upload-pack-result", reply);
        Ok(())
    }

    fn helm_repository(&mut self) -> Result {
        let chart = gzip(&tar(&[
            ("greeter/Chart.yaml", CHART),
            ("greeter/values.yaml", VALUES),
            ("greeter/templates/pod.yaml", TEMPLATE),
        ])?)?;
        let entry =
            json!({"name": "greeter", "version": "1.0.0", "digest": sha256(&chart), "urls": ["greeter.tgz"]});
        self.add(
            "/index.yaml",
            BYTES,
            json!({"apiVersion": "v1", "entries": {"greeter": [entry]}}).to_string(),
        );
        self.add("/greeter.tgz", BYTES, chart);
        Ok(())
    }

    /// Gives the public key that the archive is signed with.
    fn archive(&mut self) -> Result<String> {
        let mut index = String::new();
        for (name, depends) in [("greeter", "Depends: greeter-data\n"), ("greeter-data", "")] {
            let control = format!(
                "Package: {name}\nVersion: 1.0\nArchitecture: all\n{depends}\
                 Maintainer: Demo <demo@apt.example>\nDescription: a greeting\n"
            );
            let (file, deb) = (format!("pool/{name}_1.0_all.deb"), deb(name, &control)?);
            index += &format!("{control}Filename: {file}\nSize: {}\nSHA256: {}\n\n", deb.len(), sha256(&deb));
            self.add(&format!("/debian/{file}"), BYTES, deb);
        }
        let release = format!(
            "Suite: stable\nComponents: main\nArchitectures: amd64\nSHA256:\n {} {} main/binary-amd64/Packages",
            sha256(&index),
            index.len()
        );
        let key = SecretKeyParamsBuilder::default()
            .key_type(KeyType::Ed25519Legacy)
            .can_certify(true)
            .can_sign(true)
            .primary_user_id("Demo archive".into())
            .build()?
            .generate(&mut rand::rng())?;
        let signed =
            CleartextSignedMessage::sign(&mut rand::rng(), &release, &key.primary_key, &Password::empty())?;
        self.add("/debian/dists/stable/InRelease", BYTES, signed.to_armored_bytes(ArmorOptions::default())?);
        self.add("/debian/dists/stable/main/binary-amd64/Packages", BYTES, index);
        Ok(key.to_public_key().to_armored_string(ArmorOptions::default())?)
    }
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn tar(files: &[(&str, &str)]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, text.as_bytes())?;
    }
    Ok(archive.into_inner()?)
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

/// A package is an `ar` archive, whose members start at even offsets.
fn deb(name: &str, control: &str) -> Result<Vec<u8>> {
    let mut deb = b"!<arch>\n".to_vec();
    for (member, body) in [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", gzip(&tar(&[("control", control)])?)?),
        ("data.tar.gz", gzip(&tar(&[(&format!("{name}.txt"), GREETING)])?)?),
    ] {
        writeln!(deb, "{member:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`", 0, 100644, body.len())?;
        deb.extend(body);
        deb.resize(deb.len().next_multiple_of(2), b'\n');
    }
    Ok(deb)
}

#[tokio::main]
async fn main() -> Result {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: demo-upstream FOLDER")?);
    let mut pages = Pages::default();
    pages.add("/greeting.txt", "text/plain", GREETING);
    pages.image()?;
    pages.git_repository(folder.join("charts.git"))?;
    pages.helm_repository()?;
    fs_err::write(folder.join("archive.asc"), pages.archive()?)?;
    fs_err::write(folder.join("demo.sources"), SOURCES)?;

    let answer = move |uri: Uri| {
        std::future::ready(match pages.0.get(uri.path()) {
            Some((content_type, body)) => ([(CONTENT_TYPE, *content_type)], body.clone()).into_response(),
            None => StatusCode::NOT_FOUND.into_response(),
        })
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("upstream at http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().fallback(answer)).await?)
}
