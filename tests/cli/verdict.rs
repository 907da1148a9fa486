//! Every reference is carried, excused, a gap or a doubt, and every command says the same.

use crate::{helm::catalogue, support::*};

/// A registry with one image, and values that name it beside an image that has no tag.
fn with_a_doubt(home: &Home) -> Registry {
    let source = Registry::start();
    let image = source.put("app:1", &Image::new(&[1]));
    home.write(
        "docs/values.yaml",
        format!("image: {image}\nmetrics:\n  image: {{repository: r.example/exporter, tag: ''}}\n"),
    );
    source
}

/// A repository in the folder `name`, whose one commit holds a chart.
pub fn git_repository(home: &Home, name: &str, version: &str) -> String {
    home.write(&format!("{name}/c/Chart.yaml"), format!("apiVersion: v2\nname: c\nversion: {version}\n"));
    let commit = "git -c user.name=t -c user.email=t@t.example commit -qm chart";
    let run = home.sh(&format!("cd {name}; git init -qb main; git add .; {commit}; git rev-parse HEAD"));
    run.stdout.trim().to_owned()
}

#[test]
fn a_doubt_reaches_the_lock_and_every_command_on_the_far_side() {
    let home = Home::new();
    let _source = with_a_doubt(&home);
    let doubt = "r.example/exporter has no tag here";
    home.ok("stowage bundle docs -o b.tar.zst")
        .says(doubt)
        .says("complete for what the documents name; 1 doubt");
    home.ok("stowage lock docs");
    let lock: serde_json::Value = serde_json::from_str(&home.read("stowage.lock")).unwrap();
    assert_eq!(lock["doubts"][0]["file"], "values.yaml");
    assert_eq!(lock["doubts"][0]["line"], 3);

    let target = Registry::start();
    let push = format!("push b.tar.zst --registry {}", target.host);
    for command in [
        "verify b.tar.zst",
        "inspect b.tar.zst",
        "inspect b.tar.zst --format html",
        "load b.tar.zst --into site",
        "verify site",
        &push,
    ] {
        home.ok(&format!("stowage {command}")).says("exporter has no tag here").says("1 doubt");
    }
    home.ok("stowage inspect b.tar.zst --format cyclonedx").says(doubt);
    home.run("stowage verify b.tar.zst --strict").exits(3);
    let served = home.serve("b.tar.zst");
    assert_eq!(get(&format!("{}/healthz", served.url)).status, 200);
}

#[test]
fn strict_makes_a_doubt_a_gap_and_ignore_excuses_it() {
    let home = Home::new();
    let _source = with_a_doubt(&home);
    home.run("stowage plan docs --strict").exits(1).says("--strict counts as gaps");
    home.run("stowage bundle docs --strict -o b.tar.zst").exits(1).says("nothing was fetched");
    home.run("stowage bundle docs --strict --keep-going -o b.tar.zst").exits(3);
    home.run("stowage verify b.tar.zst").exits(3).says("exporter");

    home.write("docs/stowage.toml", "strict = true\nignore = ['values.yaml#metrics.**']\n");
    home.ok("stowage bundle docs").says("complete for what was selected; 1 left out on purpose");
    home.ok("stowage verify bundles/docs.tar.zst --strict").says("values.yaml#metrics.image");
    let run = home.ok("stowage rewrite bundles/docs.tar.zst -o out");
    assert!(!run.mentions("exporter"), "{run:?}");
}

#[test]
fn ignore_gets_past_errors_in_files_and_in_values() {
    let (home, source) = (Home::new(), Registry::start());
    let image = source.put("app:1", &Image::new(&[1]));
    home.write(
        "docs/v.yaml",
        versions(&format!("  images: {{a: {image}}}\n  charts:\n    old: {{type: olden, location: x}}\n")),
    );
    home.write("docs/tools/broken.yaml", "a: [\n");
    home.sh("ln -s nowhere docs/tools/link.yaml");
    home.run("stowage plan docs --ignore tools").exits(3).says("olden");
    home.run("stowage plan docs/v.yaml docs/tools/broken.yaml --ignore v.yaml#data.charts.old").exits(2);

    home.ok("stowage bundle docs --ignore tools/** --ignore v.yaml#data.charts.old")
        .says("3 left out on purpose");
    home.ok("stowage rewrite bundles/docs.tar.zst -o out");
    assert!(home.read("out/v.yaml").contains("localhost:5000/"));
    home.ok("stowage rewrite bundles/docs.tar.zst docs -o own");
    assert_eq!(home.read("own/v.yaml"), home.read("bundles/docs/v.yaml"));
}

