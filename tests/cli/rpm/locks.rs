//! `rpms.lock.yaml`.

use super::{
    client::{CLIENTS, Host},
    repository::Repository,
};
use crate::support::{get, sha256};

#[test]
fn locked_packages_serve_by_url_and_as_a_repository_with_no_index_upstream() {
    let upstream = Repository::new();
    upstream.add(&[
        "app 1; Epoch: 2; Requires: /opt/tool; Requires: (tool >= 1 if app)",
        "tool 1; File: /opt/tool",
    ]);
    let entry = |name: &str| {
        let path = format!("repo/pool/{name}-1-1.noarch.rpm");
        let (url, checksum) = (&upstream.server.url, sha256(&upstream.root.bytes(&path)));
        format!("  - url: {url}/{path}\n    repoid: base\n    checksum: {checksum}\n")
    };
    let lock = format!(
        "lockfileVersion: 1\nlockfileVendor: redhat\narches:\n- arch: x86_64\n  packages:\n{}{}",
        entry("app"),
        entry("tool")
    );
    let connected = upstream.connected();
    let home = &connected.0;
    home.write("rpms.lock.yaml", &lock);
    home.run("stowage bundle rpms.lock.yaml -o b.tar.zst").exits(2).says("--rpm-keyring");
    home.ok("stowage bundle rpms.lock.yaml --rpm-sources site.repo -o b.tar.zst");

    let mirror = connected.serve();
    let rewritten = home.read("host/rpms.lock.yaml");
    assert!(!rewritten.contains(&upstream.server.url));
    let url = rewritten.lines().find_map(|line| line.strip_prefix("  - url: ")).unwrap();
    assert_eq!(get(url).body, upstream.root.bytes("repo/pool/app-1-1.noarch.rpm"));
    for client in CLIENTS {
        assert_eq!(Host::empty().after(client, &mirror.repo_file, "install app"), "app-1-1 tool-1-1");
    }
    home.ok("stowage rewrite b.tar.zst host/rpms.lock.yaml --registry http://other.example -o moved");
    assert_eq!(home.read("moved/rpms.lock.yaml").matches("http://other.example/rpm/base/").count(), 2);

    upstream.root.sh("echo >> repo/pool/app-1-1.noarch.rpm");
    home.run("stowage lock rpms.lock.yaml --rpm-sources site.repo --cache cold")
        .exits(1)
        .says("was expected");
}
