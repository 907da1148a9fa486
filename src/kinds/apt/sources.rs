//! apt's own sources files, in the one-line form and in the deb822 form.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    control::{Paragraph, truth},
    path::is_flat,
};
use crate::{
    base::{Error, Place, Result},
    net::parse_url,
};

/// An apt archive that a document or a sources file names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AptRepository {
    /// Unique within a run, and the `NAME` of `/apt/NAME/`.
    pub name: String,
    pub url: String,
    /// A suite that ends in `/` is a flat repository.
    pub suites: Vec<String>,
    pub components: Vec<String>,
    /// Empty for the run's architectures.
    pub architectures: Vec<String>,
    /// OpenPGP keyrings, armoured or binary. Empty when the document gives none.
    pub keys: Vec<Vec<u8>>,
    /// More keyrings, by their paths on this machine. They are read only when the archive is.
    pub key_files: Vec<String>,
    pub place: Place,
}

impl AptRepository {
    /// Moves `key_files` into `keys`. A relative path starts at `folder`.
    pub(super) fn read_keys(&mut self, folder: &Path) -> Result<()> {
        for path in self.key_files.drain(..) {
            self.keys.push(fs_err::read(folder.join(path)).map_err(|cause| {
                Error::input(cause)
                    .hint("Signed-By takes a key file's path, or the key itself")
                    .about(&self.place)
            })?);
        }
        Ok(())
    }

    /// Its entry in a `.sources` file, for a copy at `url` that the armoured `key` signs.
    pub(crate) fn as_paragraph(&self, url: &str, key: &str) -> String {
        let mut text = format!("Types: deb\nURIs: {url}\nSuites: {}\n", self.suites.join(" "));
        for (name, words) in [("Components", &self.components), ("Architectures", &self.architectures)] {
            if !words.is_empty() {
                text += &format!("{name}: {}\n", words.join(" "));
            }
        }
        text + &signed_by(key)
    }

    /// Its entries in a `.list` file, for a copy at `url`. That form has no place for a key.
    pub(crate) fn as_lines(&self, url: &str) -> String {
        let options = match self.architectures.join(",") {
            none if none.is_empty() => none,
            list => format!(" [arch={list}]"),
        };
        let components: String = self.components.iter().map(|component| format!(" {component}")).collect();
        self.suites.iter().map(|suite| format!("deb{options} {url} {suite}{components}\n")).collect()
    }
}

/// The field of a `.sources` file that holds an armoured key.
pub(super) fn signed_by(key: &str) -> String {
    let lines: String =
        key.lines().map(|line| format!(" {}\n", if line.is_empty() { "." } else { line })).collect();
    format!("Signed-By:\n{lines}")
}

/// What a `.list` or `.sources` file says.
pub(crate) struct Sources {
    pub repositories: Vec<AptRepository>,
    pub is_deb822: bool,
}

/// An entry of either form, with its options as they were written.
#[derive(Default)]
pub(crate) struct Entry {
    pub types: Vec<String>,
    pub urls: Vec<String>,
    pub suites: Vec<String>,
    pub components: Vec<String>,
    pub architectures: Vec<String>,
    added: Vec<String>,
    removed: Vec<String>,
    /// Paths, or an armoured key.
    signed_by: String,
}

/// The repositories of a `.list` or `.sources` file, with their keys.
pub(crate) fn read_sources(path: &Path) -> Result<Vec<AptRepository>> {
    let bytes = fs_err::read(path).map_err(Error::input)?;
    let mut repositories = parse_sources(&bytes, &path.display().to_string())?.repositories;
    for repository in &mut repositories {
        repository.read_keys(&path.with_file_name(""))?;
    }
    Ok(repositories)
}

/// Entries for one URL are joined where nothing is lost by it. `file` is for messages.
pub(crate) fn parse_sources(bytes: &[u8], file: &str) -> Result<Sources> {
    let text = String::from_utf8_lossy(bytes);
    let lines: Vec<_> = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim_start().starts_with('#'))
        .collect();
    let first_word = lines.iter().find_map(|(line, _)| line.split_whitespace().next());
    let is_deb822 = first_word.is_some_and(|word| word.contains(':'));
    let entries = if is_deb822 {
        paragraphs(&lines).into_iter().map(|(text, number)| (deb822_entry(&text), number)).collect()
    } else {
        lines.iter().map(|&(line, number)| (one_line_entry(line), number)).collect::<Vec<_>>()
    };
    let mut repositories = Vec::new();
    for (entry, line) in entries {
        let place = Place { file: file.to_owned(), line, path: String::new() };
        let found = entry.and_then(|entry| entry.repositories(&place));
        repositories.extend(
            found.map_err(|error| Error { hint: error.hint, ..Error::input(error.message) }.about(&place))?,
        );
    }
    if repositories.is_empty() {
        return Err(Error::input(format!("{file} has no enabled `deb` entry")));
    }
    let repositories = joined(repositories, |one| &one.suites, |one| &mut one.components);
    let repositories = named(joined(repositories, |one| &one.components, |one| &mut one.suites));
    Ok(Sources { repositories, is_deb822 })
}

