//! An upstream repository behind `git http-backend`, and a mirror that fetches from it.

use std::{
    cell::Cell,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Answer, Asked, Home, Run, Web, sha256, versions};

/// Git, with none of the user's settings, and strict about what it receives. `line` is split at spaces.
pub fn git_command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    for setting in ["user.name=Test", "user.email=test@mail.example", "transfer.fsckObjects=true"] {
        command.args(["-c", setting]);
    }
    // A repack in the background rewrites `.git/shallow`, and so fails the next fetch.
    command.args(["-c", "maintenance.auto=false"]).args(line.split(' '));
    command
}

pub fn git(folder: &Path, line: &str) -> String {
    let output = git_command(folder, line).output().unwrap();
    assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub struct Source {
    folder: TempDir,
    pub url: String,
    /// The size of each answer.
    answers: Arc<Mutex<Vec<usize>>>,
    _web: Web,
}

impl Source {
    pub fn new() -> Self {
        Self::behind(|_, answer| answer)
    }

    /// `front` may change each of the server's answers.
    pub fn behind(front: impl Fn(&Asked, Answer) -> Answer + Send + Sync + 'static) -> Self {
        let (folder, answers) = (TempDir::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
        git(folder.path(), "init -q -b master charts");
        let (root, log) = (folder.path().to_owned(), answers.clone());
        let web = Web::start(move |asked| {
            let answer = front(asked, http_backend(&root, asked));
            log.lock().unwrap().push(answer.body.len());
            answer
        });
        Self { folder, url: format!("{}/charts", web.url), answers, _web: web }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("charts")
    }

    pub fn git(&self, line: &str) -> String {
        git(&self.path(), line)
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            let path = self.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        self.git("add -A");
        self.git("commit -q --allow-empty -m Change");
        self.git("rev-parse HEAD")
    }

    /// Commits that each add a line to two files, the oldest first.
    pub fn grow(&self, count: usize) -> Vec<String> {
        let mut text = fs::read_to_string(self.path().join("chart/notes")).unwrap_or_default();
        let commit = |_| {
            text += &format!("{}\n", sha256(text.as_bytes()));
            self.commit(&[("chart/notes", &text), ("doc/notes", &text.to_uppercase())])
        };
        (0..count).map(commit).collect()
    }

    /// Those since the last call.
    pub fn answers(&self) -> Vec<usize> {
        std::mem::take(&mut self.answers.lock().unwrap())
    }
}

pub fn http_backend(root: &Path, asked: &Asked) -> Answer {
    let (path, query) = asked.path.split_once('?').unwrap_or((&asked.path, ""));
    let mut backend = git_command(root, "http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REQUEST_METHOD", &asked.method), ("PATH_INFO", path)])
        .envs([
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", asked.header("content-type")),
            ("REMOTE_USER", "test"),
        ])
        .env("HTTP_CONTENT_ENCODING", asked.header("content-encoding"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _ = backend.stdin.take().unwrap().write_all(&asked.body);
    let output = backend.wait_with_output().unwrap().stdout;
    let end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let head = str::from_utf8(&output[..end]).unwrap();
    let field = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").map_or(200, |status| status[..3].parse().unwrap());
    Answer::new(status, &output[end + 4..])
        .with("content-type", field("Content-Type: ").unwrap_or("text/plain"))
}

/// A connected machine, whose runs share a cache.
pub struct Mirror {
    pub home: Home,
    /// More flags for each run.
    pub flags: String,
    /// The chart that its documents name in each commit.
    pub subpath: &'static str,
    bundles: Cell<usize>,
}

/// A bundle of one repository.
#[derive(Debug)]
pub struct Release {
    pub bundle: String,
    /// The lock's pins, by reference.
    pub pins: Value,
    /// What the root says of the pack.
    pub pack: Value,
}

impl PartialEq for Release {
    fn eq(&self, other: &Self) -> bool {
        self.pins == other.pins && self.pack == other.pack
    }
}

impl Mirror {
    pub fn new() -> Self {
        Self::with("")
    }

    pub fn with(flags: &str) -> Self {
        Self { home: Home::new(), flags: flags.to_owned(), subpath: "chart", bundles: Cell::new(0) }
    }

    /// Runs a command of Stowage on a document that names these references.
    pub fn run(&self, command: &str, location: &str, references: &[&str]) -> Run {
        name_charts_at(&self.home, location, references, self.subpath);
        self.home.run(&format!("stowage {command} versions.yaml {}", self.flags))
    }

    /// Pins what it can into `stowage.lock`.
    pub fn lock(&self, location: &str, references: &[&str]) -> Run {
        self.home.ok("rm -f stowage.lock");
        self.run("lock --keep-going", location, references)
    }

    /// The pins in `stowage.lock`, by reference.
    pub fn pins(&self, location: &str) -> Value {
        let lock: Value = serde_json::from_str(&self.home.read("stowage.lock")).unwrap();
        lock["git"][location]["references"].clone()
    }

    /// With `bases`, it is a delta.
    #[track_caller]
    pub fn release(&self, location: &str, references: &[&str], bases: &[&Release]) -> Release {
        self.bundles.set(self.bundles.get() + 1);
        let bundle = self.home.path(format!("{}.tar.zst", self.bundles.get())).display().to_string();
        let since: String = bases.iter().map(|base| format!(" --since {}", base.bundle)).collect();
        self.run(&format!("bundle -o {bundle}{since}"), location, references).exits(0);
        Release {
            pins: self.home.lock_in(&bundle)["git"][location]["references"].clone(),
            pack: self.home.root_of(&bundle)["contents"]["git"][location].clone(),
            bundle,
        }
    }
}

/// Where a mirror serves the repository at this HTTP address.
pub fn served_path(location: &str) -> String {
    location.replace("http://", "git/").replace(':', "-")
}

/// The steps that Armada takes, for each commit.
pub fn assert_checks_out(url: &str, commits: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    git(folder.path(), &format!("clone -q {url} ."));
    for commit in commits {
        git(folder.path(), &format!("fetch -q origin {commit}"));
        git(folder.path(), "checkout -q FETCH_HEAD");
        assert_eq!(git(folder.path(), "rev-parse HEAD"), *commit);
    }
    git(folder.path(), "fsck --strict");
}

/// Writes `versions.yaml`, with the chart in the folder `chart` at each reference.
pub fn name_charts(home: &Home, location: &str, references: &[&str]) {
    name_charts_at(home, location, references, "chart");
}

fn name_charts_at(home: &Home, location: &str, references: &[&str], subpath: &str) {
    let chart = |(number, reference)| {
        format!(
            "    c{number}:\n      type: git\n      location: {location}\n      subpath: '{subpath}'\n      reference: '{reference}'\n"
        )
    };
    let charts: String = references.iter().enumerate().map(chart).collect();
    home.write("versions.yaml", versions(&format!("  charts:\n{charts}")));
}
