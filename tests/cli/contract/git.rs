//! A branch behind `git http-backend`, cloned by git.

use super::{Fixture, contract, value_of, versions_named};
use crate::{git::peers::Source, support::Home};

pub struct Git(Source);

impl Fixture for Git {
    const KIND: &str = "git";
    const DOCUMENT: &str = "git.yaml";

    fn start(home: &Home) -> Self {
        let source = Source::new();
        let chart = format!("{{type: git, location: '{}', reference: master, subpath: .}}", source.url);
        home.write(Self::DOCUMENT, versions_named("git", &format!("  charts:\n    app: {chart}\n")));
        Self(source)
    }

    fn name(&self) -> String {
        self.0.url.clone()
    }

    fn publish(&self, _: u64, payload: &[u8]) {
        std::fs::write(self.0.path().join("payload"), payload).unwrap();
        self.0.commit(&[("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")]);
    }

    fn fetch(client: &Home) -> Vec<u8> {
        check_out(client, &value_of(&client.read("documents/git.yaml"), "reference"))
    }

    fn fetch_active(client: &Home) -> Vec<u8> {
        check_out(client, "master")
    }
}

fn check_out(client: &Home, reference: &str) -> Vec<u8> {
    let location = value_of(&client.read("documents/git.yaml"), "location");
    client.sh(&format!(
        "git clone -q {location} clone; cd clone; git checkout -q {reference}; git fsck --strict"
    ));
    client.bytes("clone/payload")
}

contract!(Git);
