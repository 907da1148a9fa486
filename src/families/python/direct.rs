//! Packages that come from a git repository or from a URL, and travel as git and as files.

use std::{collections::BTreeSet, ops::Range};

use super::lock::{Lock, WEB, scalars};
use crate::{
    base::{Cause, Checksum, Result},
    families::writing::{Form, Mirrored, Output},
    kinds::python::Source,
    text::yaml::{Cursor, Node},
};

/// An address inside a scalar.
#[derive(Debug)]
struct Within {
    scalar: Node,
    span: Range<usize>,
    /// The requirement names no ref, and the mirror's default branch need not be upstream's.
    adds_commit: bool,
}

impl Form for Within {
    fn write(&self, artifact: &Mirrored, output: &mut Output) -> Result<()> {
        let mut address = artifact.address()?;
        if self.adds_commit {
            address = format!("{address}@{}", artifact.git_source("")?.commit);
        }
        let mut text = self.scalar.text().unwrap_or_default().to_owned();
        text.replace_range(self.span.clone(), &address);
        output.changes.set(&self.scalar, &text)
    }
}

impl Lock<'_, '_> {
    /// `written` is the repository's address as `at` has it.
    pub(super) fn git(&mut self, at: &Cursor, written: &str, reference: Option<&str>) -> Option<Source> {
        self.reader.text(at)?;
        let location = if written.contains("://") {
            self.reader.check_url(at, written.to_owned(), &["http", "https", "ssh", "git"])?
        } else {
            written.to_owned()
        };
        for (mention, span) in self.mentions(at, written.trim_end_matches(".git")) {
            let form = Within { scalar: mention.node.clone(), span, adds_commit: reference.is_none() };
            self.reader.add_git(&mention, location.clone(), reference.unwrap_or("HEAD").to_owned(), form);
        }
        let message = "this package is built from git on each host, and what that needs is not proven";
        let hint = "name its build tools and its dependencies in a requirements file, or publish a wheel";
        self.reader.doubt(at, Cause::Unread, message, hint);
        Some(Source::Tree)
    }

    pub(super) fn file(&mut self, at: &Cursor, written: &str, hashes: BTreeSet<Checksum>) -> Option<Source> {
        self.reader.text(at)?;
        let url = self.reader.check_url(at, written.to_owned(), WEB)?;
        for (mention, span) in self.mentions(at, written) {
            let form = Within { scalar: mention.node.clone(), span, adds_commit: false };
            self.reader.add_file(&mention, url.clone(), form).checksums.extend(hashes.iter().cloned());
        }
        Some(Source::File { url, hashes })
    }

    /// Wherever the lock and its project file have the address, with or without `.git`. In a requirements file
    /// each line speaks for itself.
    fn mentions(&self, at: &Cursor, address: &str) -> Vec<(Cursor, Range<usize>)> {
        let is_line = self.roots[0].list().is_some();
        let candidates =
            if is_line { vec![at.clone()] } else { self.roots.iter().flat_map(scalars).collect() };
        let mut found = Vec::new();
        for scalar in candidates {
            let text = scalar.text().unwrap_or_default();
            let Some((before, rest)) = text.split_once(address) else { continue };
            let rest = rest.strip_prefix(".git").unwrap_or(rest);
            let is_whole =
                rest.chars().next().is_none_or(|next| "@?#;\\".contains(next) || next.is_whitespace());
            let is_home_page =
                scalar.path().contains("urls.") || matches!(scalar.key(), "homepage" | "repository");
            if is_whole && !is_home_page {
                let span = before.len()..text.len() - rest.len();
                found.push((scalar, span));
            }
        }
        found
    }
}
