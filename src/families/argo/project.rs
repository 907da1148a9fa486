//! An `AppProject` that lists its repositories refuses any other, so it gains the mirror's copy of each that it allows.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};

use crate::{
    base::{Cause, Result},
    families::{
        kustomize::{Object, append_at, at_path},
        reading::Reader,
        writing::{Finish, Output, new_text},
    },
    text::{
        editor::Intended,
        yaml::{Cursor, Node},
    },
};

/// `addresses` are those of all Applications.
pub(crate) fn read(reader: &mut Reader, project: &Object, addresses: &[Node]) {
    let Some(list) = at_path(&Cursor::root(&project.root), "spec.sourceRepos") else { return };
    if list.children().any(|item| item.text() == Some("*")) {
        return;
    }
    if project.is_fetched {
        let message = "this project allows only some repositories, and no patch can add the mirror's";
        return reader.doubt(&list, Cause::NotMoved, message, "keep the project in the checkout");
    }
    let rules = Rules::of(&list);
    let is_allowed = |address: &&Node| address.text().is_some_and(|url| rules.allow(url));
    let addresses = addresses.iter().filter(is_allowed).cloned().collect();
    reader.add_finish(&list, Allowed { list: list.node.clone(), rules, addresses });
}

/// An entry is a glob, and one that starts with `!` forbids.
#[derive(Debug)]
struct Rules {
    allowed: Vec<GlobMatcher>,
    forbidden: Vec<GlobMatcher>,
}

impl Rules {
    fn of(list: &Node) -> Self {
        let compile = |pattern: &str| {
            let glob = plain(pattern).replace("**", "*");
            Some(
                GlobBuilder::new(&glob)
                    .literal_separator(!pattern.contains("**"))
                    .build()
                    .ok()?
                    .compile_matcher(),
            )
        };
        let patterns = || list.children().filter_map(Node::text);
        Self {
            allowed: patterns().filter_map(compile).collect(),
            forbidden: patterns().filter_map(|pattern| compile(pattern.strip_prefix('!')?)).collect(),
        }
    }

    fn allow(&self, url: &str) -> bool {
        let url = plain(url);
        let has_it = |globs: &[GlobMatcher]| globs.iter().any(|glob| glob.is_match(&url));
        has_it(&self.allowed) && !has_it(&self.forbidden)
    }
}

fn plain(url: &str) -> String {
    url.trim().trim_end_matches(".git").to_lowercase()
}

#[derive(Debug)]
struct Allowed {
    list: Node,
    rules: Rules,
    addresses: Vec<Node>,
}

impl Finish for Allowed {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let changes = &mut output.changes;
        let moved: BTreeSet<_> = self.addresses.iter().filter_map(|url| new_text(changes, url)).collect();
        let lacking = moved.iter().filter(|url| !self.rules.allow(url)).map(|url| Intended::text(url));
        // Several overlays may share the project.
        let lacking = lacking.filter(|item| !changes.appended(&self.list).contains(item)).collect();
        append_at(changes, &self.list, &[], lacking)
    }
}
