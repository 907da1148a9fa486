//! `doctor` says what would fail, and writes nothing.

use crate::support::*;

#[test]
fn a_healthy_site_passes_and_nothing_is_written_anywhere() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let web = Web::start(|asked| Answer::file(asked, b"content"));
    home.write("v.yaml", naming(&[source.put("app:1", &Image::new(&[1]))], &[&format!("{}/f", web.url)]));
    home.ok(&format!("stowage doctor v.yaml --registry {}", target.host))
        .says("lets this login push")
        .says("5 checks, 0 failures");
    assert_eq!(home.ok("ls -A").stdout, "v.yaml\n");
    assert!(!target.home.path("storage").exists());
}

#[test]
fn each_fault_is_named_with_what_to_do() {
    let home = Home::new();
    let hub = Web::start(|_| Answer::new(200, "").with("ratelimit-remaining", "3;w=21600"));
    let closed = Web::start(|_| Answer::new(403, "no entry"));
    let images = [format!("{}/app:1", hub.host), format!("{}/app:1", closed.host)];
    let chart = format!(
        "  charts:\n    c: {{type: git, location: '{}/r', subpath: c, reference: main}}\n",
        closed.url
    );
    home.write("v.yaml", naming(&images, &[&format!("https://{}/f", hub.host)]) + &chart);
    home.write("file", "");
    let mut command = home.command(&format!(
        "stowage doctor v.yaml --render --cache file/cache --json --registry {}",
        closed.host
    ));
    let report = Run::of(command.env("PATH", home.path("none"))).exits(1).json();
    let expected = [
        ("warning", "3 pulls left for 1 image", "--platform"),
        ("fails", "403 Forbidden: no entry", "docker login"),
        ("fails", "/r/info/refs", ".netrc"),
        ("fails", "cannot reach", "plain HTTP"),
        ("fails", "/blobs/uploads/", "someone who may push"),
        ("fails", "not on PATH", "install helm"),
        ("fails", "no folder that can be written to", "--cache"),
    ];
    for (result, detail, hint) in expected {
        let has = |check: &serde_json::Value, key: &str, text| {
            check[key].as_str().is_some_and(|it| it.contains(text))
        };
        let mut checks = report["checks"].as_array().unwrap().iter();
        assert!(
            checks.any(|check| check["result"] == result
                && has(check, "detail", detail)
                && has(check, "hint", hint)),
            "{detail}: {report:#}"
        );
    }
}

#[test]
fn gitea_is_asked_whether_the_login_may_push() {
    let (home, gitea) = (Home::new(), Gitea::start());
    let doctor = format!("stowage doctor --registry {}/{}", gitea.host, Gitea::USER);
    home.run(&doctor).exits(1).says("refuses access");
    home.write(".netrc", gitea.netrc());
    home.ok(&doctor);
}

#[test]
fn the_hosts_of_packages_and_models_are_asked_and_kustomize_is_looked_for() {
    let (home, closed) = (Home::new(), Web::start(|_| Answer::new(403, "no entry")));
    let url = &closed.url;
    home.write("site.repo", format!("[base]\nbaseurl={url}/rpm\ngpgkey={url}/key\n"));
    home.write("requirements.txt", format!("-i {url}/simple\napp==1\n"));
    home.write("k/kustomization.yaml", "resources: [map.yaml]\n");
    home.write("k/map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}\n");
    home.write(
        "stowage.yaml",
        "stowage: 1\nrpm: {sources: [site.repo], packages: [app]}\npython: {locks: [requirements.txt]}\n\
         models: [{name: org/model}]\ninclude: [k]\n",
    );
    let mut command = home.command(&format!("stowage doctor stowage.yaml --json --model-endpoint {url}"));
    let report = Run::of(command.env("PATH", home.path("none"))).exits(1).json();
    let failing = report["checks"].as_array().unwrap().iter().filter(|check| check["result"] == "fails");
    let subjects: Vec<_> = failing.map(|check| check["subject"].as_str().unwrap().replace(url, "")).collect();
    assert_eq!(subjects, ["/rpm/repodata/repomd.xml", "/simple/app/", "/org/model", "kustomize"]);
}

#[test]
fn a_local_file_is_asked_of_no_server() {
    let home = Home::new();
    home.write("setup.sh", "true\n");
    home.write("stowage.yaml", "stowage: 1\nfiles: [{path: setup.sh}]\n");
    home.ok("stowage doctor stowage.yaml").says("0 failures");
}
