//! Writing to registries, including those that bend the protocol.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::support::*;

/// A home with `bundles/v.tar.zst`, whose repositories have these names at the target.
fn bundled(images: &[(&str, &Image)]) -> Home {
    let (home, source) = (Home::new(), Registry::start());
    home.write(
        "v.yaml",
        naming(&images.iter().map(|(name, image)| source.put(name, image)).collect::<Vec<_>>(), &[]),
    );
    home.ok("stowage bundle v.yaml --naming strip");
    home
}

fn push(home: &Home, host: &str) -> Run {
    home.run(&format!("stowage push bundles/v.tar.zst --registry {host}"))
}

fn uploads_of(log: &[Asked], blob: &[u8]) -> usize {
    log.iter().filter(|asked| asked.method == "PUT" && asked.body == blob).count()
}

#[test]
fn each_blob_is_sent_once_before_its_manifest_and_a_second_push_writes_nothing() {
    let (child, other) = (Image::new(&[0, 1]), Image::new(&[0, 2]));
    let index = Image::index(&[("linux/amd64", &child)]);
    let (home, target) = (bundled(&[("a:1", &index), ("b:1", &other)]), Registry::start());
    let front = Web::before(&target.host, |asked, pass| pass(asked));
    home.ok(&format!("stowage push bundles/v.tar.zst --registry {} --dry-run", front.host))
        .says("would send")
        .says("5 blobs");
    assert!(!front.take_log().iter().any(|asked| asked.method == "PUT" || asked.method == "PATCH"));

    push(&home, &front.host).exits(0);
    let log = front.take_log();
    assert_eq!(uploads_of(&log, &child.blobs[1]), 1);
    assert_eq!(log.iter().filter(|asked| asked.is("POST", "mount=")).count(), 1);
    let writes: Vec<_> = log
        .iter()
        .filter(|asked| asked.is("PUT", "/v2/a/"))
        .map(|asked| &asked.path["/v2/a/".len()..])
        .collect();
    let keeper = format!("manifests/stowage-{}", &index.digest()[7..]);
    assert_eq!(
        writes[writes.len() - 3..],
        [&format!("manifests/stowage-{}", &child.digest()[7..]), &keeper, "manifests/1"]
    );

    push(&home, &front.host).exits(0).says("0 blobs");
    assert!(front.take_log().iter().all(|asked| asked.method == "HEAD"));
}

#[test]
fn chunks_are_the_fallback_when_one_put_is_refused() {
    let image = Image::of_layers(vec![(GZIP_LAYER, noise(1, 9 << 20))], &[sha256(b"")]);
    let (home, target) = (bundled(&[("app:1", &image)]), Registry::start());
    let front = Web::before(&target.host, |asked, pass| {
        if asked.body.len() > 8 << 20 { Answer::new(413, "") } else { pass(asked) }
    });
    push(&home, &front.host).exits(0);
    assert!(
        front
            .take_log()
            .iter()
            .any(|asked| asked.method == "PATCH" && asked.header("content-range") == "8388608-9437183")
    );
    assert_eq!(home.pull(&format!("{}/app:1", target.host)), image.digest());
}

#[test]
fn a_failed_upload_starts_again_in_a_new_session() {
    let image = Image::new(&[1]);
    for status in [500, 404] {
        let (home, target, failed, layer) = (
            bundled(&[("app:1", &image)]),
            Registry::start(),
            AtomicBool::new(false),
            image.blobs[1].clone(),
        );
        let front = Web::before(&target.host, move |asked, pass| {
            if asked.body == layer && !failed.swap(true, SeqCst) {
                Answer::new(status, "")
            } else {
                pass(asked)
            }
        });
        push(&home, &front.host).exits(0);
        let tries: Vec<_> =
            front.take_log().into_iter().filter(|asked| asked.body == image.blobs[1]).collect();
        assert!(tries.len() == 2 && tries[0].path != tries[1].path);
    }
}

