//! What is carried, judged by what the clients can do with the mirror alone.

use super::{
    client::{CLIENTS, Client, Host},
    repository::Repository,
};
use crate::support::noise;

#[test]
fn both_clients_install_from_an_index_that_lists_just_the_subset() {
    let connected = Repository::with(&[
        "app 1; Requires: lib >= 1; Requires: /opt/tool; Recommends: extra; Suggests: unwanted",
        "lib 1",
        "lib 2~rc1",
        "lib 2^git1",
        "tool 1; File: /opt/tool",
        "extra 1",
        "app-langpack 1; Supplements: (app and extra)",
        "unwanted 1",
    ])
    .connected_for("packages: [app]");
    let expected = "app-1-1 app-langpack-1-1 extra-1-1 lib-2^git1-1 tool-1-1";
    let mirror = connected.serve();
    for client in CLIENTS {
        let host = Host::empty();
        assert_eq!(host.after(client, &mirror.repo_file, "install app"), expected, "{client:?}");
        assert_ne!(host.run(client, &mirror.repo_file, "install unwanted").code, 0);
    }
    assert_eq!(connected.carried().split(' ').count(), 5);
}

impl Repository {
    /// Bundles the section, and then upstream is gone.
    fn connected_for(self, section: &str) -> super::repository::Connected {
        let connected = self.connected();
        connected.bundle(section, "").exits(0);
        connected
    }
}

#[test]
fn a_host_that_meets_a_condition_or_has_a_tied_sibling_installs_and_loses_nothing() {
    let upstream = Repository::with(&[
        "app 1; Requires: (app-policy if policy); Requires: lib >= 2",
        "app-policy 1",
        "policy 1",
        "lib 1",
        "lib 2",
        "lib-utils 1; Requires: lib = 1-1",
        "lib-utils 2; Requires: lib = 2-1",
    ]);
    let hosts =
        CLIENTS.map(|client| (client, upstream.host_with(&["policy-1-1", "lib-1-1", "lib-utils-1-1"])));
    let connected = upstream.connected_for("packages: [app]");
    let mirror = connected.serve();
    for (client, host) in hosts {
        let after = host.after(client, &mirror.repo_file, "install app");
        assert_eq!(after, "app-1-1 app-policy-1-1 lib-2-1 lib-utils-2-1 policy-1-1", "{client:?}");
    }
}

#[test]
fn a_large_sibling_is_a_doubt_that_a_lock_keeps() {
    let upstream = Repository::new();
    upstream.root.write("payload", noise(1, 5_100_000));
    upstream.add(&["lib 2", "lib-data 2; Requires: lib = 2-1; File: /data"]).publish("");
    let connected = upstream.connected();
    connected.bundle("packages: [lib]", "").exits(0).says("is not carried itself: lib-data");
    connected.0.ok("stowage lock stowage.yaml");
    connected.bundle("packages: [lib]", "--lock stowage.lock --strict").exits(1).says("lib-data");
    connected.bundle("packages: [lib]", "--empty-hosts --strict").exits(0);
    assert_eq!(connected.carried(), "lib-2-1");
}

