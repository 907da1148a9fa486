//! Follows the imports of templates, and takes in the files that they name.

use std::collections::VecDeque;

use super::{
    csar,
    hashes::{Hashes, Listed},
    location::{Location, Repositories},
    manifests,
};
use crate::{
    base::{Checksum, Result},
    families::{
        reading::Reader,
        writing::{Form, Mirrored, Output, Whole},
    },
    kinds::file,
    text::{
        source::Role,
        yaml::{Cursor, Node},
    },
};

pub(crate) struct Templates<'a, 'b> {
    pub reader: &'a mut Reader<'b>,
    pub repositories: Repositories,
    pub(super) hashes: Hashes,
    /// The files whose imports are still to be followed.
    queue: VecDeque<usize>,
}

/// A file's checksum, and the scalar that gives it.
pub(crate) struct Hash {
    pub checksum: Checksum,
    pub scalar: Node,
}

/// All that the given files lead to, with those files themselves.
#[derive(Default)]
pub(crate) struct Imported {
    pub roots: Vec<Cursor>,
    /// The blocks of each `TOSCA.meta`.
    pub meta_blocks: Vec<Cursor>,
}

impl<'a, 'b> Templates<'a, 'b> {
    pub(crate) fn new(reader: &'a mut Reader<'b>) -> Self {
        Self {
            reader,
            repositories: Repositories::default(),
            hashes: Hashes::default(),
            queue: VecDeque::new(),
        }
    }

    /// Every document in the file is then read as a template, once.
    pub(crate) fn enqueue(&mut self, file: usize) {
        if self.reader.includes.taken.insert(file) {
            self.queue.push_back(file);
        }
    }

    pub(crate) fn follow_imports(&mut self) -> Imported {
        let mut imported = Imported::default();
        while let Some(file) = self.queue.pop_front() {
            let source = &self.reader.inputs.sources[file];
            for root in source.roots().map(Cursor::root) {
                if source.format == csar::META_FORMAT {
                    let blocks = root.each();
                    for definitions in blocks.iter().filter_map(|block| block.at("Entry-Definitions")) {
                        self.import(&definitions);
                    }
                    imported.meta_blocks.extend(blocks);
                } else {
                    self.head(&root);
                    imported.roots.push(root);
                }
            }
        }
        imported
    }

    fn withhold(&mut self, credential: &Cursor) {
        let mut secret = Vec::new();
        credential.collect_scalars(&mut secret);
        let public = ["user", "protocol", "token_type"].map(|key| credential.get(key).map(Node::id));
        secret.retain(|node| !public.contains(&Some(node.id())));
        if !secret.is_empty() {
            let message = "this credential is not used, and the bundle's copy of the template leaves it out";
            self.reader.warn(credential, message, "put it in .netrc");
        }
        self.reader.provenance.withheld.append(&mut secret);
    }

    /// A template's repositories and imports.
    fn head(&mut self, root: &Cursor) {
        for repository in root.each_at("repositories") {
            if let Some(credential) = repository.at("credential") {
                self.withhold(&credential);
            }
            self.repositories.define(repository);
        }
        for import in root.each_at("imports") {
            // An import may be wrapped in a map that only gives it a name.
            let named = import.map().is_some()
                && ["file", "url", "profile"].iter().all(|key| import.get(key).is_none());
            for import in if named { import.each() } else { vec![import] } {
                self.import(&import);
            }
        }
    }

    fn import(&mut self, definition: &Cursor) -> Option<()> {
        if definition.get("profile").is_some() {
            return None;
        }
        let at = match definition.map() {
            Some(_) => definition.at("url").or_else(|| self.reader.required(definition, "file"))?,
            None => definition.clone(),
        };
        let text = self.reader.text(&at)?;
        let index = match self.repositories.locate(self.reader, &at, &text, definition)? {
            Location::Site => return None,
            Location::Local(paths) => self.reader.include(&at, &paths, Role::Import)?,
            Location::Remote(url) => {
                let import = self.reader.include_remote(&at, &url)?;
                let form = Address {
                    holder: at.node.clone(),
                    key: None,
                    definition: definition.node.clone(),
                    import,
                };
                self.reader.add_file(&at, url, form);
                import?
            }
        };
        self.enqueue(index);
        Some(())
    }

