//! An `AppProject` that lists its repositories refuses any other, so it gains the mirror's copy of each that it allows.

use std::collections::BTreeSet;

use globset::GlobBuilder;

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
    let is_allowed = |address: &&Node| address.text().is_some_and(|url| allows(&list, url));
    let addresses = addresses.iter().filter(is_allowed).cloned().collect();
    reader.add_finish(&list, Allowed { list: list.node.clone(), addresses });
}

/// An entry is a glob, and one that starts with `!` forbids.
fn allows(list: &Node, url: &str) -> bool {
    let plain = |url: &str| url.trim().trim_end_matches(".git").to_lowercase();
    let fits = |pattern: &str| {
        let glob = GlobBuilder::new(&plain(pattern).replace("**", "*"))
            .literal_separator(!pattern.contains("**"))
            .build();
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(plain(url)))
    };
    let patterns = || list.children().filter_map(|item| item.text());
    patterns().any(fits) && !patterns().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
}

#[derive(Debug)]
struct Allowed {
    list: Node,
    addresses: Vec<Node>,
}

impl Finish for Allowed {
    fn finish(&self, output: &mut Output) -> Result<()> {
        let changes = &mut output.changes;
        let moved: BTreeSet<_> = self.addresses.iter().filter_map(|url| new_text(changes, url)).collect();
        let lacking = moved.iter().filter(|url| !allows(&self.list, url)).map(|url| Intended::text(url));
        // Several overlays may share the project.
        let lacking = lacking.filter(|item| !changes.appended(&self.list).contains(item)).collect();
        append_at(changes, &self.list, &[], lacking)
    }
}