#[test]
fn listed_hosts_get_their_upgrades_and_nothing_that_they_all_have() {
    let upstream = Repository::with(&[
        "app 1; Requires: base; Requires: lib; Requires: mailer; Requires: (app-policy if policy)",
        "app-policy 1",
        "policy 1",
        "base 1",
        "lib 1",
        "daemon 1",
        "daemon 2; Requires: helper",
        "helper 1",
        "old 1",
        "new 1; Obsoletes: old < 2",
        "a-mailer 1; Provides: mailer",
        "z-mailer 1; Provides: mailer",
        "renumbered 9",
        "renumbered 1; Epoch: 1",
    ]);
    let web = ["base-1-1", "lib-1-1", "daemon-1-1", "z-mailer-1-1", "renumbered-9-1"];
    let db = ["base-1-1", "old-1-1", "z-mailer-1-1"];
    let connected = upstream.connected();
    connected
        .0
        .write("web.txt", format!("\u{feff}{}", upstream.host_with(&web).list().replace('\n', "\r\n")));
    connected.0.write("db.txt", upstream.host_with(&db).list());
    let mirror = connected.mirror("packages: [app], installed: [web.txt, db.txt]");
    assert_eq!(connected.carried(), "app-1-1 daemon-2-1 helper-1-1 lib-1-1 new-1-1 renumbered-1:1-1");
    for packages in [&web[..], &db] {
        let [from_mirror, from_upstream] =
            [mirror.repo_file.clone(), upstream.repo_file("base")].map(|repo_file| {
                let host = upstream.host_with(packages);
                host.after(Client::Dnf, &repo_file, "install app");
                host.after(Client::Dnf, &repo_file, "upgrade")
            });
        assert_eq!(from_mirror, from_upstream);
    }

    connected.0.ok("stowage lock stowage.yaml");
    connected
        .bundle("packages: [app], installed: [web.txt]", "--lock stowage.lock")
        .exits(2)
        .says("other lists");
    connected.bundle("installed: [db.txt]", "").exits(0);
    assert_eq!(connected.carried(), "new-1-1");
}

fn stream(stream: &str) -> String {
    format!(
        "---\ndocument: modulemd\nversion: 2\ndata:\n  name: engine\n  stream: \"{stream}\"\n  version: 1\n  context: c0ffee42\n  \
         arch: x86_64\n  summary: s\n  description: d\n  license:\n    module: [none]\n  dependencies:\n  - requires:\n      \
         platform: [el9]\n  profiles:\n    common:\n      rpms: [engine]\n  artifacts:\n    rpms:\n    \
         - engine-0:{stream}-1.module.noarch\n...\n"
    )
}

#[test]
fn a_stream_is_chosen_before_the_newest_version_and_travels_with_its_metadata() {
    let modular =
        ["1", "2", "3"].map(|it| format!("engine {it}-1.module; ModularityLabel: engine:{it}:1:c0ffee42"));
    let upstream =
        Repository::with(&[&modular[0], &modular[1], &modular[2], "engine 9", "app 1; Requires: engine"]);
    let defaults = "---\ndocument: modulemd-defaults\nversion: 1\ndata:\n  module: engine\n  stream: \"1\"\n  \
                    profiles:\n    \"1\": [common]\n    \"2\": [common]\n...\n";
    upstream.attach("modules", &(["1", "2", "3"].map(stream).concat() + defaults));
    let connected = upstream.connected();

    let mirror = connected.mirror("packages: [app]");
    for client in CLIENTS {
        assert_eq!(
            Host::empty().after(client, &mirror.repo_file, "install app"),
            "app-1-1 engine-1-1.module"
        );
    }
    let mirror = connected.mirror("packages: ['@engine:2']");
    assert_eq!(Host::empty().after(Client::Dnf, &mirror.repo_file, "install @engine:2"), "engine-2-1.module");
    connected.bundle("packages: ['@engine:4']", "").exits(1).says("it has 1, 2, 3");

    connected.0.write("host.txt", "engine-3-0.module.noarch\n");
    connected.bundle("installed: [host.txt]", "").exits(0);
    assert_eq!(connected.carried(), "engine-3-1.module");
}

