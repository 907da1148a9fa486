//! Submodules: what travels, what is refused, and a recursive clone from the mirror alone.

use super::{
    host::{answer, git_user, host, name, work},
    peers::{name_charts, served_path},
};
use crate::support::{Home, Web};

/// `team/app` has `team/lib` by a relative URL, and that has `other/deep` by an absolute one.
pub fn nested(home: &Home, web: &Web) -> String {
    work(
        home,
        &format!(
            "repo up/other/deep; echo deep > file; save
            repo up/team/lib; echo one > file; link inner {}/other/deep.git up/other/deep; save
            repo up/team/app; echo app > file; link vendor/lib ../lib up/team/lib; save; git tag -a v1 -m One
            cd ../lib; echo two > file; save
            cd ../app; link vendor/lib ../lib up/team/lib; save
            cd ../lib; echo unused > file; save",
            web.url
        ),
    );
    format!("{}/team/app", web.url)
}

fn flux(home: &Home, url: &str, more: &str) {
    home.write(
        "cluster/app.yaml",
        format!(
            "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {{name: app, namespace: a}}\n\
             spec: {{url: '{url}', ref: {{branch: main}}, {more}}}\n---\n\
             apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: app, namespace: a}}\n\
             spec: {{path: ./deploy, sourceRef: {{kind: GitRepository, name: app}}}}\n"
        ),
    );
}

#[test]
fn a_recursive_clone_from_the_mirror_alone_has_upstreams_tree_at_every_tip() {
    let home = git_user();
    let web = host(&home, "up");
    let url = nested(&home, &web);
    name(&home, &[&url]);
    home.ok("stowage bundle stowage.yaml -o b.tar.zst --strict");
    home.sh(&format!(
        "for ref in main v1; do git clone -q --recurse-submodules -b $ref {url} want-$ref; done"
    ));
    home.write("b.lock", home.lock_in("b.tar.zst").to_string());
    home.ok("stowage bundle stowage.yaml -o locked.tar.zst --strict --lock b.lock --cache cold");
    home.sh("mv up gone");
    home.ok("stowage bundle stowage.yaml -o offline.tar.zst --strict --offline");
    home.sh("cmp b.tar.zst locked.tar.zst; cmp b.tar.zst offline.tar.zst");

    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --web {}", served.url));
    home.sh(&format!(
        "git config --global include.path ~/out/node/gitconfig
        git clone -q --recurse-submodules {}/{} got-main; git clone -q --recurse-submodules -b v1 {url} got-v1
        for ref in main v1; do diff -r -x .git want-$ref got-$ref; done",
        served.url,
        served_path(&url)
    ));
    assert_eq!(home.read("got-v1/vendor/lib/inner/file"), "deep\n");
    assert!(home.root_of("b.tar.zst")["features"].as_array().unwrap().contains(&"git-submodules".into()));
}

#[test]
fn a_local_path_or_a_password_in_gitmodules_is_a_gap_and_reaches_no_lock() {
    let home = git_user();
    let web = host(&home, "up");
    work(
        &home,
        &format!(
            "repo up/lib; save; repo up/app
            link a ~/up/lib up/lib; link b file://$HOME/up/lib up/lib; link c http://me:hunter2@{}/lib up/lib
            link d ext::true up/lib; link unused ../absent up/lib; git config -f .gitmodules submodule.unused.update none
            save",
            web.host
        ),
    );
    let url = format!("{}/app", web.url);
    name(&home, &[&url]);
    let run = home.run("stowage lock stowage.yaml --keep-going").exits(3);
    assert_eq!(run.stdout.matches("left out: git-submodule").count(), 4, "{run:?}");
    assert!(!run.mentions("hunter2") && !home.read("stowage.lock").contains("hunter2"));
    assert!(web.take_log().iter().all(|asked| asked.path.starts_with("/app/")));
    home.run(&format!("stowage bundle stowage.yaml -o b.tar.zst --skip {url}:?")).exits(0);
}

