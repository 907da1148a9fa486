//! The values that point a chart's images at a mirror. Each is kept as a path and an image, so it serves any address.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{
    oci::{ImageRef, Naming},
    text::values::{self, Setting, ValuePath},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub(crate) path: ValuePath,
    pub(crate) image: ImageRef,
    pub(crate) takes: Part,
    /// The chart's own text or list, where the image is only a part of it. Never a value from a site's documents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<Json>,
}

/// What a value takes of an image's name at the mirror. Lengths count back from the end of the name, since the
/// address at its start may be any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    /// With its tag and digest.
    Whole,
    /// The name, without so many bytes at its end.
    AllBut(usize),
    /// The bytes between these two distances from the name's end.
    Between(usize, usize),
    /// The value is text that mentions the name.
    Mention,
    /// The value is `true`, since the chart refuses moved images otherwise.
    Consent,
}

/// The settings that the overrides make over a site's `values`. `at_mirror` gives an image's new name, or nothing if
/// the image stays upstream.
pub(crate) fn settings(
    overrides: &[Override],
    values: &Json,
    naming: Naming,
    at_mirror: impl Fn(&ImageRef) -> Option<ImageRef>,
) -> Vec<Setting> {
    let mut changed = values.clone();
    let mut paths = indexmap::IndexSet::new();
    for Override { path, image, takes, default } in overrides {
        let Some(moved) = at_mirror(image) else { continue };
        let whole = values::merged_part(path);
        let is_given = values::get(values, whole).is_some_and(|value| !value.is_null());
        if let Some(default) = default.as_ref().filter(|_| !is_given && !paths.contains(whole)) {
            values::set(&mut changed, whole, default.clone());
        }
        let name = moved.name();
        let before_end = |distance: usize| name.len().saturating_sub(distance);
        let new: Json = match *takes {
            Part::Whole => moved.to_string().into(),
            Part::AllBut(rest) => name[..before_end(rest)].into(),
            Part::Between(start, end) => {
                name.get(before_end(start)..before_end(end)).unwrap_or_default().into()
            }
            Part::Consent => true.into(),
            Part::Mention => {
                let Some(text) = values::get(&changed, path).and_then(Json::as_str) else { continue };
                let earlier = format!("/{}", naming.repository(image));
                replace_names(text, |old| {
                    (is_name_of(old, image) || old.ends_with(&earlier)).then(|| name.clone())
                })
                .into()
            }
        };
        values::set(&mut changed, path, new);
        paths.insert(if is_given { path } else { whole }.to_vec());
    }
    let with_value = |path: ValuePath| Some((path.clone(), values::get(&changed, &path)?.clone()));
    paths.into_iter().filter_map(with_value).collect()
}

/// Whether `name`, which has no tag, is a spelling of the image's.
pub(crate) fn is_name_of(name: &str, image: &ImageRef) -> bool {
    name.parse::<ImageRef>().is_ok_and(|named| named.name() == image.name())
}

/// A reference without its tag and digest.
pub(crate) fn name_part(reference: &str) -> &str {
    let named = reference.split('@').next().unwrap_or(reference);
    match named.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => name,
        _ => named,
    }
}

/// Offers `replace` the name in each word of `text` that has the shape of a reference.
pub(crate) fn replace_names(text: &str, mut replace: impl FnMut(&str) -> Option<String>) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)[A-Za-z0-9][\w.:/@-]*").expect("a valid pattern"));
    let replaced = WORD.replace_all(text, |word: &regex::Captures| {
        let name = name_part(&word[0]);
        let (before, after) =
            (&text[..word.get_match().start()], &text[word.get_match().start() + name.len()..]);
        let has_tag = after.starts_with([':', '@'])
            && after[1..].starts_with(|c: char| c.is_alphanumeric() || c == '{');
        let is_reference =
            name.contains('/') || has_tag || before.trim_end_matches([' ', '"', '\'']).ends_with("image:");
        match replace(name).filter(|_| is_reference) {
            Some(new) => new + &word[0][name.len()..],
            None => word[0].to_owned(),
        }
    });
    replaced.into_owned()
}
