//! Registries as sources: signatures, quotas and rate limits.

use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use crate::support::*;

/// The attachments that a cold lock finds for `app:1`.
fn attachments(front: &Web) -> Value {
    let (home, name) = (Home::new(), format!("{}/app:1", front.host));
    home.write("v.yaml", naming(&[&name], &[]));
    home.ok("stowage lock v.yaml");
    serde_json::from_str::<Value>(&home.read("stowage.lock")).unwrap()["images"][name]["attachments"].clone()
}

fn index(seed: u64) -> Image {
    let [first, second, attestation] = [0, 1, 2].map(|at| Image::new(&[seed * 10 + at]));
    Image::index(&[("linux/amd64", &first), ("linux/arm64", &second), ("unknown/unknown", &attestation)])
        .edited(|index| {
            index["manifests"][2]["annotations"] =
                json!({ "vnd.docker.reference.type": "attestation-manifest" })
        })
}

#[test]
fn one_list_of_tags_stands_in_for_the_probes_and_a_missing_api_is_asked_for_once() {
    let source = Registry::start();
    source.put("app:1", &index(1));
    let front = Web::before(&source.host, |asked, pass| pass(asked));
    assert!(attachments(&front).is_null());
    let log = front.take_log();
    let asked_for = |part: &str| log.iter().filter(|asked| asked.path.contains(part)).count();
    assert_eq!(
        [asked_for("/tags/list"), asked_for("/referrers/"), asked_for("/manifests/sha256-")],
        [1, 1, 1]
    );

    let with_api = Web::before(&source.host, |asked, pass| {
        if asked.path.contains("/referrers/") { Answer::new(200, r#"{"manifests":[]}"#) } else { pass(asked) }
    });
    attachments(&with_api);
    assert_eq!(with_api.take_log().iter().filter(|asked| asked.path.contains("/referrers/")).count(), 3);
}

#[test]
fn an_image_that_a_fallback_tag_leads_back_to_is_not_its_own_signature() {
    let source = Registry::start();
    source.put("app:1", &index(1));
    let gitlab = Web::before(&source.host, |asked, pass| {
        match asked.path.contains("/tags/") || asked.path.contains('.') {
            true => Answer::new(404, ""),
            false => pass(&Asked { path: asked.path.replace("sha256-", "sha256:"), ..asked.clone() }),
        }
    });
    assert!(attachments(&gitlab).is_null());
}

#[test]
fn a_signature_is_found_when_head_or_the_list_of_tags_denies_it() {
    let (source, image) = (Registry::start(), Image::new(&[1]));
    source.put("app:1", &image);
    source.put(&format!("app:{}.sig", image.fallback_tag()), &Image::new(&[2]));
    for (head_lies, list) in
        [(true, None), (true, Some(r#"{"tags":null}"#)), (false, Some(r#"{"tags":["1"]}"#))]
    {
        let front = Web::before(&source.host, move |asked, pass| match list {
            Some(list) if asked.path.contains("/tags/") => Answer::new(200, list),
            _ if head_lies && asked.method == "HEAD" => Answer::new(404, ""),
            _ => pass(asked),
        });
        assert_eq!(attachments(&front)[0]["digest"], Image::new(&[2]).digest(), "{list:?}");
    }
}

#[test]
fn an_odd_answer_from_the_referrers_api_leads_to_the_fallback_tag() {
    let (source, image, site) = (Registry::start(), Image::new(&[1]), Web::start(|_| Answer::new(429, "")));
    let referrer = Image::referring_to(&image, 2);
    source.put("app:1", &image);
    source.attach("app", &image, &referrer);
    let to_the_web = Answer::new(303, "").with("location", &format!("{}/packages", site.url));
    for odd in
        [to_the_web, Answer::new(200, "{}"), Answer::new(200, ""), Answer::new(401, ""), Answer::new(403, "")]
    {
        let front = Web::before(&source.host, move |asked, pass| {
            if asked.path.contains("/referrers/") { odd.clone() } else { pass(asked) }
        });
        assert_eq!(attachments(&front)[0]["digest"], referrer.digest());
    }
    assert!(site.take_log().is_empty());
}

#[test]
fn a_host_that_limits_its_rate_is_never_given_up_while_it_serves() {
    let (home, asked_so_far) = (Home::new(), AtomicUsize::new(0));
    let web = Web::start(move |asked| match asked_so_far.fetch_add(1, SeqCst) % 4 {
        3 => Answer::new(429, "Rate exceeded"),
        _ => Answer::file(asked, asked.path.as_bytes()),
    });
    let urls: Vec<_> = (0..12).map(|at| format!("{}/{at}.bin", web.url)).collect();
    home.write("v.yaml", naming(&[""; 0], &urls.iter().map(String::as_str).collect::<Vec<_>>()));
    home.write("stowage.toml", "attempts = 1\n[hosts.'127.0.0.1']\nconnections = 1");
    home.ok("stowage lock v.yaml");

    let closed = Web::start(|_| Answer::new(429, "Rate\nexceeded"));
    home.write("v.yaml", naming(&[format!("{}/app:1", closed.host)], &[]));
    home.run("stowage lock v.yaml").exits(1).says("429 Too Many Requests: Rate exceeded");
}

#[test]
fn a_quota_that_runs_out_has_bought_whole_images() {
    let (home, source, left) = (Home::new(), Registry::start(), Mutex::new(9_u32));
    (1..=4).for_each(|seed| drop(source.put(&format!("app{seed}:1"), &index(seed))));
    let hub = Web::before(&source.host, move |asked, pass| {
        let mut left = left.lock().unwrap();
        match (asked.is("GET", "/manifests/"), *left) {
            (false, _) => {}
            (true, 0) => {
                let reason = r#"{"errors":[{"code":"TOOMANYREQUESTS","message":"pull limit"}]}"#;
                return Answer::new(429, reason).with("ratelimit-remaining", "0;w=21600");
            }
            (true, _) => *left -= 1,
        }
        pass(asked)
    });
    home.write("v.yaml", naming(&Vec::from_iter((1..=4).map(|at| format!("{}/app{at}:1", hub.host))), &[]));
    home.write("stowage.toml", "[hosts.'127.0.0.1']\nconnections = 1");
    let run = home.run("stowage lock v.yaml --keep-going").exits(3);
    run.says("TOOMANYREQUESTS: pull limit").says("--platform");
}
