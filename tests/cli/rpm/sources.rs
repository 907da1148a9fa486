//! `.repo` files, and the ways in which a repository is served.

use super::{
    client::{Client, Host},
    repository::Repository,
};
use crate::support::{Answer, Registry, Web, sha256, unused_port};

#[test]
fn variables_priorities_and_exclusions_are_honoured() {
    let (base, vendor) = (
        Repository::with(&["app 2; Requires: lib", "lib 1"]),
        Repository::with(&["app 1; Requires: lib", "lib 5"]),
    );
    base.root.sh("mkdir -p 9/aarch64; mv repo 9/aarch64/");
    let connected = base.connected();
    let file = format!(
        "\u{feff}{}{}priority=10\nexcludepkgs=li*\n[off]\nbaseurl=$unset\nenabled=0\n",
        base.repo_file("base").replace("/repo", "/$releasever/${basearch}/repo"),
        vendor.repo_file("vendor"),
    );
    connected.0.write("site.repo", file.replace('\n', "\r\n"));
    connected.bundle("packages: [app]", "").exits(2).says("site.repo:1").says("$releasever has no value");
    connected.bundle("packages: [app], variables: {releasever: '9'}", "--arch arm64").exits(0);
    assert_eq!(connected.carried(), "app-1-1 lib-1-1");
}

#[test]
fn every_compression_and_hash_is_read_and_a_base_in_a_location_is_dropped() {
    let upstream = Repository::with(&["app 1"]);
    let connected = upstream.connected();
    for options in [
        "--general-compress-type xz --checksum sha512",
        "--general-compress-type bz2 --baseurl http://127.0.0.1:1/",
    ] {
        upstream.publish(options);
        connected.0.ok("rm -rf .cache");
        let mirror = connected.mirror("packages: [app]");
        assert_eq!(Host::empty().after(Client::Dnf, &mirror.repo_file, "install app"), "app-1-1");
    }
    upstream.publish("").root.sh("gzip -dc repo/repodata/*primary.xml.gz | zstd > repo/primary.xml.zst");
    let hash = &sha256(&upstream.root.bytes("repo/primary.xml.zst"))[7..];
    let data = format!(r#"<checksum type="sha256">{hash}</checksum><location href="primary.xml.zst"/>"#);
    upstream
        .root
        .write("repo/repodata/repomd.xml", format!(r#"<repomd><data type="primary">{data}</data></repomd>"#));
    connected.bundle("packages: [app]", "").exits(0);
}

#[test]
fn a_mirror_that_is_stale_or_lacks_a_file_gives_way_to_the_next() {
    let (stale, upstream) = (Repository::with(&["app 1"]), Repository::with(&["app 2"]));
    let (first, second) = (&stale.server.url, &upstream.server.url);
    let metalink = |hash: &str| {
        format!(
            r#"<?xml version="1.0"?><metalink><files><file name="repomd.xml"><verification><hash type="sha256">{hash}</hash>
               </verification><resources><url preference="100">{first}/repo/repodata/repomd.xml</url>
               <url preference="99">{second}/repo/repodata/repomd.xml</url></resources></file></files></metalink>"#
        )
    };
    upstream.root.write("metalink", metalink(&sha256(&upstream.root.bytes("repo/repodata/repomd.xml"))[7..]));
    upstream.root.write("wrong", metalink(&"0".repeat(64)));
    upstream.root.write("list", format!("# mirrors\n{first}/absent\n{second}/repo/\n"));
    let connected = upstream.connected();
    let with = |line: &str| {
        connected.0.write("site.repo", format!("[base]\n{line}\ngpgkey={second}/key.asc\n"));
        connected.0.ok("rm -rf .cache");
        connected.bundle("packages: [app]", "")
    };
    for line in [format!("metalink={second}/metalink"), format!("mirrorlist={second}/list")] {
        with(&line).exits(0);
        assert_eq!(connected.carried(), "app-2-1");
    }
    with(&format!("metalink={second}/wrong")).exits(1).says("the hash that the metalink gives");
}

#[test]
fn a_token_in_a_base_url_is_used_and_never_travels() {
    let upstream = Repository::with(&["app 1"]);
    let gate = Web::before(&upstream.server.host, |asked, pass_on| {
        let mut plain = asked.clone();
        match asked.path.strip_suffix("?s3cr3tvalue") {
            Some(path) => plain.path = path.to_owned(),
            None => return Answer::new(403, ""),
        }
        pass_on(&plain)
    });
    let connected = upstream.connected();
    let file =
        format!("[base]\nbaseurl={}/repo?s3cr3tvalue\ngpgkey={}/key.asc\n", gate.url, upstream.server.url);
    connected.0.write("site.repo", file);
    connected.bundle("packages: [app]", "").exits(2).says("--rpm-sources");
    connected.0.write("stowage.yaml", "stowage: 1\nrpm: {packages: [app]}\n");
    connected.0.ok("stowage bundle stowage.yaml --rpm-sources site.repo -o b.tar.zst");
    connected.0.sh("zstd -dc b.tar.zst > plain; ! grep -a s3cr3tvalue plain");
    connected.0.ok("stowage load b.tar.zst --into site").says("public/ leaves out");
    assert_eq!(connected.0.sh("find site/public/ -name '*.rpm'").stdout, "");
}

#[test]
fn a_repository_is_reached_with_its_own_client_certificate() {
    let upstream = Repository::with(&["app 1"]);
    let connected = upstream.connected();
    let home = &connected.0;
    home.sh("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
             $new -subj /CN=ca -keyout ca.key -out ca.pem
             for name in server client; do
                 $new -subj /CN=$name -CA ca.pem -CAkey ca.key -keyout $name.key -out $name.pem \
                     -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
             done");
    let port = unused_port();
    let (folder, root) = (home.path("").display().to_string(), upstream.root.path("").display().to_string());
    home.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;
             client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
             uwsgi_temp_path {folder}; scgi_temp_path {folder};
             server {{ listen 127.0.0.1:{port} ssl; root {root}; ssl_certificate server.pem;
             ssl_certificate_key server.key; ssl_client_certificate ca.pem; ssl_verify_client on; }} }}"
        ),
    );
    let _nginx = crate::support::Peer(
        home.command(&format!("nginx -e stderr -c {folder}/nginx.conf")).spawn().unwrap(),
    );
    home.sh(&format!(
        "timeout 60 bash -c 'until : 2>/dev/null < /dev/tcp/127.0.0.1/{port}; do sleep 0.1; done'"
    ));
    let file = format!(
        "[base]\nbaseurl=https://127.0.0.1:{port}/repo\ngpgkey={}/key.asc\nsslcacert=ca.pem\n",
        upstream.server.url
    );
    home.write("site.repo", &file);
    connected.bundle("packages: [app]", "").exits(1);
    home.write("site.repo", format!("{file}sslclientcert=client.pem\nsslclientkey={folder}/client.key\n"));
    connected.bundle("packages: [app]", "").exits(0);
    connected.0.ok("stowage load b.tar.zst --into site").says("public/ leaves out");
    assert_eq!(connected.0.sh("find site/public/ -name '*.rpm'").stdout, "");
}

