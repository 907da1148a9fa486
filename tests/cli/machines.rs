//! Fleets and TOSCA templates take the same path as everything else, and a schema guards both ends of it.

use crate::support::*;

fn with_examples() -> (Home, Web) {
    let home = Home::new();
    home.sh(&format!("cp -r '{}'/bundles/examples/{{fleet,tosca}} .", env!("CARGO_MANIFEST_DIR")));
    for (seed, kind) in [(1, "generic"), (2, "gpu")] {
        home.write(&format!("www/worker~debian-12+{kind}~20260105.raw"), noise(seed, 9000));
    }
    home.write("www/gateway-3.1.qcow2", [0; 1024]);
    home.write("www/gateway/install.sh", "true");
    let web = Web::folder(home.path("www"));
    (home, web)
}

#[test]
fn a_fleet_and_a_template_share_a_bundle_and_a_wrong_checksum_fails_it() {
    let ((home, web), registry, image) = (with_examples(), Registry::start(), Image::new(&[1]));
    registry.put("platform/proxy:3.1", &image);
    let documents = "fleet/resources.yaml tosca/service.yaml.j2 --vars tosca/profile.yaml --image-url https://disks.example/{name}.raw";
    let bundle = format!(
        "stowage bundle {documents} --remap disks.example={0} --remap downloads.example={0} --remap registry.example={1}",
        web.url, registry.host
    );
    home.ok(&format!("{bundle} -o b.tar.zst")).says("1 image, 4 files");
    let served = home.serve("b.tar.zst");
    home.ok(&format!("stowage rewrite b.tar.zst -o out --registry {}", served.host));
    assert_eq!(home.read("out/resources.yaml"), home.read("fleet/resources.yaml"));
    let after = |file: &str, key: &str| {
        home.read(file).split(key).nth(1).unwrap().split(['"', '\n']).next().unwrap().to_owned()
    };
    assert!(get(&after("out/resources.images.json", "\"url\": \"")).body == noise(1, 9000));
    assert_eq!(get(&after("out/profile.yaml", "url: ")).body, [0; 1024]);
    assert_eq!(home.pull(&after("out/service.yaml.j2", "file: ")), image.digest());

    home.write("www/gateway-3.1.qcow2", [1; 1024]);
    home.run(&format!("{bundle} --cache cold")).exits(1).says("gateway-3.1.qcow2: it hashes to");
}

#[test]
fn a_schema_is_checked_before_any_fetch_and_again_after_rewriting() {
    let (home, web) = with_examples();
    home.ok("stowage validate fleet/resources.yaml --schema fleet/schema.yaml").says("valid");
    home.sh("sed -i 's/count: 12/count: many/' fleet/resources.yaml");
    let line = format!(
        "stowage bundle fleet/resources.yaml --schema fleet/schema.yaml --image-url {}/{{name}}.raw",
        web.url
    );
    home.run(&line).exits(2).says("resources.yaml:8").says("nothing was fetched");
    assert!(web.take_log().is_empty());

    let registry = Registry::start();
    home.write("values.yaml", format!("image: {}\n", registry.put("app:1", &Image::new(&[1]))));
    home.write("schema.yaml", "type: map\nmapping:\n  image: {type: str, pattern: '127'}\n");
    home.run("stowage bundle values.yaml --schema schema.yaml").exits(2).says("values.yaml, rewritten");
    assert!(!home.path("bundles/values.tar.zst").exists());
}
