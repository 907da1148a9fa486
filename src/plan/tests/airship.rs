use super::fixture::*;
use crate::{
    base::{Blob, LeftOut},
    kinds::Target,
    release::Lock,
};

#[test]
fn a_versions_document_changes_only_where_it_names_an_artifact() {
    let before = versions(
        "  charts:
    app:
      type: git  # kept
      location: 'https://git.example/charts'
      proxy_server: http://proxy.example:3128
      subpath: app
  images:
    db: &db postgres:9.5
    again: *db
    defaults: {}
  packages:
    named: {socat: socat=1.7}
    repositories:
      main:
        url: http://apt.example/ubuntu/
        distributions: [jammy]
        gpgkey: |-
          old
          key

      other:
        url: http://other.example
        distributions: [jammy]
        gpgkey:
",
    );
    let key = KEY.trim_end().replace('\n', "\n          ").replace("\n          \n", "\n\n");
    let after = versions(&format!(
        "  charts:
    app:
      reference: {}
      type: git  # kept
      location: 'http://localhost:5000/git/git.example/charts'
      subpath: app
  images:
    db: &db localhost:5000/docker.io/library/postgres:9.5
    again: *db
    defaults: {{}}
  packages:
    named: {{socat: socat=1.7}}
    repositories:
      main:
        url: http://localhost:5000/apt/main/1d
        distributions: [jammy]
        gpgkey: |-
          {key}

      other:
        url: http://localhost:5000/apt/other/1d
        distributions: [jammy]
        gpgkey: |-
          {key}
",
        commit("https://git.example/charts", "master")
    ));
    assert_eq!(
        names(&plan(&before)),
        ["docker.io/library/postgres:9.5", "https://git.example/charts@master", "socat=1.7"]
    );
    assert_eq!(rewritten(&before), after);
}

const CHART: &str =
    "  charts:\n    app: {type: git, location: 'https://git.example/c', subpath: ./charts/app/}\n";

