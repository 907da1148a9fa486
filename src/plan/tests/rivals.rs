//! The manifests of Zarf, Hauler and oc-mirror.

use super::fixture::*;
use crate::plan::{Plan, Settings};

fn gaps(plan: &Plan) -> Vec<&str> {
    plan.gaps.iter().map(|gap| &gap.name[..]).collect()
}

#[test]
fn a_zarf_package_gives_what_its_components_and_its_imports_name() {
    let package = "kind: ZarfPackageConfig
components:
  - name: shop
    images: ['r.example/a:###ZARF_PKG_TMPL_TAG###', 'r.example/z:###ZARF_PKG_TMPL_OTHER###']
    charts:
      - {name: b, repoName: ledger, version: 1.2.0, url: 'https://c.example', namespace: shop, valuesFiles: [b.yaml]}
      - {name: c, version: 2.0.0, url: 'oci://r.example/charts/c'}
      - {name: d, version: v3, url: 'https://g.example/d.git', gitPath: chart}
    files: [{source: 'https://h.example/tool', target: tool}]
    manifests: [{name: m, files: [pod.yaml]}]
  - {name: local, import: {path: more}}
  - {name: published, import: {url: 'oci://r.example/package:1'}}
";
    let more = "kind: ZarfPackageConfig\ncomponents: [{name: local, images: [r.example/e:1]}]\n";
    let files = [
        ("zarf.yaml", package),
        ("b.yaml", "a: 1\n"),
        ("pod.yaml", &pod("r.example/f:1")),
        ("more/zarf.yaml", more),
    ];
    let folder = folder(&files);
    let plan = load(&[folder.path().join("zarf.yaml")], &vars(&[("TAG", "1")]));
    assert_eq!((plan.needs.len(), plan.installations.len()), (7, 3), "{:?}", names(&plan));
    assert_eq!(gaps(&plan), ["r.example/z:###ZARF_PKG_TMPL_OTHER###", "oci://r.example/package:1"]);
    let out = &through_the_bundle(&plan)["zarf.yaml"];
    assert!(!out.contains("https://"), "{out}");
    assert!(out.contains("'oci://localhost:5000/r.example/charts/c'"), "{out}");
    assert!(out.contains(&format!("d.git@{}'", commit("https://g.example/d.git", "v3"))), "{out}");
}

#[test]
fn haulers_images_charts_files_and_lists_are_read_and_a_collection_is_a_gap() {
    let manifest = |kind: &str, spec: &str| {
        format!("---\napiVersion: content.hauler.cattle.io/v1\nkind: {kind}\nspec: {spec}\n")
    };
    let text = [
        manifest("Images", "{images: [{name: 'r.example/a:1', key: cosign.pub}]}"),
        manifest("Charts", "{charts: [{name: b, repoURL: 'https://c.example', version: 1.0.0}]}"),
        manifest("Files", "{files: [{path: 'https://h.example/tool'}]}"),
        manifest("ImageTxts", "{imageTxts: [{ref: more.txt}]}"),
        manifest("K3s", "{version: stable}"),
    ];
    let plan =
        plan_files(&[("haul.yaml", &text.concat()), ("more.txt", "r.example/c:1\n")], &Settings::default());
    assert_eq!((plan.needs.len(), gaps(&plan)), (4, vec!["K3s stable"]));
    assert!(warnings(&plan).contains("signatures are not checked"));
    assert!(!through_the_bundle(&plan)["haul.yaml"].contains("https://"));
}

#[test]
fn oc_mirrors_releases_and_catalogues_are_gaps_by_name() {
    let plan = plan(
        "apiVersion: mirror.openshift.io/v2alpha1
kind: ImageSetConfiguration
mirror:
  platform: {channels: [{name: stable-4.16}]}
  operators: [{catalog: 'r.example/index:v4', packages: [{name: logging}]}]
  additionalImages: [{name: 'r.example/a:1'}]
  helm: {repositories: [{name: c, url: 'https://c.example', charts: [{name: b, version: 1.0.0}]}]}
",
    );
    assert_eq!((plan.needs.len(), plan.installations.len()), (2, 1));
    assert_eq!(gaps(&plan), ["stable-4.16", "r.example/index:v4"]);
}
