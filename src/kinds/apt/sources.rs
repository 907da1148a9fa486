//! apt's own sources files, in the one-line form and in the deb822 form.

use std::{collections::BTreeSet, path::Path};

use super::{
    control::{Paragraph, truth},
    path::is_flat,
    repository::{AptRepository, named},
};
use crate::{
    base::{Error, Place, Result},
    net::parse_url,
};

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
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let lines: Vec<_> =
        text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#')).collect();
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
