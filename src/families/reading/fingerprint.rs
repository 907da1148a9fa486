//! What a lock's fingerprints are made of. No secret goes into one, so it cannot be used to guess one.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::{
    base::Digest,
    text::values::{self, Step},
};

/// Lines that stand for the scalars in some values.
#[derive(Default)]
pub(super) struct Outline {
    pub all: Vec<String>,
    pub about_images: Vec<String>,
}

impl Outline {
    pub(super) fn of(given: &Json) -> Self {
        let mut outline = Self::default();
        values::each_scalar(given, &mut |path, value| {
            let is_part = is_part_of_image(path);
            let mentions: String =
                value.as_str().unwrap_or_default().lines().filter(|line| IMAGE_LINE.is_match(line)).collect();
            let shown = if is_part || !may_be_secret(given, path, value) {
                value.to_string()
            } else {
                mentions.clone()
            };
            let name = values::dotted(path);
            outline.all.push(format!("{name} {shown}\n"));
            if is_part || !mentions.is_empty() {
                outline.about_images.push(format!("{name} {}\n", if is_part { &shown } else { &mentions }));
            }
        });
        outline
    }
}

/// The order of the lines does not count.
pub(super) fn digest_of(mut lines: Vec<String>) -> Digest {
    lines.sort();
    Digest::of(lines.concat().as_bytes())
}

fn may_be_secret(given: &Json, path: &[Step], value: &Json) -> bool {
    if value.is_boolean() || value.is_null() || value == "" {
        return false;
    }
    let parent = values::get(given, &path[..path.len().saturating_sub(1)]);
    let name = parent.and_then(|parent| parent["name"].as_str());
    let keys = path.iter().rev().take(3).map(Step::key);
    keys.chain(name).chain(value.as_str()).any(|text| SECRET_HINT.is_match(text))
}

// Released locks hold fingerprints, so the rules below must never change. That is why they are not those by which
// images are found and secrets are withheld.

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static SECRET_HINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)pass|pwd|secret|token|key|cred|auth|salt|seed|nonce|licen|dsn|webhook|://[\w.:%+-]+@")
});

/// A line of a longer text, or an argument, that gives an image.
static IMAGE_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)^[ \w"-]*image"?[:=][^,]+$"#));

/// Whether the value is an image or a part of one's name, whatever the keys above it are called.
fn is_part_of_image(path: &[Step]) -> bool {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i-u)(?:(?:image|img)s?(?:_?name|_?ref|\[\d+\]|\.(?:tags\.[\w-]+|name|override|repo|sha|suffix|variant|version))?|registry|repository|digest|tag|\bhub)$",
        )
    });
    PATH.is_match(&values::dotted(path))
}
