//! Images survive `bundle`, `serve` and `push` with their digests.

use serde_json::json;

use crate::support::*;

/// Bundles the images, and gives their names as rewritten for `host`.
fn bundle(home: &Home, images: &[String], host: &str, flags: &str) -> (Run, Vec<String>) {
    home.write("v.yaml", naming(images, &[]));
    let run = home.ok(&format!("stowage bundle v.yaml --registry {host} {flags}"));
    (run, named_in(&home.read("bundles/v/v.yaml")))
}

/// Pushes the bundle, and checks that each name gives its digest there and under `serve`.
fn arrive(home: &Home, target: &Registry, names: &[String], digests: &[String]) {
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", target.host));
    let served = home.serve("bundles/v.tar.zst");
    assert_eq!(names.len(), digests.len());
    for (name, digest) in names.iter().zip(digests) {
        assert_eq!(&home.pull(name), digest, "{name}");
        assert_eq!(&home.pull(&name.replace(&target.host, &served.host)), digest, "{name}");
    }
}

#[test]
fn every_form_of_reference_survives_and_a_digest_wins_over_its_tag() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let images = [1, 2, 3, 4].map(|seed| Image::new(&[0, seed]));
    let bare = source.put("bare:latest", &images[0]).replace(":latest", "");
    let (tagged, pinned) = (source.put("app:1", &images[1]), source.put("app", &images[2]));
    source.put("app", &images[3]);
    let both = format!("{tagged}@{}", images[3].digest());
    let (run, names) = bundle(&home, &[bare, tagged, pinned, both], &target.host, "");
    run.says("shares its tag");
    assert_eq!(names[1], format!("{}/{}/app:1", target.host, source.folder()));
    drop(source);
    arrive(&home, &target, &names, &images.map(|image| image.digest()));
}

#[test]
fn names_from_different_hosts_stay_apart_and_a_clash_stops_the_run_before_any_transfer() {
    let (home, a, b, target) = (Home::new(), Registry::start(), Registry::start(), Registry::start());
    let (one, two) = (Image::new(&[1]), Image::new(&[2]));
    a.put("x:1", &one);
    let watched = Web::before(&a.host, |asked, pass| pass(asked));
    let sources = [format!("{}/x:1", watched.host), b.put("x:1", &two)];
    let (_, names) = bundle(&home, &sources, &target.host, "");
    arrive(&home, &target, &names, &[one.digest(), two.digest()]);
    watched.take_log();
    home.run("stowage bundle v.yaml --naming strip").exits(2).says("would share the repository x");
    assert!(watched.take_log().is_empty());
}

#[test]
fn a_bundle_remembers_its_naming_and_pin_adds_digests() {
    let (home, source, target, image) = (Home::new(), Registry::start(), Registry::start(), Image::new(&[1]));
    let (_, names) =
        bundle(&home, &[source.put("deep/team/app:1", &image)], &target.host, "--naming flat --pin");
    assert_eq!(names, [format!("{}/app:1@{}", target.host, image.digest())]);
    arrive(&home, &target, &names, &[image.digest()]);
}

#[test]
fn odd_manifests_and_every_kind_of_layer_arrive_byte_for_byte() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let plain = tar(&[("a", b"a")]);
    let layers = vec![
        ("application/vnd.oci.image.layer.v1.tar", plain.clone()),
        ("application/vnd.oci.image.layer.v1.tar+zstd", zstd::encode_all(&plain[..], 1).unwrap()),
        ("application/vnd.oci.image.layer.v1.tar", Vec::new()),
    ];
    let mut image = Image::of_layers(layers, &[sha256(&plain), sha256(&plain), sha256(b"")]);
    image = image.edited(|manifest| manifest["x-unknown"] = json!({ "kept": [1, 2.50] }));
    image.manifest.extend(b" \t\r\n\n");
    let (_, names) = bundle(&home, &[source.put("odd:1", &image)], &target.host, "");
    arrive(&home, &target, &names, &[image.digest()]);
}

#[test]
fn platform_shrinks_tagged_indexes_with_their_attestations_and_spares_pinned_ones() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let [amd, arm, amd_note, arm_note] = [1, 2, 3, 4].map(|seed| Image::new(&[seed]));
    let children = [
        ("linux/amd64", &amd),
        ("linux/arm64/v8", &arm),
        ("unknown/unknown", &amd_note),
        ("unknown/unknown", &arm_note),
    ];
    let index = Image::index(&children).edited(|index| {
        index["x-unknown"] = json!(true);
        index["manifests"][2]["annotations"] = json!({ "vnd.docker.reference.digest": amd.digest() });
        index["manifests"][3]["annotations"] = json!({ "vnd.docker.reference.digest": arm.digest() });
    });
    let sources = [source.put("multi:1", &index), source.put("pinned", &index)];
    let (run, names) = bundle(&home, &sources, &target.host, "--platform arm64");
    run.says("no signature of");
    arrive(&home, &target, &names[1..], &[index.digest()]);
    home.pull(&names[0]);
    let shrunk: serde_json::Value = serde_json::from_slice(&home.bytes("pulled/manifest.json")).unwrap();
    let kept: Vec<_> =
        shrunk["manifests"].as_array().unwrap().iter().map(|entry| entry["digest"].clone()).collect();
    assert_eq!(
        (kept, &shrunk["x-unknown"]),
        (vec![json!(arm.digest()), json!(arm_note.digest())], &json!(true))
    );

    home.ok("stowage lock v.yaml --platform arm64");
    home.ok("stowage bundle v.yaml --lock stowage.lock --cache other -o again.tar.zst");
    assert!(home.bytes("again.tar.zst") == home.bytes("bundles/v.tar.zst"));
    home.run("stowage bundle v.yaml --platform s390x").exits(1).says("only linux/amd64, linux/arm64/v8");
}

