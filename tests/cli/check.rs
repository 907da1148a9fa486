//! `stowage check`: is everything that these documents use at the mirror?

use serde_json::{Value, json};

use crate::support::*;

/// As `kubectl get pods -A -o json` prints them. The runtime reports other names in `status`.
fn pods(images: &[&str]) -> String {
    let pod = |image| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "namespace": "shop"},
            "spec": {"containers": [{"name": "app", "image": image}]},
            "status": {"containerStatuses": [
                {"name": "app", "image": "r.example/alias:1", "imageID": format!("r.example/alias@{}", sha256(b""))}
            ]},
        })
    };
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(images.iter().map(pod))}).to_string()
}

/// The states of what is missing.
fn states(home: &Home, images: &[&str], arguments: &str) -> Vec<String> {
    home.write("pods", pods(images));
    let mut command = home.command(&format!("stowage check {arguments} - --json"));
    let run = Run::of(command.stdin(std::fs::File::open(home.path("pods")).unwrap()));
    let report = run.json();
    let missing = report["missing"].as_array().unwrap_or_else(|| panic!("{run:?}"));
    run.exits(i32::from(!missing.is_empty()));
    missing.iter().map(|one: &Value| one["state"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_image_is_at_the_mirror_only_if_a_pull_of_that_very_name_would_succeed() {
    let (registry, home) = (Registry::start(), Home::new());
    let (old, new) = (Image::new(&[1]), Image::new(&[2]));
    home.write("stowage.yaml", "stowage: 1\nimages: [r.example/app:1]\n");
    for image in [&old, &new] {
        registry.put("app:1", image);
        home.ok(&format!(
            "stowage bundle stowage.yaml -o b.tar.zst --remap r.example={} --registry m.example",
            registry.host
        ));
        home.ok("stowage load b.tar.zst --into site");
    }
    home.ok("stowage check site b --registry m.example").says("1 reference, all at the mirror");
    home.run("stowage check site stowage.yaml").exits(1).says("stowage.yaml:2").says("--node-mirrors");

    let by_old_digest = format!("m.example/r.example/app:1@{}", old.digest());
    for (image, arguments, expected) in [
        ("m.example/r.example/app:1", "site", ""),
        ("m.example/r.example/app:1", "site --registry other.example", "other_address"),
        ("m.example/r.example/app:2", "site", "lacking"),
        (&by_old_digest, "site", ""),
        (&by_old_digest, "b.tar.zst", "lacking"),
        ("r.example/app:1", "site", "upstream"),
        ("r.example/app:1", "site --node-mirrors", ""),
        (&format!("r.example/app@{}", new.digest()), "site --node-mirrors", ""),
        ("r.example/app:2", "site --node-mirrors", "lacking"),
        ("q.example/app:1", "site --node-mirrors", "lacking"),
    ] {
        assert_eq!(states(&home, &[image], arguments).concat(), expected, "{image} {arguments}");
    }
    assert_eq!(states(&home, &["r.example/app:1", "r.example/other:1"], "site"), ["upstream", "lacking"]);
}

#[test]
fn node_mirrors_do_not_excuse_a_download() {
    let (web, home) = (Web::start(|_| Answer::new(200, "tool")), Home::new());
    home.write("stowage.yaml", format!("stowage: 1\nfiles: ['{}/tool']\n", web.url));
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    home.ok("stowage check b.tar.zst b");
    home.run("stowage check b.tar.zst b --web https://files.example").exits(1).says("another address");
    home.run("stowage check b.tar.zst stowage.yaml --node-mirrors")
        .exits(1)
        .says("still pulled from upstream");
    let stale = home.read("b/stowage.yaml").replace(&sha256(b"tool")[7..], &sha256(b"older")[7..]);
    home.write("stale.yaml", stale);
    home.run("stowage check b.tar.zst stale.yaml").exits(1).says("lacks");
}

#[test]
fn empty_input_is_no_proof() {
    let home = Home::new();
    home.write("a", "a");
    home.write("stowage.yaml", "stowage: 1\nfiles: [{path: a}]\n");
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    home.run("stowage check b.tar.zst -").exits(2).says("nothing was checked");
}
