use super::fixture::*;
use crate::{plan::Settings, text::kwalify::Schema};

fn settings() -> Settings {
    Settings { image_url: Some("https://disks.example/{name}.raw".to_owned()), ..Settings::default() }
}

#[test]
fn a_fleet_file_stays_as_it_is_and_gets_a_list_beside_it() {
    let plan = load(&[example("fleet")], &settings());
    assert_eq!(names(&plan)[0], "https://disks.example/worker~debian-12%2Bgeneric~20260105.raw");
    let out = through_the_bundle(&plan);
    assert_eq!(out["resources.yaml"], std::fs::read_to_string(example("fleet/resources.yaml")).unwrap());
    assert_eq!(
        Schema::load(&[example("fleet/schema.yaml")]).unwrap().validate("", out["resources.yaml"].as_bytes()),
        []
    );
    let blob = lock(&plan).pins.files[&names(&plan)[1]].blob;
    let (hex, list) = (
        blob.digest.hex(),
        serde_json::from_str::<serde_json::Value>(&out["resources.images.json"]).unwrap(),
    );
    let url = format!("http://localhost:5000/files/{hex}/worker~debian-12%2Bgpu~20260105.raw");
    assert_eq!(
        list[1],
        serde_json::json!({"alias": "gpu", "name": "worker~debian-12+gpu~20260105", "url": url, "sha256": hex, "size": blob.size})
    );
}

#[test]
fn a_dangling_alias_is_an_error_and_an_unused_image_a_warning() {
    let text =
        "images:\n  spare: a\ndeployment:\n  one: {flavor: x}\n  two:\n    flavor: x\n    image: gone\n";
    let plan = plan_files(&[("fleet.yaml", text)], &settings());
    assert_eq!(errors(&plan), ["4: \"default\" is not in `images`", "7: \"gone\" is not in `images`"]);
    assert_eq!(warnings(&plan), "no group uses this image\n");
}

#[test]
fn a_fleet_needs_the_address_of_its_images() {
    assert_refused(&load(&[example("fleet")], &Settings::default()), "does not say where");
}

#[test]
fn the_address_of_its_images_marks_a_fleet_without_flavors() {
    let text = "images: {default: a}\ndeployment:\n  one: {count: 1}\n";
    assert_eq!(names(&plan_files(&[("fleet.yaml", text)], &settings())), ["https://disks.example/a.raw"]);
}
