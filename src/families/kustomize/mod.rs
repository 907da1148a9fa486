//! Kustomize. A build is followed here on the documents' own nodes, so that each value of the result knows where it
//! is written, and so that a rewrite needs no program. The real kustomize then confirms it.

mod build;
mod built;
mod generators;
mod images;
mod nodes;
mod object;
mod patches;
mod referrer;
mod remote;
mod replacements;
mod targets;
mod tree;

pub(crate) use tree::KUSTOMIZATION_NAMES;

pub(super) use self::{
    build::{Builder, Overlay},
    built::{Built, Inflated},
    images::{ImageChange, pinned_changes},
    nodes::{at_path, map_of, put_at, reworded, text, text_at_path, with_texts},
    object::Object,
    referrer::append_at,
    remote::GitAddress,
    tree::{File, Tree, folder_of, inside, is_kustomization, local_references},
};
