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
