//! The user's own checkout: its submodules, its LFS files, and the doubts about its address.

use super::host::{git_user, host, name, work};
use crate::support::{Home, Image, Registry, Web};

const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}";

/// `fleet` is deployed by Flux from `team/fleet`, and has `team/lib` as a submodule at `url`.
fn fleet(home: &Home, web: &Web, url: &str, more: &str) {
    home.write(
        "fleet/cluster/sync.yaml",
        format!(
            "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {{name: flux-system, namespace: a}}\n\
             spec: {{url: '{}/team/fleet', {more}}}\n---\n\
             apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: a, namespace: a}}\n\
             spec: {{path: ./cluster, sourceRef: {{kind: GitRepository, name: flux-system}}}}\n",
            web.url
        ),
    );
    work(
        home,
        &format!(
            "repo up/team/app; save; repo up/team/lib; echo '{NAMESPACE}' > a.yaml; save
            repo fleet; git remote add origin {}/team/fleet; link lib {url} up/team/lib; save
            cd ~/up/team/lib; echo later > later; save",
            web.url
        ),
    );
    name(home, &[&format!("{}/team/app", web.url)]);
}

#[test]
fn its_submodule_travels_and_a_recursive_clone_finds_it_on_the_git_server() {
    let home = git_user();
    let (web, site) = (host(&home, "up"), host(&home, "site"));
    fleet(&home, &web, "../lib.git", "recurseSubmodules: true");
    let git = format!("--git {}", site.url);
    home.ok(&format!("stowage bundle fleet stowage.yaml -o b.tar.zst --strict {git}"));
    home.sh("for name in app lib fleet; do git init -q --bare site/team/$name.git; done; mv up gone");
    home.ok(&format!("stowage push b.tar.zst {git}"));
    home.sh(&format!(
        "git -C fleet push -q ~/site/team/fleet.git main; git clone -q --recurse-submodules {}/team/fleet.git got
        cmp got/lib/a.yaml gone/team/lib/a.yaml; test ! -e got/lib/later",
        site.url
    ));
}

#[test]
fn its_submodule_stays_behind_where_flux_does_not_recurse() {
    let home = git_user();
    let web = host(&home, "up");
    fleet(&home, &web, "../absent", "");
    home.ok("stowage bundle fleet stowage.yaml -o b.tar.zst --strict");
}

#[test]
fn a_submodule_that_the_deployer_will_not_find_is_a_doubt() {
    let home = git_user();
    let web = host(&home, "up");
    fleet(&home, &web, &format!("{}/team/lib", web.url), "recurseSubmodules: true");
    let bundle = "stowage bundle fleet stowage.yaml -o b.tar.zst";
    home.ok(bundle).says("submodule lib does not lead to the mirror").says("git submodule set-url lib");
    home.ok(&format!("{bundle} --strict --skip */fleet:lib"));
    home.sh("rm -rf fleet/.git");
    home.ok(bundle).says("submodule lib is not known");
}

#[test]
fn a_rewritten_file_in_a_submodule_is_a_doubt() {
    let home = git_user();
    let web = host(&home, "up");
    fleet(&home, &web, "../lib", "recurseSubmodules: true");
    home.sh("mv stowage.yaml fleet/lib");
    home.ok("stowage bundle fleet -o b.tar.zst").says("changes files in this checkout's submodule lib");
}

#[test]
fn its_lfs_files_are_a_doubt_that_skip_excuses() {
    let home = git_user();
    let web = host(&home, "up");
    fleet(&home, &web, "../lib", "");
    work(&home, "cd fleet; git lfs track '*.bin'; seq 99 > cluster/a.bin; save");
    home.ok("stowage bundle fleet stowage.yaml -o b.tar.zst").says("such as cluster/a.bin");
    assert_eq!(home.lock_in("b.tar.zst")["doubts"].as_array().unwrap().len(), 1);
    home.ok("stowage bundle fleet stowage.yaml -o c.tar.zst --strict --skip *.bin");
}

#[test]
fn an_address_that_stays_is_a_doubt_in_the_lock_until_a_rewrite_moves_it() {
    let home = git_user();
    fleet(&home, &host(&home, "up"), "../lib", "");
    let registry = Registry::start();
    let image = registry.put("app:1", &Image::new(&[1]));
    home.write("stowage.yaml", format!("stowage: 1\nimages: ['{image}']\n"));
    let bundle = "stowage bundle fleet stowage.yaml -o b.tar.zst --registry registry.site.example";
    home.run(&format!("{bundle} --strict")).exits(1).says("its address stays");
    home.ok(bundle).says("its address stays");
    assert!(home.lock_in("b.tar.zst")["doubts"].to_string().contains("its address stays"));
    let rewrite = "stowage rewrite b.tar.zst -o out --registry registry.site.example";
    home.ok(rewrite).says("1 doubt");
    assert!(!home.ok(&format!("{rewrite} --git https://git.site.example")).mentions("its address stays"));
}
