//! Running Stowage and other programs in a folder of their own, with nothing of the user's in reach.

use std::{
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::Peer;

pub const STOWAGE: &str = env!("CARGO_BIN_EXE_stowage");

/// The working folder and the home folder of all that a test runs.
pub struct Home(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A running `stowage serve`.
pub struct Served {
    /// `127.0.0.1:PORT`.
    pub host: String,
    pub url: String,
    _peer: Peer,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}; run scripts/test.sh"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either stream holds the text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.mentions(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs_err::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs_err::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is a program and its arguments, split at spaces. `stowage` is the one under test.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace().map(|word| if word == "stowage" { STOWAGE } else { word });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.0.path()).stdin(Stdio::null());
        command.env_clear().env("HOME", self.0.path()).env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Run {
        self.run(line).exits(0)
    }

    /// A shell script that must succeed. It finds Stowage as `$STOWAGE`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Run {
        Run::of(self.command("bash -euo pipefail -c").arg(script).env("STOWAGE", STOWAGE)).exits(0)
    }

    /// A bundle's root, as `inspect` prints it.
    #[track_caller]
    pub fn root_of(&self, bundle: &str) -> Value {
        self.ok(&format!("stowage inspect {bundle} --root")).json()
    }

    /// Takes a blob out of a bundle with stock tar. `blob` is its record in the root or the lock.
    #[track_caller]
    pub fn blob_in(&self, bundle: &str, blob: &Value) -> Vec<u8> {
        let name = blob["digest"].as_str().unwrap().replace(':', "/");
        self.sh(&format!("tar --zstd -xOf {bundle} blobs/{name} > blob"));
        self.bytes("blob")
    }

    #[track_caller]
    pub fn lock_in(&self, bundle: &str) -> Value {
        serde_json::from_slice(&self.blob_in(bundle, &self.root_of(bundle)["contents"]["lock"])).unwrap()
    }

    /// Serves on a free port. `arguments` start with the bundle or site.
    pub fn serve(&self, arguments: &str) -> Served {
        let mut command = self.command(&format!("stowage serve {arguments} --listen 127.0.0.1:0"));
        let mut peer = Peer(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(peer.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let url = lines.find_map(|line| Some(line.strip_prefix("serving")?.rsplit(' ').next()?.to_owned()));
        let url = url.expect("serve stopped before it was ready");
        Served { host: url.split_once("://").unwrap().1.to_owned(), url, _peer: peer }
    }
}
