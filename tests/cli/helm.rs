//! Helm charts, with the real `helm` as publisher and as client.

use crate::support::*;

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: {{ .Chart.Name }} }\nspec:\n  containers:\n    - name: main\n";

/// Writes a chart's source. Its pod runs the image in its values.
fn chart(home: &Home, name: &str, version: &str, image: &str, more: &str) {
    let (repository, tag) = image.rsplit_once(':').unwrap();
    home.write(
        &format!("{name}/Chart.yaml"),
        format!("apiVersion: v2\nname: {name}\nversion: {version}\nappVersion: '{tag}'\n{more}"),
    );
    home.write(
        &format!("{name}/values.yaml"),
        format!("image:\n  repository: {repository}\n  tag: '{tag}'\n"),
    );
    let image = "      image: {{ .Values.image.repository }}:{{ .Chart.AppVersion }}\n";
    home.write(&format!("{name}/templates/pod.yaml"), format!("{POD}{image}"));
}

pub fn catalogue(repository: &str, charts: &[(&str, &str)]) -> String {
    let source = "sourceRef: {kind: HelmRepository, name: main}";
    let charts: String = charts
        .iter()
        .map(|(name, version)| format!("    {name}: {{chart: {name}, version: '{version}', {source}}}\n"))
        .collect();
    format!(
        "apiVersion: airshipit.org/v1alpha1\nkind: VersionsCatalogue\nmetadata: {{name: versions}}\nspec:\n  helm_repositories:\n    main:\n      url: {repository}\n  charts:\n{charts}"
    )
}

/// An HTTP repository in `www` with `app`, which holds its dependency `db`.
fn published(home: &Home, images: [&str; 2]) -> Web {
    chart(home, "db", "2.0.0", images[1], "");
    for version in ["1.9.0", "1.10.0+build.7", "2.0.0"] {
        chart(
            home,
            "app",
            version,
            images[0],
            "dependencies: [{name: db, version: 2.0.0, repository: 'file://../db'}]\n",
        );
        home.ok("helm package -u app -d www");
    }
    home.sh("helm package db -d www; helm repo index www");
    Web::folder(home.path("www"))
}

#[test]
fn a_repository_with_no_provenance_files_stays_open_when_a_login_is_saved_for_its_host() {
    let home = Home::new();
    let web = published(&home, ["r.example/app:1", "r.example/db:1"]);
    home.write(".netrc", "machine 127.0.0.1 login me password mine\n");
    home.write("v.yaml", catalogue(&web.url, &[("app", "2.0.0")]));
    assert!(!home.ok("stowage lock v.yaml").mentions("private"));
    assert!(web.take_log().iter().any(|it| it.is("GET", ".prov") && !it.header("authorization").is_empty()));
}

