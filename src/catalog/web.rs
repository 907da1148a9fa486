//! Everything but the registry, as one tree of static files. `serve` answers from it, a site lays it out on
//! disk, and a bundle's tar holds it under `public/`.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{GitSupport, Release};
use crate::{
    artifact::Blob,
    error::{Error, Result},
    git, layout,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resource {
    Blob(Blob),
    /// Made from the releases at hand, such as git's `info/refs`.
    Generated(Bytes),
}

#[derive(Default)]
pub struct Web {
    /// By relative path.
    pub files: BTreeMap<String, Resource>,
    /// By the path of their folder.
    pub git: BTreeMap<String, git::Repository>,
}

impl Web {
    /// The first release is the active one.
    pub fn of<'a>(releases: impl IntoIterator<Item = &'a Release>) -> Result<Self> {
        let releases: Vec<_> = releases.into_iter().collect();
        let mut web = Self::default();
        for release in &releases {
            web.add_files(release);
            web.add_apt(release);
        }
        web.add_charts(&releases);
        web.add_git(&releases)?;
        web.files.keys().try_for_each(|path| layout::check_relative(path))?;
        Ok(web)
    }

    /// Each file that another path needs as its folder, with that path. No disk can hold both.
    pub fn clashes(&self) -> Vec<(&String, &String)> {
        let mut clashes = Vec::new();
        for path in self.files.keys() {
            let folder = format!("{path}/");
            let next = self.files.range(folder.clone()..).next();
            clashes.extend(next.filter(|(next, _)| next.starts_with(&folder)).map(|(next, _)| (path, next)));
        }
        clashes
    }

    fn add(&mut self, path: String, blob: Blob) {
        self.files.entry(path).or_insert(Resource::Blob(blob));
    }

    fn add_files(&mut self, release: &Release) {
        for (url, file) in &release.lock.files {
            self.add(layout::file_path(url, file.blob.digest), file.blob);
        }
        let references = release.lock.git.values().flat_map(|pin| pin.references.values());
        for (subpath, blob) in references.flat_map(|reference| &reference.archives) {
            self.add(layout::chart_archive_path(subpath, blob.digest), *blob);
        }
    }

    fn add_apt(&mut self, release: &Release) {
        for (name, archive) in release.contents.apt.iter().flat_map(|apt| &apt.archives) {
            let current = format!("{}/", layout::apt_path(name, "current"));
            let taken = self
                .files
                .range(current.clone()..)
                .next()
                .is_some_and(|(path, _)| path.starts_with(&current));
            for (path, blob) in &archive.files {
                self.add(format!("{}/{path}", layout::apt_path(name, &archive.id)), *blob);
                if !taken {
                    self.add(format!("{current}{path}"), *blob);
                }
            }
        }
    }

    /// Each Helm index lists the charts of every release. It is JSON, which is YAML too.
    fn add_charts(&mut self, releases: &[&Release]) {
        let mut indexes = BTreeMap::<String, BTreeMap<&str, Vec<Value>>>::new();
        for chart in releases.iter().flat_map(|release| release.lock.charts.values()) {
            let (folder, name) = (layout::helm_path(&chart.repository), layout::helm_archive_name(chart));
            let path = format!("{folder}/{name}");
            if !self.files.contains_key(&path) {
                self.add(path, chart.archive);
                let mut entry = chart.metadata.clone();
                if let Some(version) = &chart.listed_as {
                    entry.insert("version".to_owned(), json!(version));
                }
                entry.insert("digest".to_owned(), chart.archive.digest.hex().into());
                entry.insert("urls".to_owned(), json!([layout::encode_path(&name)]));
                indexes.entry(folder).or_default().entry(&chart.name).or_default().push(entry.into());
            }
        }
        for (folder, entries) in indexes {
            let index = json!({ "apiVersion": "v1", "entries": entries }).to_string();
            self.files.insert(format!("{folder}/index.yaml"), Resource::Generated(index.into()));
        }
    }

    /// Several spellings of one location share a folder.
    fn add_git(&mut self, releases: &[&Release]) -> Result<()> {
        let mut folders = BTreeMap::<String, Vec<git::Part>>::new();
        for (number, release) in releases.iter().enumerate() {
            let role = if number == 0 { git::Role::Active } else { git::Role::Earlier };
            for (location, pin) in release.lock.git.iter().filter(|(_, pin)| pin.needs_history()) {
                let absent =
                    || Error::failed(format!("the lock pins {location}, and there is no pack for it"));
                let pack = release.contents.git.get(location).ok_or_else(absent)?;
                folders.entry(layout::git_path(location)).or_default().push(git::Part { pin, pack, role });
            }
            for GitSupport { location, pin, pack } in &release.git_support {
                let part = git::Part { pin, pack, role: git::Role::Support };
                folders.entry(layout::git_path(location)).or_default().push(part);
            }
        }
        for (folder, parts) in folders {
            let repository = git::Repository::new(parts);
            let files = repository.static_files().into_iter();
            self.files.extend(files.map(|(path, resource)| (format!("{folder}/{path}"), resource)));
            self.git.insert(folder, repository);
        }
        // Gerrit and cgit allow a repository `x/config` beside `x`. Git does without the file of that name.
        let clashing: Vec<_> = self.clashes().into_iter().map(|(file, _)| file.clone()).collect();
        for file in clashing {
            if file.strip_suffix("/config").is_some_and(|folder| self.git.contains_key(folder)) {
                self.files.remove(&file);
            }
        }
        Ok(())
    }
}
