//! The connected side, with its lock and its problems at hand for a test to look at.

use std::{collections::BTreeSet, sync::LazyLock};

use serde_json::{Value, json};

use super::archive::Gpg;
use crate::support::{Home, Served, versions};

static SIGNING_KEY: LazyLock<Vec<u8>> = LazyLock::new(|| std::fs::read(Gpg::new().secret_key()).unwrap());

/// Its runs share a cache, sign with `secret.gpg`, and write `b.tar.zst`.
pub struct Connected {
    pub home: Home,
    /// More flags for each run.
    pub flags: String,
}

#[derive(Debug)]
pub struct Outcome {
    /// The lock's `apt` section, if a bundle was written.
    pub pin: Option<Value>,
    /// One line for each, with its hint.
    pub failures: String,
    pub warnings: String,
}

/// A served bundle.
pub struct Mirror {
    pub sources: String,
    _served: Served,
}

/// One run, with a cache of its own.
pub fn run(sources: &str, arguments: &str) -> Outcome {
    Connected::new(sources).run(arguments)
}

impl Connected {
    pub fn new(sources: &str) -> Self {
        Self::with(sources, "")
    }

    pub fn with(sources: &str, flags: &str) -> Self {
        let home = Home::new();
        home.write("sources", sources);
        home.write("secret.gpg", &*SIGNING_KEY);
        Self { home, flags: flags.to_owned() }
    }

    /// Bundles what it can of the arguments of an `apt-get install`.
    pub fn run(&self, arguments: &str) -> Outcome {
        let names = json!(arguments.split(' ').collect::<Vec<_>>());
        self.home.write("v.yaml", versions(&format!("  packages:\n    unnamed: {names}\n")));
        self.home.ok("rm -rf b b.tar.zst");
        let bundle = "stowage bundle v.yaml -o b.tar.zst --apt-sources sources --apt-key secret.gpg";
        let report = self.home.run(&format!("{bundle} --keep-going --json {}", self.flags)).json();
        let lines = |severity: &str| {
            let problems = report["problems"].as_array().unwrap().iter();
            problems
                .filter(|problem| problem["severity"] == severity)
                .map(|problem| format!("{} {}\n", problem["message"].as_str().unwrap(), problem["hint"]))
                .collect()
        };
        let written = self.home.path("b.tar.zst").exists();
        Outcome {
            pin: written.then(|| self.home.lock_in("b.tar.zst")["apt"].clone()),
            failures: lines("error"),
            warnings: lines("warning"),
        }
    }

    /// Serves the last run's bundle.
    pub fn serve(&self) -> Mirror {
        let served = self.home.serve("b.tar.zst");
        self.home.ok(&format!("stowage rewrite b.tar.zst --registry {} -o host", served.host));
        Mirror { sources: self.home.read("host/stowage.sources"), _served: served }
    }

    /// Bundles all of the arguments, and serves them.
    #[track_caller]
    pub fn mirror(&self, arguments: &str) -> Mirror {
        self.run(arguments).succeeded();
        self.serve()
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> Value {
        assert_eq!(self.failures, "");
        self.pin.unwrap()
    }

    #[track_caller]
    pub fn failed_with(&self, text: &str) -> &Self {
        assert!(self.failures.contains(text), "no {text:?} in {:?}", self.failures);
        self
    }
}

/// The suites of all the archives.
pub fn suites(pin: &Value) -> Vec<&Value> {
    let archives = pin["archives"].as_object().unwrap().values();
    archives.flat_map(|archive| archive["suites"].as_object().unwrap().values()).collect()
}

/// Each package as `NAME VERSION ARCHITECTURE`.
pub fn packages(pin: &Value) -> BTreeSet<String> {
    let all = suites(pin).into_iter().flat_map(|suite| suite["packages"].as_array().unwrap());
    all.map(|one| ["name", "version", "architecture"].map(|field| one[field].as_str().unwrap()).join(" "))
        .collect()
}

/// Packages with commas between them.
pub fn set(packages: &str) -> BTreeSet<String> {
    packages.split(", ").map(str::to_owned).collect()
}
