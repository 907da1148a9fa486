//! Charts with their values: what the real `helm` renders from the output must be the mirror's images.

mod armada;
mod deployers;
mod locking;
mod moving;

use std::collections::BTreeSet;

use crate::support::*;

/// A registry that stands for `one.example`, `two.example` and Docker Hub, and a chart in `shop/`.
struct Shop {
    home: Home,
    registry: Registry,
}

fn pod(name: &str, image: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n    - name: main\n      image: \"{image}\"\n"
    )
}

impl Shop {
    /// Each of `images` is a full name, and each of `templates` gives a pod its image.
    fn new(images: &[&str], values: &str, templates: &[&str]) -> Self {
        let (home, registry) = (Home::new(), Registry::start());
        for (seed, image) in (1..).zip(images) {
            registry.put(image, &Image::new(&[seed]));
        }
        let remaps = ["one.example", "two.example", "docker.io"]
            .map(|host| format!("'{host}' = '{}/{host}'\n", registry.host));
        home.write("stowage.toml", format!("no-attachments = true\n[remap]\n{}", remaps.concat()));
        home.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\nappVersion: '7'\n");
        home.write("shop/values.yaml", values);
        let pods: String =
            (1..).zip(templates).map(|(number, image)| pod(&format!("p{number}"), image)).collect();
        home.write("shop/templates/pods.yaml", pods);
        home.write("site.yaml", "{}\n");
        home.write("stowage.yaml", "stowage: 1\ncharts:\n  - path: shop\n    values: [site.yaml]\n");
        Self { home, registry }
    }

    fn bundle(&self, flags: &str) -> Run {
        self.home
            .run(&format!("stowage bundle stowage.yaml -o out.tar.zst --registry mirror.example {flags}"))
    }

    /// The images that helm renders with the overrides in `folder`.
    fn rendered(&self, folder: &str) -> BTreeSet<String> {
        let script =
            format!("helm template shop shop -f site.yaml -f {folder}/values/shop.yaml >rendered.yaml");
        self.home.sh(&script);
        images_in(&self.home.read("rendered.yaml"))
    }

    /// Bundles, and checks that helm then renders exactly these images, with `mirror.example/` before each.
    fn deploys(&self, flags: &str, images: &[&str]) -> Run {
        let run = self.bundle(flags).exits(0);
        assert_eq!(
            self.rendered("out"),
            images.iter().map(|image| format!("mirror.example/{image}")).collect()
        );
        run
    }

    /// Puts a `helm` first on PATH that counts its runs, and gives how often `line` ran it.
    fn helm_runs(&self, line: &str) -> usize {
        self.home.sh(&format!(
            r#"mkdir -p bin; : >runs
            [ -e bin/helm ] || printf '#!/bin/sh\necho >>%s/runs\nexec %s "$@"\n' "$PWD" "$(command -v helm)" >bin/helm
            chmod +x bin/helm; PATH=$PWD/bin:$PATH $STOWAGE {line}"#
        ));
        self.home.read("runs").lines().count()
    }
}

fn images_in(rendering: &str) -> BTreeSet<String> {
    let values =
        rendering.lines().filter_map(|line| line.trim_start_matches([' ', '-']).strip_prefix("image: "));
    values.map(|image| image.trim_matches('"').to_owned()).collect()
}

const JOINED: &str = "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}";
const APP: &str = "one.example/team/app:7";
const APP_VALUES: &str = "image: {repository: one.example/team/app, tag: ''}\n";
