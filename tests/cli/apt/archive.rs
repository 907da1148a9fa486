//! An upstream archive on loopback, built and signed with Debian's own tools.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::support::{Answer, Asked, Web};

/// Runs a shell script in `folder`, and gives what it prints.
pub fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A gpg home with one key. Ed25519 keys take no time to make.
pub struct Gpg {
    home: TempDir,
    pub fingerprint: String,
}

impl Gpg {
    pub fn new() -> Self {
        Self::with("", "ed25519 sign never")
    }

    pub fn with(options: &str, kind: &str) -> Self {
        let mut gpg = Self { home: TempDir::new().unwrap(), fingerprint: String::new() };
        // gpg keeps its sockets in this folder if it exists, and dnf makes it if it may. If that happened while gpg was
        // starting its agent, the two would not find each other.
        sh(gpg.home.path(), "mkdir -m 700 /run/user/$(id -u) || true");
        gpg.run(&format!("{options} --quick-generate-key archive@archive.example {kind}"));
        gpg.fingerprint =
            gpg.run("--with-colons --list-keys | grep -m1 ^fpr | cut -d: -f10").trim().to_owned();
        gpg
    }

    pub fn command(&self) -> String {
        format!(
            "gpg --homedir {} --batch --yes --quiet --pinentry-mode loopback --passphrase ''",
            self.home.path().display()
        )
    }

    pub fn run(&self, arguments: &str) -> String {
        sh(self.home.path(), &format!("{} {arguments}", self.command()))
    }

    pub fn secret_key(&self) -> PathBuf {
        self.run("--output secret.gpg --export-secret-keys");
        self.home.path().join("secret.gpg")
    }

    pub fn revoke(&self) {
        sh(
            self.home.path(),
            &format!("sed 's/^:--/--/' openpgp-revocs.d/*.rev | {} --import", self.command()),
        );
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        sh(self.home.path(), "gpgconf --homedir . --kill gpg-agent");
    }
}

pub struct Archive {
    pub server: Web,
    pub gpg: Gpg,
    root: TempDir,
}

impl Archive {
    pub fn new() -> Self {
        Self::signed_by(Gpg::new())
    }

    pub fn signed_by(gpg: Gpg) -> Self {
        let root = TempDir::new().unwrap();
        let archive = Self { server: Web::folder(root.path().to_owned()), gpg, root };
        archive.export_key();
        archive
    }

    /// The suite `stable`, with these packages in `main`.
    pub fn with(packages: &[&str]) -> Self {
        let archive = Self::new();
        archive.add("stable/main", packages).publish("stable", "");
        archive
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub fn sh(&self, script: &str) -> String {
        sh(self.root.path(), script)
    }

    pub fn export_key(&self) {
        fs::write(self.path("key.asc"), self.gpg.run("--armor --export")).unwrap();
    }

    /// Builds packages into `pool/PLACE`. Each is written `NAME VERSION ARCHITECTURE; Field: value; ...`.
    pub fn add(&self, place: &str, packages: &[&str]) -> &Self {
        for package in packages {
            let (head, fields) = package.split_once("; ").unwrap_or((package, "Section: misc"));
            let [name, version, architecture] = head.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{head}")
            };
            let control = format!(
                "Package: {name}\nVersion: {version}\nArchitecture: {architecture}\nMaintainer: A <a@archive.example>\n\
                 Description: a sample\n{}\n",
                fields.replace("; ", "\n")
            );
            self.sh(&format!("mkdir -p pool/{place} build; mkdir -p -m 755 build/DEBIAN"));
            fs::write(self.path("build/DEBIAN/control"), control).unwrap();
            self.sh(&format!("dpkg-deb -Znone --build build pool/{place}"));
        }
        self
    }

    /// Indexes `pool/SUITE/COMPONENT` for each component, and signs the suite.
    pub fn publish(&self, suite: &str, release_fields: &str) {
        self.sh(&format!(
            "for component in $(ls pool/{suite}); do for architecture in amd64 arm64 i386; do
                 folder=dists/{suite}/$component/binary-$architecture
                 mkdir -p $folder
                 apt-ftparchive --arch $architecture packages pool/{suite}/$component > $folder/Packages
             done; done"
        ));
        self.release(
            &format!("dists/{suite}"),
            &format!("Suite: {suite}\nCodename: {suite}\n{release_fields}"),
        );
    }

    /// Lists what lies in `folder` in a Release, and signs it.
    pub fn release(&self, folder: &str, fields: &str) {
        let hashes = self.sh(&format!("cd {folder}; rm -f *Release*; apt-ftparchive release ."));
        fs::write(self.path(folder).join("Release"), format!("{fields}{hashes}")).unwrap();
        self.sign(folder, "");
    }

    pub fn sign(&self, folder: &str, options: &str) {
        self.sh(&format!(
            "cd {folder}; {} {options} --output InRelease --clearsign Release",
            self.gpg.command()
        ));
    }

    /// A line of sources.list that ends in `suite_and_components`.
    pub fn source(&self, suite_and_components: &str) -> String {
        format!(
            "deb [signed-by={}] {} {suite_and_components}\n",
            self.path("key.asc").display(),
            self.server.url
        )
    }

    /// Another address for the archive, whose answers pass through `meddle`, and the sources for that address.
    pub fn behind(&self, meddle: impl FnMut(&Asked, Answer) -> Answer + Send + 'static) -> (Web, String) {
        let meddle = std::sync::Mutex::new(meddle);
        let front = Web::before(&self.server.host, move |asked, pass_on| {
            let answer = pass_on(asked);
            meddle.lock().unwrap()(asked, answer)
        });
        let sources = self.stable().replace(&self.server.url, &front.url);
        (front, sources)
    }

    pub fn stable(&self) -> String {
        self.source("stable main")
    }
}
