//! `.netrc`, and apt's `auth.conf`, whose `machine` may also have a scheme and a path.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;
use url::Url;

use crate::base::{Error, Result};

static MACHINES: LazyLock<Result<Vec<Machine>>> = LazyLock::new(read);

#[derive(Default)]
pub(super) struct Machine {
    scheme: Option<String>,
    /// With the port, if one is given.
    host: String,
    path: String,
    pub login: String,
    pub password: String,
}

/// The entry with the longest path that leads to `url`. Of equals, one that names the port wins, and then the first.
pub(super) fn find(url: &Url) -> Result<Option<&'static Machine>> {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let user = percent_encoding::percent_decode_str(url.username()).decode_utf8_lossy();
    let fits = |machine: &&Machine| {
        (machine.host == host || machine.host == with_port)
            && machine.scheme.as_ref().is_none_or(|scheme| scheme == url.scheme())
            && is_under(url, &machine.path)
    };
    let machines = MACHINES.as_ref().map_err(Error::clone)?.iter().rev().filter(fits);
    Ok(machines.max_by_key(|machine| (machine.login == user, machine.path.len(), machine.host.len())))
}

/// Whether `url` is the folder `path`, or lies in it.
pub(super) fn is_under(url: &Url, path: &str) -> bool {
    let rest = url.path().trim_start_matches('/').strip_prefix(path.trim_matches('/'));
    path.trim_matches('/').is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn read() -> Result<Vec<Machine>> {
    let path =
        std::env::var_os("NETRC").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".netrc")));
    let mut machines = Vec::new();
    if let Some(path) = path.filter(|path| path.exists()) {
        let invalid = || Error::input(format!("{} is not a valid .netrc file", path.display()));
        machines = parse(&fs_err::read_to_string(&path)?).ok_or_else(invalid)?;
    }
    let folder = Path::new("/etc/apt");
    let parts = std::fs::read_dir(folder.join("auth.conf.d")).into_iter().flatten().flatten();
    let mut paths: Vec<_> = parts.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "conf"));
    paths.sort();
    // These are often for root alone, and are then no concern of this user's.
    for text in [folder.join("auth.conf")].iter().chain(&paths).flat_map(std::fs::read_to_string) {
        for mut machine in parse(&text).unwrap_or_default() {
            // As apt does, it sends a password in the clear only where the entry asks for that.
            machine.scheme.get_or_insert_with(|| "https".to_owned());
            machines.push(machine);
        }
    }
    Ok(machines)
}

/// A `#` starts a comment only where a keyword is due, so a password may hold one.
fn parse(text: &str) -> Option<Vec<Machine>> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut rest, mut machines) = (text.trim_start(), Vec::<Machine>::new());
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = rest.split_once('\n').unwrap_or_default().1;
        } else {
            match &next_word(&mut rest)?[..] {
                "machine" => machines.push(Machine::named(&next_word(&mut rest)?)),
                // It has no host, and so is never used: it would go to any host that a document names.
                "default" => machines.push(Machine::default()),
                "login" | "user" => machines.last_mut()?.login = next_word(&mut rest)?,
                "password" => machines.last_mut()?.password = next_word(&mut rest)?,
                "macdef" => rest = rest.split_once("\n\n").unwrap_or_default().1,
                _ => drop(next_word(&mut rest)),
            }
        }
        rest = rest.trim_start();
    }
    Some(machines)
}

/// A backslash is an escape only within quotes, as for curl.
fn next_word(rest: &mut &str) -> Option<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?-u)^\s*"((?u:[^"\\]|\\.)*)""#).unwrap());
    if rest.trim_start().starts_with('"')
        && let Some(quoted) = WORD.captures(rest)
    {
        *rest = &rest[quoted[0].len()..];
        let parts: Vec<_> = quoted[1].split(r"\\").map(|part| part.replace('\\', "")).collect();
        return Some(parts.join(r"\"));
    }
    let word = rest.split_whitespace().next()?;
    *rest = &rest.trim_start()[word.len()..];
    Some(word.to_owned())
}

impl Machine {
    fn named(name: &str) -> Self {
        let (scheme, rest) = match name.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, name),
        };
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        Self { scheme, host: host.to_ascii_lowercase(), path: path.to_owned(), ..Self::default() }
    }
}
