//! A wheel in a simple index, installed by pip.

use std::path::PathBuf;

use super::{Fixture, contract};
use crate::{
    python::index::{Index, wheel},
    support::Home,
};

pub struct Wheels {
    index: Index,
    document: PathBuf,
}

impl Fixture for Wheels {
    const KIND: &str = "python";
    const DOCUMENT: &str = "requirements.txt";

    fn start(home: &Home) -> Self {
        Self { index: Index::start(), document: home.path(Self::DOCUMENT) }
    }

    fn name(&self) -> String {
        "greeter".to_owned()
    }

    fn publish(&self, release: u64, payload: &[u8]) {
        let file = format!("greeter-{release}-py3-none-any.whl");
        let hash = self.index.put(&file, &wheel(&file, &[], payload));
        let lines = format!("--index-url {}\ngreeter=={release} \\\n    --hash={hash}\n", self.index.url);
        std::fs::write(&self.document, lines).unwrap();
    }

    fn fetch(client: &Home) -> Vec<u8> {
        client.ok("pip install --disable-pip-version-check --require-hashes --target site -r documents/requirements.txt");
        client.bytes("site/greeter/payload")
    }
}

contract!(Wheels);
