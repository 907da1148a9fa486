//! Finds secrets in parsed YAML, where each value's key, parents and neighbours are known.

use std::{collections::HashSet, fmt::Write, ops::Range};

use crate::{
    families::{self, FAMILIES},
    text::{
        secrets::{
            Omission, Redaction, STAND_IN, in_text,
            names::{self, Suspicion},
            suspected_or_inside, url_tokens, without,
        },
        span::trimmed,
        yaml::{Node, Style, Value},
    },
};

/// The search of one text.
pub(crate) struct Scan<'a> {
    text: &'a str,
    /// Where the scalars start that references are read from. Only a URL's token is taken out of those.
    references: &'a HashSet<usize>,
    /// The tokens that references were fetched with, which a variable or a substitution may hold alone.
    tokens: &'a HashSet<String>,
    /// Whether those tokens are all that is looked for.
    tokens_only: bool,
    /// The texts in the document that are replaced at deployment.
    placeholders: HashSet<String>,
    path: String,
    found: Vec<Redaction>,
}

/// What the keys above a value say of it.
#[derive(Clone, Copy)]
struct Context {
    suspicion: Suspicion,
    members: Suspicion,
    holds_names: bool,
    /// A key above is about Secrets, so `data` is the content of one.
    in_secret: bool,
    /// The nearest key is `tls`.
    in_tls: bool,
}

const OPEN: Context = Context {
    suspicion: Suspicion::Nothing,
    members: Suspicion::Nothing,
    holds_names: false,
    in_secret: false,
    in_tls: false,
};

