//! Logins at the server, and what is private because it needed one upstream.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{Server, bundle_file, home_and_web};
use crate::{
    apt::{archive::Archive, client::Apt},
    git::peers::{Source, name_charts, served_path},
    helm::catalogue,
    support::*,
};

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

fn challenge() -> Answer {
    Answer::new(401, "").with("www-authenticate", "Basic realm=\"upstream\"")
}

#[test]
fn real_clients_log_in_and_strangers_get_nothing() {
    let ((home, web), registry, source, archive) =
        (home_and_web(), Registry::start(), Source::new(), Archive::new());
    source.grow(1);
    name_charts(&home, &source.url, &["master"]);
    home.write("images.txt", registry.put("app:1", &Image::new(&[1])));
    home.write("ledger/Chart.yaml", "apiVersion: v2\nname: ledger\nversion: 1.0.0\n");
    home.write("charts.yaml", catalogue(&web.url, &[("ledger", "1.0.0")]));
    archive.add("stable/main", &["greeter 1 all"]).publish("stable", "");
    home.write("packages.yaml", versions("  packages:\n    unnamed: [greeter]\n"));
    home.write("upstream.list", archive.stable());
    home.sh("helm package ledger -d www; helm repo index www; htpasswd -Bbc users node se:cret
        for name in versions.yaml images.txt charts.yaml; do $STOWAGE bundle $name -o b.tar.zst --manifests out-$name; $STOWAGE load b.tar.zst --into site; done
        $STOWAGE bundle packages.yaml --apt-sources upstream.list -o b.tar.zst; $STOWAGE load b.tar.zst --into site");
    let server = Server::start(&home, "stowage serve site --htpasswd users");
    let (host, folder) = (&server.host, home.path("").display().to_string());
    let plugins = r#"disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]"#;
    home.write("containerd.toml", format!("version = 2\nroot = '{folder}root'\nstate = '{folder}state'\n{plugins}\n[grpc]\naddress = '{folder}socket'\n"));
    let _daemon =
        Peer::start(&mut home.command("unshare --map-root-user --mount containerd -c containerd.toml"));
    wait_until("containerd answers", || {
        home.path("socket").exists() && home.run("ctr -a socket version").code == 0
    });

    let (image, repository) = (format!("{host}/{}/app:1", registry.folder()), served_path(&source.url));
    let charts = format!("{}/charts/{}", server.url, web.host.replace(':', "-"));
    for (password, is_right) in [("wrong", false), ("se:cret", true)] {
        for line in [
            format!(
                "skopeo --insecure-policy copy --src-tls-verify=false --src-creds node:{password} docker://{image} dir:copy"
            ),
            format!("ctr -a socket content fetch --plain-http --user node:{password} {image}"),
            format!("git clone -q http://node:{password}@{host}/{} clone", repository),
            format!("helm pull ledger --repo {charts} --username node --password {password}"),
        ] {
            let run = home.run(&line);
            assert_eq!(run.code == 0, is_right, "{line}: {run:?}");
        }
    }
    let sources = home.read("b/stowage.sources").replace("localhost:5000", &format!("node:se%3Acret@{host}"));
    assert_eq!(Apt::with(&sources).fetches("greeter").len(), 1);
    for (path, status) in
        [("/healthz", 200), ("/metrics", 401), ("/v2/_catalog", 401), ("/no/such/file", 401)]
    {
        assert_eq!(server.get(path).status, status, "{path}");
    }
}

#[test]
fn a_changed_password_file_takes_effect_and_a_weak_one_is_refused() {
    let (home, web) = home_and_web();
    let path = bundle_file(&home, &web, "b", "tool", b"tool");
    home.sh(
        "htpasswd -mbc weak node old; printf '\\xef\\xbb\\xbf%s\\r\\n' $(htpasswd -Bbn node old) > users",
    );
    home.run("stowage serve b.tar.zst --htpasswd weak").exits(2).says("weak:1").says("htpasswd -B");
    let server = Server::start(&home, "stowage serve b.tar.zst --htpasswd users");
    let status =
        |login: &str| Asked::new("GET", &path).with("authorization", &basic(login)).send(&server.url).status;
    assert_eq!(["node:old", "node:new", "other:old"].map(status), [200, 401, 401]);
    home.sh("htpasswd -Bbc users node new");
    wait_until("the old password is void", || status("node:old") == 401);
    assert_eq!(status("node:new"), 200);
}

#[test]
fn only_what_upstream_refuses_to_strangers_is_private_and_it_stays_out_of_their_reach() {
    let (home, registry) = (Home::new(), Registry::start());
    let is_known = |asked: &Asked| asked.header("authorization") == basic("me:mine");
    let front = Web::before(&registry.host, move |asked, pass| {
        if asked.path.contains("/closed/") && !is_known(asked) { challenge() } else { pass(asked) }
    });
    let web = Web::start(move |asked| {
        if asked.path == "/closed" && !is_known(asked) {
            challenge()
        } else {
            Answer::new(200, asked.path.clone())
        }
    });
    let source = Source::behind(move |asked, answer| if is_known(asked) { answer } else { challenge() });
    source.grow(1);
    for name in ["open:1", "closed:1"] {
        registry.put(name, &Image::new(&[1]));
    }
    home.write(".netrc", "machine 127.0.0.1 login me password mine\n");
    let images = ["open", "closed"].map(|name| format!("{}/{name}:1", front.host));
    let files = ["open", "closed"].map(|name| format!("{}/{name}", web.url));
    let chart = format!(
        "  charts:\n    c: {{type: git, location: '{}', subpath: chart, reference: master}}\n",
        source.url
    );
    home.write("v.yaml", naming(&images, &[&files[0], &files[1]]) + &chart);
    home.ok("stowage bundle v.yaml -o b.tar.zst")
        .says(&format!("private, with its whole history: {}", source.url));
    let mut expected = [format!("{}/closed", front.host), files[1].clone(), source.url.clone()];
    expected.sort();
    assert_eq!(home.lock_in("b.tar.zst")["private"], json!(expected));
    home.sh("rm .netrc; $STOWAGE bundle v.yaml -o cached.tar.zst --offline; cmp b.tar.zst cached.tar.zst");

    let published = || home.sh("find site/public/ -type f -printf '%f\\n' | sort -u").stdout;
    home.ok("stowage load b.tar.zst --into site").says("public/ leaves out");
    assert_eq!(published(), "open\n");
    home.ok("stowage load b.tar.zst --into site --anonymous");
    assert!(published().contains("closed\n") && published().contains("packed-refs\n"));
    home.sh("$STOWAGE load b.tar.zst --into site; $STOWAGE verify site");
    assert_eq!(published(), "open\n");

    // A network of its own has nobody on it.
    let beyond = |flags: &str| {
        let line = format!("unshare --map-root-user --net stowage serve site --listen 0.0.0.0:5000 {flags}");
        let log = std::fs::File::create(home.path("log")).unwrap();
        let mut peer =
            Peer(home.command(&line).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        wait_until("it serves or stops", || peer.has_ended() || home.read("log").contains("serving release"));
        home.read("log")
    };
    assert!(beyond("").contains("would be given to anyone"));
    home.sh("htpasswd -Bbc users node secret");
    assert!(
        ["--anonymous", "--htpasswd users"].iter().all(|flags| beyond(flags).contains("serving release"))
    );
}
