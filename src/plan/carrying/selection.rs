//! Chooses the documents that travel, and the values in them that no reference needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::copy::{Copier, FileCopy};
use crate::{
    base::SecretUrl,
    families::{
        FAMILIES, is_helmfile, is_jsonnet, is_secret,
        reading::{Inputs, Link, Provenance, Reader},
    },
    plan::{
        carried::{Carried, CarriedFile, Reading},
        documents::Settings,
    },
    text::{
        secrets::{self, Omission},
        source::{Format, Role, Source},
        span::Edit,
        yaml::{Cursor, Id, Node},
    },
};

#[derive(Clone, Debug)]
pub(in crate::plan) struct Selection {
    /// The documents, by their roots.
    pub roots: HashSet<Id>,
    /// Those that would be among them if they were not secrets.
    secret: HashSet<Id>,
    /// For each source, its copy if it travels.
    pub copies: Vec<Option<FileCopy>>,
    /// The files of this run that no reference needs, by their index.
    pub left_behind: Vec<usize>,
    pub carry_secrets: bool,
    /// The tokens in the references' URLs.
    pub tokens: HashSet<String>,
    pub withheld_variables: Vec<(String, Omission)>,
    /// Those that references are made of.
    pub variables: BTreeSet<String>,
    /// The templates that will be written out as rendered, which takes every loop's true values. Each has the
    /// spans of its references.
    pub unrolled: BTreeMap<usize, Vec<Edit>>,
    pub reading: Reading,
}

impl Selection {
    /// `excluded` are the files that are no part of this run, by their index.
    pub(crate) fn of(reader: &mut Reader, settings: &Settings, excluded: &HashSet<usize>) -> Self {
        let inputs = reader.inputs;
        // A bundle's own copies have been through this already.
        let carry_secrets = settings.carry_secrets || inputs.sources.iter().all(|source| source.is_copy);
        let reached = Reached::of(inputs, &reader.provenance);

        let mut roots = reached.roots.clone();
        let mut secret = HashSet::new();
        let mut withheld = Vec::new();
        if !carry_secrets {
            withheld.extend(reader.provenance.withheld.drain(..).map(|node| (node, Omission::Token)));
            withheld
                .extend(reached.unneeded_values(inputs).into_iter().map(|node| (node, Omission::Unneeded)));
            for root in inputs.roots().filter(|root| is_secret(root)) {
                if roots.remove(&root.id()) {
                    secret.insert(root.id());
                    let message =
                        "this document is a secret, so the bundle carries what it names but not the document";
                    let hint = "inside the gap, give your own copy to `stowage rewrite`";
                    reader.warn(&Cursor::root(root), message, hint);
                }
            }
        }

        let variables = std::mem::take(&mut reader.provenance.variables);
        let reading = Reading {
            files: Vec::new(),
            lost: Vec::new(),
            left_behind: Vec::new(),
            environments: std::mem::take(&mut reader.provenance.environments),
            ignore: settings.ignore.clone(),
            listings: inputs
                .listings
                .iter()
                .map(|(path, files)| (path.clone(), files.keys().cloned().collect()))
                .collect(),
            features: reader.provenance.features.iter().map(|&feature| feature.to_owned()).collect(),
            site: settings.site.clone(),
            renders: settings.renders && !reader.findings.installations.is_empty(),
            image_url: settings.image_url.clone().filter(|_| reader.provenance.uses_image_url),
            variables: inputs.variables.subset(&variables, &BTreeSet::new()),
        };
        let mut selection = Self {
            roots,
            secret,
            copies: Vec::new(),
            left_behind: Vec::new(),
            carry_secrets,
            tokens: lone_tokens(reader),
            withheld_variables: Vec::new(),
            variables,
            unrolled: unrolled(reader),
            reading,
        };
        selection.copies = selection.copy_all(reader, excluded, reached.references, withheld);
        for (index, source) in inputs.sources.iter().enumerate() {
            let is_given = source.role == Role::Document && !excluded.contains(&index);
            let has_content = source.roots().next().is_some();
            if is_given && has_content && selection.copies[index].is_none() && !selection.needs(source) {
                selection.left_behind.push(index);
            }
        }
        selection
    }

