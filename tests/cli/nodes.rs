//! The configuration that is written for machines.

use std::collections::BTreeMap;

use crate::support::*;

/// A bundle of one image, whose name has a dot and a dash, and the image's original name.
fn bundled(flags: &str) -> (Home, Image, String) {
    let (home, registry, image) = (Home::new(), Registry::start(), Image::new(&[1]));
    let name = registry.put("k8s.io/kube-proxy:1", &image);
    home.write("v.yaml", naming(&[&name], &[]));
    home.ok(&format!("stowage bundle v.yaml -o b.tar.zst {flags}"));
    (home, image, name)
}

/// Writes `out/`, and gives the image's rewritten name.
fn rewrite(home: &Home, registry: &str) -> String {
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {registry}"));
    named_in(&home.read("out/v.yaml")).remove(0)
}

#[test]
fn k3s_can_paste_the_patterns_into_toml_and_knows_a_plain_mirror() {
    let (home, ..) = bundled("");
    let rewritten = rewrite(&home, "http://mirror.example:5000");
    let yaml = home.read("out/node/k3s/registries.yaml");
    // k3s writes `"PATTERN" = "REPLACEMENT"`, and escapes neither.
    let rule = yaml.lines().find(|line| line.starts_with("      ")).unwrap();
    let rule: BTreeMap<String, String> = serde_json::from_str(&format!("{{{rule}}}")).unwrap();
    let (pattern, path) = rule.first_key_value().unwrap();
    assert_eq!(
        toml::from_str::<BTreeMap<String, String>>(&format!("\"{pattern}\" = \"{path}\"")).unwrap(),
        rule
    );
    let pattern = regex::Regex::new(pattern).unwrap();
    assert!(pattern.is_match("k8s.io/kube-proxy") && !pattern.is_match("k8s-io/kube-proxy"));
    assert_eq!(rewritten, format!("mirror.example:5000/{path}:1"));
    let own = "  \"mirror.example:5000\":\n    endpoint: [\"http://mirror.example:5000\"]\n";
    assert!(yaml.ends_with(own), "{yaml}");
}

#[test]
fn skopeo_pulls_a_rewritten_name_from_a_plain_mirror() {
    for naming in ["full", "flat"] {
        let (home, image, _) = bundled(&format!("--naming {naming}"));
        let served = home.serve("b.tar.zst --prefix site");
        let name = rewrite(&home, &format!("{}/site", served.host));
        let raw = home
            .ok(&format!("skopeo --registries-conf out/node/registries.conf inspect --raw docker://{name}"));
        assert_eq!(sha256(raw.stdout.as_bytes()), image.digest());
    }
}

#[test]
fn dockerd_is_sent_to_the_mirror_for_docker_hub_and_is_told_of_the_other_hosts() {
    let (home, registry, image) = (Home::new(), Registry::start(), Image::new(&[1]));
    let other = registry.put("library/postgres:16", &image);
    home.write("v.yaml", naming(&["postgres:16", &other], &[]));
    home.ok(&format!("stowage bundle v.yaml -o b.tar.zst --remap docker.io=http://{}", registry.host));
    let served = home.serve("b.tar.zst --prefix site");
    rewrite(&home, &format!("{}/site", served.url));
    let settings: serde_json::Value =
        serde_json::from_str(&home.read("out/node/docker/daemon.json")).unwrap();
    assert_eq!(
        settings,
        serde_json::json!({"registry-mirrors": [served.url], "insecure-registries": [served.host]})
    );
    home.ok(&format!("crane digest {}/library/postgres:16", served.host)).says(&image.digest());
    assert!(home.read("out/node/docker/README.txt").ends_with(&format!("names.\n  {}\n", registry.host)));
}

/// containerd with its CRI, set up as the generated files say. For it, `mirror.example` is this machine.
fn containerd(home: &Home) -> Peer {
    let folder = home.path("").display().to_string();
    let generated = home.read("out/node/containerd-config.toml");
    let generated = generated.replace("/etc/containerd/certs.d", &format!("{folder}out/node/containerd"));
    home.write(
        "containerd.toml",
        format!(
            r#"version = 2
            root = '{folder}root'
            state = '{folder}state'
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            grpc.address = '{folder}socket'
            [plugins."io.containerd.grpc.v1.cri".containerd]
            snapshotter = "native"
            [plugins."io.containerd.grpc.v1.cri".cni]
            conf_dir = '{folder}cni'
            {generated}"#
        ),
    );
    home.write("hosts", "127.0.0.1 localhost mirror.example\n");
    home.write("start.sh", "mount --bind hosts /etc/hosts && exec containerd -c containerd.toml");
    let daemon = Peer::start(&mut home.command("unshare --map-root-user --mount sh start.sh"));
    wait_until("the CRI answers", || cri(home, "ListImages", &[]).mentions("grpc-status: 0"));
    daemon
}

