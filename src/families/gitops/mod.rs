//! A GitOps repository. Kustomize, Flux and Argo CD apply each other's objects, so one family reads all three.

mod walk;

use std::collections::{HashMap, HashSet};

use self::walk::{Entry, Walk};
use super::{
    argo,
    family::{Claim, Family, Scope},
    flux, kubernetes,
    kustomize::{folder_of, is_kustomization, local_references},
    reading::{Inputs, Reader},
};
use crate::text::{
    source::{Role, Source},
    yaml::{Cursor, Node},
};

pub(super) struct GitOps;

/// Whether an object is Flux's or Argo CD's, and is read as such.
pub(crate) fn is_deployer(root: &Node) -> bool {
    let group = root.text_at("apiVersion").and_then(|version| version.split('/').next()).unwrap_or_default();
    root.text_at("kind").is_some_and(|kind| flux::knows(group, kind) || argo::knows(group, kind))
}

impl Family for GitOps {
    fn name(&self) -> &'static str {
        "Kustomize, Flux or Argo CD"
    }

    fn claims(&self, source: &Source, root: &Node, _: Inputs) -> Claim {
        Claim::Sure.when(is_deployer(root) || is_kustomization(source))
    }

    fn scope(&self) -> Scope {
        Scope::Including
    }

    fn read(&self, reader: &mut Reader, documents: &[Cursor]) {
        let entries = entries(reader, documents);
        let starts = starts(reader, &entries);
        let mut walk = Walk::new(reader, documents);
        walk.start_at(reader, &starts);
        // Kustomizations that only name each other have no start.
        let mut reached: HashSet<_> = walk.reached.iter().flatten().copied().collect();
        for entry in &entries {
            if !reached.contains(&entry.file) {
                walk.start_at(reader, &[entry]);
                reached.extend(walk.reached.last().into_iter().flatten());
            }
        }
        walk.read_objects(reader);
        read_unlisted(reader, &entries);
        reader.forget_embedded_spans();
        reader.provenance.features.insert("gitops");
    }

    fn is_secret(&self, _: &Node) -> bool {
        false
    }

    fn has_file_name(&self, name: &str) -> bool {
        name == "kustomization"
    }
}

/// A manifest that lies beside a kustomization, and that none names, may be applied by hand. As often it is a patch
/// that is switched off, with a placeholder for its image, so that must not stop the run.
fn read_unlisted(reader: &mut Reader, entries: &[Entry]) {
    let folders: HashSet<_> =
        entries.iter().filter(|entry| entry.is_kustomization).map(|entry| &entry.folder[..]).collect();
    let is_built_in = |root: &Node| matches!(root.text_at("apiVersion"), Some("v1" | "apps/v1" | "batch/v1"));
    for (index, source) in reader.inputs.sources.iter().enumerate() {
        if source.role == Role::Document
            && folders.contains(folder_of(&source.path))
            && source.roots().all(|root| is_built_in(root) && root.get("kind").is_some())
            && !reader.includes.attached.contains_key(&source.path)
            && reader.includes.taken.insert(index)
        {
            source.roots().for_each(|root| {
                reader.leniently(|reader| kubernetes::read_alone(reader, &Cursor::root(root)))
            });
        }
    }
}

/// One for each file.
fn entries(reader: &Reader, documents: &[Cursor]) -> Vec<Entry> {
    let files = documents.chunk_by(|a, b| a.id().file == b.id().file);
    let entry = |documents: &[Cursor]| {
        let source = reader.inputs.source_of(&documents[0]);
        Entry {
            file: documents[0].id().file as usize,
            folder: folder_of(&source.path).into(),
            is_kustomization: is_kustomization(source) && !documents.iter().all(|root| is_deployer(root)),
            roots: documents.iter().map(|root| root.node.clone()).collect(),
        }
    };
    files.map(entry).collect()
}

/// The files that nothing else applies. A base on its own would name images that every overlay replaces, and a patch
/// on its own is only a part of an object. Only a trial shows where a deployer's path leads.
fn starts<'e>(reader: &Reader, entries: &'e [Entry]) -> Vec<&'e Entry> {
    let kustomizations = entries.iter().filter(|entry| entry.is_kustomization);
    let named: HashSet<_> =
        kustomizations.flat_map(|entry| local_references(&entry.roots[0], &entry.folder)).collect();
    let is_named = |entry: &Entry| {
        named.contains(if entry.is_kustomization {
            &entry.folder[..]
        } else {
            &reader.inputs.sources[entry.file].path
        })
    };
    let candidates: Vec<_> = entries.iter().filter(|entry| !is_named(entry)).collect();

    let mut trial = Reader::new(reader.inputs);
    let roots: Vec<_> = entries.iter().flat_map(|entry| &entry.roots).map(Cursor::root).collect();
    let mut walk = Walk::new(&trial, &roots);
    walk.start_at(&mut trial, &candidates);
    let by_file: HashMap<_, _> =
        candidates.iter().enumerate().map(|(index, entry)| (entry.file, index)).collect();
    let mut is_applied = vec![false; candidates.len()];
    for (from, files) in walk.reached.iter().enumerate() {
        for &to in files.iter().filter_map(|file| by_file.get(file)) {
            // Of two that apply each other, as a bootstrapped cluster's files do, the first stays.
            is_applied[to] |= from < to || !walk.reached[to].contains(&candidates[from].file);
        }
    }
    candidates
        .into_iter()
        .zip(is_applied)
        .filter(|(_, is_applied)| !is_applied)
        .map(|(entry, _)| entry)
        .collect()
}
