//! Both versions of git's protocol, with shallow and partial clones, held against what git's own server gives.

use std::{io::Write, net::TcpStream};

use super::Server;
use crate::{
    git::peers::{Source, git, git_command, name_charts, served_path},
    support::*,
};

fn serve(source: &Source, references: &[&str]) -> (Home, Server, String) {
    let home = Home::new();
    name_charts(&home, &source.url, references);
    home.ok("stowage bundle versions.yaml -o b.tar.zst");
    let server = Server::start(&home, "stowage serve b.tar.zst");
    let url = format!("{}/{}", server.url, served_path(&source.url));
    (home, server, url)
}

#[test]
fn shallow_and_partial_clones_get_the_objects_that_gits_own_server_gives() {
    let source = Source::new();
    source.grow(1);
    for day in 1..=6 {
        std::fs::write(source.path().join("chart/notes"), "line\n".repeat(day * 100)).unwrap();
        let mut commit = git_command(&source.path(), "commit -qam Change");
        assert!(
            commit.env("GIT_COMMITTER_DATE", format!("2040-01-0{day}T12:00:00Z")).status().unwrap().success()
        );
    }
    source.git("branch old master~3");
    source.git("config uploadpack.allowFilter true");
    source.git("config uploadpack.allowAnySHA1InWant true");
    let (home, _server, url) = serve(&source, &["master", "old"]);
    let own = format!("file://{}", source.path().display());
    let journeys: [(&str, &[&str]); 9] = [
        ("", &[]),
        (" --depth 1", &["fetch -q --deepen 2", "fetch -q --depth 4", "fetch -q --unshallow"]),
        (" --shallow-since 2040-01-04T00:00:00Z", &["fetch -q --shallow-since 2040-01-02T00:00:00Z"]),
        (" --shallow-exclude old", &[]),
        (" --filter blob:none", &["checkout -q master", "checkout -q master~2"]),
        (" --filter blob:limit=2k", &[]),
        (" --filter tree:0", &["checkout -q master"]),
        (" --filter tree:2", &[]),
        (" --filter combine:tree:3+blob:limit=1k --depth 2", &["checkout -q master"]),
    ];
    for version in [0, 2] {
        for (flags, steps) in journeys {
            let [ours, theirs] = [&url, &own].map(|url| {
                home.sh("rm -rf clone");
                git(
                    &home.path(""),
                    &format!("-c protocol.version={version} clone -qn --single-branch{flags} {url} clone"),
                );
                let run =
                    |line: &str| git(&home.path("clone"), &format!("-c protocol.version={version} {line}"));
                let held = || (run("cat-file --batch-all-objects --batch-check"), run("rev-list master"));
                let mut states = vec![held()];
                for step in steps {
                    run(step);
                    states.push(held());
                }
                states
            });
            assert_eq!(ours, theirs, "version {version}:{flags}");
        }
    }
    let trace = Run::of(
        git_command(&home.path(""), &format!("ls-remote --symref {url}")).env("GIT_TRACE_PACKET", "1"),
    );
    trace.exits(0).says("< version 2").says("ref: refs/heads/master\tHEAD");
}

#[test]
fn clients_that_stop_reading_hold_up_no_other_clone() {
    let source = Source::new();
    source.grow(1);
    add_large_files(&source);
    let commit = source.commit(&[]);
    let (home, server, url) = serve(&source, &["master"]);
    let stall = |extra: &str| {
        let want = format!("want {commit} side-band-64k ofs-delta\n");
        let body = format!("{:04x}{want}{extra}00000009done\n", want.len() + 4);
        let (mut socket, path) =
            (TcpStream::connect(&server.host).unwrap(), url.strip_prefix(&server.url).unwrap());
        let head =
            format!("POST {path}/git-upload-pack HTTP/1.1\r\nHost: site\r\nContent-Length: {}", body.len());
        write!(socket, "{head}\r\n\r\n{body}").unwrap();
        socket
    };
    let _stalled: Vec<_> = (0..40).flat_map(|_| [stall(""), stall("000ddeepen 1\n")]).collect();
    for flags in ["", " --depth 1"] {
        home.sh("rm -rf clone");
        git(&home.path(""), &format!("clone -q{flags} {url} clone"));
    }
    assert!(server.metric("connections") > 80.0);
}

/// Adds more than the kernel buffers for one connection.
fn add_large_files(source: &Source) {
    for number in 0..6 {
        std::fs::write(source.path().join(format!("large-{number}")), noise(number, 1_000_000)).unwrap();
    }
}

#[test]
fn annotated_tags_are_advertised_peeled_and_follow_a_shallow_clone() {
    let (home, source) = (Home::new(), Source::new());
    source.grow(2);
    source.git("tag -a v1 -m One master~1");
    source.git("tag -a v2 -m Two");
    home.write("stowage.yaml", format!("stowage: 1\ngit: ['{}']\n", source.url));
    home.ok("stowage bundle stowage.yaml -o b.tar.zst");
    let server = Server::start(&home, "stowage serve b.tar.zst");
    let url = format!("{}/{}", server.url, served_path(&source.url));
    for version in [0, 2] {
        let run = |line: &str| git(&home.path(""), &format!("-c protocol.version={version} {line}"));
        assert_eq!(run(&format!("ls-remote --symref {url}")), source.git("ls-remote --symref ."));
        run(&format!("clone -q --depth 1 {url} tip{version}"));
        run(&format!("clone -q --depth 1 --filter blob:none --branch v1 {url} tag{version}"));
        assert_eq!(
            [format!("-C tip{version} describe"), format!("-C tag{version} describe")].map(|line| run(&line)),
            ["v2", "v1"]
        );
    }
}
