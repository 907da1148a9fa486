//! Which operating system a suite's packages are for, in the terms of `/etc/os-release`.

use std::collections::BTreeMap;

use super::pins::{AptPin, SuitePin};

/// For suites that give no version: backports, other vendors' archives, and copies that were signed again.
const CODENAMES: [(&str, &str, &str); 12] = [
    ("stretch", "debian", "9"),
    ("buster", "debian", "10"),
    ("bullseye", "debian", "11"),
    ("bookworm", "debian", "12"),
    ("trixie", "debian", "13"),
    ("forky", "debian", "14"),
    ("trusty", "ubuntu", "14.04"),
    ("xenial", "ubuntu", "16.04"),
    ("bionic", "ubuntu", "18.04"),
    ("focal", "ubuntu", "20.04"),
    ("jammy", "ubuntu", "22.04"),
    ("noble", "ubuntu", "24.04"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Distribution {
    pub id: String,
    pub version: String,
}

impl Distribution {
    /// The one that most packages are for. Debian and Ubuntu outrank what other archives call themselves.
    pub(crate) fn main(pin: &AptPin) -> Option<Self> {
        let mut counts = BTreeMap::<_, usize>::new();
        for (name, suite) in pin.archives.values().flat_map(|archive| &archive.suites) {
            let known = Self::of_suite(name, suite);
            let key = (known.is_some(), known.unwrap_or_else(|| as_stated(name, suite)));
            *counts.entry(key).or_default() += suite.packages.len();
        }
        let ((_, main), _) = counts.into_iter().max_by_key(|((is_known, _), count)| (*is_known, *count))?;
        Some(main)
    }

    /// The release of Debian or Ubuntu that a suite is for, if it says.
    pub(crate) fn of_suite(name: &str, suite: &SuitePin) -> Option<Self> {
        let codename = codename(name, suite);
        if let Some(&(_, id, version)) = CODENAMES.iter().find(|(known, ..)| *known == codename) {
            return Some(Self { id: id.to_owned(), version: version.to_owned() });
        }
        let id = vendor(suite)?;
        // Debian writes 12.5 and 12-updates for release 12.
        let separators: &[char] = match &id[..] {
            "debian" => &['.', '-'],
            "ubuntu" => &['-'],
            _ => return None,
        };
        let version = suite.release.get("Version")?.split(separators).next()?.to_owned();
        Some(Self { id, version })
    }
}

/// The first word of the suite's `Origin`, in lower case.
pub(crate) fn vendor(suite: &SuitePin) -> Option<String> {
    let mut words = suite.release.get("Origin")?.split(|c: char| !c.is_ascii_alphanumeric());
    words.find(|word| !word.is_empty()).map(str::to_ascii_lowercase)
}

fn as_stated(name: &str, suite: &SuitePin) -> Distribution {
    let version = suite.release.get("Version").map_or(codename(name, suite), String::as_str);
    Distribution { id: vendor(suite).unwrap_or_else(|| "debian".to_owned()), version: version.to_owned() }
}

/// Without a pocket, such as `-security`.
fn codename<'a>(name: &'a str, suite: &'a SuitePin) -> &'a str {
    let full = suite.release.get("Codename").map_or(name, String::as_str);
    full.split(['-', '/']).next().unwrap_or(full)
}