/// One gRPC call to the image service, as the kubelet makes it.
fn cri(home: &Home, method: &str, message: &[u8]) -> Run {
    home.write("request", [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat());
    home.run(&format!(
        "curl -sS -D - -o answer --http2-prior-knowledge --unix-socket socket -H content-type:application/grpc \
         --data-binary @request http://localhost/runtime.v1.ImageService/{method}"
    ))
}

fn pull(home: &Home, name: &str) -> Run {
    // The name is the first field of the request's first field.
    let first_field = |bytes: &[u8]| [&[0x0a, bytes.len() as u8][..], bytes].concat();
    cri(home, "PullImage", &first_field(&first_field(name.as_bytes())))
}

#[test]
fn kubernetes_pulls_original_and_rewritten_names_from_a_plain_mirror() {
    let (home, _, original) = bundled("");
    let served = home.serve("b.tar.zst");
    let rewritten = rewrite(&home, &served.url.replace("127.0.0.1", "mirror.example"));
    let _daemon = containerd(&home);
    pull(&home, &rewritten).says("grpc-status: 0");
    pull(&home, &original).says("grpc-status: 0");
    pull(&home, &original.replace("kube-proxy", "other")).says("not found");
}

#[test]
fn both_names_work_when_the_mirror_has_the_original_host() {
    let (home, registry, image) = (Home::new(), Registry::start(), Image::new(&[1]));
    let original = registry.put("app:1", &image);
    home.write("v.yaml", naming(&[&original], &[]));
    home.ok("stowage bundle v.yaml -o b.tar.zst");
    home.ok(&format!("stowage push b.tar.zst --registry {}/site", registry.host));
    let rewritten = rewrite(&home, &format!("{}/site", registry.host));
    registry.put("app:1", &Image::new(&[2]));
    let _daemon = containerd(&home);
    for name in [&original, &rewritten] {
        let raw = home
            .ok(&format!("skopeo --registries-conf out/node/registries.conf inspect --raw docker://{name}"));
        assert_eq!(sha256(raw.stdout.as_bytes()), image.digest(), "{name}");
        pull(&home, name).says("grpc-status: 0");
        assert!(home.read("answer").ends_with(&sha256(&image.blobs[0])), "{name}");
    }
}

#[test]
fn git_takes_either_spelling_from_the_mirror_and_leaves_neighbours_alone() {
    for written in ["app", "app.git"] {
        let home = Home::new();
        home.write(&format!("upstream/{written}/chart/Chart.yaml"), "name: chart\nversion: 1.0.0\n");
        home.sh(&format!(
            "cd upstream/{written}; git init -qb main; git add .; git -c user.name=A -c user.email=a@a.example commit -qm one"
        ));
        let programs = home.ok("git --exec-path").stdout;
        let (daemon, port) = Peer::listening(|port| {
            let options = format!("--export-all --base-path=upstream --listen=127.0.0.1 --port={port}");
            home.command(&format!("{}/git-daemon {options}", programs.trim()))
        });
        let upstream = format!("git://127.0.0.1:{port}");
        let chart =
            format!("{{type: git, location: '{upstream}/{written}', subpath: chart, reference: main}}");
        home.write("v.yaml", versions(&format!("  charts:\n    app: {chart}\n")));
        home.ok("stowage bundle v.yaml -o b.tar.zst");
        drop(daemon);
        let served = home.serve("b.tar.zst");
        home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
        home.ok("git config --global include.path out/node/gitconfig");
        for spelling in ["app", "app/", "app.git", "app.git/"] {
            home.ok(&format!("git ls-remote {upstream}/{spelling}")).says("refs/heads/main");
        }
        for neighbour in ["app-tools", "app2.git", "apps", "app.js", "app.github.io"] {
            let address = format!("{upstream}/{neighbour}");
            assert_eq!(home.ok(&format!("git ls-remote --get-url {address}")).stdout.trim(), address);
        }
    }
}
