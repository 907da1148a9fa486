//! The nightly job.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::support::*;

fn watched(registry: &Registry) -> Web {
    Web::before(&registry.host, |asked, pass| pass(asked))
}

fn blob_gets(web: &Web) -> Vec<String> {
    let log = web.take_log();
    let mut digests: Vec<_> = log
        .iter()
        .filter(|asked| asked.is("GET", "/blobs/"))
        .map(|asked| asked.path.rsplit('/').next().unwrap().to_owned())
        .collect();
    digests.sort();
    digests
}

fn digests(blobs: &[&Vec<u8>]) -> Vec<String> {
    std::collections::BTreeSet::from_iter(blobs.iter().map(|blob| sha256(blob))).into_iter().collect()
}

#[test]
fn a_night_fetches_only_what_is_new_stages_nothing_and_repairs_the_target() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let (a, b, next) = (Image::new(&[0, 1]), Image::new(&[0, 2]), Image::new(&[0, 3]));
    source.put("a:1", &a);
    source.put("b:1", &b);
    let (from, to) = (watched(&source), watched(&target));
    home.write("v.yaml", naming(&[format!("{}/a:1", from.host), format!("{}/b:1", from.host)], &[]));
    let night = format!("stowage mirror v.yaml --naming flat --registry {} --manifests out", to.host);
    home.ok(&night);
    assert_eq!(blob_gets(&from), digests(&a.blobs.iter().chain(&b.blobs).collect::<Vec<_>>()));
    assert!(!home.path(".cache/stowage/blobs").join(&sha256(&a.blobs[1])[7..]).exists());
    assert_eq!(home.pull(&named_in(&home.read("out/v.yaml"))[1]), b.digest());

    to.take_log();
    home.ok(&night);
    let is_a_list = |asked: &Asked| asked.path.contains("/referrers/") || asked.path.contains("/tags/list");
    assert!(from.take_log().iter().all(|asked| asked.method == "HEAD" || is_a_list(asked)));
    assert!(to.take_log().iter().all(|asked| asked.method == "HEAD"));

    source.put("b:1", &next);
    Asked::new("DELETE", "").send(&target.url(&format!("a/blobs/{}", sha256(&a.blobs[2]))));
    home.ok(&night).says("moved: ");
    assert_eq!(blob_gets(&from), digests(&[&a.blobs[2], &next.blobs[0], &next.blobs[2]]));
    assert_eq!(
        [a.digest(), next.digest()],
        ["a", "b"].map(|name| home.pull(&format!("{}/{name}:1", target.host)))
    );
}

#[test]
fn each_blob_is_fetched_once_for_several_targets_or_for_one_that_cannot_mount() {
    let (source, image) = (Registry::start(), Image::new(&[1, 2]));
    source.put("a:1", &image);
    source.put("b:1", &image);
    let (from, targets) = (watched(&source), [(); 3].map(|()| Registry::start()));
    let mountless = Web::before(&targets[2].host, |asked, pass| {
        if asked.path.contains("mount=") { Answer::new(405, "") } else { pass(asked) }
    });
    for registries in [format!("{} --registry {}", targets[0].host, targets[1].host), mountless.host.clone()]
    {
        let home = Home::new();
        home.write("v.yaml", naming(&[format!("{}/a:1", from.host), format!("{}/b:1", from.host)], &[]));
        home.ok(&format!("stowage mirror v.yaml --naming flat --registry {registries}"));
        assert_eq!(blob_gets(&from), digests(&image.blobs.iter().collect::<Vec<_>>()));
    }
    targets
        .iter()
        .for_each(|target| assert_eq!(Home::new().pull(&format!("{}/b:1", target.host)), image.digest()));
}

#[test]
fn a_cut_or_a_flipped_bit_on_the_way_through_never_reaches_the_target() {
    let (home, source, target, image) = (Home::new(), Registry::start(), Registry::start(), Image::new(&[1]));
    source.put("app:1", &image);
    let (layer, gets) = (sha256(&image.blobs[1]), AtomicUsize::new(0));
    let from = Web::before(&source.host, move |asked, pass| {
        let mut answer = pass(asked);
        match asked.is("GET", &layer).then(|| gets.fetch_add(1, SeqCst)) {
            Some(0) => answer = answer.cut_after(5000),
            Some(1) => answer.body[0] ^= 1,
            _ => {}
        }
        answer
    });
    let to = watched(&target);
    home.write("v.yaml", naming(&[format!("{}/app:1", from.host)], &[]));
    home.ok(&format!("stowage mirror v.yaml --naming flat --registry {}", to.host));
    let whole: Vec<_> =
        to.take_log().into_iter().filter(|asked| asked.body.len() == image.blobs[1].len()).collect();
    assert!(whole.len() == 1 && whole[0].body == image.blobs[1]);
}

