//! A chart's values, as helm reads and merges them.

use std::{fmt::Write, sync::LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    jinja::UNKNOWN,
    yaml::{Node, Scalar, Style, Type, Value},
};

/// One step of the path to a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

pub(crate) type ValuePath = Vec<Step>;

/// A path, and the value that it is to have.
pub(crate) type Setting = (ValuePath, Json);

impl Step {
    /// Empty for an index.
    pub(crate) fn key(&self) -> &str {
        if let Self::Key(key) = self { key } else { "" }
    }
}

pub(crate) fn keys(dotted: &str) -> ValuePath {
    dotted.split('.').map(|key| Step::Key(key.to_owned())).collect()
}

/// The path in `helm --set PATH=VALUE`, where a backslash keeps a dot in its key.
pub(crate) fn set_path(text: &str) -> ValuePath {
    static STEP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[(\d+)\]|((?:\\.|[^.\[])+)").expect("a valid pattern"));
    let step = |found: regex::Captures| match found.get(1).and_then(|index| index.as_str().parse().ok()) {
        Some(index) => Step::Index(index),
        None => Step::Key(found[0].replace('\\', "")),
    };
    STEP.captures_iter(text).map(step).collect()
}

/// The value in `helm --set PATH=VALUE`. A number with a point stays text.
pub(crate) fn set_value(text: &str) -> Json {
    let typed = serde_json::from_str::<Json>(text).ok();
    typed.filter(|it| it.is_boolean() || it.is_null() || it.is_i64()).unwrap_or_else(|| text.into())
}

/// Such as `sidecars[0].image`.
pub(crate) fn dotted(path: &[Step]) -> String {
    let mut text = String::new();
    for step in path {
        let _ = match step {
            Step::Key(key) if text.is_empty() => write!(text, "{key}"),
            Step::Key(key) => write!(text, ".{key}"),
            Step::Index(index) => write!(text, "[{index}]"),
        };
    }
    text
}

/// The part of the path that helm merges. It replaces a list as a whole.
pub(crate) fn merged_part(path: &[Step]) -> &[Step] {
    let end = path.iter().position(|step| matches!(step, Step::Index(_)));
    &path[..end.unwrap_or(path.len())]
}

/// helm reads YAML 1.1, in which a plain `yes` is true and `0644` is octal.
pub(crate) fn of_node(node: &Node) -> Json {
    match node.value() {
        Value::Scalar(scalar) => of_scalar(scalar),
        Value::List(items) => items.iter().map(of_node).collect(),
        Value::Map(_) => node.entries().map(|(key, value)| (key, of_node(value))).collect(),
    }
}

fn of_scalar(scalar: &Scalar) -> Json {
    let digits = scalar.text.as_str().replace('_', "");
    let is_plain = scalar.style == Style::Plain && scalar.tagged.is_none();
    let typed = match scalar.kind() {
        Type::Null => Some(Json::Null),
        Type::Bool => Some(scalar.text.eq_ignore_ascii_case("true").into()),
        Type::Integer => integer(&digits).map(Json::from),
        Type::Float => digits.parse::<f64>().ok().map(Json::from),
        Type::String if is_plain => match &*scalar.text {
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
            _ => None,
        },
        Type::String | Type::Timestamp => None,
    };
    typed.unwrap_or_else(|| scalar.text.as_str().replace(UNKNOWN, "unknown").into())
}

fn integer(digits: &str) -> Option<i64> {
    for (prefix, radix) in [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)] {
        if let Some(number) =
            digits.strip_prefix(prefix).and_then(|rest| i64::from_str_radix(rest, radix).ok())
        {
            return Some(number);
        }
    }
    digits.parse().ok()
}

/// Lays one values file over another. Maps are joined, and anything else is replaced.
pub(crate) fn merge(under: &mut Json, over: &Json) {
    match (under, over) {
        (Json::Object(under), Json::Object(over)) => {
            for (key, value) in over {
                merge(under.entry(key).or_insert(Json::Null), value);
            }
        }
        (under, over) => *under = over.clone(),
    }
}

pub(crate) fn get<'a>(values: &'a Json, path: &[Step]) -> Option<&'a Json> {
    path.iter().try_fold(values, |value, step| match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
    })
}

/// Makes the maps on the way. A path that leads past the end of a list changes nothing.
pub(crate) fn set(values: &mut Json, path: &[Step], new: Json) {
    match path.split_first() {
        None => *values = new,
        Some((Step::Key(key), rest)) => {
            if !values.is_object() {
                *values = Json::Object(serde_json::Map::new());
            }
            set(&mut values[key], rest, new);
        }
        Some((Step::Index(index), rest)) => {
            if let Some(item) = values.get_mut(index) {
                set(item, rest, new);
            }
        }
    }
}

/// As `helm --set` does, it makes a list as long as its index needs.
pub(crate) fn set_growing(values: &mut Json, path: &[Step], new: Json) {
    const LONGEST_LIST: usize = 65_536;
    for (depth, step) in path.iter().enumerate() {
        if let Step::Index(index @ ..LONGEST_LIST) = step {
            let mut items = get(values, &path[..depth]).and_then(Json::as_array).cloned().unwrap_or_default();
            items.resize(items.len().max(index + 1), Json::Null);
            set(values, &path[..depth], items.into());
        }
    }
    set(values, path, new);
}

/// The values with the settings made.
pub(crate) fn with(values: &Json, settings: &[Setting]) -> Json {
    let mut changed = values.clone();
    for (path, new) in settings {
        set(&mut changed, path, new.clone());
    }
    changed
}

/// The values file that makes the settings, when helm is given it after `values`.
pub(crate) fn layer(values: &Json, settings: &[Setting]) -> Json {
    let changed = with(values, settings);
    let mut layer = Json::Object(serde_json::Map::new());
    for (path, _) in settings {
        let path = merged_part(path);
        if let Some(value) = get(&changed, path) {
            set(&mut layer, path, value.clone());
        }
    }
    layer
}

/// Calls `visit` for each scalar, with its path.
pub(crate) fn each_scalar<'a>(values: &'a Json, visit: &mut impl FnMut(&[Step], &'a Json)) {
    fn walk<'a>(value: &'a Json, path: &mut ValuePath, visit: &mut impl FnMut(&[Step], &'a Json)) {
        let children: Vec<_> = match value {
            Json::Object(map) => map.iter().map(|(key, child)| (Step::Key(key.clone()), child)).collect(),
            Json::Array(items) => {
                items.iter().enumerate().map(|(at, item)| (Step::Index(at), item)).collect()
            }
            scalar => return visit(path, scalar),
        };
        for (step, child) in children {
            path.push(step);
            walk(child, path, visit);
            path.pop();
        }
    }
    walk(values, &mut Vec::new(), visit);
}

/// Whether a key suggests that its value is an image, or a part of one's name.
pub(crate) fn is_about_images(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key == "hub"
        || key == "repo"
        || ["image", "img", "registr", "repositor"].iter().any(|word| key.contains(word))
}
