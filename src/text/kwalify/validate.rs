//! Checks a document against rules.

use std::collections::{HashMap, HashSet};

use super::{
    Schema,
    rule::{Bound, Fault, Matching, Rule},
    types,
};
use crate::text::{
    secrets,
    yaml::{Cursor, Id, Node},
};

pub(crate) fn document(schema: &Schema, root: &Cursor) -> Vec<Fault> {
    let mut check = Check { schema, faults: Vec::new(), verdicts: HashMap::new() };
    check.value(root, &schema.root);
    // Alternatives can find the same fault.
    let mut seen = HashSet::new();
    check.faults.retain(|(at, message)| seen.insert((at.id(), message.clone())));
    check.faults
}

struct Check<'a> {
    schema: &'a Schema,
    faults: Vec<Fault>,
    /// The first fault of a value under a rule, where it may meet that rule again. Without this, alternatives
    /// that include each other would take exponential time.
    verdicts: HashMap<(Id, *const Rule), Option<Fault>>,
}

fn shown(node: &Cursor) -> String {
    match node.text() {
        Some(text) => format!("'{:.80}'", secrets::without(text, secrets::in_value(node.key(), text))),
        None if node.is_null() => "null".to_owned(),
        None => if node.map().is_some() { "a map" } else { "a list" }.to_owned(),
    }
}

impl<'a> Check<'a> {
    fn fault(&mut self, at: &Cursor, message: impl Into<String>) {
        self.faults.push((at.clone(), message.into()));
    }

