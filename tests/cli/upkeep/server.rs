//! Slow clients, stopping, health, records and certificates.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use super::{Server, bundle_file, home_and_web, load};
use crate::{bundle::damage, support::*};

/// More than the kernel buffers for one connection.
const LARGE: usize = 24 << 20;

fn ask(server: &Server, path: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&server.host).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: site\r\n\r\n").unwrap();
    socket
}

#[test]
fn idle_and_stalled_clients_are_closed() {
    let (home, web) = home_and_web();
    let path = bundle_file(&home, &web, "b", "disk", &noise(1, LARGE));
    let server = Server::start(&home, "stowage serve b.tar.zst --client-timeout 2s");
    let mut half = TcpStream::connect(&server.host).unwrap();
    half.write_all(b"POST /git/x/git-upload-pack HTT").unwrap();
    let clients = [TcpStream::connect(&server.host).unwrap(), half, ask(&server, &path)];
    wait_until("all three are closed", || server.metric("timeouts_total") >= 3.0);
    for mut client in clients {
        let mut got = Vec::new();
        let _ = client.read_to_end(&mut got);
        assert!(got.len() < LARGE);
    }
}

#[test]
fn quiet_clients_make_way_when_files_run_out() {
    let (home, web) = home_and_web();
    let path = bundle_file(&home, &web, "b", "tool", b"tool");
    let server = Server::start(&home, "prlimit --nofile=90 stowage serve b.tar.zst --client-timeout 1h");
    let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(&server.host).unwrap()).collect();
    assert_eq!(server.get(&path).body, b"tool");
    assert!(server.metric("displaced_total") >= 70.0);
}

#[test]
fn a_stopping_server_closes_its_port_and_finishes_its_downloads() {
    let ((home, web), content) = (home_and_web(), noise(1, LARGE));
    let path = bundle_file(&home, &web, "b", "disk", &content);
    let mut server = Server::start(&home, "stowage serve b.tar.zst");
    let (_idle, mut client) = (TcpStream::connect(&server.host).unwrap(), ask(&server, &path));
    client.read_exact(&mut [0]).unwrap();
    home.sh(&format!("kill {}", server.peer.0.id()));
    wait_until("the port is closed", || TcpStream::connect(&server.host).is_err());
    let mut got = Vec::new();
    client.read_to_end(&mut got).unwrap();
    assert!(got.ends_with(&content));
    assert!(server.peer.0.wait().unwrap().success());
    assert!(!home.read("serve.log").contains("still open"));
}

#[test]
fn health_fails_while_the_site_is_gone_or_a_blob_is_lost_or_damaged() {
    let (home, web) = home_and_web();
    let path = bundle_file(&home, &web, "b", "tool", b"the tool");
    load(&home, "b.tar.zst");
    let server = Server::start(&home, "stowage serve site");
    let becomes = |status| wait_until("health changes", || server.get("/healthz").status == status);
    let blob = format!("site/blobs/{}", &sha256(b"the tool")[7..]);
    for name in ["site", &blob] {
        home.sh(&format!("mv {name} away"));
        becomes(503);
        assert_eq!(server.metric("healthy"), 0.0);
        home.sh(&format!("mv away {name}"));
        becomes(200);
    }
    damage(&home, &blob, b"tool");
    home.run(&format!("curl -s {}{path}", server.url));
    becomes(503);
    load(&home, "b.tar.zst");
    becomes(200);
}

#[test]
fn a_change_that_cannot_be_served_is_told_once_and_fails_the_health_check() {
    let (home, web) = home_and_web();
    let path = bundle_file(&home, &web, "1", "tool", b"one");
    bundle_file(&home, &web, "2", "tool", b"two");
    home.sh("ssh-keygen -qt ed25519 -N '' -f key; echo r@r.example $(cat key.pub) > signers; $STOWAGE sign 1.tar.zst --key key");
    load(&home, "1.tar.zst");
    let server = Server::start(&home, "stowage serve site --trust signers");
    load(&home, "2.tar.zst");
    for _ in 0..5 {
        assert_eq!((server.get("/healthz").status, server.get(&path).body), (503, b"one".into()));
    }
    assert_eq!(home.read("serve.log").matches("not being served").count(), 1);
}

