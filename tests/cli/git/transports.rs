//! Each way of reaching a repository, and its credentials.

use std::{fs, os::fd::OwnedFd, path::PathBuf, process::Command};

use super::peers::{Mirror, Source, answer, git_command, listen, web_server};

/// Settings come from the environment, which tests share. So the calling test runs again in a process of its
/// own, with `variables` set and `{}` in them standing for a fresh folder. There this returns the folder.
fn own_process(variables: &[(&str, &str)]) -> Option<PathBuf> {
    const FOLDER: &str = "STOWAGE_TEST_FOLDER";
    if let Some(folder) = std::env::var_os(FOLDER) {
        return Some(folder.into());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(FOLDER, path)
        .envs(variables.iter().map(|(name, value)| (name, value.replace("{}", path))))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    None
}

/// Fetches twice, the second time with something to negotiate about, and compares with HTTP.
async fn assert_works(source: &Source, location: &str) {
    let mirror = Mirror::new();
    for _ in 0..2 {
        let commits = source.grow(3);
        source.git("update-ref refs/changes/01/1/1 HEAD");
        source.git("reset -q --hard HEAD~2");
        let references = ["master", &commits[1]];
        let expected = Mirror::new().release(&source.url, &references, None).await;
        assert_eq!(mirror.release(location, &references, None).await, expected, "{location}");
        source.git("reset -q --hard refs/changes/01/1/1");
    }
}

#[tokio::test]
async fn local_paths_the_git_daemon_and_redirects_give_the_same_pack() {
    let source = Source::new();
    let root = source.path().join("..");
    let daemon = listen(move |stream| {
        let (input, output) = (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
        let mut daemon =
            git_command(&root, "daemon --inetd --export-all --log-destination=none --base-path=.");
        daemon.stdin(input).stdout(output).status().unwrap();
    });
    let target = source.url.clone();
    let moved = web_server(move |asked| {
        assert_eq!(asked.method, "GET");
        answer("301 Moved", &format!("Location: {}", asked.target.replace("/old", &target)), b"")
    });
    let path = source.path().display().to_string();
    for location in
        [format!("file://{path}"), path, format!("git://{daemon}/charts"), format!("{moved}/old/")]
    {
        assert_works(&source, &location).await;
    }
}

#[tokio::test]
async fn a_password_comes_from_gits_credential_helper() {
    let Some(folder) = own_process(&[("GIT_CONFIG_GLOBAL", "{}/config"), ("NETRC", "{}/netrc")]) else {
        return;
    };
    let source = Source::behind(|asked, whole| {
        match asked.headers.iter().any(|line| line.ends_with("Basic bWU6cHc=")) {
            true => whole,
            false => answer("401 Unauthorized", "WWW-Authenticate: Basic realm=\"git\"", b""),
        }
    });
    let mirror = Mirror::new();
    mirror.resolve(&source.url, &["master"]).await;
    assert!(mirror.failures().contains("refuses access"));
    fs::write(folder.join("logins"), source.url.replace("//", "//me:pw@").replace("/charts", "\n")).unwrap();
    fs::write(
        folder.join("config"),
        format!("[credential]\nhelper = store --file {}/logins", folder.display()),
    )
    .unwrap();
    assert_works(&source, &source.url).await;
}

#[tokio::test]
async fn ssh_checks_the_host_key_and_keeps_a_path_as_text() {
    let Some(folder) = own_process(&[("GIT_SSH_COMMAND", "ssh -F {}/client")]) else { return };
    for key in ["host", "user"] {
        let made = Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(folder.join(key))
            .status();
        assert!(made.unwrap().success());
    }
    // Run by root, sshd wants this folder, which its service would have made.
    let _ = fs::create_dir_all("/run/sshd");
    let here = folder.display();
    let server = format!("HostKey {here}/host\nAuthorizedKeysFile {here}/user.pub\nStrictModes no\n");
    fs::write(folder.join("server"), server).unwrap();
    let address = listen({
        let settings = folder.join("server");
        move |stream| {
            let (input, output) = (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
            let mut sshd = Command::new("/usr/sbin/sshd");
            sshd.args(["-i", "-E", "/dev/null", "-f"])
                .arg(&settings)
                .stdin(input)
                .stdout(output)
                .status()
                .unwrap();
        }
    });
    let port = address.split(':').nth(1).unwrap();
    let client = format!(
        "HostName 127.0.0.1\nPort {port}\nHostKeyAlias test\nIdentityFile {here}/user\nIdentityAgent none\n\
         UserKnownHostsFile {here}/known\nStrictHostKeyChecking no\n"
    );
    fs::write(folder.join("client"), client).unwrap();

    let (source, mirror) = (Source::new(), Mirror::new());
    let path = folder.join("it's $HOME; a name!");
    std::os::unix::fs::symlink(source.path(), &path).unwrap();
    let location = format!("ssh://{address}{}", path.display());
    mirror.resolve(&location, &["master"]).await;
    assert!(mirror.failures().contains("Host key verification failed"));

    fs::write(folder.join("known"), format!("test {}", fs::read_to_string(folder.join("host.pub")).unwrap()))
        .unwrap();
    assert_works(&source, &location).await;
    assert_works(&source, &format!("127.0.0.1:{}", path.display())).await;
}
