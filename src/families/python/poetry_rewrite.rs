//! Points a Poetry project at the mirror. No setting replaces Poetry's default index, so the project gains a source,
//! and the lock's hash of the project is made again.

use std::{fmt::Write, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::{
    base::{Digest, Error, Result},
    families::writing::{Mirror, Output, RepositoryForm},
    kinds::python::index_path,
    text::yaml::Node,
};

const SOURCE_NAME: &str = "stowage";

/// The roots of the two files. It is written after all other changes to them.
#[derive(Debug)]
pub(super) struct PoetryFiles {
    pub lock: Node,
    pub project: Node,
}

impl RepositoryForm for PoetryFiles {
    fn write(&self, mirror: &Mirror, output: &mut Output) -> Result<()> {
        let (mut lock, mut project) = (output.text_so_far(&self.lock)?, output.text_so_far(&self.project)?);
        let packages = self.lock.get("package").and_then(Node::list).unwrap_or_default();
        if let Some((_, target)) = mirror.python()
            && packages.iter().any(|package| package.get("source").is_none())
        {
            let url = Value::from(target.url(&index_path(None))?).to_string();
            project = project_with_source(&project, &url);
            lock = lock_with_source(&lock, &url);
        }
        // A lock that was out of date must stay so.
        let old = content_hash(output.original_text(&self.project))?;
        let new = content_hash(&project).map_err(|error| {
            error.hint("write the project's sources as [[tool.poetry.source]] tables, and bundle it again")
        })?;
        output.replace_text(&self.lock, lock.replace(&old, &new));
        output.replace_text(&self.project, project);
        Ok(())
    }
}

/// In the line ends that `text` has.
fn lines_like(text: &str, lines: String) -> String {
    if text.contains("\r\n") { lines.replace('\n', "\r\n") } else { lines }
}

fn project_with_source(project: &str, url: &str) -> String {
    static DEFAULT_SOURCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?miR)^name\s*=\s*["']pypi["']"#).expect("a valid pattern"));
    static USE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i)\bsource\s*=\s*["']pypi["']"#).expect("a valid pattern"));
    let project = USE.replace_all(project, format!("source = \"{SOURCE_NAME}\""));
    let source = lines_like(&project, format!("name = \"{SOURCE_NAME}\"\nurl = {url}"));
    match DEFAULT_SOURCE.find(&project) {
        Some(found) => format!("{}{source}{}", &project[..found.start()], &project[found.end()..]),
        None => {
            let [head, tail] = ["\n[[tool.poetry.source]]\n", "\npriority = \"primary\"\n"]
                .map(|it| lines_like(&project, it.into()));
            format!("{project}{head}{source}{tail}")
        }
    }
}

/// Ends each package that has no source with one.
fn lock_with_source(lock: &str, url: &str) -> String {
    let source = lines_like(
        lock,
        format!("[package.source]\ntype = \"legacy\"\nurl = {url}\nreference = \"{SOURCE_NAME}\"\n\n"),
    );
    let (mut text, mut lacks_source) = (String::new(), false);
    for line in lock.split_inclusive('\n') {
        match line.trim_start_matches('\u{feff}').trim_end() {
            "[package.source]" => lacks_source = false,
            header @ ("[[package]]" | "[extras]" | "[metadata]") => {
                if lacks_source {
                    text += &source;
                }
                lacks_source = header == "[[package]]";
            }
            _ => {}
        }
        text += line;
    }
    text
}

/// The SHA-256 of the settings that a lock depends on, as Poetry works it out.
fn content_hash(project: &str) -> Result<String> {
    let file: Value = toml::from_str(project).map_err(|cause| {
        Error::input(format!("pyproject.toml cannot take the mirror as a source: {}", cause.message()))
    })?;
    let present = |table: &Value, keys: &[&str]| -> Map<_, _> {
        keys.iter().filter_map(|&key| Some((key.to_owned(), table.get(key)?.clone()))).collect()
    };
    let always = ["dependencies", "source", "extras", "dev-dependencies"];
    let mut poetry = present(&file["tool"]["poetry"], &[&always[..], &["group"]].concat());
    let mut relevant = present(&file, &["dependency-groups"]);
    relevant.insert(
        "project".to_owned(),
        present(&file["project"], &["requires-python", "dependencies", "optional-dependencies"]).into(),
    );
    relevant.retain(|_, table| *table != json!({}));
    if relevant.is_empty() {
        for key in always {
            poetry.entry(key).or_insert(Value::Null);
        }
        relevant = poetry;
    } else {
        relevant.insert("tool".to_owned(), json!({ "poetry": poetry }));
    }
    Ok(Digest::of(python_json(&relevant.into()).as_bytes()).hex())
}

/// What Python's `json.dumps` gives with `sort_keys`.
fn python_json(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(python_json).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by_key(|(key, _)| *key);
            let entry =
                |(key, value): (&String, _)| format!("{}: {}", python_json(&json!(key)), python_json(value));
            format!("{{{}}}", entries.into_iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        scalar => {
            let mut text = String::new();
            for unit in scalar.to_string().encode_utf16() {
                let _ = if unit < 0x7f {
                    text.write_char(char::from(unit as u8))
                } else {
                    write!(text, "\\u{unit:04x}")
                };
            }
            text
        }
    }
}
