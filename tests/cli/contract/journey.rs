//! The steps that the checks share, from upstream to a client.

use std::path::PathBuf;

use super::Fixture;
use crate::support::{Home, Run, Served, noise};

/// It dwarfs all else in a bundle.
pub const PAYLOAD_SIZE: usize = 200_000;

fn payload(release: u64) -> Vec<u8> {
    noise(release, PAYLOAD_SIZE)
}

/// An upstream, and a home on the connected side.
pub struct Journey<F> {
    pub home: Home,
    pub upstream: F,
}

impl<F: Fixture> Journey<F> {
    /// Upstream has release 1.
    pub fn start() -> Self {
        let home = Home::new();
        let upstream = F::start(&home);
        upstream.publish(1, &payload(1));
        Self { home, upstream }
    }

    /// Release 1 is in `1.tar.zst`, and release 2, made with `flags`, in `2.tar.zst`.
    pub fn with_two_bundles(flags: &str) -> Self {
        let journey = Self::start();
        journey.run("bundle -o 1.tar.zst");
        journey.move_on();
        journey.run(&format!("bundle -o 2.tar.zst {flags}"));
        journey
    }

    pub fn move_on(&self) {
        self.upstream.publish(2, &payload(2));
    }

    /// Runs a command that must succeed on the fixture's document.
    #[track_caller]
    pub fn run(&self, command: &str) -> Run {
        self.home.ok(&format!("stowage {command} {}", F::DOCUMENT))
    }

    /// Leaves only what was written: upstream and the cache are gone.
    pub fn cross_the_gap(self) -> Home {
        self.home.ok("rm -r .cache");
        self.home
    }
}

/// Loads a bundle into `site`, and gives the release's id.
#[track_caller]
pub fn load(home: &Home, bundle: &str) -> String {
    let report = home.ok(&format!("stowage load {bundle} --into site --json")).json();
    report["release"].as_str().unwrap().to_owned()
}

/// The file in `site` that holds the payload, when it has one release.
pub fn payload_blob(home: &Home) -> PathBuf {
    let blobs = std::fs::read_dir(home.path("site/blobs")).unwrap().map(Result::unwrap);
    blobs.max_by_key(|blob| blob.metadata().unwrap().len()).unwrap().path()
}

/// A host inside the gap, with rewritten documents and nothing else.
pub struct Client(pub Home);

impl Client {
    /// `source` is what `stowage rewrite` is given: a bundle or a site, and perhaps a document.
    #[track_caller]
    pub fn of(home: &Home, source: &str, served: &Served) -> Self {
        let client = Home::new();
        let folder = client.path("documents");
        home.ok(&format!(
            "stowage rewrite {source} --pin --registry {} -o {}",
            served.host,
            folder.display()
        ));
        Self(client)
    }

    #[track_caller]
    pub fn gets<F: Fixture>(&self, release: u64) {
        assert!(F::fetch(&self.copy()) == payload(release), "the client did not get release {release}");
    }

    #[track_caller]
    pub fn finds_active<F: Fixture>(&self, release: u64) {
        assert!(F::fetch_active(&self.copy()) == payload(release), "release {release} is not the active one");
    }

    /// Each fetch starts afresh, so that no client's cache can answer.
    fn copy(&self) -> Home {
        let copy = Home::new();
        copy.ok(&format!("cp -r {} documents", self.0.path("documents").display()));
        copy
    }
}
