//! An upstream repository on loopback, and the connected side that mirrors it.

use std::fs;

use super::client::Host;
use crate::{
    apt::archive::Gpg,
    support::{Home, Run, Served, Web},
};

pub struct Repository {
    pub server: Web,
    pub gpg: Gpg,
    pub root: Home,
}

/// Every rpm reads RSA.
pub fn rsa_key() -> Gpg {
    Gpg::with("", "rsa2048 sign never")
}

impl Repository {
    pub fn new() -> Self {
        let (root, gpg) = (Home::new(), rsa_key());
        root.write("key.asc", gpg.run("--armor --export"));
        root.write("payload", "");
        Self { server: Web::folder(root.path("")), gpg, root }
    }

    pub fn with(packages: &[&str]) -> Self {
        let repository = Self::new();
        repository.add(packages).publish("");
        repository
    }

    /// Builds signed packages. Each is written `NAME VERSION[-RELEASE]; Tag: value; ...`, and `File: PATH` gives
    /// it a copy of `payload`.
    pub fn add(&self, packages: &[&str]) -> &Self {
        self.build(packages).sign(&self.gpg)
    }

    /// Leaves the packages in `new/`.
    pub fn build(&self, packages: &[&str]) -> &Self {
        for (number, package) in packages.iter().enumerate() {
            let mut parts = package.split("; ");
            let (name, version) = parts.next().unwrap().split_once(' ').unwrap();
            let (version, release) = version.split_once('-').unwrap_or((version, "1"));
            let (files, tags): (Vec<_>, Vec<_>) = parts.partition(|part| part.starts_with("File: "));
            let files: Vec<_> = files.iter().map(|file| &file["File: ".len()..]).collect();
            let payload = self.root.path("payload");
            let install: String = files
                .iter()
                .map(|file| format!("install -Dm644 {} %{{buildroot}}{file}\n", payload.display()))
                .collect();
            let architecture = if package.contains("BuildArch") { "" } else { "BuildArch: noarch\n" };
            let spec = format!(
                "Name: {name}\nVersion: {version}\nRelease: {release}\nSummary: a sample\nLicense: none\nAutoReqProv: no\n\
                 {architecture}{}\n%description\nA sample.\n%install\n{install}\n%files\n{}\n",
                tags.join("\n"),
                files.join("\n"),
            );
            self.root.write(&format!("specs/{number}.spec"), spec);
        }
        self.root.sh(
            "rpmbuild --quiet -bb -D \"_rpmdir $PWD/new\" -D \"_dbpath $PWD/db\" -D '__os_install_post %nil' \
             -D '__spec_install_post %nil' -D '__check_files %nil' -D '_binary_payload w0.ufdio' specs/*; rm -r specs",
        );
        self
    }

    pub fn sign(&self, gpg: &Gpg) -> &Self {
        let home = gpg.command().split(' ').nth(2).unwrap().to_owned();
        self.root.sh(&format!(
            "rpmsign --addsign -D \"__gpg $(type -P gpg)\" -D '_gpg_path {home}' -D '_gpg_name {}' new/*/*.rpm",
            gpg.fingerprint
        ));
        self.release()
    }

    /// Moves the new packages into the repository, as they are.
    pub fn release(&self) -> &Self {
        self.root.sh("mkdir -p repo/pool; mv new/*/*.rpm repo/pool");
        self
    }

    /// `options` are createrepo_c's.
    pub fn publish(&self, options: &str) -> &Self {
        self.root.sh(&format!("rm -rf repo/repodata; createrepo_c --quiet --no-database {options} repo"));
        self
    }

    /// Adds a file of this type to the published index.
    pub fn attach(&self, kind: &str, text: &str) -> &Self {
        let name = if kind == "modules" { "modules.yaml".to_owned() } else { format!("{kind}.xml") };
        self.root.write(&name, text);
        self.root.sh(&format!("modifyrepo_c --mdtype {kind} {name} repo/repodata"));
        self
    }

    pub fn repo_file(&self, id: &str) -> String {
        format!("[{id}]\nbaseurl={0}/repo\ngpgcheck=1\ngpgkey={0}/key.asc\n", self.server.url)
    }

    /// A host that has these files of the repository installed.
    pub fn host_with(&self, packages: &[&str]) -> Host {
        Host::with(packages.iter().map(|name| self.root.path(format!("repo/pool/{name}.noarch.rpm"))))
    }

    /// A home that takes packages from this repository.
    pub fn connected(&self) -> Connected {
        let home = Home::new();
        home.write("site.repo", self.repo_file("base"));
        fs::copy(rsa_key().secret_key(), home.path("secret.gpg")).unwrap();
        home.write("stowage.toml", "apt-key = 'secret.gpg'\n");
        Connected(home)
    }
}

pub struct Connected(pub Home);

/// A served bundle.
pub struct Mirror {
    pub repo_file: String,
    _served: Served,
}

impl Connected {
    /// Writes `b.tar.zst`. `section` is the rest of the `rpm` section, in flow style.
    pub fn bundle(&self, section: &str, flags: &str) -> Run {
        self.0.write("stowage.yaml", format!("stowage: 1\nrpm: {{sources: [site.repo], {section}}}\n"));
        self.0.ok("rm -rf b b.tar.zst");
        self.0.run(&format!("stowage bundle stowage.yaml -o b.tar.zst {flags}"))
    }

    /// The last bundle's packages, as `NAME-VERSION-RELEASE` in order.
    pub fn carried(&self) -> String {
        let report = self.0.ok("stowage inspect b.tar.zst --json").json();
        let artifacts = report["artifacts"].as_array().unwrap().iter().filter(|it| it["kind"] == "rpm");
        let name =
            |it: &serde_json::Value| it["name"].as_str().unwrap().rsplit_once('.').unwrap().0.to_owned();
        artifacts
            .map(|it| format!("{}-{}", name(it), it["pin"].as_str().unwrap()))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn serve(&self) -> Mirror {
        let served = self.0.serve("b.tar.zst");
        self.0.ok(&format!("stowage rewrite b.tar.zst --registry {} -o host", served.host));
        Mirror { repo_file: self.0.read("host/node/yum/stowage.repo"), _served: served }
    }

    #[track_caller]
    pub fn mirror(&self, section: &str) -> Mirror {
        self.bundle(section, "").exits(0);
        self.serve()
    }
}
