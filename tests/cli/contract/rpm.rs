//! A signed package in a repository, installed by dnf.

use std::fs;

use super::{Fixture, contract};
use crate::{
    rpm::{
        client::{Client, Host},
        repository::{Repository, rsa_key},
    },
    support::Home,
};

pub struct Rpms(Repository);

fn installed_payload(repo_file: &str) -> Vec<u8> {
    let host = Host::empty();
    host.after(Client::Dnf, repo_file, "install greeter");
    host.0.bytes("root/payload")
}

impl Fixture for Rpms {
    const KIND: &str = "rpm";
    const DOCUMENT: &str = "rpms.yaml";

    fn start(home: &Home) -> Self {
        let repository = Repository::new();
        home.write(Self::DOCUMENT, "stowage: 1\nrpm: {sources: [site.repo], packages: [greeter]}\n");
        home.write("site.repo", repository.repo_file("base"));
        fs::copy(rsa_key().secret_key(), home.path("secret.gpg")).unwrap();
        home.write("stowage.toml", "apt-key = 'secret.gpg'\n");
        Self(repository)
    }

    fn name(&self) -> String {
        "greeter".to_owned()
    }

    fn publish(&self, release: u64, payload: &[u8]) {
        self.0.root.write("payload", payload);
        self.0.add(&[&format!("greeter {release}; File: /payload")]).publish("");
    }

    fn fetch(client: &Home) -> Vec<u8> {
        installed_payload(&client.read("documents/site.repo"))
    }

    fn fetch_active(client: &Home) -> Vec<u8> {
        installed_payload(&client.read("documents/node/yum/stowage.repo"))
    }
}

contract!(Rpms);