    fn needs(&self, source: &Source) -> bool {
        source.roots().any(|root| self.roots.contains(&root.id()) || self.secret.contains(&root.id()))
    }

    fn copy_all(
        &self,
        reader: &Reader,
        excluded: &HashSet<usize>,
        references: Vec<Node>,
        withheld: Vec<(Node, Omission)>,
    ) -> Vec<Option<FileCopy>> {
        let sources = reader.inputs.sources;
        let mut references_by_file = vec![Vec::new(); sources.len()];
        for node in references.into_iter().filter(|node| node.id().serial > 0) {
            references_by_file[node.id().file as usize].push(node);
        }
        let mut withheld_by_file = vec![Vec::new(); sources.len()];
        for (node, omission) in withheld {
            withheld_by_file[node.id().file as usize].push((node, omission));
        }
        let mut copies = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let is_given = source.role == Role::Document && !excluded.contains(&index);
            let whole = is_given && self.carry_secrets
                || matches!(source.role, Role::Remote | Role::Attachment | Role::Data | Role::Verbatim)
                || source.format != Format::YAML && !is_helmfile(source) && !is_jsonnet(source)
                || reader.includes.attached.contains_key(&source.path);
            let is_needed = |root: &Node| self.roots.contains(&root.id());
            // A Service beside its Deployment names nothing, but the file is of no use without it.
            let goes_with_file = |root: &Node| !FAMILIES.iter().any(|family| family.is_carried_alone(root));
            let wanted = |root: &Node| {
                (whole || is_needed(root) || goes_with_file(root)) && (self.carry_secrets || !is_secret(root))
            };
            let copier = Copier {
                source,
                references: &references_by_file[index],
                withheld: &withheld_by_file[index],
                tokens: &self.tokens,
                carry_secrets: self.carry_secrets,
            };
            copies.push(if whole || source.roots().any(is_needed) { copier.copy(wanted) } else { None });
        }
        copies
    }

    pub(crate) fn carried(&self, sources: &[Arc<Source>]) -> Carried {
        let mut documents = BTreeMap::new();
        let mut reading = self.reading.clone();
        reading.left_behind = self.left_behind.iter().map(|&index| sources[index].path.clone()).collect();
        // Remote imports arrive in any order.
        let mut sources: Vec<_> = sources.iter().zip(&self.copies).collect();
        sources.sort_by_key(|(source, _)| (source.role == Role::Remote).then_some(&source.path));
        for (source, copy) in sources {
            if let Some(copy) = copy {
                reading.files.push(CarriedFile {
                    path: source.path.clone(),
                    role: source.role,
                    url: (source.role == Role::Remote).then(|| source.name.clone()),
                    partial: !copy.missing.is_empty(),
                    missing: copy.missing.clone(),
                });
                documents.insert(source.path.clone(), copy.bytes(source));
            } else if self.needs(source) {
                reading.lost.push(source.path.clone());
            }
        }
        Carried { documents, reading: serde_json::to_value(reading).expect("every key is a string") }
    }
}

/// The documents and values that the references depend on, directly or through links.
struct Reached {
    /// The documents, by their roots.
    roots: HashSet<Id>,
    /// Those from which a reference was read, and those that always travel with them.
    read_roots: HashSet<Id>,
    /// The scalars that references are made of.
    references: Vec<Node>,
    /// Those, and every scalar inside a value that a link takes.
    taken: Vec<Node>,
}

