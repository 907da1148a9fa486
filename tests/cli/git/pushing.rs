//! `push --git`, to Gitea and to a plain `git http-backend`.

use super::{
    host::{git_user, host, name, work},
    submodules::nested,
};
use crate::support::{Gitea, Home, Web};

/// An upstream repository that the documents name, and an empty one for it on the site's server.
fn upstream_and_site(home: &Home) -> (Web, Web) {
    work(
        home,
        "repo up/team/app; seq 9999 > file; save; git tag -a v1 -m One; git branch stable; save
        git init -q --bare ~/site/team/app.git; git -C ~/site/team/app.git config receive.fsckObjects true",
    );
    let upstream = host(home, "up");
    name(home, &[&format!("{}/team/app", upstream.url)]);
    home.ok("stowage bundle stowage.yaml -o 1.tar.zst");
    (upstream, host(home, "site"))
}

fn refs(home: &Home, folder: &str) -> String {
    home.ok(&format!("git -C {folder} for-each-ref")).stdout
}

#[test]
fn gitea_gets_its_owners_and_repositories_and_the_documents_point_there() {
    let (home, gitea) = (git_user(), Gitea::start());
    home.write(".netrc", gitea.netrc());
    let web = host(&home, "up");
    let url = nested(&home, &web);
    work(&home, "cd up/team/app; git branch alpha; git branch -m main trunk");
    name(&home, &[&url]);
    let git = format!("--git {}", gitea.url);
    home.ok(&format!("stowage bundle stowage.yaml -o b.tar.zst --manifests out {git}"));
    home.sh(&format!("git clone -q --recurse-submodules {url} want; mv up gone"));

    let listed = home.ok(&format!("stowage push b.tar.zst {git} --list-repositories")).stdout;
    assert_eq!(listed.replace(&gitea.url, ""), "/other/deep.git\n/team/app.git\n/team/lib.git\n");
    home.ok(&format!("stowage push b.tar.zst {git} --dry-run")).says("would make").says("6 refs");
    home.ok(&format!("stowage push b.tar.zst {git}")).says("6 refs");
    home.ok(&format!("stowage push b.tar.zst {git}")).says("0 refs and 0 LFS files (0 B)");

    let address = format!("{}/team/app.git", gitea.url);
    assert!(home.read("out/stowage.yaml").contains(&address));
    home.ok(&format!("stowage check b.tar.zst out/stowage.yaml {git}"));
    home.ok(&format!("stowage rewrite b.tar.zst out/stowage.yaml -o again {git}"));
    assert_eq!(home.read("again/stowage.yaml"), home.read("out/stowage.yaml"));
    home.ok(&format!("stowage verify b.tar.zst --live {git}"));
    home.sh(&format!(
        "git config --global include.path ~/out/node/gitconfig
        git clone -q --recurse-submodules {address} got; diff -r -x .git want got"
    ));
    assert_eq!(refs(&home, "got"), refs(&home, "want"));
    assert_eq!(home.ok("git -C got branch --show-current").stdout, "trunk\n");
}

#[test]
fn a_push_needs_no_git_program_and_a_second_one_sends_nothing() {
    let home = git_user();
    let (_upstream, site) = upstream_and_site(&home);
    let push = format!("PATH=/absent $STOWAGE push 1.tar.zst --git {}", site.url);
    home.sh(&push).says("3 refs");
    assert_eq!(refs(&home, "site/team/app.git"), refs(&home, "up/team/app"));
    site.take_log();
    home.sh(&push);
    assert_eq!(Vec::from_iter(site.take_log().iter().map(|asked| asked.method.clone())), ["GET"]);
}

#[test]
fn commits_and_tags_made_inside_the_gap_are_left_alone_and_the_rest_goes_on() {
    let home = git_user();
    let (_upstream, site) = upstream_and_site(&home);
    home.ok(&format!("stowage push 1.tar.zst --git {}", site.url));
    work(
        &home,
        "git clone -q site/team/app.git inside; cd inside; echo fix > fix; save; git tag v2; git branch own
        git push -q origin main v2 own
        cd ~/up/team/app; echo new > new; save; git tag v2; git tag v3; git branch -f stable",
    );
    home.ok("stowage bundle stowage.yaml -o 2.tar.zst");
    let push = format!("stowage push 2.tar.zst --git {}", site.url);
    let run = home.run(&format!("{push} --json")).exits(3).json();
    let pushed = &run["git"][0];
    assert_eq!(
        Vec::from_iter(pushed["left_alone"].as_object().unwrap().keys()),
        ["refs/heads/main", "refs/tags/v2"]
    );
    assert!(pushed["bytes"].as_u64().unwrap() < 2000, "{pushed}");
    let at = |folder: &str, names: &str| home.ok(&format!("git -C {folder} rev-parse {names}")).stdout;
    assert_eq!(at("site/team/app.git", "main v2 own"), at("inside", "main v2 own"));
    let new = at("up/team/app", "main");
    assert_eq!(at("site/team/app.git", &format!("stable v3 pinned-{new}")), new.repeat(3));
    home.run(&push).exits(3).says("0 refs").says("refs/heads/main: the server has commits");
    home.run(&format!("stowage verify 2.tar.zst --live --git {}", site.url)).exits(1).says("refs/tags/v2");
}

