//! Requirements files, as pip reads them.

use std::{
    collections::{BTreeSet, HashSet},
    sync::LazyLock,
};

use pep508_rs::VersionOrUrl;
use regex::Regex;

use super::lock::{Lock, WEB};
use crate::{
    base::Checksum,
    families::reading::Reader,
    kinds::python::{
        self, Entry, Index, Link, Marker, Source, index_folder, index_path, links_path, normalise,
        parse_requirement,
    },
    text::{
        lines,
        source::{self, Format, Parsed, Role},
        yaml::{Cursor, SyntaxError},
    },
};

pub(super) const FORMAT: Format = Format { name: "Python requirements", parse };
/// Options that change nothing about what is carried.
const HARMLESS: [&str; 7] = [
    "--require-hashes",
    "--no-require-hashes",
    "--trusted-host",
    "--pre",
    "--prefer-binary",
    "--only-binary",
    "--use-feature",
];

fn parse(text: &str, file: u32) -> Result<Parsed, SyntaxError> {
    Ok(vec![(lines::continued(text, file), 0..text.len())])
}

/// By its name or its versions. Bare names alone could as well be images, unless another file includes them.
pub(super) fn is_one(source: &source::Source, text: &str) -> bool {
    static TELLING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([\w.\[\],-]+\s*([=~><]=|@ )|-r |--index-url)").expect("a valid pattern")
    });
    let path = source.path.to_ascii_lowercase();
    let is_named =
        ["requirements", "constraints"].iter().any(|word| path.contains(word)) && !path.contains("images");
    [".txt", ".in", ".pip"].iter().any(|suffix| path.ends_with(suffix))
        && (is_named
            || source.role == Role::Import
            || lines::entries(text).any(|(_, line)| TELLING.is_match(line)))
}

struct Requirements<'r, 'a> {
    lock: Lock<'r, 'a>,
    /// The relative paths of the files that have been read, each with whether it was as constraints.
    seen: HashSet<(String, bool)>,
    as_written: Vec<String>,
    has_hashes: bool,
}

pub(super) fn read(reader: &mut Reader, root: &Cursor) {
    let lock = Lock::new(reader, root);
    let seen = [(lock.project.path.clone(), false)].into();
    let mut all = Requirements { lock, seen, as_written: Vec::new(), has_hashes: false };
    all.file(root, false);
    // With hashes, pip installs nothing that is not listed.
    all.lock.project.requirements = (!all.has_hashes).then_some(all.as_written);
    all.lock.finish();
}

impl Requirements<'_, '_> {
    fn file(&mut self, root: &Cursor, as_constraints: bool) {
        for at in root.each() {
            let Some(text) = self.lock.reader.text(&at) else { continue };
            let words: Vec<_> = text
                .split_whitespace()
                .map(|word| word.trim_end_matches('\\'))
                .filter(|it| !it.is_empty())
                .collect();
            let line = words.join(" ");
            if line.starts_with('-') {
                self.option(&at, &line, as_constraints);
            } else if as_constraints {
                self.lock.project.constraints.extend(line.split(" --").next().map(str::to_owned));
            } else {
                self.requirement(&at, &line);
            }
        }
    }

    fn option(&mut self, at: &Cursor, line: &str, as_constraints: bool) -> Option<()> {
        let end = if line.starts_with("--") {
            line.find([' ', '=']).unwrap_or(line.len())
        } else {
            line.ceil_char_boundary(2)
        };
        let (option, value) = line.split_at(end);
        let value = value.trim_start_matches([' ', '=']).trim_matches(['"', '\'']);
        match option {
            "-r" | "--requirement" => self.include(at, value, as_constraints)?,
            "-c" | "--constraint" => self.include(at, value, true)?,
            "-e" | "--editable" => self.requirement(at, value)?,
            "-i" | "--index-url" => {
                self.lock.project.index = Some(self.lock.reader.check_url(at, value.to_owned(), WEB)?);
                self.lock.addresses.add(at, value, index_path(None));
            }
            "--extra-index-url" | "-f" | "--find-links" => {
                let url = self.lock.reader.check_url(at, value.to_owned(), WEB)?;
                let (folder, is_flat) = (index_folder(&url), option != "--extra-index-url");
                self.lock.addresses.add(
                    at,
                    value,
                    if is_flat { links_path(&folder) } else { index_path(Some(&folder)) },
                );
                self.lock.project.extra_indexes.push(Index { url, folder: Some(folder), is_flat });
            }
            "--no-binary" if !value.contains(':') => {
                for name in value.split(',') {
                    let name = self.lock.checked(at, normalise(name))?;
                    self.lock.project.from_source.insert(name);
                }
            }
            "--no-index" => {}
            _ if HARMLESS.contains(&option) => {}
            _ => {
                return self.lock.reader.error(
                    at,
                    format!("Stowage cannot follow the option {option}"),
                    "take it out",
                );
            }
        }
        Some(())
    }