#[test]
fn a_failed_night_moves_no_tag_and_its_report_and_metrics_say_so() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let (old, new) = (Image::new(&[1]), Image::new(&[2]));
    let name = source.put("app:1", &old);
    home.write("v.yaml", naming(&[&name], &[]));
    let night =
        format!("stowage mirror v.yaml --naming flat --registry {} --json --metrics m.prom", target.host);
    assert_eq!(home.ok(&night).json()["status"], "done");
    let success =
        home.read("m.prom").lines().find(|line| line.starts_with("stowage_last_success")).unwrap().to_owned();

    source.put("app:1", &new);
    let absent = format!("{}/absent:1", source.host);
    home.write("v.yaml", naming(&[&name, &absent], &[]));
    let report = home.run(&night).exits(1).json();
    assert_eq!((&report["status"], &report["failed"][0]), (&"failed".into(), &absent.into()));
    let metrics = home.read("m.prom");
    assert!(
        [&success, "stowage_exit_code 1", "stowage_failed_artifacts 1"]
            .iter()
            .all(|line| metrics.contains(line)),
        "{metrics}"
    );
    assert_eq!(home.pull(&format!("{}/app:1", target.host)), old.digest());
    home.run(&format!("{night} --keep-going")).exits(3);
    assert_eq!(home.pull(&format!("{}/app:1", target.host)), new.digest());
}

#[test]
fn shards_run_at_once_cover_the_list_and_keep_their_images_as_it_grows() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let images: Vec<_> =
        (0..9).map(|seed| source.put(&format!("app{seed}:1"), &Image::new(&[0, seed]))).collect();
    let shards = |count: usize| {
        home.write("v.yaml", naming(&images[..count], &[]));
        let shard = |index| {
            let report = home
                .ok(&format!(
                    "stowage mirror v.yaml --only images --shard {index}/3 --registry {} --json",
                    target.host
                ))
                .json();
            report["artifacts"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        std::thread::scope(|scope| {
            [0, 1, 2].map(|index| scope.spawn(move || shard(index))).map(|run| run.join().unwrap())
        })
    };
    let (few, all) = (shards(5), shards(9));
    assert!(few.iter().zip(&all).all(|(few, all)| few.iter().all(|image| all.contains(image))));
    let mut covered = all.concat();
    covered.sort();
    assert_eq!(covered, images);
    assert_eq!(get(&target.url("_catalog")).json()["repositories"].as_array().unwrap().len(), 9);
    assert!(!home.path("bundles").exists());
}

#[test]
fn other_kinds_go_into_a_site_and_overlapping_runs_do_no_harm() {
    let (home, source, target, image) = (Home::new(), Registry::start(), Registry::start(), Image::new(&[1]));
    let web = Web::start(|asked| Answer::file(asked, b"content"));
    home.write("v.yaml", naming(&[source.put("app:1", &image)], &[&format!("{}/file", web.url)]));
    let night = format!("stowage mirror v.yaml --registry {}", target.host);
    home.run(&night).exits(2).says("--into SITE");
    let public = Web::folder(home.path("site/public"));
    let addresses = format!("--web {}", public.url);
    std::thread::scope(|scope| {
        [(); 2].map(|()| drop(scope.spawn(|| home.ok(&format!("{night} {addresses} --into site")))))
    });
    let names = named_in(&home.read("bundles/v/v.yaml"));
    assert_eq!((home.pull(&names[0]), get(&names[1]).body), (image.digest(), b"content".into()));
    assert_eq!(home.ok("stowage releases site").stdout.lines().count(), 1);
    home.ok("stowage verify site");
    let live = format!("stowage verify site --live --registry {} {addresses}", target.host);
    home.ok(&live);
    home.sh("rm -r site/public/files");
    home.run(&live).exits(1).says("/file is gone");
    home.ok(&format!("{night} {addresses} --into site"));
    home.ok(&live);
}
