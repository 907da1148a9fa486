//! An image in docker-registry, pulled by skopeo.

use super::{Fixture, contract, value_of, versions_named};
use crate::support::{Home, Image, Registry, tar};

pub struct Images(Registry);

impl Fixture for Images {
    const KIND: &str = "image";
    const DOCUMENT: &str = "images.yaml";

    fn start(home: &Home) -> Self {
        let upstream = Self(Registry::start());
        let data = format!("  images:\n    app: {}\n", upstream.name());
        home.write(Self::DOCUMENT, versions_named("images", &data));
        upstream
    }

    fn name(&self) -> String {
        format!("{}/team/app:stable", self.0.host)
    }

    fn publish(&self, _: u64, payload: &[u8]) {
        self.0.put("team/app:stable", &Image::of_tars(&[tar(&[("payload", payload)])]));
    }

    fn fetch(client: &Home) -> Vec<u8> {
        pull(client, &reference(client))
    }

    fn fetch_active(client: &Home) -> Vec<u8> {
        pull(client, reference(client).split_once('@').unwrap().0)
    }
}

fn reference(client: &Home) -> String {
    value_of(&client.read("documents/images.yaml"), "app")
}

fn pull(client: &Home, reference: &str) -> Vec<u8> {
    client.pull(reference);
    let manifest: serde_json::Value = serde_json::from_str(&client.read("pulled/manifest.json")).unwrap();
    let layer = manifest["layers"][0]["digest"].as_str().unwrap().replace("sha256:", "pulled/");
    client.ok(&format!("tar -xzf {layer}"));
    client.bytes("payload")
}

contract!(Images);
