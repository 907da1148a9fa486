//! Real dnf and zypper, on a system of their own, with both signature checks on.

use std::path::PathBuf;

use crate::support::{Home, Run};

#[derive(Clone, Copy, Debug)]
pub enum Client {
    Dnf,
    Zypper,
}

pub const CLIENTS: [Client; 2] = [Client::Dnf, Client::Zypper];

pub struct Host(pub Home);

impl Host {
    pub fn empty() -> Self {
        let host = Self(Home::new());
        // Debian's rpm keeps its database in the home folder, where zypper does not look.
        host.0.write(".rpmmacros", "%_dbpath /var/lib/rpm\n");
        host.0.write("dnf.conf", "[main]\n");
        host.sh("rpm --root $PWD/root --initdb").exits(0);
        host
    }

    pub fn with(packages: impl Iterator<Item = PathBuf>) -> Self {
        let host = Self::empty();
        let files: Vec<_> = packages.map(|path| path.display().to_string()).collect();
        host.sh(&format!("rpm --root $PWD/root -i {}", files.join(" "))).exits(0);
        host
    }

    /// Both clients insist on being root, which a user namespace lets anyone be.
    fn sh(&self, script: &str) -> Run {
        let script = format!("set -f; {script}");
        let shell = if rustix::process::geteuid().is_root() { "bash -c" } else { "unshare -r bash -c" };
        Run::of(self.0.command(shell).arg(script))
    }

    pub fn run(&self, client: Client, repo_file: &str, arguments: &str) -> Run {
        self.0.write("repos/site.repo", repo_file);
        self.sh(&match client {
            Client::Dnf => format!(
                "dnf -y --noplugins -c $PWD/dnf.conf --installroot $PWD/root --releasever 9 --setopt reposdir=$PWD/repos \
                 --setopt best=1 --setopt module_platform_id=platform:el9 {arguments}"
            ),
            Client::Zypper => format!(
                "mkdir -p root/etc/zypp/repos.d; cp repos/site.repo root/etc/zypp/repos.d
                 zypper --non-interactive --gpg-auto-import-keys --root $PWD/root {arguments}"
            ),
        })
    }

    /// Runs a command that must succeed, and gives what is then installed, as `NAME-VERSION-RELEASE` in order.
    #[track_caller]
    pub fn after(&self, client: Client, repo_file: &str, arguments: &str) -> String {
        self.run(client, repo_file, arguments).exits(0);
        let list = self.list();
        let packages = list.lines().filter(|line| !line.starts_with("gpg-pubkey"));
        let mut names: Vec<_> = packages.map(|line| line.rsplit_once('.').unwrap().0).collect();
        names.sort();
        names.join(" ")
    }

    /// The output of `rpm -qa`.
    pub fn list(&self) -> String {
        self.sh("rpm --root $PWD/root -qa").exits(0).stdout
    }
}
