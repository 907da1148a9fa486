//! Bad links and limited hosts.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use crate::support::*;

/// Bundles one file, and checks that it is `content`.
fn bundle_file(home: &Home, url: &str, content: &[u8]) {
    home.write("v.yaml", naming(&[""; 0], &[url]));
    assert_eq!(home.ok("stowage bundle v.yaml --json").json()["artifacts"][0]["pin"], sha256(content));
}

/// Like `Web::start`, with the number of GETs before this one.
fn counting(script: impl Fn(&Asked, usize) -> Answer + Send + Sync + 'static) -> Web {
    let gets = AtomicUsize::new(0);
    Web::start(move |asked| {
        script(asked, if asked.method == "GET" { gets.fetch_add(1, SeqCst) } else { usize::MAX })
    })
}

fn ranges(web: &Web) -> Vec<String> {
    web.take_log()
        .iter()
        .filter(|asked| asked.method == "GET")
        .map(|asked| asked.header("range").to_owned())
        .collect()
}

#[test]
fn an_unchanged_run_gets_no_manifest_and_a_repeated_name_resolves_once() {
    let (home, source) = (Home::new(), Registry::start());
    source.put("app:1", &Image::index(&[("linux/amd64", &Image::new(&[1]))]));
    let front = Web::before(&source.host, |asked, pass| pass(asked));
    home.write("v.yaml", naming(&vec![format!("{}/app:1", front.host); 5], &[]));
    home.ok("stowage bundle v.yaml");
    assert_eq!(front.take_log().iter().filter(|asked| asked.path.ends_with("/manifests/1")).count(), 1);
    let first = home.bytes("bundles/v.tar.zst");
    home.ok("stowage bundle v.yaml");
    assert!(
        !front.take_log().iter().any(|asked| asked.is("GET", "/manifests/") || asked.is("GET", "/blobs/"))
    );
    home.ok("stowage bundle v.yaml --offline");
    assert!(front.take_log().is_empty() && home.bytes("bundles/v.tar.zst") == first);
    home.run("stowage bundle v.yaml --offline --cache empty").exits(1).says("--offline is set");
}

#[test]
fn a_429_pauses_its_own_host_for_as_long_as_it_says_and_no_other() {
    let (home, order) = (Home::new(), Arc::new(Mutex::new(Vec::new())));
    let [busy, other] = ["busy", "other"].map(|name| {
        let order = order.clone();
        Web::start(move |asked| {
            let seen = |what| order.lock().unwrap().contains(&what);
            if name == "busy" && !seen(("busy", 429)) {
                order.lock().unwrap().push(("busy", 429));
                return Answer::new(429, "").with("retry-after", "3");
            }
            wait_until("the other host is paused", || seen(("busy", 429)));
            order.lock().unwrap().push((name, 200));
            Answer::file(asked, name.as_bytes())
        })
    });
    home.write("v.yaml", naming(&[""; 0], &[&format!("{}/a", busy.url), &format!("{}/b", other.url)]));
    home.ok("stowage bundle v.yaml");
    let log = busy.take_log();
    assert!(log[1].at - log[0].at >= Duration::from_secs(3));
    assert_eq!(order.lock().unwrap()[1..3], [("other", 200); 2]);
}

#[test]
fn a_spent_quota_is_named_and_what_cannot_be_cured_is_not_retried() {
    let home = Home::new();
    let hub = Web::start(|_| Answer::new(429, "").with("ratelimit-remaining", "0;w=21600"));
    let gone = Web::start(|_| Answer::new(404, ""));
    let images =
        [format!("{}/app:1", hub.host), format!("{}/team/app:1", gone.host), "127.0.0.1:1/app:1".to_owned()];
    home.write("v.yaml", naming(&images, &[]));
    let run = home
        .run("stowage bundle v.yaml")
        .exits(1)
        .says("the quota for")
        .says("--remap")
        .says("Connection refused");
    run.says("v.yaml:9  data.images.n1").says("3 errors; no bundle was written");
    assert_eq!((hub.take_log().len(), gone.take_log().len()), (1, 1));
}

#[test]
fn a_host_that_keeps_failing_is_given_up_after_its_attempts() {
    let (home, web) = (Home::new(), Web::start(|_| Answer::new(503, "")));
    home.write("stowage.toml", "attempts = 3");
    home.write("v.yaml", naming(&[""; 0], &[&format!("{}/file", web.url)]));
    home.run("stowage bundle v.yaml").exits(1).says("503 Service Unavailable (tried 3 times)");
    assert_eq!(web.take_log().len(), 3);
}

#[test]
fn a_cut_or_a_stall_costs_only_the_rest() {
    let home = Home::new();
    let web = counting(|asked, earlier| match (Answer::file(asked, &noise(1, 300_000)), earlier) {
        (answer, 0) => answer.cut_after(100_000),
        (answer, 1) => answer.stalled_after(50_000),
        (answer, _) => answer,
    });
    home.write("stowage.toml", "idle-timeout = 2");
    bundle_file(&home, &format!("{}/file", web.url), &noise(1, 300_000));
    assert_eq!(ranges(&web), ["", "bytes=100000-299999", "bytes=150000-299999"]);
}