#[test]
fn groups_and_errata_travel_for_what_is_carried() {
    let upstream = Repository::with(&["a 1", "a 3", "b 1", "c 1"]);
    upstream.root.write(
        "repo/comps.xml",
        r#"<comps><group><id>core</id><name>The Core</name><description>d</description><packagelist>
           <packagereq type="mandatory">a</packagereq><packagereq type="default">b</packagereq>
           <packagereq type="optional">c</packagereq><packagereq type="mandatory">elsewhere</packagereq>
           </packagelist></group></comps>"#,
    );
    let update = |id: &str, name: &str| {
        format!(
            r#"<update from="a" status="final" type="security" version="1"><id>{id}</id><title>t</title>
               <issued date="2020-01-01 00:00:00"/><pkglist><collection><name>n</name>
               <package name="{name}" epoch="0" version="2" release="1" arch="noarch"><filename>f</filename></package>
               </collection></pkglist></update>"#
        )
    };
    upstream.publish("-g comps.xml");
    upstream.attach(
        "updateinfo",
        &format!("<updates>{}{}</updates>", update("FIX-A", "a"), update("FIX-C", "c")),
    );
    let connected = upstream.connected();
    let mirror = connected.mirror("packages: ['@The Core']");
    assert_eq!(Host::empty().after(Client::Dnf, &mirror.repo_file, "install @core"), "a-3-1 b-1-1");
    for (client, command) in [(Client::Dnf, "upgrade --security"), (Client::Zypper, "patch")] {
        assert_eq!(upstream.host_with(&["a-1-1"]).after(client, &mirror.repo_file, command), "a-3-1");
    }
    assert!(!connected.0.lock_in("b.tar.zst").to_string().contains("FIX-C"));
}

#[test]
fn names_versions_and_capabilities_select_as_for_dnf_and_a_fault_gives_its_chain() {
    let connected_to = Repository::with(&[
        "lib 1",
        "lib 2; Provides: cap(x) = 2; File: /srv/deep/file",
        "picky 1; Requires: lib; Conflicts: lib >= 2",
        "top 1; Requires: middle",
        "middle 1; Requires: absent >= 2",
        "either 1; Requires: (middle or lib)",
    ]);
    let connected = connected_to.connected();
    for (request, carried) in [
        ("lib-1", "lib-1-1"),
        ("lib-0:1-1.noarch", "lib-1-1"),
        ("lib < 2", "lib-1-1"),
        ("li*", "lib-2-1"),
        ("cap(x)", "lib-2-1"),
        ("/srv/deep/file", "lib-2-1"),
        ("picky", "lib-1-1 picky-1-1"),
        ("either", "either-1-1 lib-2-1"),
    ] {
        connected.bundle(&format!("packages: ['{request}']"), "--empty-hosts").exits(0);
        assert_eq!(connected.carried(), carried, "{request}");
    }
    connected.bundle("packages: [lib-3]", "").exits(1).says("have lib-2-1.noarch, lib-1-1.noarch");
    connected.bundle("packages: [top]", "").exits(1).says(
        "top-1-1.noarch requires middle; middle-1-1.noarch requires absent >= 2, which nothing provides",
    );
    connected.bundle("packages: [top, lib]", "--keep-going").exits(3);
}

#[test]
fn an_update_keeps_each_version_until_it_is_named_or_stands_in_the_way() {
    let upstream = Repository::with(&["app 1; Requires: lib", "lib 1", "utils 1; Requires: lib = 1-1"]);
    let connected = upstream.connected();
    connected.bundle("packages: [app, utils]", "").exits(0);
    connected.0.ok("stowage lock stowage.yaml");
    upstream.add(&["app 2; Requires: lib", "lib 2", "utils 2; Requires: lib = 2-1"]);
    upstream.add(&["tool 1; Requires: lib", "modern 1; Requires: lib >= 2"]).publish("");
    for (packages, glob, expected) in [
        ("tool", "", "app-1-1 lib-1-1 tool-1-1 utils-1-1"),
        ("tool", "app", "app-2-1 lib-1-1 tool-1-1 utils-1-1"),
        ("modern", "", "app-1-1 lib-2-1 modern-1-1 utils-2-1"),
    ] {
        let section = format!("packages: [app, utils, {packages}]");
        connected.bundle(&section, &format!("--lock stowage.lock --update {glob}")).exits(0);
        assert_eq!(connected.carried(), expected);
    }
}
