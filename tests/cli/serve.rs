//! The server's protocol, and nodes that are configured to use it.

use oci_client::{
    client::{ClientConfig, ClientProtocol},
    secrets::RegistryAuth,
};
use serde_json::json;

use crate::{bundle::Upstream, support::*};

#[test]
fn an_independent_client_pulls_and_lists_tags_page_by_page() {
    let (home, source, image) = (Home::new(), Registry::start(), Image::new(&[1]));
    home.write(
        "v.yaml",
        naming(&["a", "b", "c"].map(|tag| source.put(&format!("team/app:{tag}"), &image)), &[]),
    );
    home.ok("stowage bundle v.yaml --naming strip");
    let served = home.serve("bundles/v.tar.zst --prefix mirror");
    let client =
        oci_client::Client::new(ClientConfig { protocol: ClientProtocol::Http, ..ClientConfig::default() });
    let reference = format!("{}/mirror/team/app:b", served.host).parse().unwrap();
    let pulled = block_on(client.pull(&reference, &RegistryAuth::Anonymous, vec![GZIP_LAYER])).unwrap();
    assert!(pulled.digest == Some(image.digest()) && pulled.layers[0].data == image.blobs[1]);

    let first = get(&format!("{}/v2/mirror/team/app/tags/list?n=2", served.url));
    let rest = get(&format!("{}{}", served.url, first.headers["link"].split(['<', '>']).nth(1).unwrap()));
    assert_eq!(
        (&first.json()["tags"], &rest.json()["tags"], rest.headers.get("link")),
        (&json!(["a", "b"]), &json!(["c"]), None)
    );
    assert_eq!(
        get(&format!("{}/v2/_catalog", served.url)).json()["repositories"],
        json!(["mirror/team/app"])
    );
    assert_eq!(
        get(&format!("{}/v2/mirror/team/app/referrers/{}", served.url, image.digest())).json()["manifests"],
        json!([])
    );
}

#[test]
fn ranges_work_across_frames_and_nothing_private_or_writable_is_served() {
    let Upstream { home, registry, .. } = Upstream::bundled("");
    let served = home.serve("b.tar.zst");
    for (name, ranges) in
        [("disk.raw", [4_194_300..4_194_310, 5_242_870..5_243_880]), ("tool.gz", [0..1, 131_000..200_000])]
    {
        let content = home.bytes(&format!("www/{name}"));
        let ask = |range: &str| {
            Asked::new("GET", &format!("/files/{}/{name}", &sha256(&content)[7..]))
                .with("range", range)
                .send(&served.url)
        };
        for range in ranges {
            let answer = ask(&format!("bytes={}-{}", range.start, range.end - 1));
            assert!(answer.status == 206 && answer.body == content[range]);
        }
        assert!(ask("bytes=-5").body == content[content.len() - 5..] && ask("").body == content);
        assert_eq!(ask("bytes=99999999-").status, 416);
    }
    let repository = format!("/v2/{}/a", registry.folder());
    let document = format!("{repository}/blobs/{}", sha256(&home.bytes("v.yaml")));
    for path in [
        &document,
        "/stowage.lock",
        "/documents/v.yaml",
        "/files/..%2f..%2fv.yaml",
        &format!("{repository}/manifests/2"),
    ] {
        assert_eq!(Asked::new("GET", path).send(&served.url).status, 404, "{path}");
    }
    assert_eq!(Asked::new("POST", &format!("{repository}/blobs/uploads/")).send(&served.url).status, 405);
}

#[test]
fn skopeo_finds_an_original_name_through_the_generated_configuration_and_never_falls_back() {
    for naming in ["full", "flat"] {
        let Upstream { home, registry, images, names, .. } = Upstream::bundled(&format!("--naming {naming}"));
        let (served, unmirrored) = (home.serve("b.tar.zst"), registry.put("other:1", &images[0]));
        registry.put("b:1", &images[0]);
        home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
        let inspect = |name: &str| {
            home.run(&format!(
                "skopeo --registries-conf out/node/registries.conf inspect --raw docker://{name}"
            ))
        };
        assert_eq!(sha256(inspect(&names[1]).exits(0).stdout.as_bytes()), images[1].digest());
        assert_ne!(inspect(&unmirrored).code, 0);
    }
}

#[test]
fn containerd_imports_the_bundle_and_pulls_an_original_name_with_no_fallback() {
    let Upstream { home, registry, images, names, .. } = Upstream::bundled("");
    let (served, unmirrored) = (home.serve("b.tar.zst"), registry.put("other:1", &images[0]));
    registry.put("b:1", &images[0]);
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    let folder = home.path("").display().to_string();
    let plugins = r#"disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]"#;
    home.write("containerd.toml", format!("version = 2\nroot = '{folder}root'\nstate = '{folder}state'\n{plugins}\n[grpc]\naddress = '{folder}socket'\n"));
    let _daemon =
        Peer::start(&mut home.command("unshare --map-root-user --mount containerd -c containerd.toml"));
    wait_until("containerd answers", || {
        home.path("socket").exists() && home.run("ctr -a socket version").code == 0
    });
    home.sh("zstd -dc b.tar.zst | ctr -a socket -n imported images import --no-unpack -");
    home.ok("ctr -a socket -n imported images check").says(&names[0]).says(&names[1]).says("complete (3/3)");
    let fetch =
        |name: &str| home.run(&format!("ctr -a socket content fetch --hosts-dir out/node/containerd {name}"));
    fetch(&names[1]).exits(0).says(&images[1].digest());
    fetch(&unmirrored).exits(1).says("not found");
}
