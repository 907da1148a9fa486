//! Jsonnet. It is a program, and is not evaluated, but what it may deploy must not be missed in silence.

use super::{
    family::{Claim, Family, Scope},
    reading::{Inputs, Reader, strays},
};
use crate::text::{
    lines,
    source::{Format, Source},
    yaml::{Cursor, Node},
};

const UNREAD: Format = Format {
    name: "Jsonnet",
    parse: |text, file| Ok(vec![(lines::list("", file, |line| line), 0..text.len())]),
};

pub(crate) fn is_jsonnet(source: &Source) -> bool {
    source.path.ends_with(".jsonnet")
}

pub(super) struct Jsonnet;

impl Family for Jsonnet {
    fn name(&self) -> &'static str {
        "Jsonnet"
    }

    fn claims(&self, source: &Source, _: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(source.format == UNREAD)
    }

    fn scope(&self) -> Scope {
        Scope::Single
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        for root in documents {
            let source = reader.inputs.source_of(root);
            if !source.is_copy && (!source.is_found || source.written().contains("image")) {
                strays::tolerate(reader, source, |reader| {
                    reader.error::<()>(
                        root,
                        "Jsonnet is not evaluated",
                        "give the manifests that come out of it",
                    );
                });
            }
        }
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn has_file_name(&self, name: &str) -> bool {
        name.ends_with(".jsonnet")
    }

    fn format(&self, source: &Source, _: &str) -> Option<(Claim, Format)> {
        is_jsonnet(source).then_some((Claim::Sure, UNREAD))
    }
}
