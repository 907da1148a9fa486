//! Differences as a reader sees them. A name that goes and a name that comes are one change, if they are two versions
//! of one thing.

use std::{cmp::Ordering, collections::BTreeMap};

use serde::{Deserialize, Serialize, de::value::StrDeserializer};

use super::{
    diff::{Difference, short_pin},
    versioned::{self, Versioned, numbers, shape, tag_of},
};
use crate::kinds::Label;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verb {
    Added,
    Removed,
    Upgraded,
    Downgraded,
    /// It leads to other content, which is neither earlier nor later.
    Moved,
}

impl Verb {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Upgraded => "upgraded",
            Self::Downgraded => "downgraded",
            Self::Moved => "moved",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Change {
    #[serde(rename = "change")]
    pub verb: Verb,
    pub kind: String,
    pub name: String,
    /// A version, or else the start of a digest or a commit.
    pub from: Option<String>,
    pub to: Option<String>,
    pub bytes: u64,
}

/// By kind and name.
pub(crate) fn changes(differences: &[Difference]) -> Vec<Change> {
    let mut all = Vec::new();
    let mut by_stem = BTreeMap::<_, Versions>::new();
    for difference in differences {
        let kind = Label::deserialize(StrDeserializer::<serde::de::value::Error>::new(&difference.kind)).ok();
        let only_pin = difference.from.as_ref().xor(difference.to.as_ref());
        let parts = kind.zip(only_pin).and_then(|(kind, pin)| versioned::split(kind, &difference.name, pin));
        let (Some(kind), Some(Versioned { stem, version })) = (kind, parts) else {
            all.push(under_one_name(kind, difference));
            continue;
        };
        let version = difference.from_version.clone().or(difference.to_version.clone()).unwrap_or(version);
        let versions = by_stem.entry((kind, stem)).or_default();
        let side = if difference.to.is_some() { &mut versions.added } else { &mut versions.removed };
        side.push(Version { version, difference });
    }
    for ((kind, stem), mut versions) in by_stem {
        all.extend(versions.take_pairs().into_iter().map(|(old, new)| between(kind, &stem, &old, &new)));
        let single = versions.removed.iter().chain(&versions.added);
        all.extend(single.map(|it| under_one_name(Some(kind), it.difference)));
    }
    all.sort_by(|a, b| (&a.kind, &a.name).cmp(&(&b.kind, &b.name)));
    all
}

/// Such as `1 added, 0 removed, 12 upgraded, 2 moved`.
pub(crate) fn tally(changes: &[Change]) -> String {
    let mut counts = BTreeMap::from([Verb::Added, Verb::Removed, Verb::Moved].map(|verb| (verb, 0)));
    for change in changes {
        *counts.entry(change.verb).or_default() += 1;
    }
    Vec::from_iter(counts.iter().map(|(verb, number)| format!("{number} {}", verb.as_str()))).join(", ")
}

struct Version<'a> {
    version: String,
    difference: &'a Difference,
}

/// Those of one thing that only one side has.
#[derive(Default)]
struct Versions<'a> {
    removed: Vec<Version<'a>>,
    added: Vec<Version<'a>>,
}

impl<'a> Versions<'a> {
    /// A site may keep several lines of one thing, such as `15.4-alpine` and `16.1`, so the most alike go together.
    fn take_pairs(&mut self) -> Vec<(Version<'a>, Version<'a>)> {
        let mut pairs = Vec::new();
        for side in [&mut self.removed, &mut self.added] {
            side.sort_by_cached_key(|it| numbers(tag_of(&it.version)));
        }
        for numbers_alike in [2, 1, 0] {
            let line = |it: &Version| {
                let tag = tag_of(&it.version);
                (shape(tag), Vec::from_iter(numbers(tag).into_iter().take(numbers_alike)))
            };
            let mut lines = BTreeMap::<_, Self>::new();
            for old in self.removed.drain(..) {
                lines.entry(line(&old)).or_default().removed.push(old);
            }
            for new in self.added.drain(..) {
                lines.entry(line(&new)).or_default().added.push(new);
            }
            for mut line in lines.into_values() {
                let count = line.removed.len().min(line.added.len());
                pairs.extend(line.removed.drain(..count).zip(line.added.drain(..count)));
                self.removed.append(&mut line.removed);
                self.added.append(&mut line.added);
            }
        }
        if self.removed.len() == 1 && self.added.len() == 1 {
            pairs.extend(self.removed.pop().zip(self.added.pop()));
        }
        pairs
    }
}

