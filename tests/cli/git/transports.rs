//! Each way of reaching a repository, and its credentials.

use std::{fs, net::TcpListener, os::fd::OwnedFd, process::Command};

use super::peers::{Source, git_command, name_charts};
use crate::support::{Answer, Home, Run, Web};

/// It has no scheme for a remap to keep, so any kind of location can stand in for it.
const ORIGINAL: &str = "git@git.example:charts";

/// Runs a server for each connection, as inetd does, and returns the address.
fn inetd(server: impl Fn() -> Command + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for stream in listener.incoming().map(|stream| OwnedFd::from(stream.unwrap())) {
            server().stdin(stream.try_clone().unwrap()).stdout(stream).status().unwrap();
        }
    });
    address
}

fn bundle(home: &Home, location: &str) -> Run {
    let mut command = home.command("stowage bundle versions.yaml -o out/site.tar.zst --remap");
    Run::of(command.arg(format!("{ORIGINAL}={location}")).env("GIT_SSH_COMMAND", "ssh -F ~/client"))
}

/// Bundles twice, the second time with something to negotiate about. Each time one commit is hidden under a
/// change ref, and the bundle must be the one that a cold run makes from the folder itself.
fn assert_works(home: &Home, source: &Source, location: &str) {
    for _ in 0..2 {
        let (commits, cold) = (source.grow(3), Home::new());
        source.git("update-ref refs/changes/01/1/1 HEAD");
        source.git("reset -q --hard HEAD~2");
        for (home, location) in [(home, location), (&cold, source.path().to_str().unwrap())] {
            name_charts(home, ORIGINAL, &["master", &commits[1]]);
            bundle(home, location).exits(0);
        }
        let mut lock = home.lock_in("out/site.tar.zst");
        if lock.as_object_mut().unwrap().remove("private").is_none() {
            assert!(home.bytes("out/site.tar.zst") == cold.bytes("out/site.tar.zst"), "{location}");
        }
        // What needed a login is marked so, and differs in nothing else.
        assert_eq!(lock, cold.lock_in("out/site.tar.zst"), "{location}");
        let packs = |home: &Home| home.root_of("out/site.tar.zst")["contents"]["git"].clone();
        assert!(packs(home).is_object() && packs(home) == packs(&cold), "{location}");
        source.git("reset -q --hard refs/changes/01/1/1");
    }
}

#[test]
fn a_folder_the_git_daemon_and_a_redirect_give_the_same_bundle() {
    let source = Source::new();
    let (root, target) = (source.path().join(".."), source.url.clone());
    let daemon =
        inetd(move || git_command(&root, "daemon --inetd --export-all --log-destination=none --base-path=."));
    let moved =
        Web::start(move |asked| Answer::new(301, "").with("location", &asked.path.replace("/old", &target)));
    let folder = format!("file://{}", source.path().display());
    for location in [folder, format!("git://{daemon}/charts"), format!("{}/old/", moved.url)] {
        assert_works(&Home::new(), &source, &location);
    }
    assert!(moved.take_log().iter().all(|asked| asked.method == "GET"));
}

#[test]
fn a_password_comes_from_netrc_or_from_gits_credential_helper() {
    let source = Source::behind(|asked, answer| match asked.header("authorization") {
        "Basic bWU6cHc=" => answer,
        _ => Answer::new(401, "").with("www-authenticate", "Basic realm=\"git\""),
    });
    let (netrc, helper) = (Home::new(), Home::new());
    name_charts(&netrc, ORIGINAL, &["master"]);
    bundle(&netrc, &source.url).exits(1).says("refuses access");
    netrc.write(".netrc", "machine 127.0.0.1 login me password pw\n");
    assert_works(&netrc, &source, &source.url);
    helper.write(".gitconfig", "[credential]\nhelper = store\n");
    helper.write(".git-credentials", source.url.replace("//", "//me:pw@").replace("/charts", "\n"));
    assert_works(&helper, &source, &source.url);
}

#[test]
fn ssh_checks_the_host_key_and_keeps_a_path_as_text() {
    let (source, home) = (Source::new(), Home::new());
    home.sh("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done");
    // Run by root, sshd wants this folder, which its service would have made.
    let _ = fs::create_dir_all("/run/sshd");
    let (here, settings) = (home.path("").display().to_string(), home.path("server"));
    home.write("server", format!("HostKey {here}host\nAuthorizedKeysFile {here}user.pub\nStrictModes no\n"));
    let address = inetd(move || {
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-i", "-E", "/dev/null", "-f"]).arg(&settings);
        sshd
    });
    let port = address.split(':').nth(1).unwrap();
    let keys = format!("IdentityFile {here}user\nUserKnownHostsFile {here}known\nHostKeyAlias test\n");
    home.write("client", format!("Port {port}\nStrictHostKeyChecking no\n{keys}"));

    let path = format!("{here}it's $HOME; a name!");
    std::os::unix::fs::symlink(source.path(), &path).unwrap();
    name_charts(&home, ORIGINAL, &["master"]);
    bundle(&home, &format!("ssh://{address}{path}")).exits(1).says("Host key verification failed");
    home.write("known", format!("test {}", home.read("host.pub")));
    assert_works(&home, &source, &format!("ssh://{address}{path}"));
    assert_works(&home, &source, &format!("127.0.0.1:{path}"));
}
