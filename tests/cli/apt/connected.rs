//! The connected side, driven through the library, so that a test can look at pins and failures.

use std::{collections::BTreeSet, fs, sync::Arc};

use stowage::{
    apt::{self, SigningKey},
    artifact::{Need, Want},
    cache::Cache,
    lock::AptPin,
    net::{Net, NetSettings},
    source::{self, Upstream, apt::Options},
};
use tempfile::TempDir;

use super::archive::Gpg;
use crate::support::{Web, block_on};

pub struct Connected {
    pub options: Options,
    pub offline: bool,
    folder: TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    pub pin: Option<AptPin>,
    /// One line for each, with its hint.
    pub failures: String,
    pub warnings: String,
}

/// A published pin, behind a plain web server.
pub struct Mirror {
    pub sources: String,
    _server: Web,
}

/// One run, with a cache of its own.
pub fn run(sources: &str, arguments: &str) -> Outcome {
    Connected::new(sources).run(arguments)
}

impl Connected {
    pub fn new(sources: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("sources"), sources).unwrap();
        Self { options: Options::default(), offline: false, folder }
    }

    fn cache(&self) -> Cache {
        Cache::open(&self.folder.path().join("cache")).unwrap()
    }

    /// Resolves the arguments of an `apt-get install`, and fetches the packages.
    pub fn run(&self, arguments: &str) -> Outcome {
        let net = Net::new(NetSettings { offline: self.offline, ..NetSettings::default() }, Arc::default());
        let upstream = Upstream::new(net, self.cache(), Vec::new());
        let repositories = apt::read_sources(&self.folder.path().join("sources")).unwrap();
        let needs: Vec<_> = arguments.split(' ').map(|name| Need::new(Want::Package(name.into()))).collect();
        let mut errors = Vec::new();
        let pin = block_on(async {
            let pin = source::apt::resolve(&upstream, &repositories, &needs, &self.options).await;
            for (archive, package) in pin.iter().flat_map(AptPin::packages) {
                errors.extend(source::apt::fetch(&upstream, archive, package).await.err());
            }
            pin
        });
        errors.extend(upstream.take_failures().into_iter().map(|failure| failure.error.about(failure.name)));
        Outcome {
            pin,
            failures: errors.iter().map(|error| format!("{error} {:?}\n", error.hint)).collect(),
            warnings: upstream.take_warnings().into_iter().map(|warning| warning.message).collect(),
        }
    }

    pub fn publish(&self, pin: &AptPin) -> Mirror {
        self.publish_with(pin, &SigningKey::load(&Gpg::new().secret_key()).unwrap())
    }

    pub fn publish_with(&self, pin: &AptPin, key: &SigningKey) -> Mirror {
        let (cache, root) = (self.cache(), self.folder.path().join("mirror"));
        let (mirror, files) = apt::publish(pin, key).unwrap();
        for file in files {
            cache.put(&file).unwrap();
        }
        for archive in mirror.archives.values() {
            for (path, blob) in &archive.files {
                let target = root.join(&archive.id).join(path);
                fs::create_dir_all(target.parent().unwrap()).unwrap();
                fs::copy(cache.path(blob.digest), target).unwrap();
            }
        }
        let server = Web::folder(root);
        let sources =
            apt::sources_file(pin, &mirror, |_, archive| Ok(format!("{}/{}", server.url, archive.id)));
        Mirror { sources: sources.unwrap(), _server: server }
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> AptPin {
        assert_eq!(self.failures, "");
        self.pin.unwrap()
    }

    #[track_caller]
    pub fn failed_with(&self, text: &str) -> &Self {
        assert!(self.failures.contains(text), "no {text:?} in {:?}", self.failures);
        self
    }
}

/// Each package as `NAME VERSION ARCHITECTURE`.
pub fn packages(pin: &AptPin) -> BTreeSet<String> {
    pin.packages().map(|(_, one)| format!("{} {} {}", one.name, one.version, one.architecture)).collect()
}

/// Packages with commas between them.
pub fn set(packages: &str) -> BTreeSet<String> {
    packages.split(", ").map(str::to_owned).collect()
}
