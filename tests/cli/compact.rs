//! `--compact` beyond image layers: archives, packages and files, and the limit on memory.

use crate::support::*;

fn program(seed: u64) -> Vec<u8> {
    hex::encode(noise(seed, 40_000)).into()
}

#[test]
fn a_wheel_a_package_and_a_plain_file_cross_as_patches_under_their_next_names() {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    for version in ["1.9", "1.10"] {
        let changed = [version.as_bytes(), &program(1)].concat();
        home.write("tree/usr/changed", changed);
        home.write("tree/usr/same", program(2));
        let control = format!(
            "Package: tool\nVersion: {version}\nArchitecture: all\nMaintainer: Tests\nDescription: a tool\n"
        );
        home.write("tree/DEBIAN/control", control);
        home.write(&format!("www/tool-{version}.bin"), [version.as_bytes(), &noise(3, 90_000)].concat());
        home.sh(&format!(
            "chmod -R 755 tree; dpkg-deb -Zxz -b tree www/tool-{version}.deb; python3 -m zipfile -c www/tool-{version}.whl tree"
        ));
        let urls = ["bin", "deb", "whl"].map(|ending| format!("{}/tool-{version}.{ending}", web.url));
        home.write("files.yaml", naming(&[""; 0], &urls.each_ref().map(String::as_str)));
        let since = if version == "1.9" { "" } else { "--compact --since 1.9.tar.zst" };
        home.ok(&format!("stowage bundle files.yaml -o {version}.tar.zst {since}"));
    }
    let root = home.root_of("1.10.tar.zst");
    let parts = root["compact"]["parts"].as_array().unwrap();
    let carried: u64 = parts.iter().map(|part| part["size"].as_u64().unwrap()).sum();
    assert!(carried < 3000 && root["compact"]["needs"].as_array().unwrap().len() == 3, "{}", root["compact"]);
    assert_eq!(root["features"], serde_json::json!(["compact", "compact-2", "delta"]));

    home.run("stowage load 1.10.tar.zst --into site").exits(1).says("is a delta on");
    home.sh("rm -r .cache; for version in 1.9 1.10; do $STOWAGE load $version.tar.zst --into site; done");
    home.sh("for file in www/tool-1.10.*; do cmp $file $(find -L site -name ${file#www/} | head -1); done");
}

#[test]
fn a_layer_never_builds_on_a_file_since_a_registry_has_none() {
    let (home, upstream, target) = (Home::new(), Registry::start(), Registry::start());
    let web = Web::folder(home.path("www"));
    for night in [1, 2] {
        let tool = [&[night][..], &program(1)].concat();
        home.write("www/tool", &tool);
        let layer = if night == 1 { tar(&[("other", &program(2))]) } else { tar(&[("tool", &tool)]) };
        let image = Image::of_tars(&[layer]);
        let name = upstream.put("app:1", &image);
        home.write("site.yaml", naming(&[&name], &[&format!("{}/tool", web.url)]));
        let since = if night == 1 { "" } else { "--compact --since 1.tar.zst" };
        home.ok(&format!("stowage bundle site.yaml -o {night}.tar.zst --cache cache{night} {since}"));
        home.ok(&format!("stowage push {night}.tar.zst --registry {}", target.host));
        assert_eq!(home.pull(&format!("{}/{}/app:1", target.host, upstream.folder())), image.digest());
    }
    home.ok("stowage verify 2.tar.zst --base 1.tar.zst");
}

#[test]
fn a_limit_on_memory_leaves_a_small_bundle_the_same_and_one_too_low_is_refused() {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    home.write("files.yaml", naming(&[""; 0], &[&format!("{}/disk", web.url)]));
    home.write("www/disk", program(1));
    let bundle = "stowage bundle files.yaml -o disk.tar.zst";
    home.run(&format!("{bundle} --memory 1GB")).exits(2).says("--memory goes with --compact");
    for size in ["100MB", "lots"] {
        home.run(&format!("{bundle} --compact --memory {size}"))
            .exits(2)
            .says("give a size of 256MB or more");
    }
    home.ok(&format!("{bundle} --compact"));
    let unlimited = home.bytes("disk.tar.zst");
    home.ok(&format!("{bundle} --compact --memory 256MB"));
    assert!(home.bytes("disk.tar.zst") == unlimited);
}

#[test]
fn zstd_layers_from_skopeo_cross_as_differences_and_keep_their_digests() {
    let (home, upstream, target) = (Home::new(), Registry::start(), Registry::start());
    let skopeo = "skopeo --insecure-policy copy --dest-tls-verify=false";
    for (format, repository, seed) in [("zstd", "whole", 1), ("zstd:chunked", "chunked", 2)] {
        for night in [1, 2] {
            let files =
                [("notes", &[night; 200][..]), ("tool", &[program(seed), program(seed + 2)].concat())];
            home.write("layer.tar", tar(&files));
            let name = format!("{}/{repository}:1", upstream.host);
            home.ok(&format!(
                "{skopeo} --dest-compress-format {format} tarball:layer.tar oci:{repository}{night}:1"
            ));
            home.ok(&format!("{skopeo} --preserve-digests oci:{repository}{night}:1 docker://{name}"));
            home.write("site.yaml", naming(&[&name], &[]));
            let since = if night == 1 { "" } else { "--since 1.tar.zst" };
            home.ok(&format!("stowage bundle site.yaml -o {night}.tar.zst --compact {since}"));
            home.ok(&format!("stowage push {night}.tar.zst --registry {} --cache far", target.host));
            let pushed = format!("{}/{}/{repository}:1", target.host, upstream.folder());
            assert_eq!(home.pull(&pushed), home.pull(&name));
        }
        let recipe = &home.root_of("2.tar.zst")["compact"];
        let parts = recipe["parts"].as_array().unwrap();
        let carried: u64 = parts.iter().map(|part| part["size"].as_u64().unwrap()).sum();
        assert!(carried < 3000 && recipe["needs"].as_array().unwrap().len() == 1, "{format}: {recipe}");
    }
}
