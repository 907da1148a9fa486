//! Packages and other tools' manifests, as they stand.

use crate::support::*;

#[test]
fn a_zipped_csar_gives_its_manifests_images_and_a_disk_image_of_any_size() {
    let (home, registry) = (Home::new(), Registry::start());
    let images = [
        registry.put("team/listed:1", &Image::new(&[1])),
        registry.put("team/unlisted:1", &Image::new(&[2])),
    ];
    home.write(
        "in/TOSCA-Metadata/TOSCA.meta",
        "Entry-Definitions: Definitions/top.yaml\n\nName: Files/0.yaml\n",
    );
    let node = "{artifacts: {disk: {type: tosca.artifacts.Deployment.Image.VM, file: ../Files/disk.img}}}";
    let template = format!(
        "tosca_definitions_version: tosca_2_0\ntopology_template: {{node_templates: {{vm: {node}}}}}\n"
    );
    home.write("in/Definitions/top.yaml", template);
    for (number, image) in images.iter().enumerate() {
        let pod = format!("apiVersion: v1\nkind: Pod\nspec: {{containers: [{{image: '{image}'}}]}}\n");
        home.write(&format!("in/Files/{number}.yaml"), pod);
    }
    home.sh("cd in; truncate -s 65M Files/disk.img; python3 -m zipfile -c ../vnf.csar *");
    home.ok("stowage plan vnf.csar --json").says("vnf.csar/Files/1.yaml");
    home.ok("stowage bundle vnf.csar -o out.tar.zst --no-attachments");

    let served = home.serve("out.tar.zst");
    home.ok(&format!("stowage rewrite out.tar.zst -o there --registry {}", served.host));
    for file in ["there/Files/0.yaml", "there/Files/1.yaml"] {
        assert!(home.read(file).contains(&format!("'{}/", served.host)));
    }
    home.sh("curl -sf $(grep -o 'http://.*disk.img' there/Definitions/top.yaml) | cmp - in/Files/disk.img");
}

#[test]
fn a_zip_that_is_damaged_or_leads_out_of_itself_is_refused() {
    let home = Home::new();
    home.write("a.zip", "no zip");
    home.run("stowage plan a.zip").exits(2).says("cannot be read as a zip");
    home.sh(r#"python3 -c 'import zipfile; zipfile.ZipFile("b.zip", "w").writestr("../a.yaml", "")'"#);
    home.run("stowage plan b.zip").exits(2).says("leads out of it");
}

#[test]
fn what_cannot_be_carried_is_a_gap_until_it_is_skipped() {
    let (home, registry) = (Home::new(), Registry::start());
    let image = registry.put("team/a:1", &Image::new(&[1]));
    let mirror = format!(
        "{{additionalImages: [{{name: '{image}'}}], operators: [{{catalog: 'r.example/index:v4'}}]}}"
    );
    home.write("set.yaml", format!("kind: ImageSetConfiguration\nmirror: {mirror}\n"));
    home.run("stowage plan set.yaml").exits(3).says("r.example/index:v4 is a gap");
    home.run("stowage bundle set.yaml -o a.tar.zst").exits(1).says("an operator catalogue cannot be carried");
    home.run("stowage bundle set.yaml -o b.tar.zst --keep-going").exits(3).says("r.example/index:v4");
    home.ok("stowage bundle set.yaml -o c.tar.zst --skip */index:*").says("1 left out on purpose");
}

#[test]
fn a_csars_hashes_fit_its_rewritten_files() {
    let (home, registry) = (Home::new(), Registry::start());
    let image = registry.put("team/app:1", &Image::new(&[1]));
    home.write(
        "in/pod.yaml",
        format!("apiVersion: v1\nkind: Pod\nspec: {{containers: [{{image: '{image}'}}]}}\n"),
    );
    home.write(
        "make.sh",
        r#"cd $1; mkdir -p TOSCA-Metadata; sum() { sha256sum $1 | cut -c-64; }
        printf 'tosca_definitions_version: tosca_2_0\ntopology_template:\n  node_templates:\n    a:\n      artifacts:\n        pod:\n          file: pod.yaml\n          checksum_algorithm: SHA-256\n          checksum: %s\n' $(sum pod.yaml) >top.yaml
        printf 'Source: %s\r\nAlgorithm: SHA-256\r\nHash: %s\r\n\r\n' top.yaml $(sum top.yaml) pod.yaml $(sum pod.yaml) >top.mf
        printf 'Entry-Definitions: top.yaml\nETSI-Entry-Manifest: top.mf\n\nName: top.mf\nAlgorithm: SHA-256\nHash: %s\n' $(sum top.mf) >TOSCA-Metadata/TOSCA.meta"#,
    );
    home.sh("sh make.sh in");
    home.ok("stowage bundle in -o out.tar.zst --no-attachments --registry mirror.example");
    assert!(home.read("out/pod.yaml").contains("mirror.example"));
    home.sh("mkdir right; cp out/pod.yaml right; sh make.sh right; diff -r -x node -x .stowage-output right out >&2");
    home.ok("stowage rewrite out.tar.zst -o inside --registry mirror.example");
    home.sh("diff -r -x node -x .stowage-output right inside >&2");
}

#[test]
fn a_zarf_manifest_by_url_gives_its_images_and_becomes_a_rewritten_copy() {
    let (home, registry) = (Home::new(), Registry::start());
    let image = registry.put("team/app:1", &Image::new(&[1]));
    home.write(
        "www/pod.yaml",
        format!("apiVersion: v1\nkind: Pod\nspec: {{containers: [{{image: '{image}'}}]}}\n"),
    );
    let web = Web::folder(home.path("www"));
    let package = format!(
        "kind: ZarfPackageConfig\ncomponents:\n  - manifests:\n      - files:\n          - {}/pod.yaml\n",
        web.url
    );
    home.write("zarf.yaml", package);
    let to = "--registry mirror.example --web https://mirror.example";
    home.ok(&format!("stowage bundle zarf.yaml -o out.tar.zst --no-attachments --strict {to}"))
        .says("1 image");
    home.ok(&format!("stowage rewrite out.tar.zst -o inside {to}"));
    home.sh("cd inside; grep \"image: 'mirror.example/\" $(grep -o 'imports/.*yaml' zarf.yaml)");
}

#[test]
fn an_object_that_was_saved_as_json_in_utf16_is_found_in_a_folder() {
    let home = Home::new();
    let pod =
        r#"{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"image": "one.example/app:1"}]}}"#;
    home.write("saved/pod.json", utf16(pod));
    home.ok("stowage plan saved").says("one.example/app:1");
}
