//! Reads a schema's rules, and refuses those that make no sense.

use fancy_regex::Regex;
use indexmap::IndexMap;

use super::types;
use crate::text::yaml::{Cursor, Node, Type};

/// Where a schema or a document is wrong, and how.
pub(crate) type Fault = (Cursor, String);

#[derive(Default)]
pub(crate) struct Rule {
    pub kind: &'static str,
    pub include: Option<String>,
    pub required: bool,
    pub not_null: bool,
    pub unique: bool,
    /// By identity, as they were written.
    pub choices: Option<IndexMap<String, String>>,
    pub pattern: Option<(String, Regex)>,
    pub range: Vec<Bound>,
    pub length: Vec<Bound>,
    pub formats: Vec<String>,
    pub default: Option<Node>,
    pub items: Vec<Rule>,
    pub matching: Matching,
    pub keys: IndexMap<String, Rule>,
    pub key_patterns: Vec<(Regex, Rule)>,
    /// Whether a key must match every pattern.
    pub all_patterns: bool,
    pub other_keys: bool,
}

/// How many of a sequence's rules each item must meet.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Matching {
    #[default]
    Any,
    All,
    None,
}

pub(crate) struct Bound {
    pub limit: f64,
    pub upper: bool,
    pub exclusive: bool,
}

fn refuse<T>(at: &Cursor, cause: impl Into<String>) -> Result<T, Fault> {
    Err((at.clone(), cause.into()))
}

fn demand(at: &Cursor, holds: bool, cause: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { refuse(at, format!("`{}` {cause}", at.key())) }
}

fn text(at: &Cursor) -> Result<&str, Fault> {
    demand(at, at.is_string(), "must be a string").map(|()| at.text().unwrap_or_default())
}

fn flag(at: &Cursor) -> Result<bool, Fault> {
    demand(at, at.scalar().is_some_and(|scalar| scalar.kind() == Type::Bool), "must be true or false")?;
    Ok(at.text().is_some_and(|text| text.eq_ignore_ascii_case("true")))
}

/// Python spells the end of the text `\Z`.
fn regex(at: &Cursor, pattern: &str) -> Result<Regex, Fault> {
    Regex::new(&pattern.replace(r"\Z", r"\z"))
        .or_else(|cause| refuse(at, format!("not a valid pattern: {cause}")))
}

impl Rule {
    /// `parent` is the type of the rule that holds this one.
    pub(crate) fn compile(at: &Cursor, parent: Option<&str>) -> Result<Self, Fault> {
        if at.map().is_none() && !at.is_null() {
            return refuse(at, "a rule must be a map");
        }
        if let Some(name) = at.at("include") {
            return Ok(Self { include: Some(text(&name)?.to_owned()), ..Self::default() });
        }
        let has = |keys: [&str; 2]| keys.iter().any(|key| at.get(key).is_some());
        let kind = match at.at("type") {
            Some(given) => match types::NAMES.iter().find(|name| Some(**name) == given.text()) {
                Some(name) => name,
                None => {
                    return refuse(&given, format!("the type must be one of: {}", types::NAMES.join(", ")));
                }
            },
            None if has(["seq", "sequence"]) => "seq",
            None if has(["map", "mapping"]) => "map",
            None => "str",
        };
        let mut rule = Self { kind, ..Self::default() };
        at.each().iter().try_for_each(|keyword| rule.keyword(keyword, parent))?;
        match kind {
            "seq" if rule.items.is_empty() => refuse(at, "a rule of type seq needs `sequence`"),
            "map" if !has(["map", "mapping"]) && !rule.other_keys => {
                refuse(at, "a rule of type map needs `mapping` or `allowempty`")
            }
            _ if rule.choices.is_some() && !rule.range.is_empty() => {
                refuse(at, "`enum` and `range` exclude each other")
            }
            _ => Ok(rule),
        }
    }

