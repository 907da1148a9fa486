//! Logins, tokens, TLS and proxies.

use std::sync::{Arc, Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::*;

const PASSWORD: &str = "correct-horse-battery";

fn basic() -> String {
    BASE64_STANDARD.encode(format!("mirror:{PASSWORD}"))
}

/// A front that gives tokens to whom `admits` accepts. A token is void once `expires` has said so of a request.
fn token_front(
    registry: &Registry,
    admits: impl Fn(&Asked) -> bool + Send + Sync + 'static,
    expires: impl Fn(&Asked) -> bool + Send + Sync + 'static,
) -> Web {
    let era = Mutex::new(0);
    Web::before(&registry.host, move |asked, pass| {
        if asked.path.starts_with("/token") {
            let token = json!({ "access_token": format!("era-{}", era.lock().unwrap()), "expires_in": 3600 });
            return if admits(asked) { Answer::new(200, token.to_string()) } else { Answer::new(401, "") };
        }
        *era.lock().unwrap() += u32::from(expires(asked));
        if asked.header("authorization") == format!("Bearer era-{}", era.lock().unwrap()) {
            return pass(asked);
        }
        Answer::new(401, "").with(
            "www-authenticate",
            &format!(r#"Bearer realm="http://{}/token",service="s""#, asked.header("host")),
        )
    })
}

fn once(
    matches: impl Fn(&Asked) -> bool + Send + Sync + 'static,
) -> impl Fn(&Asked) -> bool + Send + Sync + 'static {
    let done = Mutex::new(false);
    move |asked| matches(asked) && !std::mem::replace(&mut *done.lock().unwrap(), true)
}

fn scopes(web: &Web) -> Vec<String> {
    let tokens = web.take_log().into_iter().filter(|asked| asked.path.starts_with("/token"));
    let scopes = |asked: Asked| {
        let query = url::form_urlencoded::parse(asked.path.split_once('?').unwrap().1.as_bytes());
        query.filter(|(key, _)| key == "scope").map(|(_, scope)| scope).collect::<Vec<_>>().join(" ")
    };
    tokens.map(scopes).collect()
}

#[test]
fn a_token_that_dies_early_is_renewed_once_for_all_workers() {
    let (home, source) = (Home::new(), Registry::start());
    source.put("app:1", &Image::new(&Vec::from_iter(0..12)));
    let front = token_front(&source, |_| true, once(|asked| asked.is("GET", "/blobs/")));
    home.write("v.yaml", naming(&[format!("{}/app:1", front.host)], &[]));
    home.ok("stowage bundle v.yaml");
    assert_eq!(scopes(&front), ["repository:app:pull"; 2]);
}

#[test]
fn a_token_is_renewed_on_an_uploads_last_request_and_a_mount_names_its_source() {
    let (home, source, target, image) = (Home::new(), Registry::start(), Registry::start(), Image::new(&[1]));
    home.write("v.yaml", naming(&[source.put("a:1", &image), source.put("b:1", &image)], &[]));
    home.ok("stowage bundle v.yaml --naming flat");
    let front = token_front(&target, |_| true, once(|asked| asked.is("PUT", "digest=")));
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", front.host));
    let mounts = ["repository:a:pull,push repository:b:pull", "repository:b:pull,push repository:a:pull"];
    assert!(scopes(&front).iter().any(|scope| mounts.contains(&&scope[..])));
    assert_eq!(home.pull(&format!("{}/b:1", target.host)), image.digest());
}

#[test]
fn logins_are_found_where_docker_podman_and_netrc_keep_them() {
    let source = Registry::start();
    source.put("app:1", &Image::new(&[1]));
    let admits = |asked: &Asked| {
        let form = String::from_utf8_lossy(&asked.body);
        asked.header("authorization") == format!("Basic {}", basic())
            || form.contains(&format!("refresh_token={PASSWORD}"))
    };
    let front = token_front(&source, admits, |_| false);
    let host = &front.host;
    let places = [
        (".docker/config.json", json!({ "auths": { host: { "auth": basic() } } }).to_string()),
        (".docker/config.json", json!({ "auths": { host: { "identitytoken": PASSWORD } } }).to_string()),
        (".docker/config.json", json!({ "credHelpers": { host: "test" } }).to_string()),
        (".docker/config.json", json!({ "auths": { host: {} }, "credsStore": "test" }).to_string()),
        (".config/containers/auth.json", json!({ "auths": { host: { "auth": basic() } } }).to_string()),
        (
            ".config/containers/auth.json",
            json!({ "auths": { host: { "auth": "" }, format!("{host}/app"): { "auth": basic() } } })
                .to_string(),
        ),
        (".netrc", format!("machine 127.0.0.1\r\n  login mirror\r\n  password {PASSWORD}\r\n")),
    ];
    for (path, content) in places {
        let home = Home::new();
        home.write("v.yaml", naming(&[format!("{host}/app:1")], &[]));
        home.write(".docker/config.json", "");
        home.run("stowage lock v.yaml").exits(1).says("refuses access").says("docker login");
        home.write(path, &content);
        home.write(
            "docker-credential-test",
            format!(
                "#!/bin/sh\ncat >/dev/null\necho '{}'",
                json!({ "Username": "mirror", "Secret": PASSWORD })
            ),
        );
        assert!(
            !home
                .sh("chmod +x docker-credential-test; PATH=$PWD:$PATH $STOWAGE lock v.yaml -vv")
                .mentions(PASSWORD),
            "{content}"
        );
    }
}

#[test]
fn credentials_follow_neither_a_redirect_nor_an_upload_location_to_another_origin() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    source.put("app:1", &Image::new(&[1]));
    let [cdn, storage] =
        [&source, &target].map(|registry| Arc::new(Web::before(&registry.host, |asked, pass| pass(asked))));
    let guarded = |registry: &Registry, elsewhere: Arc<Web>| {
        Web::before(&registry.host, move |asked, pass| match asked.header("authorization") {
            "" => Answer::new(401, "").with("www-authenticate", "Basic realm=\"r\""),
            _ if asked.is("GET", "/blobs/") => Answer::new(307, "")
                .with("location", &format!("{}{}?signed=link-secret", elsewhere.url, asked.path)),
            _ if asked.method == "POST" => pass(&asked.clone().with("host", &elsewhere.host)),
            _ => pass(asked),
        })
    };
    let (from, to) = (guarded(&source, cdn.clone()), guarded(&target, storage.clone()));
    let file = format!("{}/v2/app/blobs/{}", from.url, sha256(&Image::new(&[1]).blobs[0]));
    home.write(".netrc", format!("machine 127.0.0.1 login mirror password {PASSWORD}"));
    home.write("v.yaml", naming(&[format!("{}/app:1", from.host)], &[&file]));
    assert!(!home.ok("stowage bundle v.yaml -vv").mentions("link-secret"));
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", to.host));
    for log in [cdn.take_log(), storage.take_log()] {
        assert!(!log.is_empty() && log.iter().all(|asked| asked.header("authorization").is_empty()));
    }
}

