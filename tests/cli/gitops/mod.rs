//! GitOps repositories: what the real `kustomize` and `helm` make of the output must name only the mirror.

mod argo;
mod flux;
mod kustomize;
mod remote_copies;

use crate::support::*;

/// A checkout in `repo/`, a registry that stands for `one.example`, and a chart repository for `charts.example`.
struct Checkout {
    home: Home,
    registry: Registry,
    charts: Web,
}

const FLAGS: &str = "-o out.tar.zst --registry mirror.example --web https://mirror.example";

fn pod(name: &str, image: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n    - name: main\n      image: {image}\n"
    )
}

fn at_mirror(images: &[&str]) -> Vec<String> {
    images.iter().map(|image| format!("mirror.example/one.example/{image}")).collect()
}

/// Sorted.
fn images_in(text: &str) -> Vec<String> {
    let values = text.lines().filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("image: "));
    let mut images: Vec<_> = values.map(|image| image.trim_matches('"').to_owned()).collect();
    images.sort();
    images
}

impl Checkout {
    /// Upstream has only these `images`, so a run that wants any other fails.
    fn new(images: &[&str], files: &[(&str, &str)]) -> Self {
        let (home, registry) = (Home::new(), Registry::start());
        for (seed, image) in (1..).zip(images) {
            registry.put(&format!("one.example/{image}"), &Image::new(&[seed]));
        }
        let charts = Web::folder(home.path("web"));
        let remaps = format!(
            "'one.example' = '{}/one.example'\n'https://charts.example' = '{}'\n",
            registry.host, charts.url
        );
        home.write(".config/stowage/stowage.toml", format!("no-attachments = true\n[remap]\n{remaps}"));
        files.iter().for_each(|(path, text)| home.write(&format!("repo/{path}"), text));
        home.sh("git init -q repo; git -C repo remote add origin git@git.example:team/fleet.git");
        Self { home, registry, charts }
    }

    /// Publishes the chart `shop`, whose values give `app:1`, with more `templates`.
    fn with_chart(self, templates: &str) -> Self {
        let home = &self.home;
        home.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.2.0\n");
        home.write("shop/values.yaml", "image: {repository: one.example/app, tag: '1'}\n");
        let own = pod("app", "{{ .Values.image.repository }}:{{ .Values.image.tag }}");
        home.write("shop/templates/pods.yaml", own + templates);
        home.sh("helm package shop -d web; helm repo index web");
        self
    }

    fn bundle(&self, flags: &str) -> Run {
        self.home.run(&format!("stowage bundle repo {FLAGS} {flags}"))
    }

    /// Bundles. With no program, the bundle's copies must then be rewritten alike, and a second rewrite must change
    /// nothing.
    fn bundles(&self) -> Run {
        let run = self.bundle("--strict").exits(0);
        self.home.sh("to='--registry mirror.example --web https://mirror.example'
            PATH=/nowhere $STOWAGE rewrite out.tar.zst -o inside $to
            diff -r -x .stowage-output -x node out inside >&2
            cp -r out again; rm -rf again/.stowage-output again/node
            PATH=/nowhere $STOWAGE rewrite out.tar.zst again -o twice $to
            diff -r -x .stowage-output -x node out twice >&2");
        run
    }

    fn build(&self, folder: &str) -> String {
        self.home.sh(&format!("kustomize build {folder} >built.yaml"));
        self.home.read("built.yaml")
    }

    /// The images that helm renders with the block under `key` in `document`.
    fn rendered(&self, document: &str, key: &str) -> Vec<String> {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let mut lines = document.lines().skip_while(|line| !line.trim_start().starts_with(key));
        let head = depth(lines.next().unwrap());
        let block: Vec<_> = lines.take_while(|line| depth(line) > head).collect();
        self.home.write("values.yaml", block.join("\n"));
        self.home.sh("helm template shop shop -f values.yaml >rendered.yaml");
        images_in(&self.home.read("rendered.yaml"))
    }
}
