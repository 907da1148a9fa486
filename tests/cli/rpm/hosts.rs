//! Hosts with a list, whose own packages must still work after the change.

use super::{client::Client, repository::Repository};

#[test]
fn what_an_upgrade_stops_providing_comes_from_another_package() {
    let upstream = Repository::with(&[
        "ssl 1; Provides: libssl.so.1",
        "ssl 3; Provides: libssl.so.3",
        "ssl-compat 1; Provides: libssl.so.1",
        "daemon 1; Requires: libssl.so.1",
    ]);
    let connected = upstream.connected();
    // A host that has the daemon, and one that will get it.
    for (installed, carried) in [
        (&["ssl-1-1", "daemon-1-1"][..], "ssl-3-1 ssl-compat-1-1"),
        (&["ssl-1-1"], "daemon-1-1 ssl-3-1 ssl-compat-1-1"),
    ] {
        let host = upstream.host_with(installed);
        connected.0.write("host.txt", host.list());
        let mirror = connected.mirror("packages: [daemon], installed: [host.txt]");
        let mut names = Vec::from_iter(connected.carried().split(' ').map(str::to_owned));
        names.sort();
        assert_eq!(names.join(" "), carried);
        host.after(Client::Dnf, &mirror.repo_file, "install daemon");
        assert_eq!(
            host.after(Client::Dnf, &mirror.repo_file, "upgrade"),
            "daemon-1-1 ssl-3-1 ssl-compat-1-1"
        );
    }
}

#[test]
fn a_named_version_brings_the_matching_versions_of_the_hosts_siblings() {
    let upstream = Repository::with(&[
        "lib 1",
        "lib 2",
        "lib 3",
        "utils 1; Requires: lib = 1-1",
        "utils 2; Requires: lib = 2-1",
        "utils 3; Requires: lib = 3-1",
        "unwanted 2; Requires: lib = 2-1",
    ]);
    let (connected, host) = (upstream.connected(), upstream.host_with(&["lib-1-1", "utils-1-1"]));
    connected.0.write("host.txt", host.list());
    let mirror = connected.mirror("packages: [lib-2], installed: [host.txt]");
    assert_eq!(connected.carried(), "lib-2-1 lib-3-1 utils-2-1 utils-3-1");
    assert_eq!(host.after(Client::Dnf, &mirror.repo_file, "install lib-2"), "lib-2-1 utils-2-1");
}

#[test]
fn a_version_that_no_repository_has_still_fulfils_a_condition() {
    let upstream = Repository::new();
    upstream.add(&[
        "app 1; Requires: (one if policy-any); Requires: (two if policy >= 2); Requires: (three if policy >= 3)",
        "one 1",
        "two 1",
        "three 1",
        "policy 1; Provides: policy-any",
        "policy 2; Provides: policy-any",
    ]);
    let (connected, host) = (upstream.connected(), upstream.host_with(&["policy-2-1"]));
    upstream.root.sh("rm repo/pool/policy-2-1.noarch.rpm");
    upstream.publish("");
    connected.0.write("host.txt", host.list());
    let mirror = connected.mirror("packages: [app], installed: [host.txt]");
    assert_eq!(connected.carried(), "app-1-1 one-1-1 two-1-1");
    assert_eq!(
        host.after(Client::Dnf, &mirror.repo_file, "install app"),
        "app-1-1 one-1-1 policy-2-1 two-1-1"
    );
}

#[test]
fn an_upgrade_that_a_host_cannot_take_is_a_doubt_that_the_lock_keeps() {
    let upstream = Repository::with(&["engine 1", "engine 2; Requires: libssl.so.1"]);
    let connected = upstream.connected();
    connected.0.write("host.txt", "engine-1-1.noarch\nssl-1-1.noarch\n");
    connected.bundle("installed: [host.txt]", "").exits(0).says("cannot take an upgrade");
    connected.0.run("stowage verify b.tar.zst --strict").exits(3).says("libssl.so.1");
    connected.0.ok("stowage lock stowage.yaml");
    connected.bundle("installed: [host.txt]", "--lock stowage.lock --strict").exits(1).says("libssl.so.1");
}

#[test]
fn check_knows_a_dependency_and_a_repo_file_that_still_leads_upstream() {
    let upstream = Repository::with(&["app 1; Requires: lib", "lib 1", "other 1"]);
    let connected = upstream.connected();
    let (_mirror, home) = (connected.mirror("packages: [app]"), &connected.0);
    home.ok("stowage check b.tar.zst host/stowage.yaml");
    home.run("stowage check b.tar.zst stowage.yaml").exits(1).says(&upstream.server.url);
    for (packages, code) in [("lib, lib-1-1.noarch", 0), ("other", 1)] {
        home.write("host/more.yaml", format!("stowage: 1\nrpm: {{packages: [{packages}]}}\n"));
        home.run("stowage check b.tar.zst host/more.yaml").exits(code);
    }
}

#[test]
fn dnf_logs_in_and_upgrades_a_host_whose_list_was_saved_as_utf16() {
    let upstream = Repository::with(&["app 1", "app 2"]);
    let (connected, host) = (upstream.connected(), upstream.host_with(&["app-1-1"]));
    let home = &connected.0;
    home.write("host.txt", crate::support::utf16(&host.list()));
    connected.bundle("installed: [host.txt]", "").exits(0);
    home.ok("htpasswd -Bbc users node s3cr3t");
    let served = home.serve("b.tar.zst --htpasswd users");
    home.ok(&format!("stowage rewrite b.tar.zst --registry {} -o host", served.host));
    let repo_file = home.read("host/node/yum/stowage.repo");
    host.run(Client::Dnf, &repo_file, "upgrade").exits(1).says("401");
    assert_eq!(
        host.after(Client::Dnf, &(repo_file + "username=node\npassword=s3cr3t\n"), "upgrade"),
        "app-2-1"
    );
}