/// Each paragraph, with its first line's number. A pasted key often lacks the dot that stands for its blank line.
fn paragraphs(lines: &[(&str, usize)]) -> Vec<(String, usize)> {
    let (mut paragraphs, mut after_blank) = (Vec::<(String, usize)>::new(), false);
    for &(line, number) in lines {
        if line.trim().is_empty() {
            after_blank = true;
            continue;
        }
        match (paragraphs.last_mut(), after_blank) {
            (Some((text, _)), false) => text.extend([line, "\n"]),
            (Some((text, _)), true) if line.starts_with([' ', '\t']) => text.extend([" .\n", line, "\n"]),
            _ => paragraphs.push((format!("{line}\n"), number)),
        }
        after_blank = false;
    }
    paragraphs
}

fn deb822_entry(text: &str) -> Result<Entry> {
    let fields = Paragraph::parse(text)?;
    if truth(&fields.text("Enabled")) == Some(false) {
        return Ok(Entry::default());
    }
    fields.required("Types")?;
    Ok(Entry {
        types: fields.words("Types"),
        urls: fields.words("URIs"),
        suites: fields.words("Suites"),
        components: fields.words("Components"),
        architectures: items(&fields.text("Architectures")),
        added: items(&fields.text("Architectures-Add")),
        removed: items(&fields.text("Architectures-Remove")),
        signed_by: fields
            .lines("Signed-By")
            .flat_map(|line| [if line == "." { "" } else { line }, "\n"])
            .collect(),
    })
}

