//! Which of two tags is the newer. SemVer cannot say: it compares `r9` and `r10` as text, and stops at three numbers.

/// Words that mark a version as not yet released, from the earliest stage on.
const STAGES: [&str; 12] = [
    "nightly",
    "canary",
    "snapshot",
    "dev",
    "ea",
    "alpha",
    "beta",
    "milestone",
    "pre",
    "preview",
    "cr",
    "rc",
];

/// Words that mark a fix made after the version's release.
const PATCHES: [&str; 7] = ["p", "pl", "patch", "post", "hotfix", "fix", "sp"];

/// A number with this many digits is a date, a build or a commit, and no major version.
const STAMP_DIGITS: usize = 5;

/// Later is newer.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    /// Such as `latest` and `r10`, by their numbers.
    Name(Vec<Number>),
    /// Such as `20240131` and `2024-01-31`.
    Stamp(Vec<Part>),
    /// The numbers have no zeros at their end.
    Version(Vec<Number>, Suffix),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Suffix {
    /// With its place in [`STAGES`].
    PreRelease(usize, Vec<Part>),
    /// A variant or a revision, such as `-debian-12-r10`.
    Build(Vec<Part>),
    /// The bare version follows its latest build.
    None,
    /// Such as `-p3`, `.post1` and the `w` of `1.1.1w`.
    Patch(Vec<Part>),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Word(String),
    Number(Number),
}

/// Of any size. It has no leading zeros, so the longer is the greater.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Number {
    length: usize,
    digits: String,
}

impl Number {
    fn new(digits: &str) -> Self {
        let digits = digits.trim_start_matches('0');
        Self { length: digits.len(), digits: digits.to_owned() }
    }
}

/// Puts the newest first.
pub(crate) fn sort_newest_first(tags: &mut [String]) {
    let dotted = tags.iter().map(|tag| split(tag).0).filter(|numbers| numbers.len() > 1);
    let majors = dotted.filter(|numbers| numbers[0].len() < STAMP_DIGITS);
    let highest_major = majors.filter_map(|numbers| numbers[0].parse::<u32>().ok()).max();
    tags.sort_by_cached_key(|tag| std::cmp::Reverse((Rank::among(tag, highest_major), tag.clone())));
}

impl Rank {
    /// A lone number is a major version, as `17` is beside `16.4`, unless it is far above those of the dotted
    /// tags. Then it counts builds, as `1234` does beside `2.4.0`.
    fn among(tag: &str, highest_major: Option<u32>) -> Self {
        let is_far_above = |number: &str| {
            highest_major
                .zip(number.parse::<u32>().ok())
                .is_some_and(|(major, number)| number > 2 * major + 10)
        };
        match (Self::of(tag), &split(tag).0[..]) {
            (Self::Version(..), [number]) if is_far_above(number) => {
                Self::Stamp(parts(tag.trim_start_matches(['v', 'V'])))
            }
            (rank, _) => rank,
        }
    }

    fn of(tag: &str) -> Self {
        let (numbers, suffix) = split(tag);
        let starts_with_letter = suffix.starts_with(|c: char| c.is_ascii_alphabetic());
        // One number with letters after it is most often a commit, as in `4f2a9c1`.
        if numbers.is_empty() || numbers.len() == 1 && starts_with_letter {
            let runs = tag.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
            return Self::Name(runs.map(Number::new).collect());
        }
        let is_date = numbers[0].len() == 4 && chrono::NaiveDate::parse_and_remainder(tag, "%F").is_ok();
        if is_date || numbers[0].len() >= STAMP_DIGITS {
            return Self::Stamp(parts(tag.trim_start_matches(['v', 'V'])));
        }
        let mut numbers: Vec<_> = numbers.into_iter().map(Number::new).collect();
        while numbers.last().is_some_and(|number| number.length == 0) {
            numbers.pop();
        }
        Self::Version(numbers, Suffix::of(suffix))
    }
}