#[test]
fn a_killed_run_leaves_no_bundle_and_the_next_fetches_only_the_rest() {
    let home = Home::new();
    let web = counting(|asked, earlier| {
        let answer = Answer::file(asked, &noise(1, 300_000));
        if earlier == 0 { answer.stalled_after(100_000) } else { answer }
    });
    let url = format!("{}/file", web.url);
    home.write("v.yaml", naming(&[""; 0], &[&url]));
    let run = Peer::start(&mut home.command("stowage bundle v.yaml"));
    wait_until("the first part is on disk", || {
        let mut partials = std::fs::read_dir(home.path(".cache/stowage/partial")).into_iter().flatten();
        partials
            .any(|file| std::fs::read(file.unwrap().path()).unwrap().ends_with(&100_000_u64.to_le_bytes()))
    });
    drop(run);
    assert!(!home.path("bundles/v.tar.zst").exists());
    bundle_file(&home, &url, &noise(1, 300_000));
    assert_eq!(ranges(&web), ["", "bytes=100000-299999"]);
    assert_eq!(home.ok("ls -A bundles").stdout, "v\nv.tar.zst\n");
}

#[test]
fn an_interrupt_ends_the_run_and_removes_the_draft() {
    let (home, web) = (Home::new(), Web::start(|asked| Answer::file(asked, &[0; 100]).stalled_after(1)));
    home.write("v.yaml", naming(&[""; 0], &[&format!("{}/file", web.url)]));
    let mut run = Peer::start(&mut home.command("stowage bundle v.yaml"));
    wait_until("it is downloading", || !ranges(&web).is_empty());
    home.sh(&format!("kill -INT {}", run.0.id()));
    assert_eq!(run.0.wait().unwrap().code(), Some(130));
    assert_eq!(home.ok("ls -A bundles").stdout, "");
}

#[test]
fn a_large_file_comes_in_ranges_or_whole_if_the_server_ignores_them() {
    let content = Arc::new(noise(1, 33 << 20));
    for honours_ranges in [true, false] {
        let served = content.clone();
        let web = counting(move |asked, earlier| {
            let answer = Answer::file(
                &if honours_ranges { asked.clone() } else { asked.clone().with("range", "") },
                &served,
            );
            if earlier == 0 && !honours_ranges { answer.cut_after(5000) } else { answer }
        });
        bundle_file(&Home::new(), &format!("{}/disk.raw", web.url), &content);
        let asked = ranges(&web);
        assert!(
            asked.contains(&"bytes=17301504-34603007".to_owned()) && (asked.len() == 2) == honours_ranges,
            "{asked:?}"
        );
    }
}

#[test]
fn a_file_that_changes_between_two_halves_is_never_spliced() {
    let web = counting(|asked, earlier| match earlier {
        0 | usize::MAX => Answer::file(asked, &noise(1, 9000)).cut_after(4000),
        _ => Answer::file(asked, &noise(2, 9000)),
    });
    bundle_file(&Home::new(), &format!("{}/file", web.url), &noise(2, 9000));
}

#[test]
fn a_file_is_fetched_again_only_when_it_has_changed() {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    for (content, gets) in [("one", 1), ("one", 0), ("two", 1), ("", 1)] {
        home.write("www/a b+c", content);
        bundle_file(&home, &format!("{}/a%20b+c", web.url), content.as_bytes());
        assert_eq!(ranges(&web).len(), gets);
    }
}

#[test]
fn content_encoding_does_not_change_a_files_hash() {
    let archive = gzip(&tar(&[("a", b"a")]));
    let served = archive.clone();
    let web = Web::start(move |_| Answer::new(200, served.clone()).with("content-encoding", "gzip"));
    bundle_file(&Home::new(), &format!("{}/a.tar.gz", web.url), &archive);
}

#[test]
fn a_flipped_bit_is_fetched_afresh_and_lasting_damage_names_both_hashes() {
    let (source, image) = (Registry::start(), Image::new(&[1]));
    source.put("app:1", &image);
    for (flips, code) in [(1, 0), (usize::MAX, 1)] {
        let (home, layer, gets) = (Home::new(), sha256(&image.blobs[1]), AtomicUsize::new(0));
        let front = Web::before(&source.host, move |asked, pass| {
            let mut answer = pass(asked);
            if asked.is("GET", &layer) && gets.fetch_add(1, SeqCst) < flips {
                answer.body[100] ^= 1;
            }
            answer
        });
        home.write("v.yaml", naming(&[format!("{}/app:1", front.host)], &[]));
        let run = home.run("stowage bundle v.yaml").exits(code);
        assert_eq!(run.mentions(&format!("where {} was expected", sha256(&image.blobs[1]))), code == 1);
        assert_eq!(
            front.take_log().iter().filter(|asked| asked.is("GET", &sha256(&image.blobs[1]))).count(),
            2
        );
    }
}