    /// A block of `TOSCA.meta`.
    pub(crate) fn meta(&mut self, block: &Cursor) {
        for key in
            ["ETSI-Entry-Manifest", "Entry-Manifest", "ETSI-Entry-Change-Log", "Entry-Change-Log", "Name"]
        {
            let Some(at) = block.at(key) else { continue };
            let checksum = self.checksum(block, "Algorithm", "Hash");
            if let Some(text) = self.reader.text(&at) {
                self.file(&at, &text, block, Whole(at.node.clone()), checksum);
            }
        }
    }

    pub(crate) fn checksum(&mut self, map: &Cursor, algorithm: &str, hash: &str) -> Option<Hash> {
        let at = map.at(hash)?;
        let hex = self.reader.text(&at)?;
        let text = match self.reader.optional(map, algorithm)? {
            Some(algorithm) => format!("{algorithm}:{hex}"),
            None => hex,
        };
        Some(Hash { checksum: self.reader.checksum(&at, &text)?, scalar: at.node })
    }

    /// A file that is not a template.
    pub(crate) fn file(
        &mut self,
        at: &Cursor,
        text: &str,
        definition: &Cursor,
        form: impl Form + 'static,
        hash: Option<Hash>,
    ) -> Option<()> {
        let checksum = hash.as_ref().map(|hash| hash.checksum.clone());
        match self.repositories.locate(self.reader, at, text, definition)? {
            Location::Site => {}
            Location::Remote(url) => self.reader.add_file(at, url, form).checksums.extend(checksum),
            Location::Local(paths) => {
                // A disk image is too large to travel among the documents, so the mirror serves it.
                if let Some(path) = paths.iter().find(|path| self.reader.is_served(path)) {
                    let on_disk = self.reader.list_local(at, path)?.get(path)?.clone();
                    let need = self.reader.add_file(at, file::local_url(path), form);
                    need.on_disk = on_disk;
                    need.checksums.extend(checksum);
                    return Some(());
                }
                let index = self.reader.include(at, &paths, Role::Attachment)?;
                manifests::read(self.reader, at, index);
                let source = &self.reader.inputs.sources[index];
                let listed = hash.map(|Hash { checksum, scalar }| Listed { scalar, checksum, file: index });
                self.hashes.listed.extend(listed);
                if source.path.ends_with(".mf") {
                    let top = csar::top(self.reader, &source.path).unwrap_or_default();
                    self.hashes.manifests.push((index, top.to_owned()));
                }
                // The checksum is that of the whole file, which a bundle's copy may not be.
                if let Some(checksum) = checksum
                    && source.missing.is_empty()
                    && !has_checksum(&source.bytes, &checksum)
                {
                    let message = format!("{} does not have the checksum {checksum}", source.path);
                    return self.reader.error(at, message, "replace the file, or correct the checksum");
                }
            }
        }
        Some(())
    }
}

fn has_checksum(bytes: &[u8], checksum: &Checksum) -> bool {
    checksum.kind.hex_of(bytes).is_ok_and(|hex| hex == checksum.hex)
}

/// An import or an artifact. It gets the whole address, so its `definition` no longer needs a `repository`.
#[derive(Debug)]
pub(crate) struct Address {
    /// The scalar that takes the address, or the map whose `key` does.
    pub holder: Node,
    pub key: Option<&'static str>,
    pub definition: Node,
    /// The index of the file that was fetched for an import.
    pub import: Option<usize>,
}

impl Form for Address {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let address = match self.import.and_then(|import| output.rewritten_copy(&self.holder, import)) {
            Some(path) => path,
            None => artifact.address()?,
        };
        output.changes.remove(&self.definition, "repository");
        match self.key {
            Some(key) => output.changes.put_text(&self.holder, key, &address),
            None => output.changes.set(&self.holder, &address),
        }
    }
}
