//! What the hosts in the guides hold.

use super::internet::Internet;
use crate::{git::peers::http_backend, support::*};

const SHOP_VALUES: &str = "\
replicas: 1
image:
  repository: registry.example/shop/web
  tag: 1.2.3
cache:
  enabled: false
  image: registry.example/library/redis:7.2
";

const IMAGES: [&str; 7] = [
    "shop/web:1.2.3",
    "shop/backup:1.0",
    "shop/till:2.0",
    "library/redis:7.2",
    "library/postgres:16.3",
    "platform/ledger:1.5.0",
    "platform/ledger:2.0.0",
];

pub struct Upstream {
    pub registry: Registry,
    folder: Home,
    _servers: [Web; 2],
}

fn pod(name: &str, image: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n    - name: main\n      image: {image}\n"
    )
}

impl Upstream {
    /// Images, a file, and the git repository `platform`, which holds the chart `ledger`.
    pub fn start(internet: &Internet) -> Self {
        let (registry, folder) = (Registry::start(), Home::new());
        for (seed, name) in (1..).zip(IMAGES) {
            registry.put(name, &Image::new(&[seed]));
        }
        folder.write("www/v2/tool.bin", noise(1, 2000));
        folder.write("platform/ledger/Chart.yaml", "apiVersion: v2\nname: ledger\nversion: 1.0.0\n");
        folder.write("platform/ledger/templates/api.yaml", pod("api", "{{ .Values.images.tags.api }}"));
        folder.write("platform/ledger/templates/db.yaml", pod("db", "{{ .Values.images.tags.db }}"));
        let defaults = "images:\n  tags:\n    api: ledger\n    db: registry.example/library/postgres:16.3\n";
        folder.write("platform/ledger/values.yaml", defaults);
        folder.sh("cd www/v2; sha256sum tool.bin >SHA256SUMS
            git config --global user.name Test; git config --global user.email test@mail.example
            cd ~/platform; git init -q -b main; git add .; git commit -qm 'Add the chart'; git tag v1.5.0");

        let root = folder.path("");
        let (web, git) =
            (Web::folder(folder.path("www")), Web::start(move |asked| http_backend(&root, asked)));
        internet.route("https://registry.example", &registry.host);
        internet.route("https://downloads.example", &web.host);
        internet.route("https://charts.example", &web.host);
        internet.route("https://git.example", &git.host);
        Self { registry, folder, _servers: [web, git] }
    }

    /// Adds the chart `shop`, whose values give its images, and `backup`, whose template names one outright.
    pub fn with_charts(self) -> Self {
        let folder = &self.folder;
        folder.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.2.3\n");
        folder.write("shop/values.yaml", SHOP_VALUES);
        let web = pod("web", "{{ .Values.image.repository }}:{{ .Values.image.tag }}");
        folder.write("shop/templates/web.yaml", web);
        let cache = pod("cache", "{{ .Values.cache.image }}");
        folder.write(
            "shop/templates/cache.yaml",
            format!("{{{{ if .Values.cache.enabled }}}}\n{cache}{{{{ end }}}}"),
        );
        folder.write("backup/Chart.yaml", "apiVersion: v2\nname: backup\nversion: 1.0.0\n");
        folder.write("backup/templates/job.yaml", pod("backup", "registry.example/shop/backup:1.0"));
        folder.sh("helm package shop backup -d www; helm repo index www");
        self
    }

    pub fn tag_a_new_commit(&self, tag: &str) {
        self.folder.sh(&format!("cd platform; git commit -q --allow-empty -m Release; git tag {tag}"));
    }
}
