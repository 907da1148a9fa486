//! Versions and ranges as Helm and image tags write them, which is looser than strict SemVer.

use std::str::FromStr;

use semver::Version;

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
///
/// Cargo's ranges look the same, and differ on pre-releases, wildcards and several operators.
pub(crate) struct Range(Vec<Vec<Comparison>>);

struct Comparison {
    operator: Operator,
    /// With 0 for each number that is missing or is a wildcard.
    bound: Version,
    /// How many numbers are given, from the left.
    given: usize,
}

#[derive(Clone, Copy)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

impl Range {
    pub(crate) fn admits(&self, version: &str) -> bool {
        let Some(version) = parse(version) else { return false };
        self.0.iter().any(|all| {
            // One comparison that names a pre-release admits them to all that are joined with it.
            let is_eligible = version.pre.is_empty() || all.iter().any(|one| !one.bound.pre.is_empty());
            is_eligible && all.iter().all(|one| one.holds(&version))
        })
    }
}

impl Comparison {
    fn parse(operator: &str, version: &str) -> Option<Self> {
        let operator = match operator {
            "" | "=" => Operator::Equal,
            "!=" => Operator::NotEqual,
            ">" => Operator::Above,
            "<" => Operator::Below,
            ">=" | "=>" => Operator::AtLeast,
            "<=" | "=<" => Operator::AtMost,
            "~" | "~>" => Operator::Tilde,
            "^" => Operator::Caret,
            _ => return None,
        };
        let version = version.strip_prefix('v').unwrap_or(version);
        let (core, rest) = version.split_at(version.find(['-', '+']).unwrap_or(version.len()));
        let parts: Vec<_> = core.split('.').collect();
        let is_wildcard = |part: &str| matches!(part, "*" | "x" | "X");
        if parts.len() > 3 || !parts.iter().all(|part| is_wildcard(part) || part.parse::<u64>().is_ok()) {
            return None;
        }
        let given = parts.iter().take_while(|part| !is_wildcard(part)).count();
        let numbers = if given == 0 { "0".to_owned() } else { parts[..given].join(".") };
        Some(Self { operator, bound: parse(&format!("{numbers}{rest}"))?, given })
    }

    fn holds(&self, version: &Version) -> bool {
        let (bound, given) = (&self.bound, self.given);
        let order = version.cmp_precedence(bound);
        let numbers = |it: &Version| [it.major, it.minor, it.patch];
        let by_first = |count: usize| numbers(version)[..count].cmp(&numbers(bound)[..count]);
        let is_zero = numbers(bound) == [0; 3];
        match self.operator {
            Operator::AtLeast => order.is_ge(),
            Operator::Below => order.is_lt(),
            Operator::Equal if given == 3 => order.is_eq(),
            Operator::Equal => order.is_ge() && by_first(given).is_eq(),
            Operator::NotEqual => match given {
                1 => by_first(1).is_ne(),
                2 => by_first(2).is_ne() || version.pre != bound.pre,
                _ => order.is_ne(),
            },
            Operator::Above if matches!(given, 1 | 2) => by_first(given).is_gt(),
            Operator::Above => order.is_gt(),
            Operator::AtMost if given == 3 => order.is_le(),
            // Helm reads `<=*` as `<=0.0`.
            Operator::AtMost => by_first(if given == 1 { 1 } else { 2 }).is_le(),
            // It reads `~0.0.0` as any version.
            Operator::Tilde if is_zero && given == 3 => order.is_ge(),
            Operator::Tilde => order.is_ge() && by_first(given.min(2)).is_eq(),
            Operator::Caret => {
                let first_nonzero = numbers(bound).iter().position(|number| *number > 0);
                let fixed = first_nonzero.map_or(if given == 0 { 3 } else { given }, |index| index + 1);
                order.is_ge() && by_first(fixed).is_eq()
            }
        }
    }
}

impl FromStr for Range {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let whole = if text.trim().is_empty() { "*" } else { text };
        let alternatives = whole.split("||").map(comparisons).collect::<Option<_>>();
        alternatives.map(Self).ok_or_else(|| {
            Error::input(format!("{text:?} is not a version range"))
                .hint("write one such as 1.2.3, ^1.2 or \">=1.2 <2\"")
        })
    }
}

fn comparisons(text: &str) -> Option<Vec<Comparison>> {
    let mut all: Vec<Comparison> = Vec::new();
    let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        if word == "-" {
            all.last_mut()?.operator = Operator::AtLeast;
            all.push(Comparison::parse("<=", words.next()?)?);
            continue;
        }
        let version = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
        let operator = &word[..word.len() - version.len()];
        all.push(Comparison::parse(operator, if version.is_empty() { words.next()? } else { version })?);
    }
    (!all.is_empty()).then_some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `semverCompare` in a template is the comparison with which helm chooses a chart.
    #[test]
    fn every_operator_admits_what_helm_admits() {
        let versions = "0.0.0 0.0.3 0.0.4 0.1.0 0.1.3 0.2.5 1.0.0-rc.1 1.0.0 1.2.0-0 1.2.0 1.2.3 v1.2.3+b 1.2.4-rc.1 1.3.0-beta.1 \
                        1.3.0 2.0.0-alpha.1 2.0.0 2.1";
        let bounds = "* x.x.x *-0 0 0.0 0.0.0 0.0.0-0 0.0.3 0.1 0.1.2 1 1-0 1.x 1.x.3 1.2 1.2-0 1.2.x-0 v1.2.3 1.2.4-rc.1 2.X";
        let joined = [
            "1.0 - 1.2",
            "1 - 2.0.0-0",
            ">=1.0.0-0 <2.0.0",
            ">= 1.2, < 1.3.0-0",
            "^0.1 || >1.2.0-0",
            "~1.2 != 1.2.3",
        ];
        let mut ranges = joined.map(str::to_owned).to_vec();
        for operator in ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"] {
            ranges.extend(bounds.split(' ').map(|bound| format!("{operator}{bound}")));
        }
        let pairs: Vec<_> =
            ranges.iter().flat_map(|range| versions.split(' ').map(move |it| (range, it))).collect();
        let line =
            |(range, version): &(&String, &str)| format!("# {{{{ semverCompare {range:?} {version:?} }}}}\n");
        let chart = tempfile::tempdir().unwrap();
        std::fs::create_dir(chart.path().join("templates")).unwrap();
        std::fs::write(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: c\nversion: 1.0.0\n").unwrap();
        let template: String = pairs.iter().map(line).collect();
        std::fs::write(chart.path().join("templates/a.yaml"), template + "kind: A\n").unwrap();
        let output = std::process::Command::new("helm").arg("template").arg(chart.path()).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        let answers: Vec<bool> =
            printed.lines().filter_map(|line| line.strip_prefix("# ")?.parse().ok()).collect();
        assert_eq!(answers.len(), pairs.len(), "{}", String::from_utf8_lossy(&output.stderr));
        let differs = |((range, version), helm): &(&(&String, &str), bool)| {
            range.parse::<Range>().unwrap().admits(version) != *helm
        };
        assert_eq!(pairs.iter().zip(answers).filter(differs).collect::<Vec<_>>(), []);
    }

    #[test]
    fn text_that_is_no_range_is_refused() {
        for text in ["latest", ">=", "1.2.3.4", "1 ||", "- 2", "<>1"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }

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
