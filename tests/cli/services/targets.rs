//! Registries as targets: refusals, policies and wrong answers.

use std::{collections::BTreeSet, sync::Mutex};

use serde_json::{Value, json};

use crate::support::*;

const PUSH: &str = "stowage push bundles/v.tar.zst --registry";

/// Bundles `a:1`, which has an SBOM that is itself signed, and `b:1`.
fn bundled(source: &Registry) -> (Home, Image) {
    let (home, image) = (Home::new(), Image::new(&[1]));
    let sbom = Image::referring_to(&image, 3);
    source.attach("a", &image, &sbom);
    (4..8).for_each(|seed| source.attach("a", &sbom, &Image::referring_to(&sbom, seed)));
    home.write("v.yaml", naming(&[source.put("a:1", &image), source.put("b:1", &Image::new(&[2]))], &[]));
    home.write("stowage.toml", "naming = 'flat'");
    home.ok("stowage bundle v.yaml");
    (home, sbom)
}

fn has_tag(target: &Registry, repository: &str) -> bool {
    let tags = get(&target.url(&format!("{repository}/tags/list"))).json();
    tags["tags"].as_array().is_some_and(|tags| tags.contains(&json!("1")))
}

#[test]
fn a_refused_attachment_holds_up_nothing_that_the_flags_let_through() {
    let (home, sbom) = bundled(&Registry::start());
    let target = Registry::start();
    let ecr = Web::before(&target.host, move |asked, pass| {
        if asked.body == sbom.manifest { Answer::new(405, "") } else { pass(asked) }
    });
    let push = |prefix: &str, flags: &str| home.run(&format!("{PUSH} {}/{prefix} {flags}", ecr.host));
    let tagged = |prefix: &str| ["a", "b"].map(|name| has_tag(&target, &format!("{prefix}/{name}")));
    push("plain", "").exits(1).says("no tag was moved").says("--no-attachments");
    assert_eq!(tagged("plain"), [false, false]);
    let report = push("going", "--keep-going --json").exits(3).json();
    assert_eq!((tagged("going"), report["failed"].as_array().unwrap().len()), ([true, true], 1));
    push("bare", "--no-attachments").exits(0).says("2 left out on purpose");
    assert_eq!(tagged("bare"), [true, true]);
    push("some", "--skip */a").exits(0);
    assert_eq!(tagged("some"), [false, true]);
    push("none", "--only charts").exits(2).says("leave nothing to send");
}

#[test]
fn a_selection_that_matches_nothing_is_named_and_a_mistyped_skip_sends_nothing() {
    let (source, target) = (Registry::start(), Registry::start());
    let (home, _) = bundled(&source);
    let push = |flags: &str| home.run(&format!("{PUSH} {} {flags}", target.host));
    push("--skip */a --skip */c").exits(2).says("--skip */c matches nothing here");
    push("--only images,files").exits(2).says("sends images and charts");
    assert!(!has_tag(&target, "b"));
    push("--only images,charts --skip */a --skip */a:1").exits(0).says("--only charts matches nothing here");
    assert_eq!(["a", "b"].map(|name| has_tag(&target, name)), [false, true]);

    home.write("stowage.toml", "skip = ['*/elsewhere']");
    let locked = home.ok("stowage lock v.yaml --skip */a --skip */c").says("--skip */c left nothing out");
    assert_eq!(locked.stderr.matches("left nothing out").count(), 1);
}

#[test]
fn the_repositories_are_listed_with_no_request() {
    let ((home, _), target) = (bundled(&Registry::start()), Web::start(|_| Answer::new(500, "")));
    let line = format!("{PUSH} {}/site --list-repositories", target.host);
    assert_eq!(home.ok(&line).stdout, "site/a\nsite/b\n");
    assert_eq!(home.ok(&format!("{line} --json")).json()["repositories"], json!(["site/a", "site/b"]));
    assert!(target.take_log().is_empty());
}

