//! Lists of checksums, local files, and files at their original paths.

use crate::support::*;

fn upstream() -> (Home, Web) {
    let root = Home::new();
    let web = Web::folder(root.path(""));
    (root, web)
}

#[test]
fn a_checksum_comes_from_a_list_in_any_usual_form() {
    let ((root, web), home) = (upstream(), Home::new());
    root.write("amd64/tool", "the tool");
    root.write("arm64/tool", "another");
    root.sh("sha256sum */tool > gnu; sha512sum -b ./*/tool > binary; sha256sum --tag */tool > bsd
        openssl dgst -sha256 */tool > openssl; sha1sum amd64/tool | cut -c-40 | tr -d '\\n' > lone
        sha256sum < amd64/tool > piped; sha256sum $PWD/amd64/tool > built
        (printf '\\xef\\xbb\\xbf'; sed 's/$/\\r/' gnu) > windows
        sed 's/amd64/x/; s/arm64/amd64/' gnu > wrong; sed 's/tool/else/' gnu > absent
        sed 's/a..64.//' gnu > unclear; echo hello > text");
    let name = |list: &str| {
        home.write(
            "stowage.yaml",
            format!("stowage: 1\nfiles:\n- url: {0}/amd64/tool\n  checksum: {0}/{list}\n", web.url),
        );
    };
    for (list, cause) in [
        ("wrong", "was expected"),
        ("absent", "no checksum for tool"),
        ("unclear", "several checksums"),
        ("text", "holds no MD5"),
        ("gone", "the checksum list"),
    ] {
        name(list);
        home.run("stowage lock stowage.yaml").exits(1).says(cause);
    }
    for list in ["gnu", "binary", "bsd", "openssl", "lone", "piped", "built", "windows"] {
        name(list);
        home.ok("stowage lock stowage.yaml");
        assert!(home.read("stowage.lock").contains("checksums"), "{list}");
    }
    drop(web);
    home.ok("stowage bundle stowage.yaml --lock stowage.lock -o site.tar.zst");
    let rewritten = home.read("site/stowage.yaml");
    assert!(rewritten.contains(&sha256(b"the tool")) && !rewritten.contains("127.0.0.1"), "{rewritten}");
    home.ok("stowage check site.tar.zst site");
}

#[test]
fn local_files_of_any_size_are_served_and_are_not_read_as_documents() {
    let home = Home::new();
    home.write("in/stowage.yaml", "stowage: 1\nfiles:\n  - path: scripts/\n  - {path: disk.raw}\n");
    home.write("in/scripts/deep/a b#1.yaml", "{{ not: [yaml");
    home.write("in/scripts/.empty", "");
    // Larger than a document may be.
    home.sh("truncate -s 70M in/disk.raw");
    home.ok("stowage bundle in -o site.tar.zst");
    assert!(!home.path("site/scripts").exists());
    home.ok("stowage lock in");
    home.ok("stowage check site.tar.zst in");
    home.write("in/scripts/.empty", "changed");
    home.run("stowage check site.tar.zst in").exits(1).says("local:/scripts/.empty");
    home.run("stowage bundle in --lock stowage.lock -o again.tar.zst").exits(1).says("where the lock has");
    home.sh("mv in/disk.raw .; rm -r in/scripts");

    home.ok("stowage load site.tar.zst --into store");
    home.ok("stowage verify store");
    let served = home.serve("store");
    for (number, documents) in ["", "in", "site"].iter().enumerate() {
        home.ok(&format!("stowage rewrite store {documents} -o out{number} --registry {}", served.host));
        assert_eq!(home.read(&format!("out{number}/stowage.yaml")), home.read("out0/stowage.yaml"));
    }
    home.ok(&format!("stowage check store out0 --registry {}", served.host));
    let rewritten = home.read("out0/stowage.yaml");
    let urls: Vec<_> = rewritten
        .lines()
        .filter_map(|line| Some(line[line.find("http:")?..].trim_end_matches(['}', '"'])))
        .collect();
    assert!(
        urls.len() == 2 && rewritten.contains("\n  - url: ") && !rewritten.contains("path"),
        "{rewritten}"
    );
    home.ok(&format!("curl -fsS {}deep/a%20b%231.yaml", urls[0])).says("{{ not: [yaml");
    home.sh(&format!("curl -fsS {} | cmp - disk.raw", urls[1]));
}

#[test]
fn a_served_folder_is_read_as_documents_only_when_it_is_also_included() {
    let home = Home::new();
    home.write(
        "in/apps/pod.yaml",
        "apiVersion: v1\nkind: Pod\nspec: {containers: [{image: 'r.example/a:1'}]}\n",
    );
    home.write("in/stowage.yaml", "stowage: 1\nfiles: [{path: apps}]\n");
    assert!(!home.ok("stowage plan in").mentions("r.example"));
    home.ok("stowage plan in/stowage.yaml in/apps/pod.yaml").says("r.example/a:1");
    home.write("in/stowage.yaml", "stowage: 1\nfiles: [{path: apps}]\ninclude: [apps]\n");
    home.ok("stowage plan in").says("r.example/a:1").says("local:/apps/pod.yaml");
}

#[test]
fn a_file_at_its_original_path_follows_the_active_release() {
    let ((root, web), home) = (upstream(), Home::new());
    home.write("stowage.yaml", format!("stowage: 1\nfiles: ['{}/v1/tool']\n", web.url));
    for night in ["first", "second night"] {
        root.write("v1/tool", night);
        home.ok("stowage bundle stowage.yaml -o night.tar.zst");
        home.ok("stowage load night.tar.zst --into site");
    }
    let (served, plain) = (home.serve("site"), Web::folder(home.path("site/public")));
    let expect = |content: &str| {
        for base in [&served.url, &plain.url] {
            assert_eq!(
                home.ok(&format!("curl -fsS {base}/files/{}/v1/tool", web.host.replace(':', "-"))).stdout,
                content
            );
        }
    };
    expect("second night");
    let releases = home.ok("stowage releases site --json").json();
    home.ok(&format!("stowage releases site --activate {}", releases["releases"][0]["id"].as_str().unwrap()));
    wait_until("the switch", || {
        get(&format!("{}/files/{}/v1/tool", served.url, web.host.replace(':', "-"))).body == b"first"
    });
    expect("first");
    home.ok("stowage verify site");
}

#[test]
fn original_paths_that_clash_fail_nothing_and_never_give_the_wrong_file() {
    let (web, home) = (Web::start(|asked| Answer::new(200, asked.path.clone())), Home::new());
    let paths = ["get?id=1", "get?id=2", "a", "a/b", "tool", "tool?old=1"];
    let files: String = paths.iter().map(|path| format!("- {}/{path}\n", web.url)).collect();
    home.write("stowage.yaml", format!("stowage: 1\nfiles:\n{files}"));
    home.ok("stowage bundle stowage.yaml -o site.tar.zst");
    home.ok("stowage load site.tar.zst --into store");
    home.ok("stowage verify store").says("complete");
    let served = home.serve("store");
    let ask = |path: &str| get(&format!("{}/files/{}/{path}", served.url, web.host.replace(':', "-")));
    assert_eq!(ask("get").status, 404);
    assert_eq!(ask("a/b").body, b"/a/b");
    assert_eq!(ask("tool").body, b"/tool");
}