/// Where a scalar's text is written, inside any quotes.
pub(crate) fn content(text: &str, node: &Node) -> Range<usize> {
    let span = trimmed(text, node.origin());
    let is_quoted = node.scalar().is_some_and(|it| matches!(it.style, Style::Single | Style::Double));
    if is_quoted && span.len() >= 2 { span.start + 1..span.end - 1 } else { span }
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        text: &'a str,
        references: &'a HashSet<usize>,
        tokens: &'a HashSet<String>,
        tokens_only: bool,
    ) -> Self {
        let placeholders = HashSet::new();
        Self { text, references, tokens, tokens_only, placeholders, path: String::new(), found: Vec::new() }
    }

    pub(crate) fn finish(self) -> Vec<Redaction> {
        self.found
    }

    pub(crate) fn document(&mut self, root: &Node) {
        self.placeholders = FAMILIES.iter().flat_map(|family| family.placeholders(root)).collect();
        self.walk(root, OPEN);
    }

    /// The comments of the whole text, whose documents are `roots`.
    pub(crate) fn comments<'n>(&mut self, roots: impl Iterator<Item = &'n Node>) {
        if !self.text.contains('#') {
            return;
        }
        let mut spans = Vec::new();
        roots.for_each(|root| written_scalars(self.text, root, &mut spans));
        spans.push(self.text.len()..self.text.len());
        spans.sort_by_key(|span| span.start);
        let mut start = 0;
        for span in spans {
            if let Some(between) = self.text.get(start..span.start).filter(|between| between.contains('#')) {
                let comments = only_comments(between);
                let mut found = in_text(&comments);
                found.retain(|it| !self.tokens_only || self.tokens.contains(&comments[it.span.clone()]));
                self.found
                    .extend(found.into_iter().map(|it| Redaction { is_needed: false, ..it.shifted(start) }));
            }
            start = start.max(span.end);
        }
    }

    fn walk(&mut self, node: &Node, context: Context) {
        let is_suspected = context.suspicion != Suspicion::Nothing || context.members != Suspicion::Nothing;
        // An alias was searched at its anchor, unless the key here says more.
        if node.anchor().is_some() && !is_suspected {
            return;
        }
        let length = self.path.len();
        match node.value() {
            Value::Scalar(_) => {
                // `passwords: a,b` is a list in one string.
                let is_list = context.members == Suspicion::Sure(Omission::Password);
                self.scalar(
                    node,
                    if is_list { Context { suspicion: context.members, ..context } } else { context },
                );
            }
            Value::List(items) => {
                let mut option = Suspicion::Nothing;
                for (index, item) in items.iter().enumerate() {
                    let text = item.text().unwrap_or_default();
                    let suspicion = match (context.members, context.suspicion) {
                        _ if option != Suspicion::Nothing && !text.starts_with('-') => option,
                        _ if item.scalar().is_none() => Suspicion::Nothing,
                        (Suspicion::Nothing, Suspicion::Sure(_)) => context.suspicion,
                        // A list of `secrets` names them.
                        (Suspicion::Ambiguous, _) => Suspicion::Nothing,
                        (members, _) => members,
                    };
                    let _ = write!(self.path, "[{index}]");
                    self.walk(item, Context { suspicion, members: Suspicion::Nothing, ..context });
                    self.path.truncate(length);
                    let is_option = text.starts_with('-') && !text.contains(['=', ' ']);
                    option = if is_option { names::suspicion(text) } else { Suspicion::Nothing };
                }
            }
            Value::Map(map) => {
                let is_secret = families::is_secret(node);
                for entry in map.written() {
                    let key = entry.name();
                    let is_encrypted =
                        key == "encryptedData" || key == "sops" && entry.value.get("mac").is_some();
                    if is_encrypted {
                        continue;
                    }
                    let mut inner = if entry.is_merge() { context } else { context_of(node, key, context) };
                    if is_secret && matches!(key, "data" | "stringData") {
                        // An alias in a Secret has its text outside it.
                        inner.members = Suspicion::Sure(Omission::Password);
                    }
                    self.path.push_str(if length == 0 { "" } else { "." });
                    // A key can be a secret too, as in a map from tokens to their owners.
                    let before = self.found.len();
                    if key.len() >= 20 {
                        self.scalar(&entry.key, OPEN);
                    }
                    self.path.push_str(if self.found.len() == before { key } else { STAND_IN });
                    self.walk(&entry.value, inner);
                    self.path.truncate(length);
                }
            }
        }
    }

    fn scalar(&mut self, node: &Node, context: Context) {
        let (Some(scalar), Some(value)) = (node.scalar(), node.text()) else { return };
        let span = content(self.text, node);
        let written = &self.text[span.clone()];
        let has_escapes = matches!(scalar.style, Style::Single | Style::Double) && written != value;
        let text = if has_escapes { value } else { written };
        let is_reference = self.references.contains(&node.origin().start);
        let mut found = if self.tokens.contains(text) {
            vec![Redaction::new(0..text.len(), Omission::UrlToken)]
        } else if is_reference {
            tokens_in_part(text, self.tokens)
        } else if self.tokens_only {
            url_tokens(text).into_iter().filter(|it| self.tokens.contains(&text[it.span.clone()])).collect()
        } else if context.holds_names && names::reads_as_name(text) {
            Vec::new()
        } else {
            suspected_or_inside(context.suspicion, text)
        };
        found.retain(|it| !self.placeholders.contains(&text[it.span.clone()]));
        if has_escapes && let Some(first) = found.first() {
            let omission = first.omission;
            let replacement = requoted(&without(text, found), scalar.style);
            found = vec![Redaction { replacement, ..Redaction::new(0..written.len(), omission) }];
        }
        for secret in found {
            self.found.push(Redaction {
                path: self.path.clone(),
                is_needed: !is_reference,
                ..secret.shifted(span.start)
            });
        }
    }
}

/// The tokens in a URL, or in a piece of one that starts inside its query.
pub(crate) fn tokens_in_part(text: &str, known: &HashSet<String>) -> Vec<Redaction> {
    let mut found = url_tokens(text);
    let first = text.split('&').next().unwrap_or(text);
    if let Some((name, _)) = first.split_once('=').filter(|(_, value)| known.contains(*value)) {
        found.push(Redaction::new(name.len() + 1..first.len(), Omission::UrlToken));
    }
    found
}

