//! A site's list of releases, and the switch from one state to the next.
//!
//! Each state is a folder of its own, with the list and the published tree. Renaming the `current` link
//! changes both at once.

use std::{collections::BTreeSet, io, os::unix::fs::symlink, path::Path};

use serde::{Deserialize, Serialize};

use super::{Locked, MARKER, SCRATCH, Site};
use crate::{
    base::{
        Blob, Error, Result,
        durable::{self, Author, Guard, Inputs},
        parse_versioned, to_json,
    },
    bundle::signature::Provenance,
    kinds::{Resource, Stability, git::GitSupport},
    release::{Contents, Web},
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    format: u32,
    /// The number of its folder. 0 before the first load.
    #[serde(skip)]
    pub(super) generation: u64,
    pub active: String,
    /// Oldest first.
    pub releases: Vec<Loaded>,
    /// Of the last load. It falls only with `--rollback`.
    pub serial: Option<u64>,
    /// The fingerprint that the site's hosts trust.
    #[serde(rename = "apt_key")]
    pub mirror_key: Option<String>,
    /// The text of an `allowed_signers` file.
    pub trusted: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loaded {
    pub id: String,
    /// The bundle's file name, or `mirror`.
    pub from: String,
    pub at: String,
    pub serial: Option<u64>,
    pub signature: Provenance,
}

/// `releases/ID.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u32,
    pub contents: Contents,
    pub git_support: Vec<GitSupport>,
    pub root: Option<String>,
    pub signature: Option<String>,
}

impl Record {
    pub(crate) fn new(
        contents: Contents,
        git_support: Vec<GitSupport>,
        root: Option<String>,
        signature: Option<String>,
    ) -> Self {
        Self { format: FORMAT, contents, git_support, root, signature }
    }

    pub(crate) fn read(site: &Path, id: &str) -> Result<Self> {
        crate::base::check_relative(id)?;
        let path = site.join(format!("releases/{id}.json"));
        let record: Self = parse_versioned(&fs_err::read(&path)?, "release", FORMAT)
            .map_err(|error| error.about(path.display()))?;
        if record.contents.id() != id {
            return Err(
                Error::failed(format!("{} is damaged", path.display())).hint("load that release again")
            );
        }
        Ok(record)
    }

    pub(crate) fn write(&self, site: &Path) -> Result<()> {
        durable::write(&site.join(format!("releases/{}.json", self.contents.id())), &to_json(self))
    }
}

fn generation(site: &Path) -> Result<u64> {
    // Looked at first: the marker is filled in after the first switch.
    let has_switched = site.join(MARKER).metadata().is_ok_and(|marker| marker.len() > 0);
    let target = std::fs::read_link(site.join("current")).ok();
    match target.and_then(|target| target.file_name()?.to_str()?.parse().ok()) {
        Some(number) => Ok(number),
        None if !has_switched => Ok(0),
        None => Err(Error::failed(format!("{} has lost its symbolic links", site.display()))
            .hint("copy a site with `cp -a` or `rsync -aH`; in this one, link current to states/N and public to current/public")),
    }
}

impl State {
    pub(super) fn read(site: &Path) -> Result<Self> {
        loop {
            let number = generation(site)?;
            if number == 0 {
                return Ok(Self { format: FORMAT, ..Self::default() });
            }
            let path = site.join(format!("states/{number}/site.json"));
            match fs_err::read(&path) {
                Err(_) if generation(site)? != number => {}
                bytes => {
                    let state = parse_versioned(&bytes?, "site", FORMAT)
                        .map_err(|error| error.about(path.display()))?;
                    return Ok(Self { generation: number, ..state });
                }
            }
        }
    }

    /// The release whose id starts with `prefix`.
    pub fn loaded(&self, prefix: &str) -> Result<&Loaded> {
        let mut matching = self.releases.iter().filter(|loaded| loaded.id.starts_with(prefix));
        match (matching.next(), matching.next()) {
            (Some(only), None) => Ok(only),
            (found, _) => {
                let count = if found.is_some() { "more than one release" } else { "no release" };
                Err(Error::input(format!("the site has {count} {prefix:?}"))
                    .hint("`stowage releases SITE` lists them"))
            }
        }
    }
}

