//! The chain from a vendor's key to each package.

use super::{
    client::{CLIENTS, Host},
    repository::{Repository, rsa_key},
};

#[test]
fn a_package_that_its_vendor_did_not_sign_is_refused_with_the_cause() {
    let upstream = Repository::new();
    upstream.root.write("payload", "the true payload");
    upstream.build(&["unsigned 1"]).release();
    upstream.build(&["foreign 1"]).sign(&rsa_key());
    upstream.add(&["payload 1; File: /file", "header 1"]).root.sh(
        "cd repo/pool; sed -i 's/the true payload/the fake payload/' payload-*; sed -i 's/A sample\\./A simple./' header-*",
    );
    upstream.publish("");
    let connected = upstream.connected();
    for (name, cause) in [
        ("unsigned", "it is not signed"),
        ("foreign", "signed by no key that was given"),
        ("payload", "its payload is not the one that was signed"),
    ] {
        connected
            .bundle(&format!("packages: [{name}]"), "")
            .exits(1)
            .says(&format!("{name}-1-1.noarch: "))
            .says(cause);
        assert!(!connected.0.path("b.tar.zst").exists());
    }
    connected.bundle("packages: [header]", "").exits(1);
}

#[test]
fn an_index_is_held_to_its_hash_and_to_its_signature() {
    let upstream = Repository::with(&["app 1"]);
    let connected = upstream.connected();
    connected.0.write("site.repo", upstream.repo_file("base") + "repo_gpgcheck=1\n");
    connected.bundle("packages: [app]", "").exits(1).says("its signature is not there");
    let index = upstream.root.path("repo/repodata/repomd.xml");
    upstream.gpg.run(&format!("--armor --detach-sign {}", index.display()));
    connected.bundle("packages: [app]", "").exits(0);

    upstream.root.sh("printf x | dd of=$(ls repo/repodata/*primary.xml.gz) bs=1 seek=5 conv=notrunc");
    connected.bundle("packages: [app]", "--cache cold").exits(1).says("primary.xml.gz").says("was expected");
    upstream.root.sh("echo >> repo/repodata/repomd.xml");
    connected.bundle("packages: [app]", "").exits(1).says("does not match its text");
}

#[test]
fn a_key_of_an_unknown_version_is_passed_over() {
    let upstream = Repository::with(&["app 1"]);
    let connected = upstream.connected();
    // A public key packet of version 9, before the real key.
    connected.0.write("keys", [0xc6, 6, 9, 0, 0, 0, 0, 99]);
    upstream.gpg.run(&format!("--export >> {}", connected.0.path("keys").display()));
    connected.0.write(
        "site.repo",
        format!("[base]\nbaseurl={}/repo\ngpgkey=file:///no/such/key\n", upstream.server.url),
    );
    connected.bundle("packages: [app]", "").exits(2).says("--rpm-keyring");
    connected.bundle("packages: [app]", "--rpm-keyring keys").exits(0);
}

#[test]
fn the_generated_settings_make_both_clients_refuse_a_changed_index() {
    let upstream = Repository::with(&["app 1"]);
    let connected = upstream.connected();
    let mirror = connected.mirror("packages: [app]");
    let url = mirror.repo_file.lines().find_map(|line| line.strip_prefix("baseurl=http://")).unwrap();
    let address = url.split('/').next().unwrap();
    let meddler = crate::support::Web::before(address, |asked, pass_on| {
        let mut answer = pass_on(asked);
        if asked.is("GET", "repomd.xml") && asked.path.ends_with(".xml") {
            answer.body = String::from_utf8_lossy(&answer.body).replace("<revision>1", "<revision>2").into();
        }
        answer
    });
    for client in CLIENTS {
        let run = Host::empty().run(client, &mirror.repo_file.replace(address, &meddler.host), "install app");
        assert!(run.code != 0 && run.mentions("ignature"), "{run:?}");
    }
}
