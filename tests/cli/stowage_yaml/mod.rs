//! `stowage.yaml`, from the file to curl, git and apt inside the gap.

mod files;
mod git;
mod schema;

use crate::{
    apt::{archive::Archive, client::Apt},
    support::Home,
};

#[test]
fn init_writes_a_file_that_plans_and_never_replaces_one() {
    let home = Home::new();
    home.ok("stowage init").says("wrote stowage.yaml");
    home.ok("stowage plan stowage.yaml").says("docker.io/library/alpine:3");
    home.write("stowage.yaml", "mine");
    home.run("stowage init --force").exits(2).says("is there already");
    assert_eq!(home.read("stowage.yaml"), "mine");
}

#[test]
fn apt_installs_through_the_rewritten_sources_file() {
    let (archive, home) = (Archive::with(&["tool 1.0 amd64"]), Home::new());
    let url = &archive.server.url;
    home.write(
        "apt/site.sources",
        format!("Types: deb\nURIs: {url}\nSuites: stable\nComponents: main\nSigned-By: key.asc\n"),
    );
    home.write("apt/key.asc", std::fs::read(archive.path("key.asc")).unwrap());
    home.write("stowage.yaml", "stowage: 1\napt: {sources: [apt/site.sources], packages: [tool]}\n");
    home.ok("stowage bundle stowage.yaml -o site.tar.zst");

    // A key with an absolute path is this machine's.
    home.write("other/site.list", archive.stable());
    home.write("other/stowage.yaml", "stowage: 1\napt: {sources: [site.list], packages: [tool]}\n");
    home.ok("stowage lock other/stowage.yaml");
    drop(archive);
    home.run("stowage bundle other -o keyless.tar.zst").exits(2).says("key.asc");

    let served = home.serve("site.tar.zst");
    home.ok(&format!("stowage rewrite site.tar.zst site -o inside --registry {}", served.host));
    assert_eq!(Apt::with(&home.read("inside/apt/site.sources")).fetches("tool").len(), 1);
    home.ok(&format!("stowage check site.tar.zst inside --registry {}", served.host));
    home.run("stowage check site.tar.zst stowage.yaml").exits(1).says("still pulled from upstream");
    home.ok("stowage check site.tar.zst stowage.yaml --node-mirrors");
}

#[test]
fn a_list_of_wants_without_the_key_is_not_taken_for_helm_values_in_silence() {
    let home = Home::new();
    home.write("want.yaml", "images: [r.example/a:1]\nfiles: ['https://files.example/tool']\n");
    home.ok("stowage plan want.yaml").says("want.yaml:2").says("stowage: 1");
}
