//! Versions and ranges as Helm and image tags write them, which is looser than strict SemVer.

use std::str::FromStr;

use semver::{Version, VersionReq};

use crate::base::{Error, Result};

/// Allows a leading `v`, and a missing minor or patch number.
pub(crate) fn parse(text: &str) -> Option<Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Vec<u64> = core.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let part = |index: usize| numbers.get(index).copied().unwrap_or(0);
    Version::parse(&format!("{}.{}.{}{rest}", part(0), part(1), part(2))).ok().filter(|_| numbers.len() <= 3)
}

/// Whether it names one version, with all three numbers, and is no range.
pub(crate) fn is_whole(text: &str) -> bool {
    Version::parse(text.trim_start_matches('v')).is_ok()
}

/// The position of the version spelled as asked, or else of the highest in the range.
pub(crate) fn choose(offered: &[String], wanted: &str) -> Result<usize> {
    if let Some(exact) = offered.iter().position(|version| version == wanted) {
        return Ok(exact);
    }
    let range: Range = wanted.parse()?;
    let mut ranked: Vec<_> = offered.iter().enumerate().filter(|(_, text)| parse(text).is_some()).collect();
    ranked.sort_by_cached_key(|(_, text)| std::cmp::Reverse(parse(text)));
    // Build metadata names one build, though ranges ignore it.
    let found = ranked.iter().find(|(_, text)| range.admits(text) && !wanted.contains('+'));
    found.map(|(position, _)| *position).ok_or_else(|| {
        let newest: Vec<_> = ranked.iter().take(10).map(|(_, text)| text.as_str()).collect();
        Error::missing(format!("no version matches {wanted}; the newest are {}", newest.join(", ")))
    })
}

/// Comparisons joined by spaces or commas, `A - B`, and alternatives joined by `||`. A bare version means itself.
pub(crate) struct Range(Vec<Vec<(bool, VersionReq)>>);

impl Range {
    pub(crate) fn admits(&self, version: &str) -> bool {
        let Some(version) = parse(version) else { return false };
        let matches = |test: &VersionReq| {
            // To Helm, a range that names any pre-release admits them all. Cargo's rule wants this very one named.
            let mut test = test.clone();
            if test.comparators.iter().any(|comparator| !comparator.pre.is_empty()) {
                test.comparators.extend(format!("={version}").parse::<semver::Comparator>());
            }
            test.matches(&version)
        };
        self.0.iter().any(|all| all.iter().all(|(wanted, test)| matches(test) == *wanted))
    }
}

impl FromStr for Range {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |cause| Error::input(format!("{text:?} is not a version range: {cause}"));
        let mut alternatives = Vec::new();
        for alternative in text.split("||") {
            let spelled = match alternative.split_once(" - ") {
                Some((low, high)) => format!(">={low} <={high}"),
                None => alternative.to_owned(),
            };
            let (mut tests, mut comparisons, mut operator) = (Vec::new(), Vec::new(), String::new());
            for word in spelled.split([' ', ',']).filter(|word| !word.is_empty()) {
                let version = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
                operator.push_str(&word[..word.len() - version.len()]);
                match (std::mem::take(&mut operator), version.strip_prefix('v').unwrap_or(version)) {
                    (pending, "") => operator = pending,
                    (_, "*" | "x" | "X") => {}
                    (not, version) if not == "!=" => {
                        tests.push((false, format!("={version}").parse().map_err(invalid)?))
                    }
                    (none, version) if none.is_empty() => comparisons.push(format!("={version}")),
                    (sign, version) => comparisons.push(format!("{sign}{version}")),
                }
            }
            let joined = if comparisons.is_empty() { "*".to_owned() } else { comparisons.join(",") };
            tests.push((true, joined.parse().map_err(invalid)?));
            alternatives.push(tests);
        }
        Ok(Self(alternatives))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_do_in_helm() {
        let admits = |range: &str, version: &str| range.parse::<Range>().unwrap().admits(version);
        assert!(admits("1.2.3", "v1.2.3") && !admits("1.2.3", "1.2.4"));
        assert!(admits(">=1.0.0-0", "3.0.0-rc.1") && !admits(">=1.0.0", "3.0.0-rc.1"));
        assert!(admits("1.x.x", "1.9.0") && !admits("1.x", "2.0.0"));
        assert!(admits(">= 1.0, < 2 || 3.1", "3.1.7") && admits("1.0 - 1.4", "1.4.2"));
        assert!(!admits("~1.2 != 1.2.5", "1.2.5") && admits("", "0.1.0") && !admits("*", "1.0.0-rc.1"));
    }
}