    fn include(&mut self, at: &Cursor, relative: &str, as_constraints: bool) -> Option<()> {
        let file = self.lock.reader.inputs.source_of(at);
        let path = self.lock.reader.path_beside(at, file, relative)?;
        if self.seen.insert((path.clone(), as_constraints)) {
            let root = self.lock.include(at, path)?;
            if self.lock.reader.inputs.source_of(&root).format != FORMAT {
                return self.lock.reader.error(
                    at,
                    "the included file is no requirements file",
                    "end its name with .txt",
                );
            }
            self.file(&root, as_constraints);
        }
        Some(())
    }

    fn requirement(&mut self, at: &Cursor, line: &str) -> Option<()> {
        let mut parts = line.split(" --");
        let text = parts.next()?;
        let mut hashes = BTreeSet::new();
        for hash in parts.filter_map(|option| option.strip_prefix("hash")) {
            hashes.insert(self.lock.reader.checksum(at, hash.trim_start_matches([' ', '=']))?);
        }
        self.has_hashes |= !hashes.is_empty();

        let first = text.split([' ', '@', ';', '[']).next()?;
        if first.contains("://") {
            return self.direct(at, None, text.split([' ', ';']).next()?, hashes);
        }
        if first.starts_with('.') || first.contains('/') || first.ends_with(".whl") {
            if [".whl", ".tar.gz", ".zip"].iter().any(|suffix| first.ends_with(suffix)) {
                self.lock.local_file(at);
            } else {
                self.lock.local_project(at);
            }
            return Some(());
        }
        let requirement = self.lock.checked(at, parse_requirement(text))?;
        let mut entry = Entry {
            want: python::Want { name: requirement.name.to_string(), versions: String::new(), index: None },
            source: Source::Tree,
            marker: Marker::of(requirement.marker),
            extras: requirement.extras.iter().map(ToString::to_string).collect(),
            dependencies: Vec::new(),
        };
        match requirement.version_or_url {
            Some(VersionOrUrl::Url(_)) => {
                let written = text.split_once('@')?.1.split_whitespace().next()?.trim_end_matches(';');
                return self.direct(at, Some(entry), written, hashes);
            }
            Some(versions) => entry.want.versions = versions.to_string().replace(' ', ""),
            None => {}
        }
        if !hashes.is_empty() && entry.version().is_none() {
            return self.lock.reader.error(
                at,
                "a requirement with hashes must be pinned",
                "give its version with ==",
            );
        }
        self.as_written.push(text.to_owned());
        self.lock.add(at, Entry { source: Source::Index { url: None, hashes }, ..entry });
        Some(())
    }

    /// A requirement by URL. With no name of its own, it has the one in `#egg=` or in the file's name.
    fn direct(
        &mut self,
        at: &Cursor,
        named: Option<Entry>,
        url: &str,
        mut hashes: BTreeSet<Checksum>,
    ) -> Option<()> {
        let (address, fragment) = url.split_once('#').unwrap_or((url, ""));
        let field = |key: &str| fragment.split('&').find_map(|pair| pair.strip_prefix(key));
        let source = if let Some(address) = address.strip_prefix("git+") {
            let path = address.match_indices('/').nth(2).map_or(0, |(slash, _)| slash);
            match address[path..].rfind('@').map(|sign| address.split_at(path + sign)) {
                Some((location, reference)) => self.lock.git(at, location, Some(&reference[1..]))?,
                None => self.lock.git(at, address, None)?,
            }
        } else if address.starts_with("file:") {
            self.lock.local_file(at)
        } else {
            if let Some(hex) = field("sha256=") {
                hashes.insert(self.lock.reader.checksum(at, hex)?);
            }
            // Of several, any one is enough, and the installer checks that.
            self.lock.file(at, address, if hashes.len() == 1 { hashes } else { BTreeSet::new() })?
        };
        let entry = match named {
            Some(entry) => Entry { source, ..entry },
            None => {
                let file = Link::new(address.to_owned()).name;
                let name = normalise(field("egg=").unwrap_or(file.split(['-', '@']).next()?)).ok()?;
                let want = python::Want { name, versions: String::new(), index: None };
                Entry { want, source, marker: Marker::ALWAYS, extras: Vec::new(), dependencies: Vec::new() }
            }
        };
        self.lock.add(at, entry);
        Some(())
    }
}