#[test]
fn a_checksum_from_the_policy_or_the_lock_is_enforced() {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    let url = format!("{}/file", web.url);
    home.write("www/file", "content");
    home.write("v.yaml", naming(&[""; 0], &[&url]));
    home.ok("stowage lock v.yaml").says("pinned on first use");
    for tool in ["md5sum", "sha1sum", "sha256sum", "sha512sum"] {
        let sum = home.ok(&format!("{tool} www/file")).stdout.split(' ').next().unwrap().to_owned();
        home.write("stowage.toml", format!("[policy.checksums]\n'{url}' = '{sum}'"));
        assert!(!home.ok("stowage bundle v.yaml").mentions("first use"));
        home.write("stowage.toml", format!("[policy.checksums]\n'{url}' = '{}'", "0".repeat(sum.len())));
        home.run("stowage bundle v.yaml").exits(1).says(&url).says(&sum);
    }
    home.write("stowage.toml", "");
    home.write("www/file", "CONTENT");
    home.run("stowage bundle v.yaml --lock stowage.lock --cache other").exits(1).says(&sha256(b"content"));
}

#[test]
fn followed_tags_are_read_across_pages() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    for (seed, tag) in (0..).zip(["1.9.0", "1.10.0", "1.11.0", "2.0.0", "latest"]) {
        source.put(&format!("app:{tag}"), &Image::new(&[seed]));
    }
    let front = Web::before(&source.host, |asked, pass| match asked.path.split_once("/tags/list") {
        Some((_, "?page=2")) => Answer::new(200, r#"{"name":"app","tags":["1.11.0","2.0.0","latest"]}"#),
        Some(_) => Answer::new(200, r#"{"name":"app","tags":["1.9.0","1.10.0"]}"#)
            .with("link", r#"</v2/app/tags/list?page=2>; rel="next""#),
        None => pass(asked),
    });
    home.write(
        "s.toml",
        format!("[[follow]]\nrepository = '{}/app'\nsemver = '^1'\nnewest = 2\n", front.host),
    );
    home.ok(&format!("stowage mirror --config s.toml --naming flat --registry {}", target.host));
    let mut tags = get(&target.url("app/tags/list")).json()["tags"].as_array().unwrap().clone();
    tags.retain(|tag| !tag.as_str().unwrap().starts_with("stowage-"));
    tags.sort_by_key(ToString::to_string);
    assert_eq!(tags, ["1.10.0", "1.11.0"]);
    home.ok("stowage bundle --config s.toml -o followed.tar.zst").says("2 images");
    home.ok("stowage rewrite followed.tar.zst -o out");
    assert!(home.path("out/node/registries.conf").exists());
}

#[test]
fn a_server_whose_head_lies_or_that_ignores_if_range_still_gives_the_right_file() {
    for length in [0, 3] {
        let web = Web::start(move |asked| {
            Answer::new(200, if asked.method == "HEAD" { vec![0; length] } else { b"content".into() })
                .with("etag", "\"1\"")
                .with("content-length", "0")
        });
        bundle_file(&Home::new(), &format!("{}/file", web.url), b"content");
    }
    let web = counting(|asked, earlier| match earlier {
        0 | usize::MAX => Answer::file(asked, &noise(1, 9000)).cut_after(4000),
        _ => Answer::file(&asked.clone().with("if-range", ""), &noise(2, 9000)),
    });
    bundle_file(&Home::new(), &format!("{}/file", web.url), &noise(2, 9000));
}

#[test]
fn a_damaged_partial_download_is_not_built_on() {
    let home = Home::new();
    let web = counting(|asked, earlier| match (Answer::file(asked, &noise(1, 9000)), earlier) {
        (answer, 0) => answer.cut_after(4000),
        (_, 1) => Answer::new(403, ""),
        (answer, _) => answer,
    });
    let url = format!("{}/file", web.url);
    home.write("v.yaml", naming(&[""; 0], &[&url]));
    home.run("stowage bundle v.yaml").exits(1);
    home.sh("dd if=/dev/zero of=$(echo .cache/stowage/partial/*) bs=100 count=1 conv=notrunc");
    bundle_file(&home, &url, &noise(1, 9000));
}

#[test]
fn a_full_page_of_tags_with_no_link_is_not_the_last_and_a_lock_remembers_a_tag_that_failed() {
    let (home, source) = (Home::new(), Registry::start());
    source.put("app:1199", &Image::new(&[1]));
    let front = Web::before(&source.host, |asked, pass| {
        let page = if asked.path.contains("last=999") { 1000..1200 } else { 0..1000 };
        let tags =
            serde_json::json!({ "name": "app", "tags": page.map(|tag| tag.to_string()).collect::<Vec<_>>() });
        if asked.path.contains("/tags/list") { Answer::new(200, tags.to_string()) } else { pass(asked) }
    });
    home.write("s.toml", format!("[[follow]]\nrepository = '{}/app'\nnewest = 2\n", front.host));
    home.run("stowage lock --config s.toml --keep-going").exits(3).says("app:1198").says("1 image");
    home.run("stowage bundle --config s.toml --lock stowage.lock").exits(1).says("app:1198");
}
