//! A model on a hub, downloaded by `hf`.

use super::{Fixture, contract, value_of};
use crate::{models::hub::Hub, support::Home};

pub struct Models(Hub);

fn download(client: &Home, revision: &str) -> Vec<u8> {
    client.sh(&format!(
        "set -a; . documents/node/models.env; hf download org/greeter --revision {revision} --local-dir model"
    ));
    client.bytes("model/model.safetensors")
}

impl Fixture for Models {
    const KIND: &str = "model";
    const DOCUMENT: &str = "models.yaml";

    fn start(home: &Home) -> Self {
        let hub = Hub::start();
        home.write(Self::DOCUMENT, "stowage: 1\nmodels:\n  - name: org/greeter\n");
        let others = std::fs::read_to_string(home.path("stowage.toml")).unwrap_or_default();
        home.write("stowage.toml", hub.settings() + &others);
        Self(hub)
    }

    fn name(&self) -> String {
        "org/greeter".to_owned()
    }

    fn publish(&self, _: u64, payload: &[u8]) {
        self.0.commit(&self.name(), &[("config.json", b"{}"), ("model.safetensors", payload)]);
    }

    fn fetch(client: &Home) -> Vec<u8> {
        download(client, &value_of(&client.read("documents/models.yaml"), "revision"))
    }

    fn fetch_active(client: &Home) -> Vec<u8> {
        download(client, "main")
    }
}

contract!(Models);
