//! A site that runs for years with nobody watching: its server, its logins, its streams and its repair.

mod clones;
mod logins;
mod repair;
mod salvage;
mod server;
mod streams;

use std::{fs::File, process::Stdio};

use crate::support::*;

/// A `stowage serve` whose messages go to `serve.log`, and which can be sent signals.
struct Server {
    peer: Peer,
    host: String,
    url: String,
}

impl Server {
    /// `line` is the whole command, less `--listen`.
    fn start(home: &Home, line: &str) -> Self {
        Self::on(home, line, "127.0.0.1:0")
    }

    fn on(home: &Home, line: &str, address: &str) -> Self {
        let log = File::create(home.path("serve.log")).unwrap();
        let mut command = home.command(&format!("{line} --listen {address}"));
        let mut peer =
            Peer(command.stdout(Stdio::from(log.try_clone().unwrap())).stderr(log).spawn().unwrap());
        let url = || {
            let log = home.read("serve.log");
            let line =
                log.split_inclusive('\n').find(|line| line.starts_with("serving") && line.ends_with('\n'))?;
            Some(line.trim_end().rsplit(' ').next()?.replace("0.0.0.0", "127.0.0.1"))
        };
        wait_until("it serves", || url().is_some() || peer.has_ended());
        let url = url().unwrap_or_else(|| panic!("{}", home.read("serve.log")));
        Self { peer, host: url.split_once("://").unwrap().1.to_owned(), url }
    }

    fn get(&self, path: &str) -> Answer {
        Asked::new("GET", path).send(&self.url)
    }

    fn metric(&self, name: &str) -> f64 {
        let page = String::from_utf8(self.get("/metrics").body).unwrap();
        let value = page.lines().find_map(|line| line.strip_prefix(&format!("stowage_serve_{name} ")));
        value.map_or(0.0, |value| value.parse().unwrap())
    }
}

/// Bundles `content` as the one file `name` of `BUNDLE.tar.zst`, and gives its path at the mirror.
fn bundle_file(home: &Home, web: &Web, bundle: &str, name: &str, content: &[u8]) -> String {
    home.write(&format!("www/{name}"), content);
    home.write("v.yaml", naming(&[""; 0], &[&format!("{}/{name}", web.url)]));
    home.ok(&format!("stowage bundle v.yaml -o {bundle}.tar.zst"));
    format!("/files/{}/{name}", &sha256(content)[7..])
}

fn home_and_web() -> (Home, Web) {
    let home = Home::new();
    let web = Web::folder(home.path("www"));
    (home, web)
}

/// Gives the id of the release.
fn load(home: &Home, arguments: &str) -> String {
    home.ok(&format!("stowage load {arguments} --into site --json")).json()["release"]
        .as_str()
        .unwrap()
        .to_owned()
}
