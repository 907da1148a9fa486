//! Teams that share a site, and names that a switch takes away.

use super::{Server, load};
use crate::{
    apt::{archive::Archive, client::Apt},
    git::peers::{Source, name_charts, served_path},
    support::*,
};

#[test]
fn two_streams_keep_their_own_packages_keys_serials_and_history() {
    let (home, archive) = (Home::new(), Archive::new());
    archive.add("stable/main", &["oar 1 all", "sail 1 all"]).publish("stable", "");
    home.write("upstream.list", archive.stable());
    let bundle = |package: &str, flags: &str| {
        home.write("v.yaml", versions(&format!("  packages:\n    unnamed: [{package}]\n")));
        home.ok(&format!("stowage bundle v.yaml --apt-sources upstream.list -o {package}.tar.zst {flags}"));
    };
    bundle("oar", "--stream rowers --serial 9");
    home.sh("rm .local/share/stowage/apt-key.asc");
    bundle("sail", "--stream sailors --serial 1");
    let rowers = load(&home, "oar.tar.zst");
    assert!(
        !home.ok("stowage load sail.tar.zst --into site").says("stream sailors").mentions("stop serving")
    );
    home.sh("$STOWAGE prune site --keep 0 --yes; $STOWAGE verify site");
    home.ok("stowage releases site").says(&format!("* {rowers}")).says("(stream sailors)");

    let server = Server::start(&home, "stowage serve site");
    home.run("stowage inspect site").exits(2).says("--stream with one of: rowers, sailors");
    home.run("stowage rewrite site -o out").exits(2).says("several streams");
    for (stream, package) in [("rowers", "oar"), ("sailors", "sail")] {
        home.ok(&format!("stowage rewrite site --stream {stream} -o {stream} --registry {}", server.host));
        assert_eq!(
            Apt::with(&home.read(&format!("{stream}/node/apt/stowage.sources"))).fetches(package).len(),
            1
        );
    }
    bundle("oar", "--stream sailors --serial 2");
    home.ok("stowage load oar.tar.zst --into site")
        .says("stop serving: package sail:all in /streams/sailors/apt/");
    home.run("stowage bundle v.yaml --stream ../up").exits(2).says("cannot name a stream");
}

#[test]
fn another_stream_moves_no_tag_and_a_prune_names_what_it_takes_away() {
    let (home, registry, images) = (Home::new(), Registry::start(), [1, 2].map(|seed| Image::new(&[seed])));
    let bring = |name: &str, image: &Image, flags: &str| {
        home.write("images.txt", registry.put(name, image));
        home.ok(&format!("stowage bundle images.txt -o b.tar.zst {flags}"));
        home.ok("stowage load b.tar.zst --into site")
    };
    bring("store:1", &images[0], "");
    bring("app:1", &images[0], "");
    bring("app:1", &images[1], "--stream other").says("for stream default, not");
    let served = home.serve("site");
    let name = format!("{}/{}/app", served.host, registry.folder());
    assert_eq!(home.pull(&format!("{name}:1")), images[0].digest());
    assert_eq!(home.pull(&format!("{name}@{}", images[1].digest())), images[1].digest());
    drop(served);
    home.ok("stowage prune site --keep 1 --stream other").says("would remove 0 items");
    for flags in ["", "--yes"] {
        let run = home.ok(&format!("stowage prune site --keep 1 {flags}"));
        assert!(!run.says(&format!("stop serving: image {}/store:1", registry.host)).mentions("/app:1"));
    }
}

#[test]
fn a_branch_outlives_a_release_that_lacks_it_and_each_stream_has_its_own() {
    let (home, source) = (Home::new(), Source::new());
    let first = source.grow(1).remove(0);
    let bring = |references: &[&str], flags: &str| {
        name_charts(&home, &source.url, references);
        home.ok(&format!("stowage bundle versions.yaml -o b.tar.zst {flags}"));
        load(&home, "b.tar.zst");
    };
    source.git("branch stable");
    source.git("branch fix");
    bring(&["master", "stable", "fix"], "");
    source.git("branch -m fix fix/one");
    bring(&["master", "fix/one"], "");
    let second = source.grow(1).remove(0);
    bring(&["master"], "--stream team");
    let (served, path) = (home.serve("site"), served_path(&source.url));
    home.ok(&format!("git clone -q {}/{path} clone", served.url));
    assert_eq!(
        home.ok("git -C clone rev-parse origin/master origin/stable").stdout,
        format!("{first}\n{first}\n")
    );
    home.ok(&format!("git ls-remote {}/streams/team/{path}", served.url))
        .says(&format!("{second}\trefs/heads/master"));
}

#[test]
fn rolling_back_a_site_that_mirror_fills_moves_the_registrys_tags() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let images = [1, 2].map(|seed| Image::new(&[seed]));
    let ids = images.each_ref().map(|image| {
        home.write("images.txt", source.put("app:1", image));
        let run =
            home.ok(&format!("stowage mirror images.txt --registry {}/copy --into site --json", target.host));
        run.json()["release"].as_str().unwrap().to_owned()
    });
    home.ok(&format!("stowage releases site --activate {}", ids[0])).says("moved: ");
    assert_eq!(home.pull(&format!("{}/copy/{}/app:1", target.host, source.folder())), images[0].digest());
    let empty = Registry::start();
    home.run(&format!("stowage releases site --activate {} --registry {}", ids[1], empty.host))
        .exits(1)
        .says("no longer has");
    home.ok("stowage releases site").says(&format!("* {}", ids[0]));
}

#[test]
fn a_push_counts_what_it_leaves_out_of_the_stream_that_it_is_about() {
    let (home, target) = (crate::fixtures::features::copied(), Registry::start());
    home.sh("for bundle in deployers kinds; do $STOWAGE load $bundle.tar.zst --into site; done");
    let push = format!("stowage push site --dry-run --registry {} --skip */db", target.host);
    home.ok(&format!("{push} --stream platform")).says("1 left out on purpose");
    assert!(!home.ok(&format!("{push} --stream default")).mentions("on purpose"));
}