fn context_of(map: &Node, key: &str, outer: Context) -> Context {
    let mut suspicion = names::suspicion(key);
    if names::is_holder(key) {
        let name = map.text_at("name").or_else(|| map.text_at("key"));
        suspicion = if outer.suspicion == Suspicion::Nothing {
            name.map_or(Suspicion::Nothing, names::suspicion)
        } else {
            outer.suspicion
        };
    } else if suspicion == Suspicion::Ambiguous {
        suspicion = by_neighbours(map, key, outer);
    }
    if matches!(suspicion, Suspicion::Nothing | Suspicion::Weak | Suspicion::Qualified | Suspicion::Login)
        && outer.members != Suspicion::Nothing
        && !names::is_description(key)
    {
        suspicion = outer.members;
    }
    let holds_names = outer.holds_names
        || names::holds_names(key)
        || FAMILIES.iter().any(|family| family.holds_names(map, key));
    let is_content = names::holds_secrets(key) || key == "stringData" || key == "data" && outer.in_secret;
    let members = if is_content && map.get(key).is_some_and(|value| value.map().is_some()) {
        Suspicion::Sure(Omission::Token)
    } else {
        names::suspicion_of_members(key)
    };
    let in_secret = outer.in_secret || names::is_about_secrets(key);
    Context { suspicion, members, holds_names, in_secret, in_tls: key == "tls" }
}

/// What the keys beside it say of one that may hold either a secret or the name of one.
fn by_neighbours(map: &Node, key: &str, outer: Context) -> Suspicion {
    let has_any = |keys: &[&str]| keys.iter().any(|neighbour| map.get(neighbour).is_some());
    let secret = Suspicion::Sure(Omission::Token);
    if has_any(&["accessKey", "clientId", "clientID"]) || key == "secret" && has_any(&["id", "redirectURIs"])
    {
        return secret;
    }
    match key {
        "secret" if outer.in_tls || has_any(&["key", "secretKey", "mountPath"]) => Suspicion::Name,
        "secret" if !names::reads_as_object(map.text_at(key).unwrap_or_default()) => secret,
        "secretKey" if has_any(&["secretName", "remoteRef"]) => Suspicion::Name,
        "secretKey" if !outer.in_secret && !has_any(&["name", "secret", "existingSecret"]) => secret,
        _ => Suspicion::Ambiguous,
    }
}

/// The text as it is written between quotes of this style.
fn requoted(text: &str, style: Style) -> String {
    if style == Style::Double {
        let quoted = serde_json::Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    } else if text.contains('\n') {
        STAND_IN.to_owned()
    } else {
        text.replace('\'', "''")
    }
}

/// Scalars with no comment between them share a span.
fn written_scalars(text: &str, node: &Node, spans: &mut Vec<Range<usize>>) {
    if node.anchor().is_some() || node.scalar().is_some() {
        let span = node.span();
        let is_joined =
            |last: &&mut Range<usize>| text.get(last.end..span.start).is_some_and(|it| !it.contains('#'));
        match spans.last_mut().filter(is_joined) {
            _ if span.is_empty() => {}
            Some(last) => last.end = span.end,
            None => spans.push(span),
        }
        return;
    }
    for item in node.list().unwrap_or_default() {
        written_scalars(text, item, spans);
    }
    for entry in node.map().into_iter().flat_map(|map| map.written()) {
        written_scalars(text, &entry.key, spans);
        written_scalars(text, &entry.value, spans);
    }
}

/// What lies between two scalars, with spaces for all but its comments.
fn only_comments(between: &str) -> String {
    let mut comments = String::with_capacity(between.len());
    for line in between.split_inclusive('\n') {
        let start = line.find(['#', '\n']).unwrap_or(line.len());
        comments.extend(std::iter::repeat_n(' ', start));
        comments.push_str(&line[start..]);
    }
    comments
}