    fn keyword(&mut self, at: &Cursor, parent: Option<&str>) -> Result<(), Fault> {
        let for_scalars = demand(at, !matches!(self.kind, "map" | "seq"), "is only for scalars");
        match at.key() {
            "type" | "class" | "version" => {}
            name if name.starts_with("schema;") => {
                demand(at, at.path() == name, "is allowed only at the top")?
            }
            name @ ("assert" | "func" | "extensions") => {
                return refuse(at, format!("`{name}` runs Python code, which Stowage does not do"));
            }
            "name" | "desc" | "example" => _ = text(at)?,
            "required" | "req" => self.required = flag(at)?,
            "nullable" | "nul" => self.not_null = !flag(at)?,
            "allowempty" => self.other_keys = !at.is_null() && flag(at).unwrap_or(true),
            "unique" => {
                self.unique =
                    for_scalars.and(demand(at, parent.is_some(), "is not for the top rule")).and(flag(at))?
            }
            "ident" => {
                self.unique = for_scalars
                    .and(demand(at, parent == Some("map"), "is only for a key of a map"))
                    .and(flag(at))?;
                self.required = true;
            }
            "pattern" => {
                let pattern = for_scalars.and(text(at))?;
                regex(at, pattern)?;
                self.pattern = Some((pattern.to_owned(), regex(at, &format!(r"\A(?:{pattern})"))?));
            }
            "default" => {
                for_scalars.and(demand(at, types::admits(self.kind, at), "must have the rule's type"))?;
                self.default = Some(at.node.clone());
            }
            "enum" => self.choices = Some(for_scalars.and_then(|()| self.choices(at))?),
            "range" => self.range = self.bounds(at)?,
            "length" => self.length = self.bounds(at)?,
            "format" => {
                demand(at, self.kind == "date", "is only for dates")?;
                let formats = if at.list().is_some() { at.each() } else { vec![at.clone()] };
                self.formats =
                    formats.iter().map(|it| text(it).map(str::to_owned)).collect::<Result<_, _>>()?;
            }
            "matching" => {
                let known = [("any", Matching::Any), ("all", Matching::All), ("*", Matching::None)];
                let found = known.iter().find(|(name, _)| Some(*name) == at.text());
                self.matching =
                    found.map_or_else(|| refuse(at, "`matching` must be any, all or *"), |it| Ok(it.1))?;
            }
            "matching-rule" => {
                demand(at, matches!(at.text(), Some("any" | "all")), "must be any or all")?;
                self.all_patterns = at.text() == Some("all");
            }
            "seq" | "sequence" => {
                demand(
                    at,
                    self.kind == "seq" && at.list().is_some(),
                    "must be a list, in a rule of type seq",
                )?;
                self.items = at
                    .each()
                    .iter()
                    .map(|item| Self::compile(item, Some("seq")))
                    .collect::<Result<_, _>>()?;
            }
            "map" | "mapping" => self.mapping(at)?,
            name => return refuse(at, format!("`{name}` is not a keyword of kwalify")),
        }
        Ok(())
    }

    fn mapping(&mut self, at: &Cursor) -> Result<(), Fault> {
        demand(
            at,
            self.kind == "map" && at.entries().next().is_some(),
            "must be a map with keys, in a rule of type map",
        )?;
        demand(at, self.keys.is_empty() && self.key_patterns.is_empty(), "is given twice")?;
        for entry in at.each() {
            let rule = Self::compile(&entry, Some("map"))?;
            match entry.key().strip_prefix("regex;").or_else(|| entry.key().strip_prefix("re;")) {
                Some(pattern) => {
                    demand(
                        &entry,
                        pattern.starts_with('(') && pattern.ends_with(')'),
                        "needs brackets around its pattern",
                    )?;
                    self.key_patterns.push((regex(&entry, &pattern[1..pattern.len() - 1])?, rule));
                }
                None => _ = self.keys.insert(entry.key().to_owned(), rule),
            }
        }
        Ok(())
    }

    fn choices(&self, at: &Cursor) -> Result<IndexMap<String, String>, Fault> {
        demand(at, at.list().is_some(), "must be a list")?;
        let mut choices = IndexMap::new();
        for choice in at.each() {
            let Some(identity) = types::identity(&choice).filter(|_| types::admits(self.kind, &choice))
            else {
                return refuse(&choice, format!("the choice is not of type {}", self.kind));
            };
            if choices.insert(identity, choice.text().unwrap_or_default().to_owned()).is_some() {
                return refuse(&choice, "the choice is listed twice");
            }
        }
        Ok(choices)
    }

    fn bounds(&self, at: &Cursor) -> Result<Vec<Bound>, Fault> {
        let numeric = matches!(self.kind, "int" | "float" | "number");
        demand(at, numeric || matches!(self.kind, "str" | "map" | "seq"), "is not for this type")?;
        demand(at, at.map().is_some(), "must be a map")?;
        let mut bounds: Vec<Bound> = Vec::new();
        for bound in at.each().iter().filter(|bound| !bound.is_null()) {
            demand(
                bound,
                matches!(bound.key(), "min" | "max" | "min-ex" | "max-ex"),
                "is not min, max, min-ex or max-ex",
            )?;
            let limit = types::number(bound).filter(|limit| numeric || *limit >= 0.0);
            let Some(limit) = limit else {
                return refuse(bound, "a bound must be a number, and a size cannot be negative");
            };
            let upper = bound.key().starts_with("max");
            let agrees = |other: &Bound| {
                other.upper != upper && if upper { other.limit <= limit } else { limit <= other.limit }
            };
            demand(bound, bounds.iter().all(agrees), "contradicts the other bound")?;
            bounds.push(Bound { limit, upper, exclusive: bound.key().ends_with("-ex") });
        }
        Ok(bounds)
    }
}
