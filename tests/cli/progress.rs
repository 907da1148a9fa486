//! What a terminal shows while a run waits. Each peer holds its answer back until the screen has the line for it.

use std::path::Path;

use regex::Regex;

use crate::support::*;

/// Runs Stowage in a terminal of 80 columns. All that it shows goes to the file `screen` at once.
fn in_terminal(home: &Home, arguments: &str) -> String {
    home.sh(&format!("TERM=xterm script -qefc \"stty cols 80 rows 24; $STOWAGE {arguments}\" screen"));
    home.read("screen")
}

fn wait_for_line(screen: &Path, pattern: &str) {
    let line = Regex::new(pattern).unwrap();
    wait_until(pattern, || line.is_match(&String::from_utf8_lossy(&std::fs::read(screen).unwrap())));
}

#[test]
fn an_image_is_named_while_it_is_resolved_downloaded_checked_pushed_and_tagged() {
    let (home, registry) = (Home::new(), Registry::start());
    registry.put("team/app:1", &Image::new(&[1]));
    let screen = home.path("screen");
    let front = Web::before(&registry.host, move |asked, pass| {
        let (method, path) = (&asked.method[..], &asked.path);
        let line = match method {
            "HEAD" if path.starts_with("/v2/site/") => r"checking +0/1  \S+/team/app",
            "PUT" if path.contains("/blobs/") => r"pushing +0/2  \S+/site/\S+/team/app",
            "PUT" if path.ends_with("/manifests/1") => r"tagging +0/1  \S+/team/app",
            _ if path.starts_with("/v2/team/app/manifests/1") => r"resolving +0/1  \S+/team/app:1",
            _ if path.starts_with("/v2/team/app/blobs/") => r"downloading +0/1  \S+/team/app:1",
            _ => "",
        };
        wait_for_line(&screen, line);
        pass(asked)
    });
    home.write("images.txt", format!("{}/team/app:1\n", front.host));
    assert!(in_terminal(&home, "bundle images.txt -o b.tar.zst").contains("downloading"));
    assert!(
        in_terminal(&home, &format!("push b.tar.zst --registry {}/site", front.host)).contains("tagging")
    );
}

#[test]
fn a_chart_is_named_while_helm_renders_it() {
    let home = Home::new();
    home.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    home.write("shop/templates/a.yaml", "kind: Service\napiVersion: v1\nmetadata: {name: a}\n");
    home.write("stowage.yaml", "stowage: 1\ncharts: [{path: shop}]\n");
    let helm = home.sh("command -v helm").stdout;
    let wait = format!(
        "until grep -Eq 'rendering +0/1  shop' {}; do sleep 0.05; done",
        home.path("screen").display()
    );
    home.write(
        "bin/helm",
        format!("#!/bin/sh\nPATH=/usr/bin:/bin\n[ $1 != template ] || {wait}\nexec {} \"$@\"\n", helm.trim()),
    );
    home.sh("chmod +x bin/helm");
    assert!(
        in_terminal(&home, "--version; PATH=$PWD/bin:$PATH $STOWAGE plan stowage.yaml").contains("rendering")
    );
}

#[test]
fn a_url_is_shown_without_its_query_and_nothing_is_shown_in_a_log_or_when_quiet() {
    let home = Home::new();
    let screen = home.path("screen");
    let web = Web::start(move |asked| {
        if asked.path.starts_with("/held") {
            wait_for_line(&screen, r"downloading +0/1  127\S+/held.bin");
        }
        Answer::new(200, "content")
    });
    home.write("held.yaml", naming(&[""; 0], &[&format!("{}/held.bin?token=hunter2", web.url)]));
    let shown = in_terminal(&home, "lock held.yaml");
    assert!(shown.contains("downloading") && !shown.contains("hunter2"), "{shown}");

    let slow = Web::start(|_| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        Answer::new(200, "content")
    });
    home.write("slow.yaml", naming(&[""; 0], &[&format!("{}/slow.bin", slow.url)]));
    assert!(!in_terminal(&home, "lock -q slow.yaml").contains("downloading"));
    assert!(!home.ok("stowage lock slow.yaml").mentions("downloading"));
}
