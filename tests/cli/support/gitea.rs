//! Gitea: a second real registry, a Helm repository and a git server, with logins.

use std::{
    os::unix::{fs::chown, process::CommandExt},
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Asked, Home, Peer, Run};

const NOBODY: u32 = 65534;

pub struct Gitea {
    /// `127.0.0.1:PORT`.
    pub host: String,
    pub url: String,
    _peer: Peer,
    _home: Home,
}

impl Gitea {
    /// The one account, which owns every repository and package.
    pub const USER: &str = "team";
    pub const PASSWORD: &str = "correct-horse-battery";

    pub fn start() -> Self {
        let home = Home::new();
        // A missing Gitea shows here, while it still runs as the test's own user.
        home.ok("gitea --version");
        // Another user may have no way into the folder where it is installed.
        home.sh(r#"program=$(realpath "$(type -P gitea)"); ln "$program" gitea || cp "$program" gitea"#);
        if is_root() {
            chown(home.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        configure(&home, 0);
        Run::of(&mut gitea(&home, "migrate")).exits(0);
        let account =
            format!("--username {} --password {} --email team@site.example", Self::USER, Self::PASSWORD);
        Run::of(&mut gitea(&home, &format!("admin user create {account} --must-change-password=false")))
            .exits(0);
        let (peer, port) = Peer::listening(|port| {
            configure(&home, port);
            gitea(&home, "web")
        });
        let host = format!("127.0.0.1:{port}");
        Self { url: format!("http://{host}"), host, _peer: peer, _home: home }
    }

    /// A `.netrc` with the account's login, which Stowage, git and curl all read.
    pub fn netrc(&self) -> String {
        format!("machine 127.0.0.1 login {} password {}\n", Self::USER, Self::PASSWORD)
    }

    /// Pushes every branch and tag of the repository in `folder`, and gives the address to clone it from.
    pub fn push_git(&self, home: &Home, folder: &str, name: &str, private: bool) -> String {
        let repository = serde_json::json!({ "name": name, "private": private, "default_branch": "main" });
        self.post("/api/v1/user/repos", "application/json", repository.to_string().into());
        let path = format!("{}/{}/{name}.git", self.host, Self::USER);
        let refs = "refs/heads/*:refs/heads/* refs/tags/*:refs/tags/*";
        home.ok(&format!("git -C {folder} push -q http://{}:{}@{path} {refs}", Self::USER, Self::PASSWORD));
        format!("http://{path}")
    }

    /// Uploads a packaged chart, and gives the address of the Helm repository.
    pub fn put_chart(&self, archive: Vec<u8>) -> String {
        let repository = format!("/api/packages/{}/helm", Self::USER);
        self.post(&format!("{repository}/api/charts"), "application/octet-stream", archive);
        format!("{}{repository}", self.url)
    }

    fn post(&self, path: &str, media_type: &str, body: Vec<u8>) {
        let login = BASE64_STANDARD.encode(format!("{}:{}", Self::USER, Self::PASSWORD));
        let request = Asked { body: body.into(), ..Asked::new("POST", path) };
        let answer = request
            .with("content-type", media_type)
            .with("authorization", &format!("Basic {login}"))
            .send(&self.url);
        assert_eq!(answer.status, 201, "{}", String::from_utf8_lossy(&answer.body));
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Gitea must not run as root.
fn gitea(home: &Home, arguments: &str) -> Command {
    let folder = home.path("").display().to_string();
    let mut command =
        home.command(&format!("{folder}gitea --work-path {folder} --config {folder}app.ini {arguments}"));
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn configure(home: &Home, port: u16) {
    let settings = format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
         DISABLE_SSH = true\nOFFLINE_MODE = true\nLFS_START_SERVER = true\n\
         [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
         [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2_v1\n\
         [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n"
    );
    let _ = std::fs::remove_file(home.path("app.ini"));
    home.write("app.ini", settings);
    if is_root() {
        chown(home.path("app.ini"), Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