#[test]
fn plan_takes_the_selection() {
    let home = Home::new();
    home.write("v.yaml", naming(&["a.example/one:1", "a.example/two:1"], &["https://a.example/f"]));
    let plan = home.ok("stowage plan v.yaml --only images --skip *two --json").json();
    assert_eq!(plan["artifacts"].as_array().unwrap().len(), 1);
    assert_eq!(plan["artifacts"][0]["name"], "a.example/one:1");
    assert_eq!(plan["left_out"].as_array().unwrap().len(), 2);
}

#[test]
fn many_doubts_of_one_cause_take_a_few_lines() {
    let home = Home::new();
    let values: String =
        (0..40).map(|n| format!("c{n}:\n  image: {{repository: r.example/c{n}, tag: ''}}\n")).collect();
    home.write("values.yaml", format!("image: r.example/app:1\n{values}"));
    let run = home.ok("stowage plan values.yaml").says("(40 doubts)").says("and 37 more");
    assert!(run.stderr.lines().count() < 8, "{}", run.stderr);
    home.ok("stowage plan values.yaml -v").says("r.example/c39");
    assert_eq!(home.ok("stowage plan values.yaml --json").json()["problems"].as_array().unwrap().len(), 40);
}

#[test]
fn every_command_on_an_incomplete_bundle_exits_with_3() {
    let (home, source, target) = (Home::new(), Registry::start(), Registry::start());
    let image = source.put("app:1", &Image::new(&[1]));
    home.write("images.txt", format!("{image}\n{}/gone:1\n", source.host));
    home.run("stowage bundle images.txt --keep-going -o p.tar.zst").exits(3);
    home.sh("ssh-keygen -q -t ed25519 -f key -N ''");
    let push = format!("push p.tar.zst --registry {}", target.host);
    for command in [
        "verify p.tar.zst",
        "inspect p.tar.zst",
        "load p.tar.zst --into site",
        &push,
        "rewrite p.tar.zst -o out",
        "sign p.tar.zst --key key",
    ] {
        home.run(&format!("stowage {command}")).exits(3).says("gone:1");
    }
    assert_eq!(home.pull(&format!("{}/{}/app:1", target.host, source.folder())), Image::new(&[1]).digest());
}

#[test]
fn a_tar_chart_must_be_a_whole_archive_with_its_chart_in_it() {
    let home = Home::new();
    home.write("src/app/Chart.yaml", "name: app\nversion: 1.0.0\n");
    home.write("www/page.tgz", "Please sign in.\n".repeat(100));
    home.sh("cd src; tar czf ../www/good.tgz app; tar cJf ../www/good.txz app; head -c -4 ../www/good.tgz >../www/cut.tgz");
    let web = Web::folder(home.path("www"));
    for (name, subpath, code) in [
        ("good.tgz", "app", 0),
        ("good.txz", "app", 0),
        ("good.tgz", "other", 1),
        ("cut.tgz", "app", 1),
        ("page.tgz", "app", 1),
    ] {
        let chart =
            format!("  charts:\n    a: {{type: tar, location: '{}/{name}', subpath: {subpath}}}\n", web.url);
        home.write("v.yaml", versions(&chart));
        home.run("stowage bundle v.yaml").exits(code);
    }
}

#[test]
fn a_chart_is_served_under_the_version_that_upstream_lists_it_by() {
    let (home, source) = (Home::new(), Registry::start());
    home.write("app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.1.0\n");
    home.sh(&format!(
        "helm package app -d www; helm repo index www; sed -i 's/version: 0.1.0/version: 1.2.3/' www/index.yaml
        helm push --plain-http www/app-0.1.0.tgz oci://{0}; crane tag {0}/app:0.1.0 1.2.3",
        source.host
    ));
    let web = Web::folder(home.path("www"));
    for (repository, version) in [(web.url.clone(), "^1"), (format!("oci://{}", source.host), "1.2.3")] {
        home.write("v.yaml", catalogue(&repository, &[("app", version)]));
        home.sh("$STOWAGE lock v.yaml; $STOWAGE bundle v.yaml --lock stowage.lock; $STOWAGE verify bundles/v.tar.zst");
        let served = home.serve("bundles/v.tar.zst");
        home.ok(&format!("stowage rewrite bundles/v.tar.zst -o out --registry {}", served.host));
        let url = home.read("out/v.yaml").split("url: ").nth(1).unwrap().lines().next().unwrap().to_owned();
        let chart = if url.starts_with("oci") { format!("{url}/app") } else { format!("app --repo {url}") };
        home.sh(&format!("rm -rf got; mkdir got; helm pull --plain-http {chart} --version {version} -d got; cmp got/* www/*.tgz"));
    }
}

