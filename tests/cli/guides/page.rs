//! Following a page of the manual as its reader would: saving its files, typing its commands, and comparing what they print.
//!
//! A block under a line such as `` `stowage.yaml`: `` is a file, and a `console` block holds commands with their output.

use std::{collections::VecDeque, fs::File, os::unix::fs::symlink, path::PathBuf, process::Command};

use regex::Regex;

use super::internet::Internet;
use crate::support::*;

/// Where the guides' clients find `stowage serve`.
pub const MIRROR: &str = "http://mirror.example:5000";
const LISTEN: &str = "0.0.0.0:5000";
const UPDATE: &str = "STOWAGE_UPDATE_GUIDES";

/// What differs from run to run, or with the versions of the programs that make the artifacts.
const MASKS: [(&str, &str); 5] = [
    (r"SHA256:[\w+/]{43}", "[KEY]"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*Z?", "[TIME]"),
    (r"\b([0-9a-f]{12,}|[0-9A-F]{40})\b", "[HEX]"),
    (r" *\b\d+(\.\d)? [kMGT]?B\b", "[SIZE]"),
    (r"(?m) +$", ""),
];

pub struct Page<'a> {
    pub home: Home,
    /// The programs that the reader has, besides Stowage.
    pub programs: String,
    internet: &'a Internet,
    path: PathBuf,
    unread: VecDeque<String>,
    /// The text so far, with the real output wherever the page's differs.
    read: String,
    last_code: i32,
    server: Option<Peer>,
}

impl<'a> Page<'a> {
    /// `name` is a path in the project.
    pub fn open(name: &str, internet: &'a Internet) -> Self {
        let (home, path) = (Home::new(), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(name));
        fs_err::create_dir(home.path(".bin")).unwrap();
        symlink(STOWAGE, home.path(".bin/stowage")).unwrap();
        let unread = fs_err::read_to_string(&path).unwrap().lines().map(|line| format!("{line}\n")).collect();
        let programs = std::env::var("PATH").unwrap();
        Self { home, programs, internet, path, unread, read: String::new(), last_code: 0, server: None }
    }

    pub fn follow_until(&mut self, heading: &str) {
        while self.unread.front().expect("the page has that heading").trim_end() != heading {
            self.step();
        }
    }

    pub fn follow_to_the_end(&mut self) {
        while !self.unread.is_empty() {
            self.step();
        }
        if is_updating() {
            fs_err::write(&self.path, &self.read).unwrap();
        }
    }

    /// A command in the reader's folder and on the reader's network, with both its streams as one.
    pub fn shell(&self, line: &str) -> Command {
        // Progress depends on how long a run takes, so the pages leave it out.
        let quiet = r#"stowage() { command stowage --quiet "$@"; }"#;
        let mut shell = self.home.command("/bin/bash -o pipefail -c");
        shell.arg(format!("exec 2>&1; {quiet}; (exit {}); {line}", self.last_code));
        shell.env("PATH", format!("{}:{}", self.home.path(".bin").display(), self.programs));
        shell.envs(self.internet.environment()).env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        shell
    }

    /// Takes one line of prose, or one block.
    fn step(&mut self) {
        let caption = self.read.trim_end().lines().last().unwrap_or_default();
        let file = caption.strip_prefix('`').and_then(|rest| rest.strip_suffix("`:"));
        let file = file.filter(|name| !name.contains('`')).map(str::to_owned);
        let line = self.unread.pop_front().unwrap();
        self.read += &line;
        let Some(language) = line.strip_prefix("```") else { return };

        let length = self.unread.iter().position(|line| line == "```\n").expect("the block ends");
        let mut block: String = self.unread.drain(..length).collect();
        if let Some(name) = file {
            self.home.write(&name, &block);
        } else if language == "console\n" {
            block = self.type_in(&block);
        } else {
            let is_stowage = |line: &str| line.starts_with("stowage ");
            assert!(!block.lines().any(is_stowage), "only a `console` block is tested:\n{block}");
        }
        self.read += &(block + &self.unread.pop_front().unwrap());
    }