#[test]
fn a_repository_may_be_its_own_submodule_down_to_the_limit() {
    let home = git_user();
    let web = host(&home, "up");
    work(&home, "repo up/app; save; for n in $(seq 10); do link self ./ up/app; save; done");
    name(&home, &[&format!("{}/app", web.url)]);
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    home.ok("stowage verify b.tar.zst");
    work(&home, "cd up/app; link self ./ up/app; save");
    home.run("stowage bundle stowage.yaml -o c.tar.zst").exits(1).says("deeper than the limit of 10");
}

#[test]
fn a_charts_archive_holds_its_submodules_and_lfs_files_and_no_others_are_fetched() {
    let home = git_user();
    let web = host(&home, "up");
    work(
        &home,
        "repo up/common; git lfs track '*.bin'; echo inner > a.bin; ln -s a.bin link; save
        repo up/app; mkdir chart; echo 'name: app' > chart/Chart.yaml; git lfs track '*.bin'; seq 999 > chart/b.bin
        link chart/files ../common up/common; link elsewhere ../absent up/common; save",
    );
    let url = format!("{}/app", web.url);
    name_charts(&home, &url, &["main"]);
    home.ok("stowage bundle versions.yaml -o tar.tar.zst --charts tar");
    let lock = home.lock_in("tar.tar.zst");
    assert_eq!(lock["git"].as_object().unwrap().len(), 1);
    home.write(
        "chart.tgz",
        home.blob_in("tar.tar.zst", &lock["git"][&url]["references"]["main"]["archives"]["chart"]),
    );
    home.sh("tar -xzf chart.tgz; cmp chart/b.bin up/app/chart/b.bin");
    assert_eq!(home.read("chart/files/link"), "inner\n");

    home.ok("stowage bundle versions.yaml -o git.tar.zst").says("2 LFS files");
    assert_eq!(home.lock_in("git.tar.zst")["git"].as_object().unwrap().len(), 2);
}

#[test]
fn flux_gets_submodules_only_when_it_recurses_and_an_absolute_url_is_a_doubt() {
    let home = git_user();
    let web = host(&home, "up");
    work(
        &home,
        &format!(
            "repo up/lib; echo '{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{name: a, image: {0}/inner:1}}]}}}}' > pod.yaml; save
            repo up/app; mkdir deploy; echo '{{apiVersion: v1, kind: Namespace, metadata: {{name: a}}}}' > deploy/a.yaml
            link deploy/lib http://{0}/lib up/lib; save",
            web.host
        ),
    );
    let url = format!("{}/app", web.url);
    flux(&home, &url, "");
    home.ok("stowage bundle cluster -o flat.tar.zst --strict");
    assert_eq!(home.lock_in("flat.tar.zst")["git"].as_object().unwrap().len(), 1);

    flux(&home, &url, "recurseSubmodules: true");
    home.ok("stowage lock cluster --skip */inner").says("by the absolute URL");
    let lock = home.read("stowage.lock");
    assert!(lock.contains("/inner:1") && lock.contains(&format!("\"{}/lib\": {{", web.url)), "{lock}");
}

#[test]
fn a_branch_that_moves_during_a_run_is_pinned_where_it_was_read() {
    let home = git_user();
    let script = "repo up/app; mkdir deploy; echo '{apiVersion: v1, kind: Namespace, metadata: {name: a}}' > deploy/a.yaml
        save; git rev-parse HEAD; git switch -qc next; save; git switch -q main";
    let read = work(&home, script).stdout;
    let root = home.path("up");
    let web = Web::start(move |asked| {
        let answer = answer(&root, asked);
        if asked.method == "POST" {
            super::peers::git(&root.join("app"), "update-ref refs/heads/main next");
        }
        answer
    });
    let url = format!("{}/app", web.url);
    flux(&home, &url, "");
    home.ok("stowage bundle cluster -o b.tar.zst");
    assert_eq!(home.lock_in("b.tar.zst")["git"][&url]["refs"]["refs/heads/main"]["commit"], read.trim());
}

