//! Helmfile. Only the real program can say what a helmfile means, so [`state`] turns its answer into a plain helmfile
//! beside the user's. That one is the document: it is read, carried and rewritten, and takes no program to read.

mod releases;
mod state;

pub(crate) use self::state::built_states;
use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader, strays},
};
use crate::text::{
    lines,
    source::{Format, Role, Source},
    yaml::{Cursor, Node},
};

/// A helmfile is a Go template, so nothing in it is read.
const UNREAD: Format =
    Format { name: "helmfile", parse: |_, file| Ok(vec![(lines::list("", file, |line| line), 0..0)]) };

pub(crate) fn is_helmfile(source: &Source) -> bool {
    let (folder, name) = source.folder_and_name();
    let is_yaml = [".yaml", ".yml", ".gotmpl"].iter().any(|suffix| name.ends_with(suffix));
    let text = source.written();
    let has_key = |key: &str| text.lines().any(|line| line.trim_start_matches('\u{feff}').starts_with(key));
    let has_its_name =
        name.split('.').next() == Some("helmfile") || folder.rsplit('/').next() == Some("helmfile.d");
    let lists_releases = has_key("releases:") && text.contains(" chart:") && !has_key("kind:");
    // A file with another name is more often a part that a helmfile includes.
    let is_one = has_its_name
        && (has_key("releases:") || has_key("helmfiles:") || has_key("bases:") || text.contains("{{"))
        || lists_releases && !source.is_found;
    source.role == Role::Document && is_yaml && is_one && !state::is_built(source)
}

/// One that only lies in the checkout may be older than the helmfile.
fn is_built_now(built: &Source, helmfile: &Source) -> bool {
    !built.is_found && state::is_built_from(built, helmfile)
}

pub(super) struct Helmfile;

impl Family for Helmfile {
    fn name(&self) -> &'static str {
        "Helmfile"
    }

    fn claims(&self, source: &Source, _: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(source.format == UNREAD || state::is_built(source))
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            let source = reader.inputs.source_of(root);
            if state::is_built(source) {
                reader.provenance.features.insert("helmfile");
                releases::read(reader, root);
            } else if !source.is_copy
                && !reader.inputs.sources.iter().any(|built| is_built_now(built, source))
            {
                let message = "a helmfile can run commands, so it is read only with --allow-exec";
                strays::tolerate(reader, source, |reader| {
                    reader.error::<()>(root, message, "pass --allow-exec, if you trust it");
                });
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn has_file_name(&self, name: &str) -> bool {
        name.ends_with(".yaml.gotmpl")
    }

    fn format(&self, source: &Source, _: &str) -> Option<(Claim, Format)> {
        is_helmfile(source).then_some((Claim::Sure, UNREAD))
    }
}