impl Reached {
    fn of(inputs: Inputs, provenance: &Provenance) -> Self {
        let mut links: HashMap<Id, Vec<&Link>> = HashMap::new();
        for link in &provenance.links {
            links.entry(link.from).or_default().push(link);
        }
        let links_from = |root: Id| links.get(&root).into_iter().flatten();
        let mut taken = [&provenance.scalars[..], &provenance.texts].concat();
        let mut read: HashSet<Id> = taken.iter().map(Node::id).collect();

        let mut read_roots: HashSet<Id> = read.iter().filter_map(|id| root_of(inputs, *id)).collect();
        let mut queue: Vec<Id> = read_roots.iter().copied().collect();
        while let Some(root) = queue.pop() {
            for link in links_from(root) {
                if link.through.is_none() && read_roots.insert(link.to) {
                    queue.push(link.to);
                }
            }
        }

        read.extend(provenance.overridable.iter().map(Node::id));
        let mut roots = read_roots.clone();
        let mut references = provenance.scalars.clone();
        queue.extend(&roots);
        while let Some(root) = queue.pop() {
            for link in links_from(root) {
                let is_used =
                    link.through.as_ref().is_none_or(|nodes| nodes.iter().any(|node| holds(node, &read)));
                if !is_used {
                    continue;
                }
                let mut needs_a_look = roots.insert(link.to);
                if let Some(value) = &link.taken {
                    value.collect_scalars(&mut taken);
                    if value.scalar().is_some() {
                        references.push(value.clone());
                        // The text that was taken may itself be filled from a third document.
                        needs_a_look |= read.insert(value.id());
                    }
                }
                if needs_a_look {
                    queue.push(link.to);
                }
            }
        }
        Self { roots, read_roots, references, taken }
    }

    /// The scalars that nothing takes, in the documents that only supply values to others.
    fn unneeded_values(&self, inputs: Inputs) -> Vec<Node> {
        let mut values = Vec::new();
        for root in inputs.roots().filter(|root| self.roots.contains(&root.id())) {
            let is_read = self.read_roots.contains(&root.id());
            for part in FAMILIES.iter().flat_map(|family| family.supplied_parts(root, is_read)) {
                part.collect_scalars(&mut values);
            }
        }
        let written_at = |node: &Node| (node.id().file, node.origin().start);
        let taken: HashSet<_> = self.taken.iter().map(written_at).collect();
        values.retain(|node| !taken.contains(&written_at(node)));
        values
    }
}

/// The root of the document that holds a node. Ids rise through a file, so it is the last one that is not above.
fn root_of(inputs: Inputs, node: Id) -> Option<Id> {
    let documents = &inputs.sources[node.file as usize].documents;
    let count = documents.partition_point(|(root, _)| root.id() <= node);
    documents[..count].last().map(|(root, _)| root.id())
}

/// The references' tokens, but for any that is also part of a name and so cannot be told from it.
fn lone_tokens(reader: &Reader) -> HashSet<String> {
    let mut tokens = HashSet::new();
    for token in reader.findings.tokens.values().flat_map(BTreeMap::keys).flat_map(SecretUrl::tokens) {
        let is_in_a_name = || reader.findings.needs.keys().any(|want| want.to_string().contains(token));
        // Only a short one can be there by chance.
        if token != secrets::STAND_IN && (token.len() >= 12 || !is_in_a_name()) {
            tokens.insert(token.to_owned());
        }
    }
    tokens
}

fn unrolled(reader: &Reader) -> BTreeMap<usize, Vec<Edit>> {
    let sources = reader.inputs.sources;
    let mut edits_by_file = vec![BTreeMap::new(); sources.len()];
    for node in reader.provenance.scalars.iter().chain(&reader.provenance.texts) {
        let (file, span) = (node.id().file as usize, node.origin());
        if sources[file].template.is_some() && node.id().serial > 0 {
            edits_by_file[file].extend(node.text().map(|text| (span.start, (span, text.to_owned()))));
        }
    }
    let mut unrolled = BTreeMap::new();
    for (index, (source, edits)) in sources.iter().zip(edits_by_file).enumerate() {
        let edits = Vec::from_iter(edits.into_values());
        if source.template.as_ref().is_some_and(|template| template.edit(source.written(), &edits).is_none())
        {
            unrolled.insert(index, edits.into_iter().map(|(span, _)| (span, String::new())).collect());
        }
    }
    unrolled
}

fn holds(node: &Node, ids: &HashSet<Id>) -> bool {
    ids.contains(&node.id()) || node.children().any(|child| holds(child, ids))
}