#[test]
fn a_manifest_that_clashes_with_another_push_is_sent_again_but_not_for_long() {
    let (image, other) = (Image::new(&[1]), Image::new(&[2]));
    let home = bundled(&[("app:1", &image), ("app:2", &other)]);
    let is_manifest_put = |asked: &Asked| asked.method == "PUT" && asked.path.contains("/manifests/");
    let refusing = |target: &Registry, times: usize| {
        let refused = AtomicUsize::new(0);
        Web::before(&target.host, move |asked, pass| {
            if is_manifest_put(asked) && refused.fetch_add(1, SeqCst) < times {
                Answer::new(400, r#"{"errors":[{"code":"DIGEST_INVALID"}]}"#)
            } else {
                pass(asked)
            }
        })
    };
    let target = Registry::start();
    let lasting = refusing(&target, usize::MAX);
    push(&home, &lasting.host).exits(1).says("400 DIGEST_INVALID").says("no tag was moved");
    // The first manifest is sent six times, and the second once.
    assert_eq!(lasting.take_log().into_iter().filter(is_manifest_put).count(), 7);

    let passing = refusing(&target, 2);
    push(&home, &passing.host).exits(0);
    assert_eq!(home.pull(&format!("{}/app:1", target.host)), image.digest());
}

#[test]
fn a_referrer_that_another_push_drops_from_the_fallback_tag_is_listed_again() {
    let (home, source, target, image) = (Home::new(), Registry::start(), Registry::start(), Image::new(&[1]));
    let (ours, theirs) = (Image::referring_to(&image, 2), Image::referring_to(&image, 3));
    source.attach("app", &image, &ours);
    home.write("v.yaml", naming(&[source.put("app:1", &image)], &[]));
    home.ok("stowage bundle v.yaml --naming strip");

    target.attach("app", &image, &theirs);
    let their_list = Image::index(&[("unknown/unknown", &theirs)]).manifest;
    let overwriting = |times: usize| {
        let (tag, their_list, overwritten) = (image.fallback_tag(), their_list.clone(), AtomicUsize::new(0));
        Web::before(&target.host, move |asked, pass| {
            let answer = pass(asked);
            if asked.method == "PUT" && asked.path.ends_with(&tag) && overwritten.fetch_add(1, SeqCst) < times
            {
                let put = Asked::new("PUT", &asked.path).with("content-type", asked.header("content-type"));
                assert_eq!(pass(&Asked { body: their_list.clone().into(), ..put }).status, 201);
            }
            answer
        })
    };
    home.write(".config/stowage/stowage.toml", "attempts = 2");
    let (lasting, passing) = (overwriting(usize::MAX), overwriting(1));
    push(&home, &lasting.host).exits(1).says("loses what is added to it").says("no tag was moved");
    push(&home, &passing.host).exits(0);
    let list = format!(
        "skopeo inspect --raw --tls-verify=false docker://{}/app:{}",
        target.host,
        image.fallback_tag()
    );
    home.ok(&list).says(&ours.digest()).says(&theirs.digest());
}

#[test]
fn a_mount_refused_in_any_way_becomes_an_upload_and_an_offered_session_is_used() {
    let (a, b) = (Image::new(&[0, 1]), Image::new(&[0, 2]));
    let home = bundled(&[("a:1", &a), ("b:1", &b)]);
    for status in [202, 400, 401, 403, 404, 500] {
        let target = Registry::start();
        let front = Web::before(&target.host, move |asked, pass| match asked.path.split_once("?mount=") {
            Some((plain, _)) if status == 202 => pass(&Asked { path: plain.to_owned(), ..asked.clone() }),
            Some(_) => Answer::new(status, ""),
            None => pass(asked),
        });
        push(&home, &front.host).exits(0);
        let log = front.take_log();
        assert_eq!(uploads_of(&log, &a.blobs[1]), 2, "{status}");
        let count = |method: &str| log.iter().filter(|asked| asked.is(method, "/uploads/")).count();
        assert_eq!(count("POST") == count("PUT") + count("DELETE"), status == 202);
        assert_eq!(home.pull(&format!("{}/b:1", target.host)), b.digest());
    }
}

#[test]
fn pushed_digests_outlive_garbage_collection_after_their_tag_moves() {
    let target = Registry::start();
    let nights = [1, 2].map(|seed| Image::index(&[("linux/amd64", &Image::new(&[seed]))]));
    for (night, index) in nights.iter().enumerate() {
        let home = bundled(&[("app:1", index)]);
        let run = home.ok(&format!("stowage push bundles/v.tar.zst --registry {}", target.host));
        assert_eq!(run.mentions("moved: "), night == 1);
    }
    target.home.ok("docker-registry garbage-collect -m config.yml");
    assert_eq!(Home::new().pull(&format!("{}/app@{}", target.host, nights[0].digest())), nights[0].digest());
}

#[test]
fn every_missing_project_and_right_is_listed_before_anything_is_uploaded() {
    let image = Image::new(&[1]);
    let (home, target) =
        (bundled(&[("absent/a:1", &image), ("closed/b:1", &image), ("open/c:1", &image)]), Registry::start());
    let front = Web::before(&target.host, |asked, pass| match asked {
        _ if asked.path.contains("/absent/") => {
            Answer::new(404, r#"{"errors":[{"code":"NAME_UNKNOWN","message":"no such project"}]}"#)
        }
        _ if asked.is("POST", "/closed/") => Answer::new(403, ""),
        _ => pass(asked),
    });
    push(&home, &front.host)
        .exits(1)
        .says("absent/a")
        .says("404 NAME_UNKNOWN: no such project")
        .says("closed/b")
        .says("2 errors");
    assert!(!front.take_log().iter().any(|asked| asked.method == "PUT"));
}

#[test]
fn no_tag_moves_when_one_repository_fails() {
    let (a, b) = (Image::new(&[1]), Image::new(&[2]));
    let (home, target) = (bundled(&[("a:1", &a), ("b:1", &b)]), Registry::start());
    let front = Web::before(&target.host, |asked, pass| {
        if asked.is("PUT", "/b/manifests/") { Answer::new(400, "") } else { pass(asked) }
    });
    push(&home, &front.host).exits(1);
    assert!(
        !front.take_log().iter().any(|asked| asked.method == "PUT" && asked.path.ends_with("/manifests/1"))
    );
}

#[test]
fn a_named_target_pushes_to_one_address_and_rewrites_for_another() {
    let (home, target) = (bundled(&[("app:1", &Image::new(&[1]))]), Registry::start());
    home.write(
        "s.toml",
        format!("[targets.edge]\npush = '{}/mirror'\npull = 'registry.site.example/mirror'\n", target.host),
    );
    home.ok("stowage push bundles/v.tar.zst --config s.toml --target edge");
    home.ok("stowage rewrite bundles/v.tar.zst --config s.toml --target edge -o out");
    assert_eq!(named_in(&home.read("out/v.yaml")), ["registry.site.example/mirror/app:1"]);
    home.pull(&format!("{}/mirror/app:1", target.host));
}

#[test]
fn verify_live_names_what_was_cleaned_away_and_push_repairs_it() {
    let (a, b) = (Image::new(&[1]), Image::new(&[2]));
    let (home, target) = (bundled(&[("a:1", &a), ("b:1", &b), ("c:1", &b)]), Registry::start());
    push(&home, &target.host).exits(0);
    let live = format!("stowage verify bundles/v.tar.zst --live --registry {}", target.host);
    home.ok(&live);
    for path in [format!("a/blobs/{}", sha256(&a.blobs[1])), format!("b/manifests/{}", b.digest())] {
        assert_eq!(Asked::new("DELETE", "").send(&target.url(&path)).status, 202);
    }
    home.run(&live).exits(1).says("/a:1 lacks blob").says("/b:1 lacks manifest").says("2 errors");
    push(&home, &target.host).exits(0).says("1 blob");
    home.ok(&live);
}

#[test]
fn a_blob_that_the_registry_has_truncated_is_not_taken_for_present() {
    let image = Image::new(&[1]);
    let (home, target) = (bundled(&[("a:1", &image)]), Registry::start());
    push(&home, &target.host).exits(0);
    target.home.sh(&format!(
        "truncate -s 1 storage/docker/registry/v2/blobs/sha256/*/{}/data",
        &sha256(&image.blobs[1])[7..]
    ));
    home.run(&format!("stowage verify bundles/v.tar.zst --live --registry {}", target.host))
        .exits(1)
        .says("lacks blob");
    push(&home, &target.host).exits(1).says("keeps its damaged copy");
}

#[test]
fn the_upload_that_proves_the_right_to_write_is_used_or_cancelled() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let image = Image::new(&[1]);
    home.write("v.yaml", naming(&[source.put("one:1", &image), source.put("two:1", &image)], &[]));
    home.ok("stowage bundle v.yaml");
    let web = Web::before(&target.host, |asked, pass| pass(asked));
    let count = |log: &[Asked], method| {
        log.iter().filter(|asked| asked.is(method, "/uploads/") && !asked.path.contains("mount=")).count()
    };
    let push = format!("stowage push bundles/v.tar.zst --registry {}", web.host);

    home.ok(&format!("{push} --dry-run"));
    let log = web.take_log();
    assert_eq!((count(&log, "POST"), count(&log, "DELETE")), (2, 2));

    home.ok(&push);
    let log = web.take_log();
    assert_eq!(count(&log, "PUT"), 2);
    assert!(count(&log, "DELETE") <= 1);
    assert_eq!(count(&log, "POST"), 2 + count(&log, "DELETE"));
}
