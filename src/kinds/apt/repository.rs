//! An upstream archive as it is declared, and the name that it gets at the mirror.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use crate::base::{Error, Place, Result, without_scheme};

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

/// Names each after its URL.
pub(super) fn named(mut repositories: Vec<AptRepository>) -> Vec<AptRepository> {
    for repository in &mut repositories {
        repository.name = plain_name(without_scheme(&repository.url));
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
