//! Real apt, on an empty system, with signatures enforced.

use std::{collections::BTreeSet, fs};

use tempfile::TempDir;

use super::archive::sh;

const CONFIG: &str = r#"
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::http::Proxy "DIRECT";
Debug::NoLocking "true";
Dir::State::status "/dev/null";
"#;

pub struct Apt(TempDir);

impl Apt {
    /// An amd64 host. `sources` may be in either form.
    pub fn with(sources: &str) -> Self {
        Self::on(&["amd64"], sources)
    }

    /// The first architecture is the native one.
    pub fn on(architectures: &[&str], sources: &str) -> Self {
        let apt = Self(TempDir::new().unwrap());
        let root = apt.0.path();
        sh(
            root,
            "mkdir -p var/lib/apt/lists/partial var/cache/apt/archives/partial etc/apt; cd etc/apt; mkdir sources.list.d apt.conf.d preferences.d",
        );
        let (native, all) = (architectures[0], architectures.join(","));
        let config =
            format!("Dir {root:?};\nAPT::Architecture {native:?};\nAPT::Architectures {all:?};{CONFIG}");
        fs::write(root.join("apt.conf"), config).unwrap();
        let name = if sources.starts_with("deb ") { "site.list" } else { "site.sources" };
        fs::write(root.join("etc/apt/sources.list.d").join(name), sources).unwrap();
        apt.update();
        apt
    }

    /// Even a warning fails it.
    pub fn update(&self) {
        assert_eq!(self.apt_get("update --error-on=any 2>&1"), "");
    }

    /// Downloads what an install needs, and gives each package as `NAME VERSION ARCHITECTURE`.
    pub fn fetches(&self, arguments: &str) -> BTreeSet<String> {
        self.downloads(&format!("install {arguments}"))
    }

    /// Downloads a package, and gives one of its files.
    pub fn file_in(&self, package: &str, path: &str) -> Vec<u8> {
        self.fetches(package);
        sh(self.0.path(), &format!("dpkg-deb --extract var/cache/apt/archives/{package}_*.deb unpacked"));
        fs::read(self.0.path().join("unpacked").join(path)).unwrap()
    }

    /// What `apt-get upgrade` downloads on a host that has version 1 of `package`.
    pub fn upgrades(&self, package: &str) -> BTreeSet<String> {
        let status =
            format!("Package: {package}\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n");
        fs::write(self.0.path().join("status"), status).unwrap();
        self.downloads(
            "upgrade -o Dir::State::status=$PWD/status -o APT::Machine-ID=0123456789abcdef0123456789abcdef",
        )
    }

    /// What apt would do on a host with this status file and these settings, as `Inst NAME VERSION` and `Remv NAME`
    /// in order, or else why it refuses.
    pub fn plans(&self, status: &str, settings: &str, command: &str) -> String {
        fs::write(self.0.path().join("status"), status).unwrap();
        fs::write(self.0.path().join("etc/apt/apt.conf.d/stowage.conf"), settings).unwrap();
        let output = self
            .apt_get(&format!("--simulate --yes -o Dir::State::status=$PWD/status {command} 2>&1 || true"));
        let step = regex::Regex::new(r"(?m)^(Inst \S+) (?:\[\S+\] )?\((\S+)|^(Remv \S+|E: .*)").unwrap();
        let words = |found: regex::Captures| {
            Vec::from_iter(found.iter().skip(1).flatten().map(|it| it.as_str())).join(" ")
        };
        Vec::from_iter(step.captures_iter(&output).map(words).collect::<BTreeSet<_>>()).join(", ")
    }

    fn downloads(&self, command: &str) -> BTreeSet<String> {
        self.apt_get("clean");
        self.apt_get(&format!("--yes --download-only {command}"));
        let files = sh(self.0.path(), "cd var/cache/apt/archives; find . -name '*.deb' -printf '%f\\n'");
        files
            .lines()
            .map(|file| file.trim_end_matches(".deb").replace("%3a", ":").replace('_', " "))
            .collect()
    }

    fn apt_get(&self, arguments: &str) -> String {
        sh(self.0.path(), &format!("set -f; APT_CONFIG=$PWD/apt.conf apt-get -qq {arguments}"))
    }
}
