//! Writing the rewritten documents, and keeping outputs off the inputs.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
};

use super::session::Session;
use crate::{
    artifact::Digest,
    catalog::Release,
    document::{Plan, kwalify::Schema},
    durable::{self, identity},
    error::{Error, Result},
    layout::{Naming, OUTPUT_LIST, Target, check_relative},
    lock::to_json,
    node,
    rewrite::rewrite,
};

/// The files that a run reads, by identity, so that no link or spelling hides one.
pub struct Inputs(HashSet<(u64, u64)>);

impl Inputs {
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut inputs = Self(HashSet::new());
        inputs.add(paths);
        inputs
    }

    pub fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        self.0.extend(paths.into_iter().filter_map(|path| identity(path.as_ref())));
    }

    fn has(&self, path: &Path) -> bool {
        identity(path).is_some_and(|file| self.0.contains(&file))
    }

    pub fn spare(&self, outputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        match outputs.into_iter().find(|output| self.has(output.as_ref())) {
            Some(output) => {
                Err(Error::input(format!("{} is an input, and would be replaced", output.as_ref().display()))
                    .hint("choose another place for the output"))
            }
            None => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Rewriter {
    /// From `--schema`, with the paths of the documents that it governs.
    pub schema: Option<(Schema, Vec<String>)>,
}

/// Rewritten documents and node configuration, by relative path.
pub struct Manifests(BTreeMap<String, Vec<u8>>);

impl Rewriter {
    pub fn rewrite(
        &self,
        session: &Session,
        plan: &Plan,
        release: &Release,
        target: &Target,
    ) -> Result<Manifests> {
        let mut rewritten = rewrite(plan, &release.lock, release.contents.apt.as_ref(), target);
        if let Some((schema, paths)) = &self.schema {
            let governed = rewritten.files.iter().filter(|(path, _)| paths.contains(path));
            rewritten.problems.extend(
                governed.flat_map(|(path, bytes)| schema.validate(&format!("{path}, rewritten"), bytes)),
            );
        }
        session.refuse_if_wrong(rewritten.problems, "nothing was written")?;
        if target.naming == Naming::Flat && !release.lock.images.is_empty() {
            session
                .console
                .say("note: containerd cannot be configured for flat names, so no hosts.toml is written");
        }
        for (path, text) in node::files(release, target)? {
            if rewritten.files.insert(path.clone(), text.into_bytes()).is_some() {
                return Err(Error::input(format!(
                    "a document is named {path}, like a file that Stowage writes beside it"
                )));
            }
        }
        rewritten.files.keys().try_for_each(|path| check_relative(path))?;
        Ok(Manifests(rewritten.files))
    }
}

impl Manifests {
    /// Refuses to replace an input, or any other file that an earlier run did not write. Gives what that run wrote.
    pub fn check(&self, folder: &Path, inputs: &Inputs) -> Result<BTreeMap<String, Digest>> {
        inputs.spare(self.0.keys().map(|path| folder.join(path)))?;
        let earlier = std::fs::read(folder.join(OUTPUT_LIST))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let earlier: BTreeMap<String, Digest> = earlier.unwrap_or_default();
        for (path, bytes) in self.0.iter().filter(|(path, _)| !earlier.contains_key(*path)) {
            let path = folder.join(path);
            if std::fs::read(durable::destination(&path)?).is_ok_and(|present| present != *bytes) {
                return Err(Error::input(format!(
                    "{} was not written by Stowage, and would be replaced",
                    path.display()
                ))
                .hint("remove it, or choose another folder for the rewritten documents"));
            }
        }
        Ok(earlier)
    }

    /// A file from an earlier run that this one does not write is removed, unless someone has changed it.
    pub fn write(&self, session: &Session, folder: &Path, inputs: &Inputs) -> Result<()> {
        let earlier = self.check(folder, inputs)?;
        let written: BTreeMap<_, _> = self.0.iter().map(|(path, bytes)| (path, Digest::of(bytes))).collect();
        // The list goes first, so that a killed run leaves no file that the next takes for someone else's.
        durable::write(&folder.join(OUTPUT_LIST), &to_json(&written))?;
        durable::write_all(self.0.iter().map(|(path, bytes)| (folder.join(path), &bytes[..])))?;
        let mut emptied = BTreeSet::new();
        for (path, digest) in
            earlier.iter().filter(|(path, _)| !written.contains_key(path) && check_relative(path).is_ok())
        {
            let path = folder.join(path);
            if !inputs.has(&path) && std::fs::read(&path).is_ok_and(|bytes| Digest::of(&bytes) == *digest) {
                fs_err::remove_file(&path)?;
                emptied.extend(path.parent().map(Path::to_owned));
            }
        }
        emptied.iter().rev().for_each(|folder| drop(std::fs::remove_dir(folder)));
        session.console.record("manifests", folder);
        session.console.print(format!("rewritten documents: {}", folder.display()));
        if self.0.contains_key(node::DISCOVERED) {
            let (list, configuration) = (folder.join(node::DISCOVERED), folder.join("node"));
            session.console.print(format!(
                "no document points at the discovered images: set them in the charts' values as {} lists, or give the nodes the configuration in {}",
                list.display(),
                configuration.display(),
            ));
        }
        Ok(())
    }
}
