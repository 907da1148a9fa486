//! Decides what a bundle's copy of one file leaves out.

use std::{collections::HashSet, ops::Range};

use serde::{Deserialize, Serialize};

use crate::document::{
    jinja::Template,
    secrets::{self, Cut, Found, Scan, merge},
    source::{Edit, Format, Role, Source, trimmed},
    yaml::{self, Node},
};

/// Something that a copy leaves out, by its place in the original.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Missing {
    pub line: usize,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub what: Cut,
}

#[derive(Clone, Debug, Default)]
pub struct Copy {
    /// In order. They hold no secret.
    edits: Vec<Edit>,
    /// What the site needs, and the copy lacks.
    pub missing: Vec<Missing>,
    /// Every secret that stays behind, needed or not.
    pub secrets: Vec<Missing>,
}

/// What is known of one file from reading the documents.
pub struct Copier<'a> {
    pub source: &'a Source,
    /// The scalars that references are read from.
    pub references: &'a [Node],
    /// The scalars that stay behind whatever they hold, and why.
    pub withheld: &'a [(Node, Cut)],
    pub tokens: &'a HashSet<String>,
    pub carry_secrets: bool,
}

impl Copy {
    pub fn bytes(&self, source: &Source) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(source.bytes.len());
        let mut done = 0;
        for (span, new) in &self.edits {
            bytes.extend_from_slice(&source.bytes[done..span.start]);
            bytes.extend_from_slice(new.as_bytes());
            done = span.end;
        }
        bytes.extend_from_slice(&source.bytes[done..]);
        bytes
    }

    fn new(source: &Source, found: Vec<Found>) -> Self {
        let mut copy = Self::default();
        let mut line = 1;
        let mut done = 0;
        let mut has_unneeded = false;
        for found in merge(found) {
            line += memchr::memchr_iter(b'\n', &source.bytes[done..found.span.start]).count();
            done = found.span.start;
            let missing = Missing { line, path: found.path, what: found.cut };
            if found.cut != Cut::Unneeded {
                copy.secrets.push(missing.clone());
            }
            // One mention of what no reference needs is enough for a file.
            let is_repeat = found.cut == Cut::Unneeded && std::mem::replace(&mut has_unneeded, true);
            if found.is_needed && !is_repeat {
                copy.missing.push(missing);
            }
            copy.edits.push((found.span, found.replacement));
        }
        copy
    }
}

impl Copier<'_> {
    /// `wanted` chooses among a stream's documents. Nothing if the file cannot be parted from its secrets.
    pub fn copy(&self, wanted: impl Fn(&Node) -> bool) -> Option<Copy> {
        let source = self.source;
        if source.role == Role::Attachment || source.problem.is_some() {
            return Some(Copy::new(source, self.in_attachment()));
        }
        if let Some(template) = &source.template {
            let copy = Copy::new(source, self.in_template(template));
            return (!copy.bytes(source).trim_ascii().is_empty()).then_some(copy);
        }
        let copy = Copy::new(source, self.in_stream(source.text(), &source.documents, wanted));
        // What is left may alias an anchor that went with a Secret.
        let is_sound = copy.edits.is_empty()
            || source.format != Format::Yaml
            || yaml::parse_bytes(&copy.bytes(source)).is_ok();
        is_sound.then_some(copy)
    }

    fn in_attachment(&self) -> Vec<Found> {
        let Source { path, bytes, .. } = self.source;
        if self.carry_secrets {
            return Vec::new();
        }
        let is_yaml = [".yaml", ".yml", ".json"].iter().any(|suffix| path.ends_with(suffix));
        if is_yaml
            && let Ok(documents) = yaml::parse(self.source.written(), 0)
            && !documents.is_empty()
        {
            return self.in_stream(self.source.written(), &documents, |root| !secrets::is_secret(root));
        }
        secrets::in_bytes(bytes)
    }

    fn in_stream(
        &self,
        text: &str,
        documents: &[(Node, Range<usize>)],
        wanted: impl Fn(&Node) -> bool,
    ) -> Vec<Found> {
        let references = self.reference_starts();
        let mut scan = Scan::new(text, &references, self.tokens, self.carry_secrets);
        let mut found = self.withheld_values();
        for (index, (root, span)) in documents.iter().enumerate() {
            if wanted(root) {
                scan.document(root);
                if !self.carry_secrets {
                    secrets::cut_secrets(text, root, false, &mut found);
                }
                continue;
            }
            let next = documents.get(index + 1).map(|(next, span)| &text[span.start..next.span().start]);
            let opens = next.is_none_or(|head| head.lines().any(|line| line.starts_with("---")));
            let cut = if secrets::is_secret(root) { Cut::SecretDocument } else { Cut::Unneeded };
            let name = root.get("metadata").and_then(|metadata| metadata.text_at("name"));
            found.push(Found {
                replacement: if opens { "" } else { "---\n" }.to_owned(),
                path: name.unwrap_or_default().to_owned(),
                ..Found::new(span.clone(), cut)
            });
        }
        scan.comments(documents.iter().map(|(root, _)| root));
        found.append(&mut scan.finish());
        found
    }

    /// The rendering shows which key a value has. The template's own text shows the branches that were not taken.
    fn in_template(&self, template: &Template) -> Vec<Found> {
        let (text, references) = (self.source.written(), self.reference_starts());
        let mut scan = Scan::new(&template.rendered, &references, self.tokens, self.carry_secrets);
        self.source.roots().for_each(|root| scan.document(root));
        let mut found = Vec::new();
        for secret in self.withheld_values().into_iter().chain(scan.finish()) {
            for span in template.literals(&secret.span) {
                if span.len() == secret.span.len() {
                    found.push(Found { span, ..secret.clone() });
                } else if secret.is_needed && text[span.clone()].contains(char::is_alphanumeric) {
                    let span = trimmed(text, span);
                    found.push(Found { path: secret.path.clone(), ..Found::new(span, secret.cut) });
                }
            }
        }
        let mut kept: Vec<_> =
            self.references.iter().flat_map(|node| template.literals(&node.position.origin)).collect();
        kept.sort_by_key(|span| (span.start, span.end));
        for mut secret in secrets::in_text(text) {
            let next = kept.get(kept.partition_point(|span| span.end <= secret.span.start));
            let is_reference = next.is_some_and(|span| span.start < secret.span.end);
            let is_token = secret.cut == Cut::UrlToken
                && (is_reference || self.tokens.contains(&text[secret.span.clone()]));
            if is_token || !(is_reference || self.carry_secrets) {
                let line = text[..secret.span.start].rsplit('\n').next().unwrap_or_default();
                secret.is_needed = !is_reference && !line.trim_start().starts_with('#');
                found.push(secret);
            }
        }
        if !self.carry_secrets {
            found.append(&mut secrets::cut_from_template(text));
        }
        found
    }

    fn reference_starts(&self) -> HashSet<usize> {
        self.references.iter().map(|node| node.position.origin.start).collect()
    }

    fn withheld_values(&self) -> Vec<Found> {
        let text = self.source.text();
        self.withheld.iter().map(|(node, cut)| Found::new(secrets::content(text, node), *cut)).collect()
    }
}