/// Makes `ca.pem`, and `server` and `client` certificates and keys under it.
pub fn make_certificates(home: &Home) {
    home.sh("key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem
        for name in server client; do
          openssl req -x509 $key -subj /CN=$name -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:registry.example
        done");
}

#[test]
fn a_private_registry_works_as_source_and_target_through_a_proxy_and_its_password_shows_nowhere() {
    let (home, keys, open, image) = (Home::new(), Home::new(), Registry::start(), Image::new(&[1, 2]));
    make_certificates(&keys);
    keys.ok(&format!("htpasswd -Bbc -C 4 htpasswd mirror {PASSWORD}"));
    let folder = keys.path("").display().to_string();
    let tls = format!(
        "  tls: {{certificate: {folder}server.pem, key: {folder}server.key, clientcas: [{folder}ca.pem]}}"
    );
    let private = Registry::with(
        Home::new(),
        &tls,
        &format!("auth: {{htpasswd: {{realm: r, path: {folder}htpasswd}}}}"),
    );
    // A registry on loopback is never proxied, so this one has a name, which the proxy behind tinyproxy resolves.
    let resolver = socks_proxy();
    let (_proxy, port) = Peer::listening(|port| {
        keys.write(
            "proxy.conf",
            format!(
                "Port {port}\nListen 127.0.0.1\nLogFile \"{folder}proxy.log\"\nBasicAuth proxy proxy-secret\nUpstream socks5 {resolver}\n"
            ),
        );
        keys.command("tinyproxy -d -c proxy.conf")
    });
    let host = &private.host.replace("127.0.0.1", "registry.example");
    keys.write("config.json", json!({ "auths": { host: { "auth": basic() } } }).to_string());
    let stowage = |line: &str| {
        let mut command = home.command(&format!("stowage {line} -vv --config stowage.toml"));
        command.env("HTTPS_PROXY", format!("http://proxy:proxy-secret@127.0.0.1:{port}"));
        let run = Run::of(command.env("DOCKER_CONFIG", &folder));
        assert!(![PASSWORD, &basic(), "proxy-secret"].iter().any(|secret| run.mentions(secret)));
        run
    };
    home.write("stowage.toml", format!("[hosts.'{host}']\nplain-http = false\n"));
    home.write("open.yaml", naming(&[open.put("app:1", &image)], &[]));
    stowage("bundle open.yaml --naming flat").exits(0);
    let push = format!("push bundles/open.tar.zst --registry https://{host}");
    stowage(&push).exits(1).says("UnknownIssuer").says("set ca");
    let policy = format!(
        "plain-http = false\nca = '{folder}ca.pem'\nclient-cert = '{folder}client.pem'\nclient-key = '{folder}client.key'\n"
    );
    home.write("stowage.toml", format!("[hosts.'{host}']\n{policy}"));
    stowage(&push).exits(0);
    home.write("private.yaml", naming(&[format!("{host}/app:1")], &[]));
    stowage("bundle private.yaml --json --cache cold --metrics metrics.prom").exits(0).says(&image.digest());
    assert!(keys.read("proxy.log").contains(&format!("CONNECT {host}")));
    home.sh(&format!(
        "zstd -dc bundles/private.tar.zst > unpacked; ! grep -rF -e {PASSWORD} -e {} -e proxy-secret .",
        basic()
    ));
}

#[test]
fn serve_speaks_tls_and_one_hosts_ca_vouches_for_no_other() {
    let (home, source) = (Home::new(), Registry::start());
    make_certificates(&home);
    let web = Web::start(|asked| Answer::file(asked, b"content"));
    home.write("v.yaml", naming(&[source.put("app:1", &Image::new(&[1]))], &[&format!("{}/file", web.url)]));
    home.ok("stowage bundle v.yaml");
    let [known, stranger] =
        [(); 2].map(|()| home.serve("bundles/v.tar.zst --tls-cert server.pem --tls-key server.key"));
    let _silent_client = std::net::TcpStream::connect(&known.host).unwrap();
    home.ok(&format!("curl -fsS --cacert ca.pem {}/healthz", known.url)).says("ok");
    home.write("stowage.toml", format!("[hosts.'{}']\nca = 'ca.pem'\nplain-http = false\n", known.host));
    home.ok(&format!("stowage rewrite bundles/v.tar.zst -o out --registry {}", known.url));
    home.write("again.yaml", home.read("out/v.yaml") + &format!("    other: {}/healthz\n", stranger.url));
    let run = home.run("stowage bundle again.yaml --keep-going --json").exits(3).says("UnknownIssuer");
    assert_eq!(run.json()["failed"], json!([format!("{}/healthz", stranger.url)]));
}

#[test]
fn credentials_in_an_address_are_refused_and_not_repeated() {
    let home = Home::new();
    home.write("v.yaml", naming(&["registry.example/app:1"], &[]));
    home.write("url.yaml", naming(&[""; 0], &[&format!("https://mirror:{PASSWORD}@files.example/a")]));
    let secret = format!("https://mirror:{PASSWORD}@host.example");
    for flags in [
        "url.yaml".to_owned(),
        format!("v.yaml --registry {secret}"),
        format!("v.yaml --web {secret}"),
        format!("v.yaml --remap a={secret}"),
    ] {
        assert!(
            !home
                .run(&format!("stowage bundle --offline {flags}"))
                .exits(2)
                .says(".netrc")
                .mentions(PASSWORD),
            "{flags}"
        );
    }
}

#[test]
fn a_wrong_password_is_tried_twice_at_most_and_a_helpers_expired_one_is_asked_for_again() {
    let (home, source) = (Home::new(), Registry::start());
    (0..8).for_each(|seed| drop(source.put(&format!("app{seed}:1"), &Image::new(&[seed]))));
    let document = |front: &Web| {
        home.write(
            "v.yaml",
            naming(&Vec::from_iter((0..8).map(|at| format!("{}/app{at}:1", front.host))), &[]),
        )
    };
    let strict = token_front(&source, |_| false, |_| false);
    document(&strict);
    home.write(".docker/config.json", json!({ "auths": { &strict.host: { "auth": basic() } } }).to_string());
    home.run("stowage lock v.yaml").exits(1).says("8 errors");
    assert_eq!(scopes(&strict).len(), 2);

    home.write("secret", "first");
    let (secret, expire) = (home.path("secret"), once(|asked| asked.is("GET", "/blobs/")));
    let current = secret.clone();
    let admits = move |asked: &Asked| {
        asked
            .header("authorization")
            .ends_with(&BASE64_STANDARD.encode(format!("u:{}", std::fs::read_to_string(&current).unwrap())))
    };
    let front = token_front(&source, admits, move |asked| {
        let now = expire(asked);
        if now {
            std::thread::sleep(std::time::Duration::from_millis(1100));
            std::fs::write(&secret, "second").unwrap();
        }
        now
    });
    document(&front);
    home.write(".docker/config.json", r#"{"credsStore": "test"}"#);
    home.write(
        "docker-credential-test",
        "#!/bin/sh\ncat >/dev/null\nprintf '{\"Username\":\"u\",\"Secret\":\"%s\"}' $(cat secret)",
    );
    home.sh("chmod +x docker-credential-test; PATH=$PWD:$PATH $STOWAGE bundle v.yaml");
}

#[test]
fn what_a_client_certificate_in_certs_d_opens_is_private() {
    let (home, keys, open) = (Home::new(), Home::new(), Registry::start());
    make_certificates(&keys);
    let folder = keys.path("").display().to_string();
    let tls = format!(
        "  tls: {{certificate: {folder}server.pem, key: {folder}server.key, clientcas: [{folder}ca.pem]}}"
    );
    let private = Registry::with(Home::new(), &tls, "");
    let host = &private.host;
    home.write("stowage.toml", format!("[hosts.'{host}']\nplain-http = false\n"));
    for (from, to) in [("ca.pem", "ca.crt"), ("client.pem", "client.cert"), ("client.key", "client.key")] {
        home.write(&format!(".config/containers/certs.d/{host}/{to}"), keys.bytes(from));
    }
    home.write("open.yaml", naming(&[open.put("app:1", &Image::new(&[1]))], &[]));
    home.ok(&format!("stowage mirror open.yaml --naming flat --registry https://{host}"));

    home.write("private.yaml", naming(&[format!("{host}/app:1")], &[]));
    home.ok("stowage bundle private.yaml");
    assert_eq!(home.lock_in("bundles/private.tar.zst")["private"], json!([format!("{host}/app")]));
}
