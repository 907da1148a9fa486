//! Git LFS, with stock git-lfs as the client.

use super::{
    host::{answer, git_user, host, name, work},
    peers::{name_charts, served_path},
};
use crate::support::{Answer, Asked, Gitea, Home, Web};

fn with_files(home: &Home) {
    work(
        home,
        "repo up/app; git lfs track '*.bin'; head -c 300000 /dev/urandom > big.bin; echo old > 'a b.bin'; touch empty.bin
        save; git tag v1; echo new > 'a b.bin'; save",
    );
}

#[test]
fn lfs_files_go_through_a_delta_a_site_and_a_prune_to_a_clone() {
    let home = git_user();
    let web = host(&home, "up");
    with_files(&home);
    let url = format!("{}/app", web.url);
    name(&home, &[&url]);
    home.ok("stowage bundle stowage.yaml -o 1.tar.zst --strict").says("2 LFS files");
    home.ok("stowage bundle stowage.yaml -o offline.tar.zst --strict --offline");
    home.sh("cmp 1.tar.zst offline.tar.zst");
    home.ok("stowage export 1.tar.zst -o plain");
    home.sh("cmp plain/lfs/*/app/big.bin up/app/big.bin");

    work(&home, "cd up/app; echo more > more.bin; echo newer > 'a b.bin'; save");
    web.take_log();
    home.ok("stowage bundle stowage.yaml -o 2.tar.zst --since 1.tar.zst --cache cold");
    assert_eq!(web.take_log().iter().filter(|asked| asked.is("GET", "/lfs/objects/")).count(), 2);
    assert!(home.bytes("2.tar.zst").len() < 100_000);
    home.ok("stowage diff 1.tar.zst 2.tar.zst").says(&format!("{url}:more.bin"));
    home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE load 2.tar.zst --into site; $STOWAGE prune site --keep 1 --yes
        $STOWAGE verify site; mv up gone");
    assert_eq!(std::fs::read_dir(home.path("site/public/lfs")).unwrap().count(), 4);

    let served = home.serve("site");
    let mirror = format!("{}/{}", served.url, served_path(&url));
    home.sh(&format!("git clone -q {mirror} got; diff -r -x .git got gone/app; git -C got checkout -q v1"));
    assert_eq!(home.read("got/a b.bin"), "old\n");
    let batch = Asked::new("POST", &format!("/{}/info/lfs/objects/batch", served_path(&url)));
    let upload = Asked { body: r#"{"operation": "upload", "objects": []}"#.into(), ..batch };
    assert_eq!(upload.send(&served.url).status, 403);
}

#[test]
fn an_lfs_file_with_the_wrong_bytes_is_a_gap_that_skip_excuses() {
    let home = git_user();
    let web = host(&home, "up");
    with_files(&home);
    home.sh("for file in $(find up/app/.git/lfs/objects -type f -size +9k); do head -c 300000 /dev/zero > $file; done");
    let url = format!("{}/app", web.url);
    name(&home, &[&url]);
    home.run("stowage bundle stowage.yaml -o b.tar.zst").exits(1).says(&format!("{url}:big.bin"));
    home.run("stowage bundle stowage.yaml -o b.tar.zst --keep-going").exits(3).says("1 LFS file");
    home.ok("stowage bundle stowage.yaml -o c.tar.zst --skip *:big.bin");
}

#[test]
fn the_server_that_lfsconfig_names_is_asked_and_then_sent_to_the_mirror() {
    let home = git_user();
    let web = host(&home, "up");
    with_files(&home);
    let script = "cd up/app; git config -f .lfsconfig lfs.url URL/store.git/info/lfs; save; git tag -d v1
        mkdir -p ../store/.git; mv .git/lfs ../store/.git";
    work(&home, &script.replace("URL", &web.url));
    let url = format!("{}/app", web.url);
    name(&home, &[&url]);
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --web {}", served.url));
    home.sh(&format!(
        "mv up gone; git config --global include.path ~/out/node/gitconfig
        git clone -q {url} got; diff -r -x .git got gone/app"
    ));
}

#[test]
fn the_lfs_files_of_a_private_repository_stay_private_on_a_site_and_on_a_git_server() {
    let (home, gitea) = (git_user(), Gitea::start());
    home.write(".netrc", gitea.netrc());
    with_files(&home);
    let url = gitea.push_git(&home, "up/app", "app", true);
    home.sh(&format!("cd up/app; git remote add origin {url}; git lfs push --all origin"));
    name(&home, &[&url]);
    home.ok("stowage bundle stowage.yaml -o b.tar.zst --compact");
    home.ok("stowage load b.tar.zst --into site");
    assert!(!home.path("site/public/lfs").exists());

    // The first one would find the objects in its own store, and ask for none.
    let gitea = Gitea::start();
    let push = format!("stowage push b.tar.zst --git {}/inside/{{name}}", gitea.url);
    home.ok(&push).says("2 refs and 3 LFS files");
    home.ok(&push).says("0 refs and 0 LFS files (0 B)");
    home.sh(&format!("git clone -q {}/inside/app got; diff -r -x .git got up/app", gitea.url));
    assert_eq!(
        Asked::new("GET", "/inside/app.git/info/refs?service=git-upload-pack").send(&gitea.url).status,
        401
    );

    work(&home, "repo open; save");
    gitea.push_git(&home, "open", "open-app", false);
    home.run(&format!("stowage push b.tar.zst --git {}/team/open-{{name}}", gitea.url))
        .exits(1)
        .says("--anonymous");
}

#[test]
fn lfs_files_come_from_the_server_that_ssh_names_and_from_a_local_repository() {
    let home = git_user();
    let web = host(&home, "up");
    with_files(&home);
    let link = format!(
        r#"{{"href": "{}/app.git/info/lfs", "header": {{"Authorization": "Bearer once"}}}}"#,
        web.url
    );
    let script = format!(
        "case ${{@: -1}} in\n\"git-lfs-authenticate 'app' download\") echo '{link}';;\n*) git upload-pack up/app;;\nesac\n"
    );
    home.write("ssh.sh", script);
    name(&home, &["git@git.example:app"]);
    home.sh("GIT_SSH_COMMAND='bash ssh.sh' $STOWAGE bundle stowage.yaml -o ssh.tar.zst").says("2 LFS files");
    assert_eq!(web.take_log()[0].header("authorization"), "Bearer once");

    home.sh(
        "$STOWAGE bundle stowage.yaml -o local.tar.zst --cache cold --remap git@git.example:app=$HOME/up/app",
    );
    assert_eq!(home.lock_in("local.tar.zst")["git"], home.lock_in("ssh.tar.zst")["git"]);
}

#[test]
fn a_lost_lfs_file_that_no_chart_needs_is_only_a_doubt() {
    let home = git_user();
    let web = host(&home, "up");
    with_files(&home);
    work(&home, "cd up/app; mkdir chart; echo 'name: app' > chart/Chart.yaml; save; rm -r .git/lfs");
    name_charts(&home, &format!("{}/app", web.url), &["main"]);
    home.ok("stowage bundle versions.yaml -o b.tar.zst").says("which no chart needs");
}

#[test]
fn an_open_repository_whose_lfs_server_takes_a_login_is_private() {
    let home = git_user();
    with_files(&home);
    let root = home.path("up");
    let web = Web::start(move |asked| {
        if asked.path.ends_with("/objects/batch") && asked.header("authorization").is_empty() {
            return Answer::new(401, "").with("www-authenticate", "Basic realm=\"lfs\"");
        }
        answer(&root, asked)
    });
    home.write(".netrc", "machine 127.0.0.1 login me password secret\n");
    name(&home, &[&format!("{}/app", web.url)]);
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    home.ok("stowage load b.tar.zst --into site");
    assert!(!home.path("site/public/lfs").exists());

    home.sh("rm .netrc");
    home.ok("stowage bundle stowage.yaml -o cached.tar.zst");
    assert_eq!(home.lock_in("cached.tar.zst")["private"].as_array().unwrap().len(), 1);
}
