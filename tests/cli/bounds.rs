//! Only the whole thing is the thing, and nothing runs without end.

mod packs;

use std::{
    io::Write,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use crate::support::*;

const SIGN_IN: &str = "<!DOCTYPE html>\n<html><form>Sign in <input type=\"password\"></form></html>";
const MANUAL: &str = "<!doctype html><title>Manual</title><p>How it works";

fn bundle(home: &Home, url: &str) -> Run {
    home.write("v.yaml", naming(&[""; 0], &[url]));
    home.run("stowage bundle v.yaml --json")
}

#[track_caller]
fn assert_bundles(home: &Home, url: &str, content: &[u8]) {
    assert_eq!(bundle(home, url).exits(0).json()["artifacts"][0]["pin"], sha256(content), "{url}");
}

fn with_settings(settings: &str) -> Home {
    let home = Home::new();
    home.write("stowage.toml", settings);
    home
}

fn with_checksum(url: &str, content: &[u8]) -> Home {
    with_settings(&format!("[policy.checksums]\n'{url}' = '{}'", sha256(content)))
}

#[test]
fn no_status_but_200_gives_a_file_a_manifest_or_a_list_of_refs() {
    for status in [202, 203, 204, 206, 304] {
        let url = wire(move |_, out| head(out, status, &["content-range: bytes 0-0/9", "content-length: 0"]));
        let home = Home::new();
        let image = naming(&[format!("{}/app:1", &url[7..])], &[]);
        let git =
            versions(&format!("  charts: {{a: {{type: git, location: '{url}/a', reference: main}}}}\n"));
        for document in [naming(&[""; 0], &[&format!("{url}/disk.img")]), image, git] {
            home.write("v.yaml", document);
            home.run("stowage bundle v.yaml").exits(1).says(&format!("answered {status}"));
        }
    }
}

#[test]
fn a_part_that_spans_the_whole_file_is_the_file() {
    let web = Web::start(|_| Answer::new(206, "whole").with("content-range", "bytes 0-4/5"));
    assert_bundles(&Home::new(), &format!("{}/file", web.url), b"whole");
}

#[test]
fn a_body_that_closes_short_of_the_size_that_head_gave_is_fetched_again() {
    for cuts in [1, usize::MAX] {
        let gets = AtomicUsize::new(0);
        let url = wire(move |asked, out| {
            if asked.method == "HEAD" {
                return head(out, 200, &["content-length: 9000"]);
            }
            head(out, 200, &[])?;
            out.write_all(&noise(1, if gets.fetch_add(1, SeqCst) < cuts { 4000 } else { 9000 }))
        }) + "/disk.img";
        let home = with_settings("attempts = 3");
        if cuts == 1 {
            assert_bundles(&home, &url, &noise(1, 9000));
        } else {
            bundle(&home, &url).exits(1).says("ended after 4000 of 9000 bytes");
            assert_bundles(&with_checksum(&url, &noise(1, 4000)), &url, &noise(1, 4000));
        }
    }
}

#[test]
fn a_body_that_is_longer_than_head_said_is_not_cut_to_fit() {
    let url = wire(|asked, out| {
        if asked.method == "HEAD" {
            return head(out, 200, &["content-length: 4000", "etag: \"1\""]);
        }
        head(out, 200, &["etag: \"1\""])?;
        out.write_all(&noise(1, 9000))
    });
    assert_bundles(&Home::new(), &format!("{url}/file"), &noise(1, 9000));
}

#[test]
fn an_encoding_that_was_not_asked_for_is_refused() {
    let once = gzip(b"content");
    let twice = gzip(&once);
    for (name, body) in [("notes.txt", once), ("a.tar.gz", twice)] {
        let served = body.clone();
        let web = Web::start(move |asked| Answer::file(asked, &served).with("content-encoding", "gzip"));
        let url = format!("{}/{name}", web.url);
        bundle(&Home::new(), &url).exits(1).says("content encoding gzip");
        assert!(web.take_log().iter().all(|asked| asked.header("accept-encoding") == "identity"));
        assert_bundles(&with_checksum(&url, &body), &url, &body);
    }
    let web = Web::start(|asked| Answer::file(asked, b"content").with("content-encoding", "UTF-8"));
    assert_bundles(&Home::new(), &format!("{}/notes.txt", web.url), b"content");
}

#[test]
fn a_web_page_is_taken_only_where_one_can_be_meant() {
    let web = Web::start(|asked| {
        let body = match asked.path.split('/').nth(1).unwrap() {
            "gated" => return Answer::new(302, "").with("location", "/form/session"),
            "form" => SIGN_IN,
            "manual" => MANUAL,
            "blocked" => "<center><h1>Access blocked by proxy",
            "forward" => "<!-- proxy -->\n<script>location = '/portal'</script>",
            _ => "<?xml version=\"1.0\"?><svg/>",
        };
        Answer::file(asked, body.as_bytes()).with("content-type", "text/html")
    });
    let url = |path| format!("{}/{path}", web.url);
    let home = Home::new();
    for path in [
        "manual/kubectl",
        "blocked/a.sh",
        "form/a.tgz",
        "form/kubectl",
        "manual/a.sh",
        "forward/a.iso",
        "gated/kubectl",
        "gated/a.html",
    ] {
        bundle(&home, &url(path)).exits(1).says("gave a web page instead");
    }
    assert_bundles(&home, &url("form/login.html"), SIGN_IN.as_bytes());
    assert_bundles(&home, &url("form/login.html.j2"), SIGN_IN.as_bytes());
    assert_bundles(&home, &url("manual/guide.html"), MANUAL.as_bytes());
    bundle(&home, &url("drawing/a.svg")).exits(0);

    let home = with_checksum(&url("form/a.dat"), SIGN_IN.as_bytes());
    assert_bundles(&home, &url("form/a.dat"), SIGN_IN.as_bytes());
    home.write("stowage.toml", "offline = true");
    bundle(&home, &url("form/a.dat")).exits(1).says("gave a web page instead");
}

#[test]
fn a_servers_message_or_an_empty_body_is_no_archive() {
    let web = Web::start(|asked| match asked.path.split('/').nth(1).unwrap() {
        "gated" => Answer::new(302, "").with("location", "/users/sign_in"),
        "empty" => Answer::new(200, ""),
        "plain" => Answer::new(200, "Access denied").with("content-type", "text/plain"),
        _ => Answer::new(200, r#"{"error":"login required"}"#),
    });
    let home = Home::new();
    for (path, message) in [
        ("gated/settings.json", "led to a sign-in address"),
        ("gated/a.tar.gz", "gave a message instead"),
        ("json/a.zip", "gave a message instead"),
        ("plain/a.deb", "gave a message instead"),
        ("empty/a.tar.gz", "gave nothing instead"),
    ] {
        bundle(&home, &format!("{}/{path}", web.url)).exits(1).says(message);
    }
    assert_bundles(&home, &format!("{}/empty/a.txt", web.url), b"");
}

#[test]
fn an_archive_with_no_stated_size_must_have_its_own_end() {
    let made = Home::new();
    made.write("a", noise(1, 100_000));
    made.sh("tar cf a.tar a; gzip -k a; xz -k a; bzip2 -k a; zstd -q a; git init -q; git add a");
    made.sh("git archive -o a.zip $(git write-tree)");
    let folder = made.path("");
    let url = wire(move |asked, out| {
        let (part, name) = asked.path[1..].split_once('/').unwrap();
        let content = std::fs::read(folder.join(name))?;
        head(out, 200, &[])?;
        out.write_all(if part == "cut" { &content[..5120] } else { &content })
    });
    for name in ["a.tar", "a.gz", "a.xz", "a.bz2", "a.zst", "a.zip"] {
        let home = with_settings("attempts = 1");
        bundle(&home, &format!("{url}/cut/{name}")).exits(1).says("inside its archive");
        assert_bundles(&home, &format!("{url}/whole/{name}"), &made.bytes(name));
    }
}

#[test]
fn a_web_page_is_no_manifest() {
    let web = Web::start(|_| Answer::new(200, SIGN_IN));
    let home = Home::new();
    home.write("v.yaml", naming(&[format!("{}/app:1", web.host)], &[]));
    home.run("stowage bundle v.yaml").exits(1).says("gave a web page instead");
}

#[test]
fn the_size_limit_stops_a_file_with_no_end_and_spares_one_that_states_its_size() {
    let home = with_settings("max-unknown-size = '1MiB'");
    let endless = wire(|_, out| head(out, 200, &[]).and_then(|()| flood(out, &[7; 50_000])));
    bundle(&home, &format!("{endless}/file")).exits(1).says("over the limit of 1.0 MiB");
    assert_eq!(home.ok("find .cache -size +100k").stdout, "");
    let web = Web::start(|_| Answer::new(200, noise(1, 3 << 20)));
    assert_bundles(&home, &format!("{}/file", web.url), &noise(1, 3 << 20));
}

#[test]
fn a_file_with_no_end_or_an_absurd_size_stops_before_the_disk_is_full() {
    let url = wire(|asked, out| {
        let absurd = ["content-length: 1000000000000000", "etag: \"1\""];
        head(out, 200, if asked.path == "/absurd" { &absurd } else { &[] })?;
        flood(out, &[7; 50_000])
    });
    let home = Home::new();
    home.write("small.sh", "mount -t tmpfs -o size=20m none small && ! $STOWAGE lock v.yaml --cache small");
    for (path, message) in [("endless", "it has not ended after"), ("absurd", "the disk is too full")] {
        home.write("v.yaml", naming(&[""; 0], &[&format!("{url}/{path}")]));
        let run = home.sh("mkdir -p small; unshare --map-root-user --mount bash small.sh").says(message);
        assert!(!run.mentions("No space left"));
    }
}

#[test]
fn a_server_that_trickles_is_given_up() {
    let url = wire(|asked, out| match &asked.path[..] {
        "/headers" => out.write_all(b"HTTP/1.1 200 OK\r\nx: ").and_then(|()| drip(out, b"x")),
        "/resumable" => {
            head(out, 200, &["content-length: 100000", "etag: \"1\""]).and_then(|()| drip(out, b"x"))
        }
        _ => head(out, 200, &[]).and_then(|()| drip(out, b" ")),
    });
    let home = with_settings("idle-timeout = 1\nattempts = 4");
    bundle(&home, &format!("{url}/headers")).exits(1).says("gave no answer within 1 seconds");
    bundle(&home, &format!("{url}/plain")).exits(1).says("trickles");
    bundle(&home, &format!("{url}/resumable")).exits(1).says("trickles");
    home.write("v.yaml", naming(&[format!("{}/app:1", &url[7..])], &[]));
    home.run("stowage bundle v.yaml").exits(1).says("trickles");
}

#[test]
fn resuming_goes_on_only_while_it_keeps_up_the_lowest_speed() {
    for step in [1, 10_000] {
        let web = Web::start(move |asked| Answer::file(asked, &noise(1, 60_000)).cut_after(step));
        let home = with_settings("attempts = 3");
        let url = format!("{}/file", web.url);
        if step == 1 {
            bundle(&home, &url).exits(1).says("tried 3 times");
        } else {
            assert_bundles(&home, &url, &noise(1, 60_000));
        }
    }
}

#[test]
fn transfers_that_share_a_thin_link_finish_though_each_is_under_the_lowest_speed() {
    let url = wire(|asked, out| {
        head(out, 200, &["content-length: 2000", "etag: \"1\""])?;
        for _ in 0..if asked.method == "GET" { 50 } else { 0 } {
            out.write_all(&[7; 40])?;
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    });
    let urls: Vec<_> = (0..24).map(|number| format!("{url}/{number}")).collect();
    let home = with_settings("idle-timeout = 2\nattempts = 1");
    home.write("v.yaml", naming(&[""; 0], &urls.iter().map(String::as_str).collect::<Vec<_>>()));
    home.ok("stowage lock v.yaml");
    assert_eq!(home.read("stowage.lock").matches(&sha256(&[7; 2000])).count(), 24);
}