#[test]
fn a_token_in_a_repository_that_is_not_in_use_does_not_travel() {
    let upstream = Repository::with(&["app 1"]);
    let connected = upstream.connected();
    let disabled = format!("[debug]\nenabled=0\nbaseurl={}/debug?s3cr3tvalue\n", upstream.server.url);
    let comment = format!("#baseurl={}/old?s3cr3tvalue\n", upstream.server.url);
    for unused in [disabled, comment] {
        connected.0.write("site.repo", upstream.repo_file("base") + &unused);
        connected.bundle("packages: [app]", "").exits(2).says("holds a token");
    }
}

#[test]
fn a_closed_mirror_behind_an_open_list_is_private() {
    let upstream = Repository::with(&["app 1"]);
    let closed = Web::before(&upstream.server.host, |asked, pass| match asked.header("authorization") {
        "" => Answer::new(401, "").with("www-authenticate", "Basic realm=x"),
        _ => pass(asked),
    });
    upstream.root.write("list", format!("{}/repo/\n", closed.url));
    let (connected, open) = (upstream.connected(), &upstream.server.url);
    connected.0.write("site.repo", format!("[base]\nmirrorlist={open}/list\ngpgkey={open}/key.asc\n"));
    connected.0.write(".netrc", "machine 127.0.0.1 login user password s3cr3tvalue\n");
    connected.bundle("packages: [app]", "").exits(0);
    connected.0.ok("stowage load b.tar.zst --into site").says("public/ leaves out");
}

#[test]
fn a_pinned_package_that_upstream_has_dropped_comes_from_the_site() {
    let upstream = Repository::with(&["app 1"]);
    let home = upstream.connected().0;
    home.write("stowage.yaml", "stowage: 1\nrpm: {sources: [site.repo], packages: [app]}\n");
    home.ok("stowage lock stowage.yaml");
    let registry = Registry::start();
    let mirror =
        format!("stowage mirror stowage.yaml --lock stowage.lock --into site --registry {}", registry.host);
    home.ok(&mirror);
    upstream.root.sh("rm repo/pool/*");
    home.ok(&format!("{mirror} --cache cold")).says("app-1-1.noarch").says("came from the site");
}

#[test]
fn a_key_file_may_have_text_around_its_key_in_any_encoding() {
    let upstream = Repository::with(&["app 1"]);
    let key = upstream.root.bytes("key.asc");
    upstream.root.write("key.asc", [&b"Schl\xfcssel des Herstellers\n\n"[..], &key].concat());
    upstream.connected().bundle("packages: [app]", "").exits(0);
}