#[test]
fn every_fault_is_reported_in_one_run_with_its_line() {
    let plan = plan(&versions(
        "  charts:
    typo: {tytype: tar, location: https://h.example/a.tgz}
    up: {type: git, location: https://h.example/a, subpath: ../b}
    option: {type: git, location: https://h.example/a, reference: --upload-pack=x}
  images: {bad: Upper/Case}
  files: {local: file:///etc/passwd}
  packages: {unnamed: [--force]}
",
    ));
    let lines: Vec<_> = plan.problems.iter().map(|problem| problem.place.as_ref().unwrap().line).collect();
    assert_eq!(lines, [5, 6, 7, 8, 9, 10]);
    assert!(plan.problems.iter().all(|problem| problem.is_error() && problem.hint.is_some()));
}

#[test]
fn credentials_are_refused_and_never_printed() {
    for data in [
        "files: {a: 'https://me:hunter2@h.example/a'}",
        "files: {a: 'https://hunter2@h.example/a'}",
        "images: {a: 'me:hunter2@h.example/a:1'}",
        "charts: {a: {type: git, location: 'ssh://me:hunter2@h.example/a'}}",
        "charts: {a: {type: git, location: 'https://h.example/a', proxy_server: 'http://me:hunter2@p.example'}}",
        "packages: {repositories: {a: {url: 'http://me:hunter2@h.example', distributions: [x]}}}",
    ] {
        let plan = plan(&versions(&format!("  {data}\n")));
        let printed = format!("{:?}{:?}{:?}", plan.problems, plan.needs, plan.declared.apt.archives);
        assert!(printed.contains(".netrc") && !printed.contains("hunter2"), "{printed}");
    }
}

#[test]
fn a_doubled_digest_prefix_is_a_warning_and_is_rewritten_correctly() {
    let hex = "ab".repeat(32);
    let text = versions(&format!("  images:\n    a: r.example/a@sha256:sha256:{hex}\n"));
    assert!(warnings(&plan(&text)).contains("twice"));
    assert!(rewritten(&text).ends_with(&format!("a: localhost:5000/r.example/a@sha256:{hex}\n")));
}

#[test]
fn a_chart_with_an_archive_becomes_a_tar_source() {
    let plan = plan(&versions(CHART));
    let (mut lock, archive) = (lock(&plan), Blob::of(b"chart"));
    let pin = lock.pins.git.values_mut().flat_map(|pin| pin.references.values_mut()).next().unwrap();
    pin.archives.insert(plan.needs[0].subpaths.first().unwrap().clone(), archive);
    let text =
        String::from_utf8(rewrite(&plan, &lock, None, &Target::default()).files.remove("doc.yaml").unwrap());
    let location = format!("http://localhost:5000/files/{}/app.tgz", archive.digest.hex());
    assert!(
        text.unwrap().ends_with(&format!("{{type: tar, location: '{location}', subpath: ./charts/app/}}\n"))
    );
}

#[test]
fn what_is_left_out_stays_and_what_is_absent_is_an_error() {
    let text = versions("  images: {a: r.example/a:1}\n");
    let (plan, mut lock) = (plan(&text), Lock::default());
    assert_eq!(
        rewrite(&plan, &lock, None, &Target::default()).problems[0].message,
        "r.example/a:1 is not in the bundle"
    );
    lock.left_out.insert(LeftOut {
        kind: "image".into(),
        name: "r.example/a:1".into(),
        reason: String::new(),
        failed: false,
    });
    let out = rewrite(&plan, &lock, None, &Target::default());
    assert_eq!((&out.files["doc.yaml"][..], out.problems), (text.as_bytes(), vec![]));
}

#[test]
fn a_missing_web_address_is_reported_once() {
    let plan =
        plan(&versions(&format!("{CHART}  files: {{a: 'https://h.example/a', b: 'https://h.example/b'}}\n")));
    let target = Target { registry: "registry.example".parse().unwrap(), ..Target::default() };
    let problems = rewrite(&plan, &lock(&plan), None, &target).problems;
    assert!(matches!(&problems[..], [only] if only.message.contains("web address")), "{problems:?}");
}

#[test]
fn a_host_systems_lines_point_at_the_mirror_and_trust_its_key() {
    for keys in
        ["", "    keys:\n", "    keys: []\n", "    keys: [old]\n", "    keys:\n      - |-\n        old\n"]
    {
        let line = "deb [arch=amd64 trusted=yes signed-by=/k.gpg] http://apt.example/repo/ stable main";
        let text = format!(
            "schema: promenade/HostSystem/v1\ndata:\n  packages:\n{keys}    repositories:\n      - {line}\n    required: {{a: socat}}\n"
        );
        assert_eq!(plan(&text).declared.apt.archives[0].architectures, ["amd64"]);
        let after = crate::text::yaml::yaml_to_json(rewritten(&text).as_bytes()).unwrap();
        let packages = &after["data"]["packages"];
        assert_eq!(
            packages["repositories"][0],
            "deb [arch=amd64] http://localhost:5000/apt/apt.example-repo/1d stable main"
        );
        assert_eq!(packages["keys"], serde_json::json!([KEY.trim_end()]));
    }
}

#[test]
fn repositories_get_plain_names_of_their_own() {
    let entry = |name, host| {
        format!("    - {{name: '{name}', url: 'http://{host}.example', distributions: [a], subrepos: [b]}}\n")
    };
    let plan = plan(&versions(&format!(
        "  packages:\n    unnamed: [x]\n    repositories:\n{}{}",
        entry("../a b", "one"),
        entry("a/b", "two")
    )));
    assert_eq!(plan.declared.apt.archives[0].name, "a-b");
    assert!(plan.declared.apt.archives[1].name.starts_with("a-b_"));
    assert_eq!(plan.declared.apt.archives[0].suites, ["a", "a-b"]);
}

#[test]
fn a_catalogue_names_helm_charts_and_reports_bare_prefixes() {
    let text = "apiVersion: airshipit.org/v1alpha1
kind: VersionsCatalogue
spec:
  helm_repositories:
    web: {url: 'https://charts.example/stable/'}
    store: {url: 'oci://r.example/charts'}
  charts:
    web: {chart: web, version: 1.10}
    db: {chart: db, version: 2.0.0+b1, repository: store}
  image_components:
    dex: {repository: r.example, name: idp/dex, tag: v2}
  capi_images:
    manager: {repository: r.example/capi, tag: v1}
";
    assert_eq!(
        names(&plan(text)),
        [
            "r.example/idp/dex:v2",
            "https://charts.example/stable/web:1.10",
            "oci://r.example/charts/db:2.0.0+b1"
        ]
    );
    assert!(warnings(&plan(text)).contains("r.example/capi is only the start"));
    let after = rewritten(text);
    for part in [
        "'http://localhost:5000/charts/charts.example/stable'",
        "'oci://localhost:5000/r.example/charts'",
        r#"{repository: "localhost:5000", name: r.example/idp/dex, tag: v2}"#,
    ] {
        assert!(after.contains(part), "{after}");
    }
}
