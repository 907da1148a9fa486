//! A package in a signed archive, downloaded by apt.

use std::fs;

use super::{Fixture, contract, value_of, versions_named};
use crate::{
    apt::{archive::Archive, client::Apt},
    support::Home,
};

pub struct Packages(Archive);

impl Fixture for Packages {
    const KIND: &str = "package";
    const DOCUMENT: &str = "packages.yaml";

    fn start(home: &Home) -> Self {
        let archive = Archive::new();
        home.write(Self::DOCUMENT, versions_named("packages", "  packages:\n    unnamed: [greeter]\n"));
        home.write("upstream.list", archive.stable());
        fs::copy(archive.gpg.secret_key(), home.path("secret.gpg")).unwrap();
        home.write("stowage.toml", "apt-sources = ['upstream.list']\napt-key = 'secret.gpg'\n");
        Self(archive)
    }

    fn name(&self) -> String {
        "greeter".to_owned()
    }

    fn publish(&self, release: u64, payload: &[u8]) {
        fs::create_dir_all(self.0.path("build")).unwrap();
        fs::write(self.0.path("build/payload"), payload).unwrap();
        self.0.add("stable/main", &[&format!("greeter {release} all")]).publish("stable", "");
    }

    fn fetch(client: &Home) -> Vec<u8> {
        Apt::with(&client.read("documents/stowage.sources")).file_in("greeter", "payload")
    }

    fn fetch_active(client: &Home) -> Vec<u8> {
        let sources = client.read("documents/stowage.sources");
        let url = value_of(&sources, "URIs");
        let id = url.trim_end_matches('/').rsplit('/').next().unwrap();
        Apt::with(&sources.replace(id, "current")).file_in("greeter", "payload")
    }
}

contract!(Packages);
