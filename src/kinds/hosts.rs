//! What every kind of system package knows of the hosts that will install it.

use std::{collections::BTreeSet, path::Path};

use crate::{
    base::{Cause, Digest, Error, Place, Problem, Result},
    setting::settings,
};

/// The want that stands for the upgrades of all that the hosts have.
pub(crate) const INSTALLED: &str = "?installed";

settings! {
    pub struct HostSettings {
        /// The packages' architectures [default: those of the installed lists, or amd64]
        #[arg(long, value_delimiter = ',')]
        pub arch: Vec<String> => file,
        /// The hosts take every package from the mirror, so carry nothing for packages that they have already
        #[arg(long)]
        pub empty_hosts: bool => file,
    }
}

/// A text file as people save it. A byte order mark tells its encoding, and a stray byte in a comment does no harm.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs_err::read(path).map_err(Error::input)?).0.into_owned())
}

/// The lines of such a text, each with its place.
pub(crate) fn placed_lines<'a>(text: &'a str, file: &'a str) -> impl Iterator<Item = (&'a str, Place)> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    lines.map(|(text, line)| (text, Place { file: file.to_owned(), line, path: String::new() }))
}

pub(crate) fn listed_twice(name: &str) -> Error {
    Error::input(format!("{name} is listed twice, so this is not one host's list"))
        .hint("give one file for each host: what only some hosts have cannot be left out for the others")
}

pub(crate) fn empty_list(file: &str) -> Error {
    Error::input(format!("{file} lists no installed package"))
        .hint("for hosts that have none, pass --empty-hosts")
}

/// What is wrong with the lists of installed packages, which are known by their digests. `locked` are those that
/// `--lock` was made for, and `asked` is where a document asks for the hosts' upgrades.
pub(crate) fn review_lists(
    given: &BTreeSet<Digest>,
    locked: Option<&BTreeSet<Digest>>,
    asked: Option<Place>,
    flag: &str,
) -> Option<Problem> {
    if !given.is_empty() && locked.is_some_and(|locked| locked != given) {
        let problem = Problem::error("the lock was made for other lists of installed packages");
        return Some(problem.hint("make the lock again with `stowage lock`"));
    }
    if asked.is_some() && locked.unwrap_or(given).is_empty() {
        let message = "the hosts will upgrade all that they have, and no list says what that is";
        let doubt = Problem::doubt(Cause::NotCarried, message).at(asked);
        return Some(doubt.hint(format!("give each host's list with {flag} FILE")));
    }
    None
}

pub(crate) fn held_back_doubt(reason: &str) -> Problem {
    Problem::doubt(Cause::NotCarried, reason).hint("give every repository that the host installs from")
}

/// What a lock calls a host's list. The folder differs from one machine to the next.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
