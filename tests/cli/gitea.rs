//! Gitea as a registry, a Helm repository and a git server.

use crate::{helm::catalogue, support::*};

#[test]
fn gitea_gives_images_charts_and_git_and_takes_a_push() {
    let (home, source, gitea) = (Home::new(), Registry::start(), Gitea::start());
    home.write(".netrc", gitea.netrc());
    home.write("web/chart/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    home.sh("helm package web/chart; cd web; git init -qb main; git add .
        git -c user.name=a -c user.email=a@site.example commit -qm one");
    let index = Image::index(&[("linux/amd64", &Image::new(&[1, 2])), ("linux/arm64", &Image::new(&[1, 3]))]);
    home.write("in/images.yaml", naming(&[source.put("app:1", &index)], &[]));
    home.write("in/charts.yaml", catalogue(&gitea.put_chart(home.bytes("web-1.0.0.tgz")), &[("web", "^1")]));
    home.ok("stowage bundle in -o first.tar.zst --naming flat");
    let registry = format!("{}/{}", gitea.host, Gitea::USER);
    home.ok(&format!("stowage push first.tar.zst --registry {registry}"));
    home.ok(&format!("stowage push first.tar.zst --registry {registry}")).says("0 blobs").says("0 tags");
    let served = home.serve("first.tar.zst");
    home.ok(&format!("stowage verify first.tar.zst --live --registry {registry} --web {}", served.url));
    assert_eq!(home.pull(&format!("{registry}/app:1")), index.digest());
    home.sh(&format!(
        "mkdir got; helm pull --plain-http oci://{registry}/web --version 1.0.0 -d got; cmp got/web-1.0.0.tgz web-1.0.0.tgz"
    ));

    let location = gitea.push_git(&home, "web", "web", true);
    let chart = format!(
        "  charts:\n    web: {{type: git, location: '{location}', subpath: chart, reference: main}}\n"
    );
    home.write("in/images.yaml", naming(&[format!("{registry}/app:1")], &[]) + &chart);
    home.write("in/charts.yaml", catalogue(&format!("oci://{registry}"), &[("web", "^1")]));
    let commit = home.ok("git -C web rev-parse HEAD").stdout;
    home.ok("stowage bundle in -o second.tar.zst --cache cold --json")
        .says(&index.digest())
        .says(commit.trim());
}