#[test]
fn a_subject_is_stored_before_its_referrers() {
    let (source, target, held) = (Registry::start(), Registry::start(), Mutex::new(BTreeSet::new()));
    let (home, _) = bundled(&source);
    let (built, attestation) = (Image::new(&[9]), Image::referring_to(&Image::new(&[9]), 10));
    let index = Image::index(&[("unknown/unknown", &attestation), ("linux/amd64", &built)]);
    home.write("v.yaml", home.read("v.yaml") + &format!("    n2: {}\n", source.put("c:1", &index)));
    home.ok("stowage bundle v.yaml");
    let gitlab = Web::before(&target.host, move |asked, pass| {
        if asked.is("PUT", "/manifests/") {
            let repository = asked.path.split("/manifests/").next().unwrap().to_owned();
            let manifest: Value = serde_json::from_slice(&asked.body).unwrap();
            let mut held = held.lock().unwrap();
            if manifest["subject"]["digest"]
                .as_str()
                .is_some_and(|it| !held.contains(&(repository.clone(), it.to_owned())))
            {
                return Answer::new(400, "");
            }
            held.insert((repository, sha256(&asked.body)));
        }
        pass(asked)
    });
    home.ok(&format!("{PUSH} {}/pushed", gitlab.host));
    home.ok(&format!("stowage mirror v.yaml --registry {}/mirrored", gitlab.host));
}

#[test]
fn a_tag_that_cannot_move_stops_the_new_ones_and_the_run_says_what_was_set() {
    let (source, target) = (Registry::start(), Registry::start());
    let (home, _) = bundled(&source);
    home.ok(&format!("{PUSH} {}", target.host));
    let names =
        [("a:1", 11), ("b:1", 12), ("c:1", 13)].map(|(name, seed)| source.put(name, &Image::new(&[seed])));
    home.write("v.yaml", naming(&names, &[]));
    let immutable = Web::before(&target.host, |asked, pass| {
        if asked.is("PUT", "/a/manifests/1") { Answer::new(400, "") } else { pass(asked) }
    });
    let mirror = format!("stowage mirror v.yaml --registry {}", immutable.host);
    let set = format!(
        "these tags were set, and no others:\n  {}/b:1 {}\n",
        immutable.host,
        Image::new(&[12]).digest()
    );
    home.run(&mirror).exits(1).says(&set).says("immutable");
    assert!(!has_tag(&target, "c"));
    home.run(&format!("{mirror} --keep-going")).exits(3);
    assert!(has_tag(&target, "c"));
}

#[test]
fn a_policy_that_withholds_a_manifest_does_not_stop_the_next_push() {
    let ((home, _), target) = (bundled(&Registry::start()), Registry::start());
    let harbor = Web::before(&target.host, |asked, pass| match pass(asked) {
        answer if answer.status == 200 && asked.path.contains("/b/manifests/") => Answer::new(412, ""),
        answer => answer,
    });
    home.ok(&format!("{PUSH} {}", harbor.host));
    home.ok(&format!("{PUSH} {}", harbor.host)).says("0 manifests");
}

#[test]
fn a_wrong_answer_to_a_blobs_head_is_not_believed() {
    let ((home, _), target) = (bundled(&Registry::start()), Registry::start());
    let claims_all = Web::before(&target.host, |asked, pass| {
        if asked.is("HEAD", "/blobs/") { Answer::new(200, "") } else { pass(asked) }
    });
    home.ok(&format!("{PUSH} {}", claims_all.host));
    assert_eq!(home.pull(&format!("{}/b:1", target.host)), Image::new(&[2]).digest());

    let layer = Image::new(&[2]).blobs.remove(1);
    let claims_one = Web::before(&target.host, move |asked, pass| match asked.is("HEAD", &sha256(&layer)) {
        true => Answer::new(200, layer.clone()),
        false => pass(asked),
    });
    home.ok("stowage bundle v.yaml --compact --offline");
    home.ok(&format!("{PUSH} {}/other", claims_one.host));
    assert_eq!(home.pull(&format!("{}/other/b:1", target.host)), Image::new(&[2]).digest());
}

#[test]
fn a_tag_whose_answer_is_lost_counts_as_set() {
    let ((home, _), target) = (bundled(&Registry::start()), Registry::start());
    let gateway = Web::before(&target.host, |asked, pass| {
        let answer = pass(asked);
        if asked.is("PUT", "/b/manifests/1") { Answer::new(400, "") } else { answer }
    });
    home.ok(&format!("{PUSH} {}", gateway.host));
    assert!(has_tag(&target, "b"));
}