impl Suffix {
    fn of(text: &str) -> Self {
        let parts = parts(text);
        let stage = match text.as_bytes() {
            [] => return Self::None,
            // Python's way: 3.13.0a1, 3.13.0b2.
            [b'a', b'0'..=b'9', ..] => stage("alpha"),
            [b'b', b'0'..=b'9', ..] => stage("beta"),
            _ if matches!(&parts[..], [Part::Word(word), Part::Number(_), ..] if word == "m") => {
                stage("milestone")
            }
            _ => parts.iter().find_map(|part| match part {
                Part::Word(word) => stage(word),
                Part::Number(_) => None,
            }),
        };
        let is_patch = match &parts[..] {
            // OpenSSL's way: 1.1.1w, 1.0.2zh.
            [Part::Word(word), ..] if word.len() <= 2 && text.starts_with(word) => true,
            [Part::Word(word), ..] => PATCHES.contains(&word.as_str()),
            _ => false,
        };
        match stage {
            Some(stage) => Self::PreRelease(stage, parts),
            None if is_patch => Self::Patch(parts),
            None => Self::Build(parts),
        }
    }
}

fn stage(word: &str) -> Option<usize> {
    STAGES.iter().position(|stage| *stage == word)
}

/// The tag as a version range can read it, without a fourth or later number.
pub(crate) fn with_three_numbers(tag: &str) -> String {
    match split(tag) {
        (numbers, suffix) if numbers.len() > 3 => numbers[..3].join(".") + suffix,
        _ => tag.to_owned(),
    }
}

/// The dotted numbers at the start, after any `v`, and the rest.
fn split(tag: &str) -> (Vec<&str>, &str) {
    let mut numbers = Vec::new();
    let mut suffix = tag;
    let mut next = tag.strip_prefix(['v', 'V']).or(Some(tag));
    while let Some(text) = next.filter(|text| text.starts_with(|c: char| c.is_ascii_digit())) {
        suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
        numbers.push(&text[..text.len() - suffix.len()]);
        next = suffix.strip_prefix('.');
    }
    (numbers, suffix)
}

/// The runs of letters and of digits.
fn parts(text: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()) {
        for run in word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let text = String::from_utf8_lossy(run).to_ascii_lowercase();
            parts.push(if run[0].is_ascii_digit() {
                Part::Number(Number::new(&text))
            } else {
                Part::Word(text)
            });
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tag_ranks_above_those_before_it() {
        for line in [
            "2.4.1-debian-11-r30 2.4.1-debian-12-r9 2.4.1-debian-12-r10 2.4.1 2.4.2-debian-12-r0",
            "v1.30.2-rc9-k3s1 v1.30.2-rc10-k3s1 v1.30.2-k3s2 v1.30.2-k3s10",
            "9.6-alpine 17.9-alpine 17.11-alpine3.9 17.11-alpine3.21",
            "23.8.1 24.3.2 24.3.2.9 24.3.2.23 24.3.10",
            "1.0.0-dev 1.0.0-alpha.2 1.0.0-beta.1 1.0.0-RC9 1.0.0-rc.10 1.0.0-1 1.0.0-02 1.0.0",
            "3.13.0a7 3.13.0b1 3.13.0rc1 3.13.0-slim 3.13.0",
            "17.0.9_9-jre 17.0.9_11-jre 17.0.10_7-jre",
            "latest 4f2a9c1 r9 r10 20190228 20240101 0.1 3.20.0 17 17.2 22.04 2024.1.5",
            "8u92 8u392 2023-12-31 2024-01-02 1.0",
            "11.0.0-M9-jdk21 11.0.0-M26-jdk21 11.0.0-RC1-jdk21 11.0.0-jdk21",
            "2.4.7-beta1 2.4.7 2.4.7-p1 2.4.7-p3 2.4.7-p10 2.4.8",
            "1.1.1 1.1.1a 1.1.1w 2.0.0 2.0.0.post1 2.0.1-ea 2.0.1-1 2.0.1 2.0.1-hotfix1",
            "99 987 1234 2.3.1 2.4.0 3",
            "1-9 1-10 1-99999999999999999999999999999999999999999999",
        ] {
            let oldest_first: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let mut sorted = oldest_first.clone();
            sort_newest_first(&mut sorted);
            sorted.reverse();
            assert_eq!(sorted, oldest_first);
        }
    }
}