#[test]
fn requests_are_logged_and_counted_and_the_log_survives_rotation() {
    let (home, web) = home_and_web();
    let path = bundle_file(&home, &web, "b", "tool", b"tool");
    let server = Server::start(&home, "stowage serve b.tar.zst --access-log access");
    for _ in 0..2 {
        Asked::new("GET", &format!("{path}?token=hidden")).with("user-agent", "a \"b\"").send(&server.url);
        wait_until("it is logged", || home.path("access").metadata().is_ok_and(|file| file.len() > 0));
        let line: Value = serde_json::from_str(&home.read("access")).unwrap();
        assert_eq!(
            [&line["path"], &line["agent"], &line["status"], &line["bytes"], &line["whole"]],
            [&Value::from(&*path), &"a \"b\"".into(), &200.into(), &4.into(), &true.into()]
        );
        home.sh("mv access access.1");
    }
    assert_eq!(server.metric(r#"requests_total{protocol="files",code="200"}"#), 2.0);
    assert_eq!(server.metric(r#"sent_bytes_total{protocol="files",code="200"}"#), 8.0);
}

#[test]
fn a_new_certificate_is_taken_without_a_restart_and_a_broken_one_is_not() {
    let (home, web) = home_and_web();
    bundle_file(&home, &web, "b", "tool", b"tool");
    let renew = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert";
    home.sh(renew);
    let server = Server::start(&home, "stowage serve b.tar.zst --tls-cert cert --tls-key key");
    let is_trusted_by =
        |file: &str| home.run(&format!("curl -sf --cacert {file} {}/healthz", server.url)).code == 0;
    home.sh("cp cert first; echo broken > cert");
    wait_until("it is refused", || home.read("serve.log").contains("stays in use"));
    assert!(is_trusted_by("first"));
    home.sh(renew);
    wait_until("the new one is served", || is_trusted_by("cert"));
}

#[test]
fn a_pull_that_began_before_a_load_and_a_prune_can_finish() {
    let (home, web) = home_and_web();
    let old = bundle_file(&home, &web, "1", "tool", b"one");
    let new = bundle_file(&home, &web, "2", "tool", b"two");
    load(&home, "1.tar.zst");
    let server = Server::start(&home, "stowage serve site");
    let mut prune = Peer::start(home.command("bash -c").arg(format!(
        "until test -e go; do sleep 0.05; done; {STOWAGE} load 2.tar.zst --into site; {STOWAGE} prune site --keep 1 --yes"
    )));
    let generation = || std::fs::read_link(home.path("site/current")).unwrap();
    wait_until("the prune has switched", || {
        assert_eq!(server.get(&old).body, b"one");
        home.write("go", "");
        generation().ends_with("3")
    });
    assert_eq!([server.get(&new).body, server.get(&old).body], [b"two", b"one"]);
    assert!(prune.0.wait().unwrap().success());
    assert_eq!(server.get(&old).status, 404);
}

#[test]
fn what_was_missed_is_listed_as_text_within_a_bound_and_outlives_a_restart() {
    let (home, web) = home_and_web();
    bundle_file(&home, &web, "b", "tool", b"tool");
    let line = "stowage serve b.tar.zst --missing missing.yaml";
    let server = Server::start(&home, line);
    home.sh(&format!(
        "curl -s -o /dev/null '{}/v2/quay.example/app/manifests/[1-1100]' > /dev/null",
        server.url
    ));
    for path in [
        "/favicon.ico",
        "/apt/a/current/x%0aimages:%20%5Bevil%5D.deb",
        "/charts/c.example/stable/a-b-1.2.3-rc.1.tgz",
    ] {
        assert_eq!(server.get(path).status, 404);
    }
    wait_until("it is written", || {
        home.read("missing.yaml").contains(r#""name":"a-b","version":"1.2.3-rc.1""#)
    });
    let list = home.read("missing.yaml");
    assert!(
        list.contains("- \"quay.example/app:1100\"") && !list.contains("favicon") && !list.contains("[evil]")
    );
    assert_eq!(list.matches("# asked: ").count(), 1000);
    assert!(home.read("serve.log").contains("127.0.0.1 asked for \"v2/quay.example/app/manifests/7\""));
    drop(server);
    assert_eq!(
        (Server::start(&home, line).metric("missing_names"), home.read("missing.yaml")),
        (1000.0, list)
    );
    home.run("stowage serve b.tar.zst --missing v.yaml").exits(2).says("would be replaced");
}

#[test]
fn bundling_the_list_brings_what_was_missed_and_empties_it() {
    let ((home, web), registry, image) = (home_and_web(), Registry::start(), Image::new(&[1]));
    let source = crate::git::peers::Source::new();
    source.grow(1);
    home.write("www/other", "other");
    bundle_file(&home, &web, "b", "tool", b"tool");
    registry.put("app:2", &image);
    load(&home, "b.tar.zst");
    let server = Server::start(&home, "stowage serve site --missing missing.yaml");
    let repository = crate::git::peers::served_path(&source.url);
    let commands = [
        format!(
            "skopeo inspect --raw --tls-verify=false docker://{}/{}/app:2",
            server.host,
            registry.folder()
        ),
        format!("curl -sf {}/files/{}/other", server.url, web.host.replace(':', "-")),
        format!("git ls-remote {}/{}", server.url, repository),
    ];
    commands.iter().for_each(|line| assert_ne!(home.run(line).code, 0));
    wait_until("all are listed", || home.read("missing.yaml").matches("# asked: ").count() == 3);
    let remap = format!("--remap {}={}", source.url.replace("http:", "https:"), source.url);
    home.ok(&format!("stowage bundle missing.yaml -o next.tar.zst {remap}"));
    load(&home, "next.tar.zst");
    commands.iter().for_each(|line| drop(home.ok(line)));
    wait_until("the list is empty", || !home.read("missing.yaml").contains("# asked: "));
}
