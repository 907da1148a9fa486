//! A file on a web server, fetched by curl.

use super::{Fixture, contract, value_of, versions_named};
use crate::support::{Home, Web};

pub struct Files {
    web: Web,
    root: Home,
}

impl Fixture for Files {
    const KIND: &str = "file";
    const DOCUMENT: &str = "files.yaml";

    fn start(home: &Home) -> Self {
        let root = Home::new();
        let upstream = Self { web: Web::folder(root.path("")), root };
        let data = format!("  files:\n    tool: {}\n", upstream.name());
        home.write(Self::DOCUMENT, versions_named("files", &data));
        upstream
    }

    fn name(&self) -> String {
        format!("{}/tool.bin", self.web.url)
    }

    fn publish(&self, _: u64, payload: &[u8]) {
        self.root.write("tool.bin", payload);
    }

    fn fetch(client: &Home) -> Vec<u8> {
        let url = value_of(&client.read("documents/files.yaml"), "tool");
        client.ok(&format!("curl -fsS -o payload {url}"));
        client.bytes("payload")
    }
}

contract!(Files);
