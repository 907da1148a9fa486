//! OpenSSH's `allowed_signers` file.

use std::path::Path;

use chrono::{DateTime, NaiveDateTime, Utc};
use ssh_key::{PublicKey, public::KeyData};

use crate::base::{Error, Result};

pub(crate) const NAMESPACE: &str = "stowage";

#[derive(Clone, Debug)]
pub struct Signers {
    /// As it was read, for a site to remember.
    pub text: String,
    entries: Vec<Allowed>,
}

#[derive(Clone, Debug)]
struct Allowed {
    principals: String,
    key: KeyData,
    for_bundles: bool,
    valid: std::ops::RangeInclusive<DateTime<Utc>>,
}

impl Signers {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(fs_err::read_to_string(path).map_err(Error::input)?)
            .map_err(|error| error.about(path.display()))
    }

    pub fn parse(text: String) -> Result<Self> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        let entries = lines
            .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
            .map(|(number, line)| Allowed::parse(line).map_err(|error| error.about(format!("line {number}"))))
            .collect::<Result<Vec<_>>>()?;
        if entries.is_empty() {
            return Err(Error::input("it names no signer"));
        }
        Ok(Self { text, entries })
    }

    /// The principals for which `key` may sign bundles at this time.
    pub fn name_of(&self, key: &KeyData, now: DateTime<Utc>) -> Option<&str> {
        let allows = |entry: &&Allowed| entry.key == *key && entry.for_bundles && entry.valid.contains(&now);
        self.entries.iter().find(allows).map(|entry| &entry.principals[..])
    }
}

impl Allowed {
    /// `PRINCIPALS [OPTIONS] TYPE KEY [COMMENT]`
    fn parse(line: &str) -> Result<Self> {
        let words = split_outside_quotes(line, char::is_whitespace);
        let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok();
        let (options, key) = match (key_at(1), key_at(2)) {
            (Some(key), _) => ("", key),
            (None, Some(key)) => (words[1], key),
            _ => {
                return Err(Error::input("it is not `NAME [OPTIONS] KEY-TYPE KEY`")
                    .hint("put a name before a .pub file's line"));
            }
        };
        let (mut for_bundles, mut after, mut before) =
            (true, DateTime::<Utc>::MIN_UTC, DateTime::<Utc>::MAX_UTC);
        for option in split_outside_quotes(options, |c| c == ',') {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = value.trim_matches('"');
            match &name.to_ascii_lowercase()[..] {
                "namespaces" => for_bundles &= lists_namespace(value),
                "valid-after" => after = time(value)?,
                "valid-before" => before = time(value)?,
                // Such a key vouches for certificates, and never for itself.
                "cert-authority" => for_bundles = false,
                _ => return Err(Error::input(format!("{name:?} is not an option of allowed_signers"))),
            }
        }
        let principals = words[0].trim_matches('"').to_owned();
        Ok(Self { principals, key: key.key_data().clone(), for_bundles, valid: after..=before })
    }
}

fn split_outside_quotes(text: &str, separates: impl Fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let pieces = text.split(|c| {
        quoted ^= c == '"';
        !quoted && separates(c)
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

fn lists_namespace(patterns: &str) -> bool {
    let matches = |pattern: &str| {
        globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(NAMESPACE))
    };
    patterns.split(',').any(matches)
        && !patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
}

/// `YYYYMMDD[HHMM[SS]]`, in local time unless `Z` follows.
fn time(text: &str) -> Result<DateTime<Utc>> {
    let digits = text.trim_end_matches(['Z', 'z']);
    let naive = NaiveDateTime::parse_from_str(&format!("{digits:0<14}"), "%Y%m%d%H%M%S").ok();
    let time = naive.filter(|_| matches!(digits.len(), 8 | 12 | 14)).and_then(|naive| match digits == text {
        true => naive.and_local_timezone(chrono::Local).earliest().map(|local| local.to_utc()),
        false => Some(naive.and_utc()),
    });
    time.ok_or_else(|| Error::input(format!("{text:?} is not a time such as 20270131Z")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";

    fn allows(options: &str) -> bool {
        let signers = Signers::parse(format!(
            "\u{feff}# ours\r\n\r\nrelease@site.example {options} {KEY} a comment\r\n"
        ));
        let now = "2027-01-02T00:00:00Z".parse().unwrap();
        signers.unwrap().name_of(PublicKey::from_openssh(KEY).unwrap().key_data(), now).is_some()
    }

    #[test]
    fn options_limit_a_key_to_its_namespaces_and_its_time() {
        for options in ["", r#"namespaces="git,stow*""#, r#"valid-after="20260101",valid-before="20280101Z""#]
        {
            assert!(allows(options), "{options}");
        }
        for options in
            ["cert-authority", r#"namespaces="git""#, r#"namespaces="*,!stowage""#, "valid-before=20261231Z"]
        {
            assert!(!allows(options), "{options}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn an_unknown_option_is_refused_and_never_ignored(option in "[a-z\"=,é]{0,12}x") {
            let line = format!("name {option} {KEY}");
            prop_assert!(Signers::parse(line).is_err());
        }
    }
}
