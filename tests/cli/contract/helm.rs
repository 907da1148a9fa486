//! A chart in an HTTP repository, packaged and pulled by helm.

use std::path::PathBuf;

use super::{Fixture, contract, value_of};
use crate::{
    helm::catalogue,
    support::{Home, Web},
};

pub struct Charts {
    web: Web,
    root: Home,
    document: PathBuf,
}

impl Fixture for Charts {
    const KIND: &str = "helm";
    const DOCUMENT: &str = "charts.yaml";

    fn start(home: &Home) -> Self {
        let root = Home::new();
        let web = Web::folder(root.path("www"));
        Self { web, root, document: home.path(Self::DOCUMENT) }
    }

    fn name(&self) -> String {
        format!("{}/ledger", self.web.url)
    }

    fn publish(&self, release: u64, payload: &[u8]) {
        let version = format!("1.{release}.0");
        std::fs::write(&self.document, catalogue(&self.web.url, &[("ledger", &version)])).unwrap();
        self.root.write("ledger/Chart.yaml", format!("apiVersion: v2\nname: ledger\nversion: {version}\n"));
        self.root.write("ledger/payload", payload);
        self.root.sh("helm package ledger -d www; helm repo index www");
    }

    fn fetch(client: &Home) -> Vec<u8> {
        let document = client.read("documents/charts.yaml");
        let (url, version) = (value_of(&document, "url"), value_of(&document, "version"));
        client.ok(&format!("helm pull ledger --repo {url} --version {version} --untar"));
        client.bytes("ledger/payload")
    }
}

contract!(Charts);
