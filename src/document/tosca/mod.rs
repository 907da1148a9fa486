//! TOSCA service templates and CSAR folders. Real templates fail strict type checks, so none are made.

mod artifacts;
mod location;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

pub use location::copy_path;

use self::location::Location;
use super::{
    reader::Reader,
    source::{Format, Role},
    usage::Form,
    yaml::Cursor,
};
use crate::artifact::{Checksum, Place, Want};

/// A server can make up imports without end.
const MAX_IMPORTS: usize = 1000;

#[derive(Default)]
pub struct Found {
    /// The files that were read as templates.
    pub visited: HashSet<usize>,
    /// Remote imports that are still to be fetched.
    pub imports: BTreeSet<String>,
    pub attached: BTreeMap<String, Vec<Place>>,
    /// Local files that are not loaded, with the file that names each.
    pub absent: BTreeMap<String, (usize, Role)>,
}

struct Templates<'a, 'b> {
    reader: &'a mut Reader<'b>,
    found: Found,
    /// Local files by relative path, and remote ones by URL.
    files: HashMap<&'b str, usize>,
    queue: Vec<usize>,
    /// A repository may be defined in one file and used in another.
    repositories: HashMap<String, Cursor>,
}

pub fn read(reader: &mut Reader) -> Found {
    let sources = &reader.documents.sources;
    let is_template = |index: &usize| {
        let source = &sources[*index];
        let declared = source.roots().any(|root| root.get("tosca_definitions_version").is_some());
        source.role == Role::Document && (declared || source.format == Format::CsarMeta)
    };
    let queue: Vec<_> = (0..sources.len()).filter(is_template).collect();
    let names = sources.iter().map(|it| if it.role == Role::Remote { &it.name[..] } else { &it.path[..] });
    let found = Found { visited: queue.iter().copied().collect(), ..Found::default() };
    let mut templates =
        Templates { reader, found, files: names.zip(0..).collect(), queue, repositories: HashMap::new() };
    let (mut next, mut roots, mut blocks) = (0, Vec::new(), Vec::new());
    while let Some(&index) = templates.queue.get(next) {
        next += 1;
        for root in sources[index].roots().map(Cursor::root) {
            if sources[index].format == Format::CsarMeta {
                root.each()
                    .iter()
                    .filter_map(|block| block.at("Entry-Definitions"))
                    .for_each(|entry| _ = templates.import(&entry));
                blocks.extend(root.each());
            } else {
                templates.head(&root);
                roots.push(root);
            }
        }
    }
    artifacts::read(&mut templates, &roots);
    blocks.iter().for_each(|block| templates.meta(block));
    templates.found
}

impl Templates<'_, '_> {
    fn head(&mut self, root: &Cursor) {
        for repository in root.each_at("repositories") {
            if let Some(credential) = repository.at("credential") {
                let mut secret = Vec::new();
                crate::document::secrets::scalars(&credential, &mut secret);
                let open =
                    ["user", "protocol", "token_type"].map(|key| credential.get(key).map(|it| it.id()));
                secret.retain(|node| !open.contains(&Some(node.id())));
                if !secret.is_empty() {
                    let message =
                        "this credential is not used, and the bundle's copy of the template leaves it out";
                    self.reader.warn(&credential, message, "put it in .netrc");
                }
                self.reader.withheld.append(&mut secret);
            }
            self.repositories.insert(repository.key().to_owned(), repository);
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
        let index = match self.locate(&at, &text, definition)? {
            Location::Site => return None,
            Location::Local(paths) => self.local(&at, &paths, Role::Import)?,
            Location::Remote(url) => {
                let index = self.files.get(&url[..]).copied();
                if index.is_none() && self.queue.len() + self.found.imports.len() >= MAX_IMPORTS {
                    return self.reader.error(
                        &at,
                        format!("imports are over the limit of {MAX_IMPORTS}"),
                        "look for a chain of them that has no end",
                    );
                }
                self.found.imports.extend(index.is_none().then(|| url.clone()));
                let form = Form::Tosca {
                    holder: at.node.clone(),
                    key: None,
                    definition: definition.node.clone(),
                    import: index,
                };
                self.reader.add(&at, Want::File { url }, form);
                index?
            }
        };
        if self.found.visited.insert(index) {
            self.queue.push(index);
        }
        Some(())
    }

    /// A block of `TOSCA.meta`.
    fn meta(&mut self, block: &Cursor) {
        for key in
            ["ETSI-Entry-Manifest", "Entry-Manifest", "ETSI-Entry-Change-Log", "Entry-Change-Log", "Name"]
        {
            let Some(at) = block.at(key) else { continue };
            let checksum = self.checksum(block, "Algorithm", "Hash");
            let form = Form::Whole(at.node.clone());
            self.reader.text(&at).and_then(|text| self.file(&at, &text, block, form, checksum));
        }
    }

    fn checksum(&mut self, map: &Cursor, algorithm: &str, hash: &str) -> Option<Checksum> {
        let at = map.at(hash)?;
        let hex = self.reader.text(&at)?;
        let text = self
            .reader
            .optional(map, algorithm)?
            .map_or(hex.clone(), |algorithm| format!("{algorithm}:{hex}"));
        self.reader.checksum(&at, &text)
    }

    /// A file that is not a template.
    fn file(
        &mut self,
        at: &Cursor,
        text: &str,
        definition: &Cursor,
        form: Form,
        checksum: Option<Checksum>,
    ) -> Option<()> {
        match self.locate(at, text, definition)? {
            Location::Site => {}
            Location::Remote(url) => self.reader.add(at, Want::File { url }, form).checksums.extend(checksum),
            Location::Local(paths) => {
                let index = self.local(at, &paths, Role::Attachment)?;
                let source = &self.reader.documents.sources[index];
                // The checksum is that of the whole file.
                if let Some(checksum) = checksum.filter(|checksum| {
                    source.missing.is_empty() && !location::matches(checksum, &source.bytes)
                }) {
                    let message = format!("{} does not have the checksum {checksum}", source.path);
                    return self.reader.error(at, message, "replace the file, or correct the checksum");
                }
            }
        }
        Some(())
    }

    /// The first of `paths` that is among the inputs.
    fn local(&mut self, at: &Cursor, paths: &[String], role: Role) -> Option<usize> {
        if let Some((path, &index)) = paths.iter().find_map(|path| Some((path, self.files.get(&path[..])?))) {
            self.found.attached.entry(path.clone()).or_default().push(self.reader.place(at));
            return Some(index);
        }
        for path in paths {
            self.found.absent.entry(path.clone()).or_insert((at.id().file as usize, role));
        }
        match paths.iter().find_map(|path| self.reader.documents.refused.get(path)) {
            Some(error) => self.reader.report(at, error.clone().into()),
            None => {
                return self.reader.error(
                    at,
                    format!("{} is missing", paths[0]),
                    "put it there, or name its URL",
                );
            }
        }
        None
    }
}