#[test]
fn a_relative_url_that_an_owner_and_a_name_lead_astray_is_corrected_and_reported() {
    let home = git_user();
    let (web, site) = (host(&home, "up"), host(&home, "site"));
    work(
        &home,
        "repo up/group/other/lib; echo lib > file; save
        repo up/group/team/app; mkdir deploy; echo '{apiVersion: v1, kind: Namespace, metadata: {name: a}}' > deploy/a.yaml
        link lib ../../other/lib up/group/other/lib; save
        git init -q --bare ~/site/group-team/app.git; git init -q --bare ~/site/group-other/lib.git",
    );
    flux(&home, &format!("{}/group/team/app", web.url), "recurseSubmodules: true");
    let git = format!("--git {}", site.url);
    home.ok(&format!("stowage bundle cluster -o b.tar.zst --manifests out {git}"))
        .says("will be asked for at");
    home.ok(&format!("stowage push b.tar.zst {git}"));
    home.ok(&format!("stowage check b.tar.zst out/app.yaml {git} --strict"));
    home.ok(&format!("stowage rewrite b.tar.zst out/app.yaml -o again {git}"));
    assert_eq!(home.read("again/app.yaml"), home.read("out/app.yaml"));
    home.sh(&format!(
        "mv up gone; git config --global include.path ~/out/node/gitconfig
        git clone -q --recurse-submodules {}/group-team/app.git got",
        site.url
    ));
    assert_eq!(home.read("got/lib/file"), "lib\n");
}

/// `team/app` has a kustomization in `deploy`, whose only manifest lies in a submodule.
fn with_manifests_in_a_submodule(home: &Home, web: &Web) -> String {
    work(
        home,
        &format!(
            "repo up/team/lib; echo 'resources: [pod.yaml]' > kustomization.yaml
            echo '{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{name: a, image: {}/inner:1}}]}}}}' > pod.yaml; save
            repo up/team/app; mkdir deploy plain; echo 'resources: [../vendor/lib]' > deploy/kustomization.yaml
            echo 'resources: [a.yaml]' > plain/kustomization.yaml
            echo '{{apiVersion: v1, kind: Namespace, metadata: {{name: a}}}}' > plain/a.yaml
            link vendor/lib ../lib up/team/lib; save",
            web.host
        ),
    );
    format!("{}/team/app", web.url)
}

#[test]
fn argo_cd_reads_and_carries_a_submodule() {
    let home = git_user();
    let web = host(&home, "up");
    let url = with_manifests_in_a_submodule(&home, &web);
    home.write(
        "cluster/app.yaml",
        format!(
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: a}}\n\
             spec: {{source: {{repoURL: '{url}', path: deploy}}, destination: {{namespace: a}}}}\n"
        ),
    );
    home.ok("stowage lock cluster --skip */inner");
    let lock = home.read("stowage.lock");
    assert!(lock.contains("/inner:1") && lock.contains(&format!("\"{}/team/lib\": {{", web.url)), "{lock}");
}

#[test]
fn kustomize_builds_a_remote_base_with_its_submodule_from_the_mirror_unless_told_not_to() {
    let home = git_user();
    let web = host(&home, "up");
    let url = with_manifests_in_a_submodule(&home, &web);
    home.write("flat/kustomization.yaml", format!("resources: ['{url}//plain?ref=main&submodules=false']\n"));
    home.ok("stowage bundle flat -o flat.tar.zst --manifests flat-out --strict");
    assert_eq!(home.lock_in("flat.tar.zst")["git"].as_object().unwrap().len(), 1);
    home.sh("grep -r '//plain?ref=main&submodules=false' flat-out");

    home.write("cluster/kustomization.yaml", format!("resources: ['{url}//deploy?ref=main']\n"));
    home.ok("stowage bundle cluster -o b.tar.zst --skip */inner");
    home.sh("mv up gone");
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --web {}", served.url));
    home.sh("kustomize build $(dirname $(find out -name kustomization.yaml))").says("/inner:1");
}

#[test]
fn a_file_that_a_generator_embeds_keeps_its_utf_16() {
    let home = git_user();
    let web = host(&home, "up");
    let url = with_manifests_in_a_submodule(&home, &web);
    home.write(
        "cluster/kustomization.yaml",
        format!("resources: ['{url}//plain']\nconfigMapGenerator: [{{name: a, files: [windows.yaml]}}]\n"),
    );
    home.sh("echo 'greeting: hello' | iconv -t UTF-16 > cluster/windows.yaml");
    home.ok("stowage bundle cluster -o b.tar.zst --manifests out");
    home.sh("cmp cluster/windows.yaml $(find out -name windows.yaml)");
}