#[test]
fn a_delta_goes_to_a_server_that_has_its_base_or_with_that_base() {
    let home = git_user();
    let (_upstream, site) = upstream_and_site(&home);
    work(&home, "cd up/team/app; echo more >> file; save; git tag -a v2 -m Two");
    home.ok("stowage bundle stowage.yaml -o 2.tar.zst --since 1.tar.zst");
    let push = |what: &str| home.run(&format!("stowage push {what} --git {}", site.url));
    push("2.tar.zst").exits(1).says("--base");
    push("1.tar.zst").exits(0);
    push("2.tar.zst").exits(0).says("2 refs");
    assert_eq!(refs(&home, "site/team/app.git"), refs(&home, "up/team/app"));

    home.sh("rm -r site/team/app.git; git init -q --bare site/team/app.git");
    push("2.tar.zst --base 1.tar.zst").exits(0);
    assert_eq!(refs(&home, "site/team/app.git"), refs(&home, "up/team/app"));
    home.ok("git -C site/team/app.git fsck --strict");
}

#[test]
fn a_hook_that_refuses_one_ref_does_not_hold_back_the_others() {
    let home = git_user();
    let (_upstream, site) = upstream_and_site(&home);
    home.write(
        "site/team/app.git/hooks/pre-receive",
        "#!/bin/sh\n! grep -q stable || { echo protected; exit 1; }\n",
    );
    home.sh("chmod +x site/team/app.git/hooks/pre-receive; git -C site/team/app.git symbolic-ref HEAD refs/heads/master");
    let run = home.run(&format!("stowage push 1.tar.zst --git {}", site.url)).exits(3);
    run.says("2 refs")
        .says("refs/heads/stable: the server refuses it")
        .says("protected")
        .says("default branch");
}

#[test]
fn a_repository_that_must_be_made_first_is_named_and_two_never_share_an_address() {
    let home = git_user();
    let (upstream, site) = upstream_and_site(&home);
    let second = host(&home, "up");
    name(&home, &[&format!("{}/team/app", upstream.url), &format!("{}/team/app", second.url)]);
    home.ok("stowage bundle stowage.yaml -o 2.tar.zst");
    home.run(&format!("stowage push 2.tar.zst --git {}", site.url)).exits(2).says("would both be");
    let push = format!("stowage push 2.tar.zst --git {}/{{host}}/{{path}}", site.url);
    home.run(&push).exits(1).says("make the repository first");
    for address in home.ok(&format!("{push} --list-repositories")).stdout.lines() {
        home.ok(&format!("git init -q --bare {}", address.replace(&site.url, "site")));
    }
    home.ok(&push).says("6 refs");
}

#[test]
fn mirror_fills_the_git_server_that_its_documents_point_at() {
    let home = git_user();
    let (_upstream, site) = upstream_and_site(&home);
    home.ok(&format!(
        "stowage mirror stowage.yaml --into kept --manifests out --registry {0} --git http://{0}",
        site.host
    ));
    assert_eq!(refs(&home, "site/team/app.git"), refs(&home, "up/team/app"));
    assert!(home.read("out/stowage.yaml").contains(&format!("{}/team/app.git", site.url)));
}

#[test]
fn the_checkouts_own_source_points_at_the_git_server() {
    let home = git_user();
    home.write(
        "cluster/sync.yaml",
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: flux-system, namespace: a}\n\
         spec: {url: 'ssh://git@git.example/team/fleet'}\n---\n\
         apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a, namespace: a}\n\
         spec: {path: ./, sourceRef: {kind: GitRepository, name: flux-system}}\n",
    );
    let (_upstream, _site) = upstream_and_site(&home);
    home.ok(
        "stowage bundle cluster stowage.yaml -o b.tar.zst --manifests out --git https://git.site.example",
    );
    home.sh("grep -r https://git.site.example/team/fleet.git out");
}