/// `deb [OPTIONS] URL SUITE COMPONENT...`
pub(crate) fn one_line_entry(line: &str) -> Result<Entry> {
    let line = line.split('#').next().unwrap_or(line).trim();
    let (kind, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let (options, rest) = match rest.trim_start().strip_prefix('[') {
        Some(inside) => {
            inside.split_once(']').ok_or_else(|| Error::input("the options have no closing ]"))?
        }
        None => ("", rest),
    };
    let mut words = rest.split_whitespace().map(|word| word.replace('"', ""));
    let mut entry = Entry {
        types: items(kind),
        urls: words.next().into_iter().collect(),
        suites: words.next().into_iter().collect(),
        components: words.collect(),
        ..Entry::default()
    };
    for option in options.replace('"', "").split_whitespace() {
        match option.split_once('=') {
            Some(("arch", value)) => entry.architectures = items(value),
            Some(("arch+", value)) => entry.added = items(value),
            Some(("arch-", value)) => entry.removed = items(value),
            Some(("signed-by", value)) => value.clone_into(&mut entry.signed_by),
            Some(_) => {}
            None => return Err(Error::input(format!("the option {option:?} has no value"))),
        }
    }
    Ok(entry)
}

fn items(list: &str) -> Vec<String> {
    list.split(|c: char| c == ',' || c.is_whitespace())
        .filter(|item| !item.is_empty())
        .map(str::to_owned)
        .collect()
}

impl Entry {
    /// One repository for each URL and suite, not yet named.
    fn repositories(&self, place: &Place) -> Result<Vec<AptRepository>> {
        if self.types.iter().any(|kind| kind != "deb" && kind != "deb-src") {
            return Err(Error::input("an entry's type must be deb or deb-src"));
        }
        if self.types.iter().all(|kind| kind == "deb-src") {
            return Ok(Vec::new());
        }
        if self.urls.is_empty() || self.suites.is_empty() {
            return Err(Error::input("an entry needs a URI and a suite"));
        }
        if self.suites.iter().any(|suite| is_flat(suite) != self.components.is_empty()) {
            return Err(Error::input("a suite needs components, unless it ends in /, when it takes none"));
        }
        let architectures = self.architectures()?;
        let (keys, key_files) = if self.signed_by.contains("-----BEGIN") {
            (vec![self.signed_by.clone().into_bytes()], Vec::new())
        } else {
            (Vec::new(), items(&self.signed_by))
        };
        let mut repositories = Vec::new();
        for url in &self.urls {
            parse_url(url)?;
            repositories.extend(self.suites.iter().map(|suite| AptRepository {
                name: String::new(),
                url: url.trim_end_matches('/').to_owned(),
                suites: vec![suite.clone()],
                components: self.components.clone(),
                architectures: architectures.clone(),
                keys: keys.clone(),
                key_files: key_files.clone(),
                place: place.clone(),
            }));
        }
        Ok(repositories)
    }

    /// Without a list there is nothing to add to: the entry serves every architecture that the run asks for.
    fn architectures(&self) -> Result<Vec<String>> {
        let added = self.added.iter().filter(|_| !self.architectures.is_empty());
        let kept: Vec<_> = self
            .architectures
            .iter()
            .chain(added)
            .filter(|name| !self.removed.contains(name))
            .cloned()
            .collect();
        if kept.is_empty() && !self.removed.is_empty() {
            return Err(Error::input("an entry that removes architectures must list some to keep"));
        }
        Ok(kept)
    }
}

/// Joins repositories that differ only in the list that `differing` gives.
fn joined(
    repositories: Vec<AptRepository>,
    same: impl Fn(&AptRepository) -> &Vec<String>,
    differing: impl Fn(&mut AptRepository) -> &mut Vec<String>,
) -> Vec<AptRepository> {
    let mut groups = indexmap::IndexMap::<_, AptRepository>::new();
    for mut one in repositories {
        let items = std::mem::take(differing(&mut one));
        let key = (
            one.url.clone(),
            one.architectures.clone(),
            one.keys.clone(),
            one.key_files.clone(),
            BTreeSet::from_iter(same(&one).clone()),
        );
        let list = differing(groups.entry(key).or_insert(one));
        for item in items {
            if !list.contains(&item) {
                list.push(item);
            }
        }
    }
    groups.into_values().collect()
}

/// Names each after its URL.
fn named(mut repositories: Vec<AptRepository>) -> Vec<AptRepository> {
    for repository in &mut repositories {
        let address = repository.url.split_once("://").map_or(&repository.url[..], |(_, rest)| rest);
        repository.name = plain_name(address);
    }
    with_distinct_names(&repositories)
}

/// The first repository with a name keeps it. A later one gains its first suite, and then a number, unless it
/// only repeats an earlier one. Case makes no difference, as a name becomes a folder.
pub(crate) fn with_distinct_names(repositories: &[AptRepository]) -> Vec<AptRepository> {
    let mut taken: BTreeSet<_> = repositories.iter().map(|one| one.name.to_ascii_lowercase()).collect();
    let mut by_name = BTreeMap::<String, Vec<&AptRepository>>::new();
    let mut distinct = Vec::new();
    for repository in repositories {
        let namesakes = by_name.entry(repository.name.to_ascii_lowercase()).or_default();
        if namesakes.iter().any(|earlier| is_repeat(earlier, repository)) {
            continue;
        }
        let mut name = repository.name.clone();
        if !namesakes.is_empty() {
            let suite = repository.suites.first().map_or("", String::as_str);
            let with_suite = plain_name(&format!("{name}/{suite}"));
            name.clone_from(&with_suite);
            let mut number = 1;
            while !taken.insert(name.to_ascii_lowercase()) {
                number += 1;
                name = format!("{with_suite}-{number}");
            }
        }
        namesakes.push(repository);
        distinct.push(AptRepository { name, ..repository.clone() });
    }
    distinct
}

/// Adds a repository to those that the documents declare, unless it is among them, and gives it its name there.
pub(crate) fn declare(declared: &mut Vec<AptRepository>, repository: &mut AptRepository) {
    if !declared.iter().any(|known| is_repeat(known, repository)) {
        declared.push(repository.clone());
        *declared = with_distinct_names(declared);
    }
    if let Some(known) = declared.iter().find(|known| is_repeat(known, repository)) {
        repository.name.clone_from(&known.name);
    }
}

fn is_repeat(one: &AptRepository, other: &AptRepository) -> bool {
    one.url == other.url
        && one.suites == other.suites
        && one.components == other.components
        && one.architectures == other.architectures
        && one.keys == other.keys
        && one.key_files == other.key_files
}

fn plain_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
    words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}
