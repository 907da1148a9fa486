//! The README, the guides and the page of errors print what they show. `docs/contributing.md` says how to update them.

mod internet;
mod page;
mod upstream;

use internet::Internet;
use page::{MIRROR, Page};
use upstream::Upstream;

use crate::{
    apt::{archive::Archive, client::Apt},
    models::hub::Hub,
    python::index::Index,
    rpm::{
        client::Client,
        repository::{Repository, rsa_key},
    },
    support::*,
};

/// The mirror's key, as if an earlier run had made it, which takes long in a debug build.
fn give_signing_key(page: &Page) {
    fs_err::copy(rsa_key().secret_key(), page.home.path(".key.gpg")).unwrap();
    page.home.write(".config/stowage/stowage.toml", "apt-key = '../../.key.gpg'\n");
}

/// A file of client settings, for a client that uses no proxy.
fn settings(page: &Page, internet: &Internet, name: &str) -> String {
    page.home.read(name).replace(MIRROR, &format!("http://{}", internet.server_at(MIRROR)))
}

#[test]
fn the_readmes_two_commands_give_a_mirror_that_clients_can_use() {
    let internet = Internet::start();
    let _upstream = Upstream::start(&internet).with_charts();
    let mut page = Page::open("README.md", &internet);
    page.follow_to_the_end();
    assert_eq!(page.home.read("stowage.yaml").lines().count(), 10);
    internet.inside_the_gap(|| {
        page.home.pull(&format!("{}/registry.example/shop/web:1.2.3", internet.server_at(MIRROR)));
        Run::of(&mut page.shell(&format!("git clone {MIRROR}/git/git.example/platform"))).exits(0);
    });
}

#[test]
fn the_helm_guide_prints_what_it_shows() {
    let internet = Internet::start();
    let _upstream = Upstream::start(&internet).with_charts();
    let mut page = Page::open("docs/guides/helm.md", &internet);
    page.follow_until("## Install inside the gap");
    internet.inside_the_gap(|| page.follow_until("## When an image cannot be moved"));
    page.follow_to_the_end();
}

#[test]
fn the_gitops_guide_prints_what_it_shows() {
    let internet = Internet::start();
    let _upstream = Upstream::start(&internet).with_charts();
    let mut page = Page::open("docs/guides/gitops.md", &internet);
    page.follow_until("## Deploy inside the gap");
    internet.inside_the_gap(|| page.follow_to_the_end());
}

#[test]
fn the_airship_guide_prints_what_it_shows() {
    let internet = Internet::start();
    let upstream = Upstream::start(&internet);
    let archive = Archive::with(&[
        "base-files 12 amd64; Essential: yes; Priority: required",
        "systemd 249 amd64; Priority: important",
        "linux-generic-hwe-22.04 6.5 amd64",
        "grub-pc 2.06 amd64",
        "socat 1.7 amd64",
    ]);
    internet.route("https://apt.example", &archive.server.host);
    let mut page = Page::open("docs/guides/airship.md", &internet);
    give_signing_key(&page);
    page.follow_until("## Load it inside the gap");
    internet.inside_the_gap(|| page.follow_until("## The second year"));

    upstream.tag_a_new_commit("v2.0.0");
    archive.add("stable/main", &["linux-generic-hwe-22.04 6.8 amd64"]).publish("stable", "");
    page.follow_until("### Load the update");
    internet.inside_the_gap(|| page.follow_to_the_end());
}