    /// Follows `include`.
    fn resolve(&mut self, at: &Cursor, mut rule: &'a Rule) -> Option<&'a Rule> {
        for _ in 0..=self.schema.partials.len() {
            let Some(name) = &rule.include else { return Some(rule) };
            let Some(included) = self.schema.partials.get(name) else {
                self.fault(at, format!("the schema includes '{name}', which it does not define"));
                return None;
            };
            rule = included;
        }
        self.fault(at, "the schema's includes go round in a circle");
        None
    }

    fn value(&mut self, at: &Cursor, rule: &'a Rule) {
        let Some(rule) = self.resolve(at, rule) else { return };
        if at.is_null() && (rule.required || rule.not_null) && rule.kind != "none" {
            self.fault(at, "a value is required here");
        } else if rule.kind == "map" || rule.other_keys && rule.kind != "seq" {
            self.map(at, rule);
        } else if at.is_null() {
        } else if rule.kind == "seq" {
            self.list(at, rule);
        } else {
            self.scalar(at, rule);
        }
    }

    /// Checks against one of several rules.
    fn alternative(&mut self, at: &Cursor, rule: &'a Rule) {
        let key = (at.id(), std::ptr::from_ref(rule));
        if let Some(verdict) = self.verdicts.get(&key) {
            return self.faults.extend(verdict.clone());
        }
        let before = self.faults.len();
        self.value(at, rule);
        self.verdicts.insert(key, self.faults.get(before).cloned());
    }

    fn list(&mut self, at: &Cursor, rule: &'a Rule) {
        let Some(items) = at.list() else { return self.fault(at, format!("{} is not a list", shown(at))) };
        for item in at.inside().filter(|_| rule.matching != Matching::None) {
            if let [only] = &rule.items[..] {
                self.value(&item, only);
                continue;
            }
            let before = self.faults.len();
            for choice in &rule.items {
                let faults = self.faults.len();
                self.alternative(&item, choice);
                if rule.matching == Matching::Any && self.faults.len() == faults {
                    self.faults.truncate(before);
                    break;
                }
            }
        }
        for choice in &rule.items {
            if choice.unique {
                self.unique(at.inside());
            }
            for (key, _) in choice.keys.iter().filter(|(_, rule)| rule.unique) {
                self.unique(at.inside().filter_map(|item| item.at(key)));
            }
        }
        self.bounds(at, &rule.range, "the number of items", items.len() as f64);
    }

    fn unique(&mut self, values: impl Iterator<Item = Cursor>) {
        let mut seen = HashMap::new();
        for (identity, at) in values.filter_map(|at| Some((types::identity(&at)?, at))) {
            let first = seen.entry(identity).or_insert_with(|| at.clone());
            if first.id() != at.id() {
                self.fault(&at, format!("{} is not unique: {} has it too", shown(&at), first.path()));
            }
        }
    }

    fn map(&mut self, at: &Cursor, rule: &'a Rule) {
        let Some(map) = at.map() else { return self.fault(at, format!("{} is not a map", shown(at))) };
        if rule.keys.is_empty() && rule.key_patterns.is_empty() {
            return;
        }
        self.bounds(at, &rule.range, "the number of keys", map.visible().len() as f64);
        for (key, inner) in &rule.keys {
            let Some(inner) = self.resolve(at, inner) else { return };
            let wanted = inner.required && key != "=";
            if (wanted || inner.default.is_some()) && at.get(key).is_none() {
                if wanted {
                    self.fault(at, format!("the required key '{key}' is missing"));
                }
                if let Some(default) = &inner.default {
                    self.value(&at.beside(key, &Node::unwritten(at, default.value().clone())), inner);
                }
            }
        }
        let matches = |pattern: &fancy_regex::Regex, key: &str| pattern.is_match(key).unwrap_or(false);
        for (pattern, inner) in &rule.key_patterns {
            if self.resolve(at, inner).is_some_and(|it| it.required)
                && !at.entries().any(|(key, _)| matches(pattern, key))
            {
                self.fault(at, format!("a key that matches '{pattern}' is required"));
            }
        }
        for child in at.inside() {
            let key = child.key();
            if let Some(inner) = rule.keys.get(key).or_else(|| rule.keys.get("=")) {
                self.value(&child, inner);
                continue;
            }
            let mut matched = 0;
            for (_, inner) in rule.key_patterns.iter().filter(|(pattern, _)| matches(pattern, key)) {
                matched += 1;
                if rule.key_patterns.len() == 1 {
                    self.value(&child, inner)
                } else {
                    self.alternative(&child, inner)
                }
            }
            if rule.key_patterns.is_empty() && !rule.other_keys {
                self.fault(&child.key_cursor(), format!("the key '{key}' is not defined in the schema"));
            } else if matched
                < if rule.all_patterns { rule.key_patterns.len() } else { rule.key_patterns.len().min(1) }
            {
                let patterns: Vec<_> =
                    rule.key_patterns.iter().map(|(pattern, _)| pattern.as_str()).collect();
                let patterns = patterns.join(if rule.all_patterns { "' and '" } else { "' or '" });
                self.fault(&child.key_cursor(), format!("the key '{key}' does not match '{patterns}'"));
            }
        }
    }

    fn scalar(&mut self, at: &Cursor, rule: &Rule) {
        if let Some(choices) =
            rule.choices.as_ref().filter(|all| !types::identity(at).is_some_and(|it| all.contains_key(&it)))
        {
            let choices: Vec<_> = choices.values().take(20).map(String::as_str).collect();
            self.fault(at, format!("{} is not one of: {}", shown(at), choices.join(", ")));
        }
        if !types::admits(rule.kind, at) {
            return self.fault(at, format!("{} is not of type {}", shown(at), rule.kind));
        }
        let text = at.text().filter(|_| at.is_string());
        if let Some((pattern, regex)) = &rule.pattern {
            // In Python, `$` also matches before a final line end.
            let fits = |text: &str| regex.is_match(text).unwrap_or(false);
            if !text.is_some_and(|text| {
                fits(text) || pattern.ends_with('$') && text.strip_suffix('\n').is_some_and(fits)
            }) {
                self.fault(at, format!("{} does not match the pattern '{pattern}'", shown(at)));
            }
        }
        let Some(scalar) = at.scalar() else { return };
        let length = || scalar.text.chars().count() as f64;
        if !rule.range.is_empty() {
            let (what, size) =
                types::number(at).map_or_else(|| ("the length", length()), |number| ("the value", number));
            self.bounds(at, &rule.range, what, size);
        }
        if !rule.length.is_empty() {
            self.bounds(at, &rule.length, "the length", length());
        }
        let seconds =
            || types::number(at).or_else(|| scalar.text.trim().parse::<i64>().ok().map(|it| it as f64));
        let good = match rule.kind {
            "timestamp" if let Some(seconds) = seconds() => (1.0..=f64::from(i32::MAX)).contains(&seconds),
            "timestamp" | "date" => types::is_date(scalar, &rule.formats),
            _ => true,
        };
        if !good {
            let formats = if rule.formats.is_empty() {
                String::new()
            } else {
                format!(" as {}", rule.formats.join(" or "))
            };
            self.fault(at, format!("{} is not a valid {}{formats}", shown(at), rule.kind));
        }
    }

    fn bounds(&mut self, at: &Cursor, bounds: &[Bound], what: &str, size: f64) {
        for &Bound { limit, upper, exclusive } in bounds {
            if (if upper { size > limit } else { size < limit }) || exclusive && size == limit {
                let relation =
                    [["at least", "above"], ["at most", "below"]][usize::from(upper)][usize::from(exclusive)];
                self.fault(at, format!("{what} is {size}, and must be {relation} {limit}"));
            }
        }
    }
}
