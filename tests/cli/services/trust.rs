//! Certificates, logins and proxies, as sites keep them.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{helm::catalogue, support::*};

fn basic(login: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(login))
}

fn name_file(home: &Home, url: &str) {
    home.write("v.yaml", naming(&[""; 0], &[url]));
}

#[test]
fn a_self_signed_certificate_is_trusted_where_it_is_named_and_only_for_its_own_name_and_use() {
    let (home, web) = (Home::new(), Web::start(|asked| Answer::file(asked, b"content")));
    name_file(&home, &format!("{}/file", web.url));
    home.ok("stowage bundle v.yaml -o site.tar.zst");
    let serve = |name: &str, extensions: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry";
        home.ok(&format!("openssl req -x509 {key} -addext {extensions} -keyout {name}.key -out {name}.pem"));
        let served = home.serve(&format!("site.tar.zst --tls-cert {name}.pem --tls-key {name}.key"));
        name_file(&home, &format!("{}/healthz", served.url));
        home.write("ca.toml", format!("[hosts.'127.0.0.1']\nca = '{name}.pem'"));
        served
    };
    let served = serve("good", "subjectAltName=IP:127.0.0.1");
    home.run("stowage lock v.yaml").exits(1).says("set ca");
    home.ok("stowage lock v.yaml --config ca.toml");
    home.sh("SSL_CERT_FILE=good.pem $STOWAGE lock v.yaml");
    home.write(&format!(".config/containers/certs.d/{}/ca.crt", served.host), home.bytes("good.pem"));
    home.ok("stowage lock v.yaml");

    let _served = serve("misnamed", "subjectAltName=DNS:other.example");
    home.run("stowage lock v.yaml --config ca.toml").exits(1).says("subjectAltName");
    let _served = serve("client", "subjectAltName=IP:127.0.0.1 -addext extendedKeyUsage=clientAuth");
    home.run("stowage lock v.yaml --config ca.toml").exits(1).says("InvalidPurpose");
}

#[test]
fn a_login_goes_by_path_and_a_name_in_a_url_is_not_sent_as_one() {
    let web = Web::start(|asked| Answer::file(asked, b"content"));
    let home = Home::new();
    let machines = format!(
        "# vendor\r\nmachine http://{0}/one/ login a password p#1 # added by a tool\r\n\
         machine {0}/two login b password \"p \\\"2\"\r\nmachine https://{0} login c password p3\r\n",
        web.host
    );
    home.write(".netrc", machines);
    for (path, sent) in [("one/f", basic("a:p#1")), ("two/f", basic("b:p \"2")), ("twofold/f", String::new())]
    {
        name_file(&home, &format!("http://org@{}/{path}", web.host));
        home.ok("stowage lock v.yaml");
        assert_eq!(web.take_log()[0].header("authorization"), sent);
    }
    let token = "ghp_0123456789abcdefABCDEF0123456789abcd";
    name_file(&home, &format!("http://{token}@{}/f", web.host));
    assert!(!home.run("stowage lock v.yaml").exits(2).mentions(token));
}

#[test]
fn helms_own_logins_are_used() {
    let (home, source) = (Home::new(), Registry::start());
    home.write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    home.sh(&format!(
        "helm package web -d www; helm repo index www; helm push --plain-http www/web-1.0.0.tgz oci://{}",
        source.host
    ));
    let files = Web::folder(home.path("www"));
    let [repository, registry] = [&files.host, &source.host].map(|host| {
        Web::before(host, |asked, pass| match asked.header("authorization") == basic("me:pw") {
            true => pass(asked),
            false => Answer::new(401, "").with("www-authenticate", "Basic realm=Our Registry"),
        })
    });
    for (url, login) in [
        (repository.url.clone(), format!("helm repo add main {}", repository.url)),
        (format!("oci://{}", registry.host), format!("helm registry login --plain-http {}", registry.host)),
    ] {
        home.write("v.yaml", catalogue(&url, &[("web", "1.0.0")]));
        home.run("stowage lock v.yaml").exits(1).says("refuses access");
        home.ok(&format!("{login} --username me --password pw"));
        home.ok("stowage lock v.yaml");
    }
}

#[test]
fn socks_is_spoken_and_a_registry_on_loopback_is_reached_directly() {
    let (home, source, refuses) = (Home::new(), Registry::start(), Web::start(|_| Answer::new(403, "")));
    let web = Web::start(|asked| Answer::file(asked, b"content"));
    name_file(&home, &format!("{}/f", web.url.replace("127.0.0.1", "files.example")));
    home.sh(&format!("ALL_PROXY=socks5h://{} $STOWAGE lock v.yaml", socks_proxy()));
    home.write("v.yaml", naming(&[source.put("app:1", &Image::new(&[1]))], &[]));
    home.sh(&format!("http_proxy={} $STOWAGE lock v.yaml", refuses.url));
    name_file(&home, &format!("{}/f", web.url));
    home.sh(&format!("http_proxy={} no_proxy=a.example,{} $STOWAGE lock v.yaml", refuses.url, web.host));
    assert!(refuses.take_log().is_empty());
}

/// Stands before the registry, and gives a token to whom `admits` accepts.
fn with_tokens(source: &Registry, challenge: &'static str, admits: fn(&Asked) -> bool) -> Web {
    Web::before(&source.host, move |asked, pass| match asked.header("authorization") {
        _ if asked.path.starts_with("/token") && admits(asked) => {
            Answer::new(200, r#"{"token":"t","expires_in":-1}"#)
        }
        "Bearer t" => pass(asked),
        _ => {
            let realm = format!("http://{}/token", asked.header("host"));
            Answer::new(401, "").with("www-authenticate", &challenge.replace("URL", &realm))
        }
    })
}

fn log_in(home: &Home, host: &str) {
    let login = json!({ "username": "me", "password": "pw" });
    home.write(
        ".docker/config.json",
        json!({ "auths": { format!("https://{host}/v2/"): login } }).to_string(),
    );
}

#[test]
fn a_loose_challenge_is_answered_and_one_refused_repository_does_not_condemn_the_login() {
    let (home, source) = (Home::new(), Registry::start());
    source.put("open:1", &Image::new(&[1]));
    let front =
        with_tokens(&source, r#"Negotiate, bearer service=s; realm="URL" scope=a:b/c:pull,"#, |asked| {
            asked.header("authorization") == basic("me:pw") && !asked.path.contains("shut")
        });
    log_in(&home, &front.host);
    let names = ["a-shut", "b-shut", "c-shut", "open"].map(|name| format!("{}/{name}:1", front.host));
    home.write("v.yaml", naming(&names, &[]));
    assert_eq!(
        home.run("stowage lock v.yaml --keep-going --json").exits(3).json()["failed"],
        json!(names[..3])
    );
}

#[test]
fn a_registry_that_a_redirect_leads_to_is_asked_for_a_token_with_no_login() {
    let (home, source) = (Home::new(), Registry::start());
    source.put("app:1", &Image::new(&[1]));
    let behind =
        with_tokens(&source, r#"Bearer realm="URL""#, |asked| asked.header("authorization").is_empty());
    let url = behind.url.clone();
    let vanity =
        Web::start(move |asked| Answer::new(307, "").with("location", &format!("{url}{}", asked.path)));
    log_in(&home, &vanity.host);
    home.write("v.yaml", naming(&[format!("{}/app:1", vanity.host)], &[]));
    home.ok("stowage bundle v.yaml");
}