#[test]
fn two_charts_that_would_share_a_path_are_refused() {
    let home = Home::new();
    for (folder, note) in [("www/b", "one"), ("www/c", "two")] {
        home.write(
            "app/Chart.yaml",
            format!("apiVersion: v2\nname: app\nversion: 1.0.0\ndescription: {note}\n"),
        );
        home.sh(&format!("helm package app -d '{folder}'; helm repo index '{folder}'"));
    }
    let web = Web::folder(home.path("www"));
    home.write("one.yaml", catalogue("http://charts.example/r", &[("app", "1.0.0")]));
    home.write("two.yaml", catalogue("https://charts.example/r", &[("app", "1.0.0")]));
    let remaps =
        format!("--remap http://charts.example/r={0}/b --remap https://charts.example/r={0}/c", web.url);
    home.run(&format!("stowage bundle one.yaml two.yaml {remaps}")).exits(2).says("charts.example/r");
    assert!(!home.path("bundles/one.tar.zst").exists());
}

#[test]
fn a_repository_may_lie_inside_another_and_be_spelled_two_ways() {
    let home = Home::new();
    let commits = [git_repository(&home, "outer", "1.0.0"), git_repository(&home, "inner", "2.0.0")];
    home.sh("git -C outer branch other");
    let chart = |name: &str, location: &str, reference: &str| {
        format!("    {name}: {{type: git, location: '{location}', reference: {reference}, subpath: c}}\n")
    };
    let charts = [
        chart("a", "https://git.example/x", "main"),
        chart("b", "https://git.example/x/config", "main"),
        chart("c", "http://git.example/x", "other"),
    ];
    home.write("v.yaml", versions(&format!("  charts:\n{}", charts.concat())));
    home.sh(
        "$STOWAGE bundle v.yaml --remap git.example/x=$PWD/outer --remap git.example/x/config=$PWD/inner",
    );
    home.ok("stowage load bundles/v.tar.zst --into site");
    let (served, plain) = (home.serve("site"), Web::folder(home.path("site/public")));
    for root in [&served.url, &plain.url] {
        for (path, branch, commit) in
            [("x", "main", &commits[0]), ("x", "other", &commits[0]), ("x/config", "main", &commits[1])]
        {
            home.sh(&format!("rm -rf got; git clone -qb {branch} {root}/git/git.example/{path} got; git -C got rev-parse HEAD")).says(commit);
        }
    }
}

#[test]
fn a_lock_with_an_unknown_section_says_to_upgrade() {
    let home = Home::new();
    home.write("new.lock", r#"{"format": 1, "tomorrow": {}}"#);
    home.run("stowage diff new.lock new.lock").exits(2).says("upgrade");
}

#[test]
fn a_token_in_an_old_lock_is_not_shown() {
    let home = Home::new();
    let pin = format!(r#"{{"digest": "{}", "size": 0}}"#, sha256(b""));
    home.write(
        "old.lock",
        format!(r#"{{"format": 1, "files": {{"https://a.example/f?token=canary-value": {pin}}}}}"#),
    );
    home.write("empty.lock", r#"{"format": 1}"#);
    let run = home.ok("stowage diff empty.lock old.lock").says("https://a.example/f");
    assert!(!run.mentions("canary"));
}

#[test]
fn an_incomplete_bundle_replaces_a_complete_release_only_when_the_user_asks() {
    let home = Home::new();
    home.write("www/a", "a");
    let web = Web::folder(home.path("www"));
    let [present, absent] = ["a", "b"].map(|name| format!("{}/{name}", web.url));
    home.write("v.yaml", naming(&[""; 0], &[&present]));
    home.sh("$STOWAGE bundle v.yaml -o whole.tar.zst; $STOWAGE load whole.tar.zst --into site");
    home.write("v.yaml", naming(&[""; 0], &[&present, &absent]));
    home.run("stowage bundle v.yaml -o part.tar.zst --keep-going").exits(3);

    home.run("stowage load part.tar.zst --into site").exits(3).says("stays active");
    let listed = home.ok("stowage releases site --json").json();
    assert_eq!(listed["active"], listed["releases"][0]["id"]);
    home.sh("cp -a site lost; rm lost/current/site*.json");
    assert_eq!(home.ok("stowage releases lost --rebuild --json").json()["active"], listed["active"]);
    home.run("stowage load part.tar.zst --into site --activate").exits(3);
    assert_eq!(home.ok("stowage releases site --json").json()["active"], listed["releases"][1]["id"]);
}