#[test]
fn schema_1_is_converted_alike_every_time_and_a_pin_on_its_payload_is_rewritten() {
    let (home, source, target, image) =
        (Home::new(), Registry::start(), Registry::start(), Image::new(&[1, 2]));
    let (new, old) = (source.put("new:1", &image), format!("{}/old", source.host));
    let copy = "skopeo --insecure-policy copy --src-tls-verify=false --dest-tls-verify=false --format v2s1 --digestfile digest";
    home.ok(&format!("{copy} docker://{new} docker://{old}:1"));
    let payload = home.read("digest");
    let (_, names) = bundle(&home, &[format!("{old}:1"), format!("{old}@{payload}")], &target.host, "");
    let converted = names[1].split_once('@').unwrap().1.to_owned();
    assert_ne!(converted, payload);
    arrive(&home, &target, &names, &[converted.clone(), converted.clone()]);
    let config = home.ok(&format!("skopeo inspect --config --tls-verify=false docker://{}", names[0])).json();
    let original: serde_json::Value = serde_json::from_slice(&image.blobs[0]).unwrap();
    assert_eq!((&config["rootfs"], &config["config"]), (&original["rootfs"], &original["config"]));
    home.ok("stowage lock v.yaml --cache other");
    assert!(home.read("stowage.lock").contains(&payload) && home.read("stowage.lock").contains(&converted));
}

#[test]
fn a_missing_or_wrong_digest_header_or_a_broken_head_falls_back_to_hashing() {
    let (source, image) = (Registry::start(), Image::new(&[1]));
    for fault in ["missing", "wrong", "head"] {
        source.put("app:1", &Image::new(&[2]));
        let front = Web::before(&source.host, move |asked, pass| {
            let mut answer = pass(asked);
            match fault {
                "missing" => drop(answer.headers.remove("docker-content-digest")),
                "wrong" => answer = answer.with("docker-content-digest", &sha256(b"other")),
                _ if asked.method == "HEAD" => answer = Answer::new(405, ""),
                _ => {}
            }
            answer
        });
        let home = Home::new();
        home.write("v.yaml", naming(&[format!("{}/app:1", front.host)], &[]));
        home.ok("stowage lock v.yaml");
        source.put("app:1", &image);
        assert_eq!(
            home.ok("stowage lock v.yaml --json").json()["artifacts"][0]["pin"],
            image.digest(),
            "{fault}"
        );
    }
}

#[test]
fn a_foreign_layer_is_carried_or_the_image_fails() {
    let (home, source) = (Home::new(), Registry::start());
    let web = Web::folder(home.path("www"));
    let mut image = Image::new(&[1, 2]).edited(|manifest| {
        manifest["layers"][1]["mediaType"] =
            json!("application/vnd.oci.image.layer.nondistributable.v1.tar+gzip");
        manifest["layers"][1]["urls"] = json!([format!("{}/layer", web.url)]);
    });
    let foreign = image.blobs.pop().unwrap();
    home.write("v.yaml", naming(&[source.put("windows:1", &image)], &[]));
    home.run("stowage bundle v.yaml").exits(1).says("windows:1").says("/layer does not exist");
    home.write("www/layer", &foreign);
    home.ok("stowage bundle v.yaml");
    let served = home.serve("bundles/v.tar.zst");
    assert!(
        get(&format!("{}/v2/{}/windows/blobs/{}", served.url, source.folder(), sha256(&foreign))).body
            == foreign
    );
}

#[test]
fn a_remap_changes_where_an_image_comes_from_and_not_its_name() {
    let (home, source, image) = (Home::new(), Registry::start(), Image::new(&[1]));
    source.put("moved/app:1", &image);
    let remap = format!("--remap registry.example/team={}/moved", source.host);
    let (_, names) = bundle(&home, &["registry.example/team/app:1".to_owned()], "localhost:5000", &remap);
    assert_eq!(names, ["localhost:5000/registry.example/team/app:1"]);
    home.sh(&format!("zstd -dc bundles/v.tar.zst > all; ! grep -q {} all", source.host));
}

#[test]
fn manifests_past_the_limits_are_refused() {
    let (home, source) = (Home::new(), Registry::start());
    let deep = (0..9).fold(Image::new(&[1]), |inner, _| Image::index(&[("linux/amd64", &inner)]));
    let huge = Web::start(|_| Answer::new(200, vec![b' '; 9 << 20]));
    home.write("v.yaml", naming(&[source.put("deep:1", &deep), format!("{}/huge:1", huge.host)], &[]));
    home.run("stowage bundle v.yaml")
        .exits(1)
        .says("nest deeper than the limit of 8")
        .says("over the limit of 8.0 MiB");
}