#[test]
fn the_patching_guide_prints_what_it_shows_and_its_hosts_upgrade() {
    let internet = Internet::start();
    let archive = Archive::with(&[
        "bash 5.2.15-2 amd64",
        "libssl3 3.0.15-1 amd64",
        "openssl 3.0.15-1 amd64; Depends: libssl3 (= 3.0.15-1)",
        "socat 1.7.4.4-2 amd64; Depends: libssl3, libwrap0",
        "libwrap0 7.6-32 amd64",
    ]);
    let repository = Repository::with(&["tzdata 2024a", "tzdata 2025b", "setup 2.13"]);
    internet.route("https://apt.example", &archive.server.host);
    internet.route("https://rpm.example", &repository.server.host);
    let mut page = Page::open("docs/guides/patching.md", &internet);
    give_signing_key(&page);
    page.follow_until("## Serve them inside the gap");
    internet.inside_the_gap(|| page.follow_until("## Next month"));

    let apt = Apt::with(&settings(&page, &internet, "january/node/apt/stowage.sources"));
    assert_eq!(apt.fetches("openssl socat").len(), 4);
    let repo_file = settings(&page, &internet, "january/node/yum/stowage.repo");
    let host = repository.host_with(&["tzdata-2024a-1", "setup-2.13-1"]);
    assert_eq!(host.after(Client::Dnf, &repo_file, "upgrade"), "setup-2.13-1 tzdata-2025b-1");

    archive.add("stable/main", &["bash 5.2.15-3 amd64"]).publish("stable", "");
    page.follow_to_the_end();
    apt.update();
    assert_eq!(Vec::from_iter(apt.fetches("bash")), ["bash 5.2.15-3 amd64"]);
}

#[test]
fn the_python_guide_prints_what_it_shows() {
    let (internet, index, hub) = (Internet::start(), Index::start(), Hub::start());
    index.add("classifier-2.1", &["Requires-Dist: tokens>=1"]);
    index.add("tokens-1.4", &[]);
    let (weights, pickled) = (noise(1, 50_000), noise(2, 50_000));
    hub.commit(
        "org/sentiment",
        &[("config.json", b"{}"), ("model.safetensors", &weights), ("pytorch_model.bin", &pickled)],
    );
    internet.route("https://python.example", &index.web.host);
    internet.route("https://hub.example", &hub.web.host);
    internet.route("https://cdn.example", &hub.cdn.host);
    let mut page = Page::open("docs/guides/python.md", &internet);
    page.follow_until("## Install inside the gap");
    internet.inside_the_gap(|| page.follow_to_the_end());
    assert_eq!(page.home.bytes("model/model.safetensors"), weights);
}

#[test]
fn the_registry_guide_prints_what_it_shows() {
    let (internet, target) = (Internet::start(), Registry::start());
    let _upstream = Upstream::start(&internet);
    internet.route("https://registry.internal.example", &target.host);
    let mut page = Page::open("docs/guides/registry.md", &internet);
    page.follow_until("## Push inside the gap");
    internet.inside_the_gap(|| page.follow_to_the_end());
}

#[test]
fn the_nightly_guide_prints_what_it_shows() {
    let (internet, target) = (Internet::start(), Registry::start());
    let upstream = Upstream::start(&internet);
    upstream.registry.put("library/postgres:15.7", &Image::new(&[20]));
    upstream.registry.put("library/postgres:16.2", &Image::new(&[21]));
    internet.route("https://registry.internal.example", &target.host);
    let mut page = Page::open("docs/guides/nightly.md", &internet);
    page.follow_until("## A night with changes");

    upstream.registry.put("library/postgres:16.4", &Image::new(&[22]));
    upstream.registry.put("library/redis:7.2", &Image::new(&[23]));
    page.follow_to_the_end();
}

#[test]
fn the_common_errors_have_the_messages_that_their_page_shows() {
    let internet = Internet::start();
    let _upstream = Upstream::start(&internet);
    let vendor = Web::start(|_| Answer::new(401, "").with("www-authenticate", "Basic realm=\"vendor\""));
    internet.route("https://registry.vendor.example", &vendor.host);
    let mut page = Page::open("docs/errors.md", &internet);
    page.follow_until("### helm is missing");
    let programs = std::mem::replace(&mut page.programs, "/nowhere".to_owned());
    page.follow_until("## While fetching");
    page.programs = programs;
    page.follow_to_the_end();
}

#[test]
fn every_guide_has_a_test() {
    for guide in fs_err::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guides")).unwrap() {
        let name = format!("\"docs/guides/{}\"", guide.unwrap().file_name().display());
        assert!(include_str!("mod.rs").contains(&name), "no test opens {name}");
    }
}