fn verb_of(order: Option<Ordering>) -> Verb {
    match order {
        Some(Ordering::Less) => Verb::Upgraded,
        Some(Ordering::Greater) => Verb::Downgraded,
        Some(Ordering::Equal) | None => Verb::Moved,
    }
}

fn between(kind: Label, stem: &str, old: &Version, new: &Version) -> Change {
    let [old_tag, new_tag] = [old, new].map(|it| tag_of(&it.version));
    let shown = |tag: &str, pin: &Option<String>| match pin {
        Some(pin) if tag.is_empty() => short_pin(pin),
        Some(pin) if old_tag == new_tag && tag != pin => format!("{tag}@{}", short_pin(pin)),
        _ => short_pin(tag),
    };
    Change {
        verb: verb_of(versioned::compare(kind, &old.version, &new.version)),
        kind: kind.to_string(),
        name: stem.to_owned(),
        from: Some(shown(old_tag, &old.difference.from)),
        to: Some(shown(new_tag, &new.difference.to)),
        bytes: new.difference.bytes,
    }
}

/// `kind` is `None` for one that a later Stowage has recorded.
fn under_one_name(kind: Option<Label>, difference: &Difference) -> Change {
    let [mut old, mut new] = difference.pins();
    if old != new {
        (old, new) = (&old - &new, &new - &old);
    }
    let has_versions = matches!(kind, Some(Label::Package | Label::Rpm | Label::Python));
    if let (Some(from), Some(to)) = (&difference.from_version, &difference.to_version)
        && from != to
    {
        (old, new) = ([&from[..]].into(), [&to[..]].into());
    }
    let verb = match (&Vec::from_iter(&old)[..], &Vec::from_iter(&new)[..]) {
        ([], _) => Verb::Added,
        (_, []) => Verb::Removed,
        ([from], [to]) if has_versions || difference.from_version != difference.to_version => {
            verb_of(kind.and_then(|kind| versioned::compare(kind, from, to)))
        }
        _ => Verb::Moved,
    };
    let [from, to] = [old, new]
        .map(|pins| (!pins.is_empty()).then(|| Vec::from_iter(pins.into_iter().map(short_pin)).join(", ")));
    let Difference { kind, name, bytes, .. } = difference.clone();
    Change { verb, kind, name, from, to, bytes }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        kinds::{Artifact, Assurance},
        release::differences,
    };

    /// Each side is names, or `NAME=PIN`, with spaces between.
    fn lines(kind: Label, old: &str, new: &str) -> Vec<String> {
        let [old, new] = [old, new].map(|side| {
            let artifact = |word: &str| {
                let (name, pin) = word.split_once('=').unwrap_or((word, "pin"));
                Artifact::new(kind, name, pin, "", Assurance::FirstUse)
            };
            side.split_whitespace().map(artifact).collect::<Vec<_>>()
        });
        let line = |it: Change| {
            let versions = Vec::from_iter(it.from.into_iter().chain(it.to)).join(" ");
            format!("{} {} {versions}", it.verb.as_str(), it.name)
        };
        changes(&differences(&old, &new)).into_iter().map(line).collect()
    }

    #[test]
    fn each_kind_has_its_own_place_for_a_version_and_its_own_order() {
        use Label::*;
        for (kind, old, new, line) in [
            (Image, "h:5000/db:9.6", "h:5000/db:10.1", "upgraded h:5000/db 9.6 10.1"),
            (Image, "h/db:1.0.0-rc.1", "h/db:1.0.0", "upgraded h/db 1.0.0-rc.1 1.0.0"),
            (Image, "h/db:2", "h/db:1.9", "downgraded h/db 2 1.9"),
            (Image, "h/db:1.2", "h/db:1.2-alpine", "moved h/db 1.2 1.2-alpine"),
            (Image, "h/db:sha-9fc01ab", "h/db:sha-10c01ab", "moved h/db sha-9fc01ab sha-10c01ab"),
            (Image, "h/db:1@sha256:a=a", "h/db:2@sha256:b=b", "upgraded h/db 1 2"),
            (Image, "h/db:1@sha256:a=a", "h/db:1@sha256:b=b", "moved h/db 1@a 1@b"),
            (Image, "h/db@sha256:1=a", "h/db@sha256:2=b", "moved h/db a b"),
            (Helm, "oci://h:1/shop:1.9.0", "oci://h:1/shop:1.10.0", "upgraded oci://h:1/shop 1.9.0 1.10.0"),
            (Git, "git@h:a@refs/tags/v1.9", "git@h:a@refs/tags/v2.0", "upgraded git@h:a v1.9 v2.0"),
            (Git, "h/a@9fc01ab", "h/a@10c01ab", "moved h/a 9fc01ab 10c01ab"),
            (Model, "org/m@v1", "org/m@v2", "upgraded org/m v1 v2"),
            (
                File,
                "http://10.0.0.1/v1.9/go1.9.2-amd64.tgz",
                "http://10.0.0.1/v1.10/go1.10.0-amd64.tgz",
                "upgraded http://10.0.0.1/*/go*-amd64.tgz 1.9.2 1.10.0",
            ),
            (Package, "a:all=1.0~rc1", "a:all=1.0", "upgraded a:all 1.0~rc1 1.0"),
            (Package, "a:all=1:1.0", "a:all=2.0", "downgraded a:all 1:1.0 2.0"),
            (
                Package,
                "linux-6.1.0-9-amd64:amd64=6.1.27-1",
                "linux-6.1.0-10-amd64:amd64=6.1.37-1",
                "upgraded linux-*-amd64:amd64 6.1.27-1 6.1.37-1",
            ),
            (Rpm, "a.x86_64=1.0-9.el9", "a.x86_64=1.0-10.el9", "upgraded a.x86_64 1.0-9.el9 1.0-10.el9"),
            (Python, "a=1.0 a=2.0rc1", "a=1.0 a=2.0", "upgraded a 2.0rc1 2.0"),
            (Python, "a=1.0 a=2.0", "a=2.0", "removed a 1.0"),
        ] {
            assert_eq!(lines(kind, old, new), [line]);
        }
    }

    #[test]
    fn each_line_of_a_thing_is_upgraded_within_itself() {
        assert_eq!(
            lines(Label::Image, "h/db:14.9 h/db:15.4 h/db:15.4-alpine", "h/db:15.5 h/db:16.1-alpine"),
            ["upgraded h/db 15.4 15.5", "upgraded h/db 15.4-alpine 16.1-alpine", "removed h/db:14.9 pin"]
        );
    }

    #[test]
    fn different_things_with_like_names_are_no_upgrade() {
        for (kind, old, new) in [
            (Label::Image, "h/app1:1", "h/app2:2"),
            (Label::Git, "h/a@refs/heads/fix-12", "h/a@refs/heads/fix-13"),
            (Label::File, "http://h/tool-1.0-amd64", "http://h/tool-1.1-arm64"),
            (Label::File, "http://h/part1.bin", "http://h/part2.bin"),
            (Label::File, "http://10.0.0.1/a", "http://10.0.0.2/a"),
            (Label::Package, "lib1:amd64=1", "lib1:arm64=2"),
        ] {
            assert_eq!(lines(kind, old, new).len(), 2, "{old}");
        }
    }
}
