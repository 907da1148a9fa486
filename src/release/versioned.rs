//! How each kind writes a version into its names, and which of two versions is the later.

use std::{cmp::Ordering, sync::LazyLock};

use regex::Regex;

use crate::kinds::{Label, version};

/// A name in two parts.
pub(super) struct Versioned {
    /// What stays from one version to the next. It has a `*` where the version stood inside the name.
    pub stem: String,
    pub version: String,
}

/// `None` for a name that holds no version.
pub(super) fn split(kind: Label, name: &str, pin: &str) -> Option<Versioned> {
    let versioned = |(stem, version): (&str, &str)| Versioned { stem: stem.into(), version: version.into() };
    match kind {
        Label::Image => {
            let start = name.split('@').next()?.rfind('/')?;
            let mark = start + name[start..].find([':', '@'])?;
            Some(versioned((&name[..mark], &name[mark + 1..])))
        }
        Label::Helm => name.rsplit_once(':').map(versioned),
        // Only a file in LFS is pinned to a digest.
        Label::Git if pin.starts_with("sha256:") => inside_path(name),
        // One branch does not succeed another.
        Label::Git => name.rsplit_once('@').filter(|(_, it)| is_version_or_commit(it)).map(versioned),
        Label::Model => name.split_once('@').map(versioned),
        Label::File => inside_path(name),
        // Such as a kernel, whose package is named after its version. The architecture comes last.
        Label::Package | Label::Rpm => {
            let (package, architecture) = name.split_at(name.rfind([':', '.'])?);
            let stem = inside("", package)?.stem + architecture;
            Some(Versioned { stem, version: pin.to_owned() })
        }
        Label::Python => None,
    }
}

fn is_version_or_commit(reference: &str) -> bool {
    let last = reference.rsplit('/').next().unwrap_or(reference);
    inside("", last).is_some_and(|it| it.stem == "*" || it.version.contains('.'))
}

/// A host and its port are no version.
fn inside_path(url: &str) -> Option<Versioned> {
    let host = url.find("://").map_or(0, |scheme| scheme + "://".len());
    let (origin, path) = url.split_at(url[host..].find('/').map_or(0, |end| host + end));
    inside(origin, path)
}

/// Finds each commit or number that stands alone, as in `tool-20240101.zip`, and each number with dots in it, as in
/// `go1.22.1`. The digits in `amd64`, `x86_64` and `part2` are neither.
fn inside(origin: &str, path: &str) -> Option<Versioned> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        let suffix = r"(?:[-.]?(?:alpha|beta|rc)\.?[0-9]*)?(?:-[0-9]+\b)*";
        let pattern =
            format!(r"(?-u)\b[0-9a-f]{{7,64}}\b|(?:\bv)?[0-9]+(?:\.[0-9]+)+{suffix}|\bv?[0-9]+\b{suffix}");
        Regex::new(&pattern).expect("a valid pattern")
    });
    let mut versions = Vec::new();
    let stem = VERSION.replace_all(path, |found: &regex::Captures| {
        let version = found.get_match().as_str();
        // A folder may be named after the start of the file's version.
        versions.retain(|earlier: &String| !version.contains(earlier.trim_start_matches('v')));
        versions.push(version.to_owned());
        "*"
    });
    (!versions.is_empty()).then(|| Versioned { stem: format!("{origin}{stem}"), version: versions.join("/") })
}

/// `None` where neither is the later, as with two commits or two words.
pub(super) fn compare(kind: Label, a: &str, b: &str) -> Option<Ordering> {
    match kind {
        Label::Package => Some(a.parse::<debversion::Version>().ok()?.cmp(&b.parse().ok()?)),
        Label::Rpm => Some(rpm_version::Evr::parse(a).cmp(&rpm_version::Evr::parse(b))),
        Label::Python => Some(a.parse::<pep440_rs::Version>().ok()?.cmp(&b.parse().ok()?)),
        Label::Image | Label::Git | Label::Helm | Label::File | Label::Model => compare_tags(a, b),
    }
}

fn compare_tags(a: &str, b: &str) -> Option<Ordering> {
    let [a, b] = [a, b].map(tag_of);
    let [numbers_a, numbers_b] = [a, b].map(numbers);
    if numbers_a.is_empty() || numbers_b.is_empty() {
        return None;
    }
    if shape(a) == shape(b) {
        return Some(numbers_a.cmp(&numbers_b));
    }
    let [a, b] = [version::parse(a)?, version::parse(b)?];
    // `1.2-alpine` is another build of `1.2`, and `1.2-rc.1` is an earlier one.
    let is_build = |it: &semver::Version| {
        !it.pre.is_empty()
            && !["alpha", "beta", "rc", "pre", "dev"].iter().any(|word| it.pre.starts_with(word))
    };
    let core = |it: &semver::Version| (it.major, it.minor, it.patch);
    (core(&a) != core(&b) || !is_build(&a) && !is_build(&b)).then(|| a.cmp_precedence(&b))
}

/// Without the digest after it, and empty for a digest alone.
pub(super) fn tag_of(version: &str) -> &str {
    version.split("sha256:").next().unwrap_or_default().trim_end_matches('@').trim_start_matches("refs/tags/")
}

/// Its numbers in order, up to any commit's id.
pub(super) fn numbers(version: &str) -> Vec<u64> {
    let words = version.split(|c: char| !c.is_ascii_alphanumeric()).take_while(|word| !is_commit(word));
    words
        .flat_map(|word| word.split(|c: char| !c.is_ascii_digit()))
        .filter_map(|it| it.parse().ok())
        .collect()
}

/// Its letters, which `1.2-alpine` and `1.10.1-alpine` have in common.
pub(super) fn shape(version: &str) -> String {
    let words = version.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !is_commit(word));
    words.flat_map(str::chars).filter(char::is_ascii_alphabetic).collect()
}

fn is_commit(word: &str) -> bool {
    let is_hex = word.len() >= 7 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_hex && word.bytes().any(|digit| digit.is_ascii_alphabetic())
}
