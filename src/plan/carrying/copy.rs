//! Decides what a bundle's copy of one file leaves out.

use std::{borrow::Cow, collections::HashSet, ops::Range};

use encoding_rs::UTF_16LE;

use super::{
    objects,
    scan::{Scan, content},
};
use crate::{
    families::{is_secret, reading::RemoteFolder},
    text::{
        jinja::Template,
        secrets::{self, Missing, Omission, Redaction, merge},
        source::{Format, Role, Source},
        span::{Edit, trimmed},
        yaml::{self, Node},
    },
};

#[derive(Clone, Debug, Default)]
pub(crate) struct FileCopy {
    /// In order. They hold no secret.
    edits: Vec<Edit>,
    /// What the site needs, and the copy lacks.
    pub missing: Vec<Missing>,
    /// Every secret that stays behind, needed or not.
    pub secrets: Vec<Missing>,
}

/// What is known of one file from reading the documents.
pub(crate) struct Copier<'a> {
    pub source: &'a Source,
    /// The scalars that references are read from.
    pub references: &'a [Node],
    /// The scalars that stay behind whatever they hold, and why.
    pub withheld: &'a [(Node, Omission)],
    pub tokens: &'a HashSet<String>,
    pub carry_secrets: bool,
}

impl FileCopy {
    pub(crate) fn bytes(&self, source: &Source) -> Vec<u8> {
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

    fn new(source: &Source, found: Vec<Redaction>) -> Self {
        let mut copy = Self::default();
        let mut line = 1;
        let mut done = 0;
        let mut has_unneeded = false;
        for found in merge(found) {
            line += memchr::memchr_iter(b'\n', &source.bytes[done..found.span.start]).count();
            done = found.span.start;
            let missing = Missing { line, path: found.path, what: found.omission };
            if found.omission != Omission::Unneeded {
                copy.secrets.push(missing.clone());
            }
            // One mention of what no reference needs is enough for a file.
            let is_repeat =
                found.omission == Omission::Unneeded && std::mem::replace(&mut has_unneeded, true);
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
    pub(crate) fn copy(&self, wanted: impl Fn(&Node) -> bool) -> Option<FileCopy> {
        let source = self.source;
        // A fetched folder repeats what its repository or artifact carries unchanged.
        if source.role == Role::Verbatim
            || source.role == Role::Remote && RemoteFolder::parse(&source.name).is_some()
        {
            return Some(FileCopy::default());
        }
        if source.role == Role::Attachment || source.problem.is_some() {
            return Some(self.copy_attachment());
        }
        if let Some(template) = &source.template {
            let copy = FileCopy::new(source, self.in_template(template));
            return (!copy.bytes(source).trim_ascii().is_empty()).then_some(copy);
        }
        let copy = FileCopy::new(source, self.in_stream(source.text(), &source.documents, wanted));
        // What is left may alias an anchor that went with a Secret.
        let is_sound = copy.edits.is_empty()
            || source.format != Format::YAML
            || yaml::parse_bytes(&copy.bytes(source)).is_ok();
        is_sound.then_some(copy)
    }

    /// Secrets cannot be cut out of UTF-16, so a file with any of it travels unchanged or not at all.
    fn copy_attachment(&self) -> FileCopy {
        let Source { name, path, role, bytes, .. } = self.source;
        let Some(narrowed) = secrets::narrowed(bytes) else {
            return FileCopy::new(self.source, self.in_attachment());
        };
        let secrets_in = |reading| {
            let source = &Source::new(name.clone(), path.clone(), *role, reading);
            FileCopy::new(source, Copier { source, ..*self }.in_attachment()).secrets
        };
        // Only decoding keeps the structure of a text in another script, and only narrowing finds appended ASCII.
        // The bytes themselves may be a key store that passes for text.
        let readings = [UTF_16LE.decode(bytes).0.into_owned().into_bytes(), narrowed, bytes.to_vec()];
        let secrets =
            readings.into_iter().map(secrets_in).find(|found| !found.is_empty()).unwrap_or_default();
        let whole = (!secrets.is_empty()).then(|| (0..bytes.len(), secrets::STAND_IN.to_owned()));
        FileCopy { edits: whole.into_iter().collect(), missing: secrets.clone(), secrets }
    }

    fn in_attachment(&self) -> Vec<Redaction> {
        let Source { path, bytes, .. } = self.source;
        if self.carry_secrets {
            return Vec::new();
        }
        if [".yaml", ".yml", ".json"].iter().any(|suffix| path.ends_with(suffix)) {
            let text = bytes.text().map_or_else(|| Cow::Owned(secrets::as_ascii(bytes)), Cow::Borrowed);
            if let Ok(documents) = yaml::parse(&text, 0)
                && !documents.is_empty()
            {
                return self.in_stream(&text, &documents, |root| !is_secret(root));
            }
        }
        secrets::in_bytes(bytes)
    }

    fn in_stream(
        &self,
        text: &str,
        documents: &[(Node, Range<usize>)],
        wanted: impl Fn(&Node) -> bool,
    ) -> Vec<Redaction> {
        let references = self.reference_starts();
        let mut scan = Scan::new(text, &references, self.tokens, self.carry_secrets);
        let mut found = self.withheld_values();
        for (index, (root, span)) in documents.iter().enumerate() {
            if wanted(root) {
                scan.document(root);
                if !self.carry_secrets {
                    objects::cut_secrets(text, root, false, &mut found);
                }
                continue;
            }
            let next = documents.get(index + 1).map(|(next, span)| &text[span.start..next.span().start]);
            let opens = next.is_none_or(|head| head.lines().any(|line| line.starts_with("---")));
            let omission = if is_secret(root) { Omission::SecretDocument } else { Omission::Unneeded };
            let name = root.get("metadata").and_then(|metadata| metadata.text_at("name"));
            found.push(Redaction {
                replacement: if opens { "" } else { "---\n" }.to_owned(),
                path: name.unwrap_or_default().to_owned(),
                ..Redaction::new(span.clone(), omission)
            });
        }
        scan.comments(documents.iter().map(|(root, _)| root));
        found.append(&mut scan.finish());
        found
    }

    /// The rendering shows which key a value has. The template's own text shows the branches that were not taken.
    fn in_template(&self, template: &Template) -> Vec<Redaction> {
        let (text, references) = (self.source.written(), self.reference_starts());
        let mut scan = Scan::new(&template.rendered, &references, self.tokens, self.carry_secrets);
        self.source.roots().for_each(|root| scan.document(root));
        let mut found = Vec::new();
        for secret in self.withheld_values().into_iter().chain(scan.finish()) {
            for span in template.literals(&secret.span) {
                if span.len() == secret.span.len() {
                    found.push(Redaction { span, ..secret.clone() });
                } else if secret.is_needed && text[span.clone()].contains(char::is_alphanumeric) {
                    let span = trimmed(text, span);
                    found.push(Redaction {
                        path: secret.path.clone(),
                        ..Redaction::new(span, secret.omission)
                    });
                }
            }
        }
        let mut kept: Vec<_> =
            self.references.iter().flat_map(|node| template.literals(&node.origin())).collect();
        kept.sort_by_key(|span| (span.start, span.end));
        for mut secret in secrets::in_text(text) {
            let next = kept.get(kept.partition_point(|span| span.end <= secret.span.start));
            let is_reference = next.is_some_and(|span| span.start < secret.span.end);
            let is_token = secret.omission == Omission::UrlToken
                && (is_reference || self.tokens.contains(&text[secret.span.clone()]));
            if is_token || !(is_reference || self.carry_secrets) {
                let line = text[..secret.span.start].rsplit('\n').next().unwrap_or_default();
                secret.is_needed = !is_reference && !line.trim_start().starts_with('#');
                found.push(secret);
            }
        }
        if !self.carry_secrets {
            found.append(&mut objects::cut_from_template(text));
        }
        found
    }

    fn reference_starts(&self) -> HashSet<usize> {
        self.references.iter().map(|node| node.origin().start).collect()
    }

    fn withheld_values(&self) -> Vec<Redaction> {
        let text = self.source.text();
        self.withheld.iter().map(|(node, omission)| Redaction::new(content(text, node), *omission)).collect()
    }
}
