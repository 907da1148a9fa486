//! The values of `--var` and `--vars`. They are inert: a placeholder inside one is never rendered.

use std::collections::BTreeSet;

use minijinja::{Environment, UndefinedBehavior, Value, syntax::SyntaxConfig, value::Serde};
use regex::Regex;
use serde_json::{Map, Value as Json};

use crate::text::yaml::{MAX_BYTES, Node, Style};

/// The steps that rendering one file may take.
const MAX_STEPS: u64 = 20_000_000;

/// The methods of Python's that have a filter of the same name.
const METHODS: [&str; 5] = ["items", "lower", "upper", "split", "replace"];

#[derive(Clone, Debug)]
pub(crate) struct Variables {
    values: Json,
    pub(super) context: Value,
    pub(super) environment: Environment<'static>,
}

impl Variables {
    /// Later layers win. `pairs` win over them all, and a dot in a name reaches into a map.
    pub(crate) fn new(layers: impl IntoIterator<Item = Json>, pairs: &[(String, Json)]) -> Self {
        let mut values = Map::new();
        for layer in layers {
            if let Json::Object(layer) = layer {
                values.extend(layer);
            }
        }
        let mut values = Json::Object(values);
        pairs.iter().for_each(|(name, value)| *slot(&mut values, name) = value.clone());
        let mut environment = Environment::new();
        // As Ansible renders.
        let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
        environment.set_syntax(syntax.expect("the usual delimiters"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_fuel(Some(MAX_STEPS));
        environment.set_unknown_method_callback(|state, value, method, arguments| {
            if !METHODS.contains(&method) {
                return Err(minijinja::ErrorKind::UnknownMethod.into());
            }
            state.apply_filter(method, &[std::slice::from_ref(value), arguments].concat())
        });
        Self { context: Serde(&values).into(), values, environment }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Json> {
        name.split('.').try_fold(&self.values, |value, key| value.get(key))
    }

    /// The variable that `name` uses: `a.b` for the call `a.b.items`.
    pub(crate) fn owner<'a>(&self, name: &'a str) -> &'a str {
        let call =
            name.rsplit_once('.').filter(|(_, method)| METHODS.contains(method) && self.get(name).is_none());
        call.map_or(name, |(owner, _)| owner)
    }

    /// A scalar variable as text.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        match self.get(name)? {
            Json::String(text) => Some(text.clone()),
            Json::Number(number) => Some(number.to_string()),
            Json::Bool(truth) => Some(truth.to_string()),
            _ => None,
        }
    }

    /// Whether a variable is a text with a placeholder of its own.
    pub(crate) fn has_placeholder(&self, name: &str) -> bool {
        self.get(name).and_then(Json::as_str).is_some_and(|text| text.contains("{{"))
    }

    /// Renders one value, and adds the names that it uses to `used`. The error is the cause.
    pub(crate) fn render(&self, text: &str, used: &mut BTreeSet<String>) -> Result<String, String> {
        let template = self.environment.template_from_str(text).map_err(|error| self.cause(&error, []))?;
        let names = template.undeclared_variables(true);
        let rendered = template.render(&self.context).map_err(|error| self.cause(&error, &names))?;
        used.extend(names);
        Ok(rendered)
    }

    pub(super) fn cause<'a>(
        &self,
        error: &minijinja::Error,
        names: impl IntoIterator<Item = &'a String>,
    ) -> String {
        let builtin = |name: &str| self.environment.globals().any(|(global, _)| global == name);
        let unset: BTreeSet<_> =
            names.into_iter().filter(|name| self.get(self.owner(name)).is_none() && !builtin(name)).collect();
        match error.kind() {
            minijinja::ErrorKind::OutOfFuel => {
                format!("rendering takes more than the limit of {MAX_STEPS} steps")
            }
            minijinja::ErrorKind::WriteFailure => {
                format!("the rendered text is over the limit of {} MiB", MAX_BYTES >> 20)
            }
            kind if unset.is_empty() => {
                format!("Jinja: {}", error.detail().map_or(kind.to_string(), str::to_owned))
            }
            _ => {
                format!("no value is given for {}", unset.into_iter().cloned().collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// Only the named values, so that a password beside them stays behind. Each of `emptied` is an empty map.
    pub(crate) fn subset(&self, names: &BTreeSet<String>, emptied: &BTreeSet<String>) -> Json {
        let mut subset = Json::Object(Map::new());
        emptied.iter().for_each(|name| *slot(&mut subset, self.owner(name)) = Json::Object(Map::new()));
        for name in names.iter().map(|name| self.owner(name)) {
            if let Some(value) = self.get(name) {
                *slot(&mut subset, name) = value.clone();
            }
        }
        subset
    }
}

fn truth(word: &str) -> Option<bool> {
    match &word.to_ascii_lowercase()[..] {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// A variables file as Ansible reads it, where a plain `no` is false.
pub(crate) fn from_yaml(node: &Node) -> Json {
    if let Some(items) = node.list() {
        return items.iter().map(from_yaml).collect();
    }
    let Some(scalar) = node.scalar() else {
        return node.entries().map(|(key, value)| (key, from_yaml(value))).collect();
    };
    let is_plain = scalar.style == Style::Plain && scalar.tagged.is_none();
    truth(&scalar.text).filter(|_| is_plain).map_or_else(|| node.to_json(), Json::from)
}

/// An argument has no quotes to tell its type by. It is text, unless one of `documents` uses it as a condition.
pub(crate) fn from_argument<'a>(
    name: &str,
    value: &str,
    documents: impl Iterator<Item = &'a str> + Clone,
) -> Json {
    let Some(typed) = truth(value).map(Json::from).or_else(|| (value == "0").then(|| 0.into())) else {
        return value.into();
    };
    let (name, text) = (regex::escape(name), regex::escape(value));
    let found = |pattern: String| {
        Regex::new(&pattern).is_ok_and(|it| documents.clone().any(|text| it.is_match(text)))
    };
    let tested = found(format!(r"\{{%[^%]*\b{name}\b|\{{\{{[^}}]*\bif\b[^}}]*\b{name}\b"));
    let compared = found(format!(r#"\b{name}\s*([=!]=|(not\s+)?in\b)[^%}}]*["']{text}["']"#));
    if tested && !compared { typed } else { value.into() }
}

fn slot<'a>(values: &'a mut Json, name: &str) -> &'a mut Json {
    name.split('.').fold(values, |value, key| {
        if !value.is_object() {
            *value = Json::Object(Map::new());
        }
        &mut value[key]
    })
}