    /// Runs a block's commands, and gives the block as it should be.
    fn type_in(&mut self, block: &str) -> String {
        let command = Regex::new(r"(?m)^\$ ((?:.*\\\n)*.*)\n").unwrap();
        let lines: Vec<_> = command.captures_iter(block).map(|found| found[1].to_owned()).collect();
        let mut corrected = String::new();
        for (number, (line, shown)) in lines.iter().zip(command.split(block).skip(1)).enumerate() {
            let printed = if line.starts_with("stowage serve ") { self.serve(line) } else { self.run(line) };
            let printed = self.as_for_the_reader(&printed);
            let agrees = agree(shown, &printed);
            assert!(
                agrees || is_updating(),
                "$ {line}\nprints:\n{printed}\nand the page shows:\n{shown}\nIf that is right, run again with {UPDATE}=1."
            );
            let shows_code = lines.get(number + 1).is_some_and(|next| next == "echo $?");
            let shows_error = printed.lines().any(|line| line.starts_with("error: "));
            assert!(
                shows_code || (self.last_code != 0) == shows_error,
                "$ {line}\nexits with {}:\n{printed}",
                self.last_code
            );
            corrected += &format!("$ {line}\n{}", if agrees { shown } else { &printed });
        }
        corrected
    }

    /// The reader has another home folder, and no proxy.
    fn as_for_the_reader(&self, printed: &str) -> String {
        let home = self.home.path("").display().to_string();
        let proxy = format!(" through {}", self.internet.proxy);
        printed.replace(home.trim_end_matches('/'), "/home/you").replace(&proxy, "")
    }

    fn run(&mut self, line: &str) -> String {
        let run = Run::of(&mut self.shell(line));
        self.last_code = run.code;
        run.stdout
    }

    /// Serves on a free loopback port, which then answers for [`MIRROR`]. Gives what it prints as it starts.
    fn serve(&mut self, line: &str) -> String {
        assert!(line.contains(LISTEN), "{line} must listen on {LISTEN}");
        let line = line.trim_end_matches('&').replace(LISTEN, "127.0.0.1:0");
        let log = File::create(self.home.path(".serve.log")).unwrap();
        let mut server = Peer(self.shell(&format!("exec {line} --quiet")).stdout(log).spawn().unwrap());
        let ready = Regex::new(r"(?m)^serving .*(127\.0\.0\.1:\d+).*\n").unwrap();
        wait_until("it serves", || ready.is_match(&self.home.read(".serve.log")) || server.has_ended());
        let printed = self.home.read(".serve.log");
        let Some(found) = ready.captures(&printed) else {
            self.last_code = server.0.wait().unwrap().code().unwrap();
            return printed;
        };
        self.internet.route(MIRROR, &found[1]);
        self.server = Some(server);
        self.last_code = 0;
        printed.replace(&found[1], LISTEN)
    }
}

fn is_updating() -> bool {
    std::env::var_os(UPDATE).is_some()
}

/// A line of `...` in what is shown stands for any number of lines.
fn agree(shown: &str, printed: &str) -> bool {
    let as_pattern = |line: &str| match line {
        "..." => "(?:.*\n)*".to_owned(),
        _ => regex::escape(line) + "\n",
    };
    let pattern: String = mask(shown, &MASKS).lines().map(as_pattern).collect();
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&mask(printed, &MASKS))
}

#[test]
fn only_digests_sizes_and_elided_lines_may_differ_from_the_page() {
    let shown = "1 image\n...\nbundle: a.tar.zst (1.2 kB, release 0123456789ab)\n";
    assert!(agree(shown, "1 image\ncomplete\nbundle: a.tar.zst (980 B, release ba9876543210)\n"));
    assert!(!agree(shown, "2 images\nbundle: a.tar.zst (1.2 kB, release 0123456789ab)\n"));
    assert!(!agree(shown, "1 image\nbundle: a.tar.zst (1.2 kB, release 0123456789ab)\nwarning: more\n"));
    assert!(!agree("", "a warning\n"));
}