impl Locked {
    /// Removes whatever an interrupted run left, and every state but the current one.
    pub(super) fn tidy(&self) -> Result<()> {
        let folder = &self.site.folder;
        if folder.join(SCRATCH).exists() {
            fs_err::remove_dir_all(folder.join(SCRATCH))?;
        }
        for name in ["blobs", "releases", "states", SCRATCH] {
            fs_err::create_dir_all(folder.join(name))?;
        }
        for entry in fs_err::read_dir(folder.join("states"))? {
            let entry = entry?;
            let number = entry.file_name().to_str().and_then(|name| name.parse::<u64>().ok());
            if number.is_some_and(|number| number != self.site.state.generation) {
                fs_err::remove_dir_all(entry.path())?;
            }
        }
        Ok(())
    }

    /// Links the files that someone else has published into the `next` tree, and refuses to replace one.
    fn keep_strangers(&self, next: &Path) -> Result<()> {
        let releases = self.site.readable_releases();
        // The files of a release that cannot be read look like anyone's, and must not block its repair.
        let force = releases.len() < self.site.state.releases.len();
        let guard = Guard { inputs: &Inputs::default(), force };
        let content = |path: &Path| std::fs::File::open(path).and_then(Blob::of_reader).ok();
        for path in self.site.strangers(&Web::of(releases.iter().map(|release| &**release))?) {
            let present = self.site.folder.join("public").join(&path);
            let place = next.join(&path);
            if place.exists() {
                guard
                    .claim(&present, "a published file", || {
                        Author::stowage_if(content(&present) == content(&place))
                    })
                    .map_err(|error| error.hint("move it away: the release has a file of that name"))?;
            } else {
                fs_err::create_dir_all(durable::folder_of(&place))?;
                fs_err::hard_link(present, place)?;
            }
        }
        Ok(())
    }

    /// Lays out the published tree for `state`, and makes that the site's state.
    pub(super) fn switch(&mut self, state: State) -> Result<()> {
        let generation = self.site.state.generation + 1;
        let next = Site { state: State { generation, ..state }, ..self.site.clone() };
        let (site, name) = (&next.folder, format!("states/{generation}"));
        let public = site.join(&name).join("public");
        let mut folders = BTreeSet::from([public.clone()]);
        fs_err::create_dir_all(&public)?;
        for (path, file) in next.catalog()?.web()?.tree.files() {
            let place = public.join(path);
            if folders.insert(durable::folder_of(&place).to_owned()) {
                fs_err::create_dir_all(durable::folder_of(&place))?;
            }
            let placed = match &file.resource {
                Resource::Generated(bytes) => fs_err::write(&place, bytes),
                Resource::Blob(blob) if file.stability == Stability::CurrentIndex => {
                    copy_as_newer(&next.blob_path(blob.digest), &place, &site.join("public").join(path))
                }
                Resource::Blob(blob) => fs_err::hard_link(next.blob_path(blob.digest), &place),
            };
            match placed {
                // An older release that has lost a file must not block a new one. `verify` names it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => tracing::warn!("{path} is missing"),
                placed => placed?,
            }
        }
        self.keep_strangers(&public)?;
        fs_err::write(site.join(&name).join("site.json"), to_json(&next.state))?;
        symlink(&name, site.join(SCRATCH).join("current"))?;
        if !site.join("public").is_symlink() {
            symlink("current/public", site.join("public"))?;
        }
        durable::sync_disk(site)?;
        fs_err::rename(site.join(SCRATCH).join("current"), site.join("current"))?;
        durable::sync_folder(site)?;
        fs_err::write(site.join(MARKER), "This folder is a Stowage site.\n")?;
        self.site = next;
        self.tidy()
    }
}

/// apt asks with `If-Modified-Since`, so an index must be newer than the one it replaces, even on a switch back.
/// HTTP dates count whole seconds.
fn copy_as_newer(from: &Path, to: &Path, replaced: &Path) -> io::Result<()> {
    fs_err::copy(from, to)?;
    let Ok(before) = replaced.metadata().and_then(|old| old.modified()) else { return Ok(()) };
    std::fs::File::open(to)?
        .set_modified(std::time::SystemTime::now().max(before + std::time::Duration::from_secs(1)))
}