#[test]
fn helm_pulls_and_renders_a_chart_with_its_dependency_from_serve_and_from_a_registry() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let web = published(&home, ["registry.example/app:1", "registry.example/db:2"]);
    home.ok(&format!("helm push --plain-http www/app-1.10.0+build.7.tgz oci://{}/team", source.host));
    for (repository, path) in [(web.url.clone(), "charts/"), (format!("oci://{}/team", source.host), "")] {
        home.write("v.yaml", catalogue(&repository, &[("app", "^1.0")]));
        home.sh("$STOWAGE lock v.yaml; $STOWAGE bundle v.yaml; $STOWAGE bundle v.yaml --lock stowage.lock --cache $(mktemp -dp .) -o again.tar.zst");
        home.sh("cmp again.tar.zst bundles/v.tar.zst; $STOWAGE verify again.tar.zst");
        home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", target.host));
        let served = home.serve("bundles/v.tar.zst");
        home.ok(&format!("stowage rewrite bundles/v.tar.zst -o out --registry {}", served.host));
        let rewritten =
            home.read("out/v.yaml").split("url: ").nth(1).unwrap().lines().next().unwrap().to_owned();
        assert!(rewritten.contains(&served.host));
        let from_serve =
            if path.is_empty() { format!("{rewritten}/app") } else { format!("app --repo {rewritten}") };
        let from_registry = format!(
            "oci://{}/{path}{}/app",
            target.host,
            repository.split_once("://").unwrap().1.replace(':', "-")
        );
        for chart in [from_serve, from_registry] {
            let run = home.sh(&format!(
                "rm -rf got; mkdir got; helm pull --plain-http {chart} --version 1.10.0+build.7 -d got
                cmp got/*.tgz www/app-1.10.0+build.7.tgz; helm template got/*.tgz"
            ));
            run.says("image: registry.example/app:1").says("image: registry.example/db:2");
        }
    }
}

#[test]
fn an_image_that_only_a_chart_names_is_reported_and_taken_with_discover() {
    let (home, source, image) = (Home::new(), Registry::start(), Image::new(&[1]));
    let names = ["app:1", "db:2", "hook:3"].map(|name| source.put(name, &image));
    home.write("app/templates/hook.yaml", format!("{POD}      image: {}\n", names[2]));
    let web = published(&home, [&names[0], &names[1]]);
    home.write("v.yaml", catalogue(&web.url, &[("app", "2.0.0")]));
    home.write("images.txt", format!("{}\n", names[0]));
    let run = home
        .ok("stowage bundle v.yaml images.txt")
        .says(&format!("app:2.0.0 uses images that no document names: {}\n", names[1]));
    assert!(!run.mentions(&names[2]));
    home.ok("stowage bundle v.yaml images.txt --discover --render")
        .says("3 images")
        .says("discovered-images.tsv");
    let served = home.serve("bundles/v.tar.zst");
    let list = home.read("bundles/v/discovered-images.tsv").replace("localhost:5000", &served.host);
    let mirrored: Vec<_> =
        list.lines().skip(1).map(|line| home.pull(line.split('\t').nth(1).unwrap())).collect();
    assert_eq!(mirrored, [image.digest(), image.digest()]);
    home.sh("$STOWAGE lock v.yaml images.txt --discover --render; $STOWAGE bundle v.yaml images.txt --lock stowage.lock -o again.tar.zst");
    assert!(home.bytes("again.tar.zst") == home.bytes("bundles/v.tar.zst"));
}

#[test]
fn a_dependency_that_a_chart_does_not_hold_travels_beside_it() {
    let home = Home::new();
    let web = published(&home, ["registry.example/app:1", "registry.example/db:2"]);
    chart(
        &home,
        "thin",
        "1.0.0",
        "registry.example/app:1",
        &format!("dependencies: [{{name: db, version: '2.x', repository: '{}/'}}]\n", web.url),
    );
    home.write(
        "thin/values.yaml",
        "image: {repository: registry.example/app, tag: '1', variant: distroless}\n",
    );
    home.write("thin/files/charts/sample.tgz", "no archive");
    home.sh("tar czf www/thin-1.0.0.tgz thin; helm repo index www");
    home.write("v.yaml", catalogue(&web.url, &[("thin", "1.0.0")]));
    home.ok("stowage bundle v.yaml")
        .says("and does not hold it")
        .says("2 Helm charts")
        .says("may use more images, at image")
        .says("registry.example/db:2");
}

#[test]
fn a_stale_digest_prints_both_hashes_and_an_absent_version_lists_the_others() {
    let home = Home::new();
    let web = published(&home, ["registry.example/app:1", "registry.example/db:2"]);
    let listed = sha256(&home.bytes("www/db-2.0.0.tgz"));
    home.sh("cp www/app-1.9.0.tgz www/db-2.0.0.tgz");
    home.write("v.yaml", catalogue(&web.url, &[("db", "2.0.0"), ("app", "3.0.0")]));
    let run = home
        .run("stowage bundle v.yaml")
        .exits(1)
        .says(&listed)
        .says(&sha256(&home.bytes("www/db-2.0.0.tgz")));
    run.says("the newest are 2.0.0, 1.10.0+build.7, 1.9.0");
}

#[test]
fn an_index_may_point_into_a_registry_and_a_number_in_chart_yaml_is_text() {
    let (home, source) = (Home::new(), Registry::start());
    chart(
        &home,
        "app",
        "1.0.0",
        "registry.example/app:7",
        "dependencies: [{name: db, version: 1, repository: '@stable'}]\n",
    );
    home.sh(&format!("sed -i \"s/'7'/7/\" app/Chart.yaml; tar czf app-1.0.0.tgz app; helm push --plain-http app-1.0.0.tgz oci://{}", source.host));
    home.write(
        "www/index.yaml",
        format!(
            "entries:\n  app:\n  - {{name: app, version: 1.0.0, urls: ['oci://{}/app:1.0.0']}}\n",
            source.host
        ),
    );
    let web = Web::folder(home.path("www"));
    home.write("v.yaml", catalogue(&web.url, &[("app", "1.0.0")]));
    home.ok("stowage bundle v.yaml --naming flat").says("registry.example/app:7").says("db from @stable");
    let served = home.serve("bundles/v.tar.zst");
    home.ok(&format!("helm pull --plain-http oci://{}/app --version 1.0.0", served.host));
}
