//! What a bundle keeps of its inputs: the documents that hold a reference or are needed to resolve one.
//! Secrets stay behind.

mod copy;
mod notices;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub use self::copy::Missing;
use self::copy::{Copier, Copy};
use super::{
    Plan, airship,
    dotenv::Environments,
    reader::Reader,
    secrets::{self, Cut, is_secret, scalars},
    source::{Edit, Format, Role, Source},
    yaml::{Cursor, Id, Node},
};
use crate::{
    artifact::{Place, Problem, SecretUrl},
    error::{Error, Result},
    layout::check_relative,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carried {
    /// By plain relative path.
    pub documents: BTreeMap<String, Vec<u8>>,
    /// The settings with which they were read.
    pub reading: serde_json::Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reading {
    /// In the order in which they were read, which decides between equals.
    files: Vec<File>,
    /// The files that hold a reference, but could not be parted from their secrets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lost: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_url: Option<String>,
    pub variables: serde_json::Value,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub environments: Environments,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    path: String,
    role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Whether it lacks something that the site needs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    /// What that is. Stowage 0.1.0 did not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    missing: Vec<Missing>,
}

impl Carried {
    /// Whether a file that holds a reference could not travel at all.
    pub fn has_lost_files(&self) -> Result<bool> {
        Ok(!Reading::of(self)?.lost.is_empty())
    }

    /// Makes the copies of remote imports whole again, from the files that `mirrored` gives by their URLs.
    /// The site has no copy of its own to offer for these.
    pub fn restore_imports(&mut self, mirrored: impl Fn(&str) -> Option<Vec<u8>>) -> Result<()> {
        let mut reading = Reading::of(self)?;
        for file in reading.files.iter_mut().filter(|file| file.partial) {
            if let Some(bytes) = file.url.as_deref().and_then(&mirrored) {
                self.documents.insert(file.path.clone(), bytes);
                file.partial = false;
                file.missing.clear();
            }
        }
        self.reading = serde_json::to_value(reading).expect("every key is a string");
        Ok(())
    }
}

impl Reading {
    pub fn of(carried: &Carried) -> Result<Self> {
        Self::deserialize(&carried.reading)
            .map_err(|cause| Error::failed(cause).about("the bundle's list of documents"))
    }

    /// A warning for each file that the bundle could not carry.
    pub fn gaps(&self) -> Result<Vec<Problem>> {
        let hint = "pass the site's own copy to `stowage rewrite`";
        if self.files.is_empty() && !self.lost.is_empty() {
            let lost = self.lost.join(", ");
            let message = format!("the bundle carries no document: {lost} could not travel without a secret");
            return Err(Error::input(message).hint(hint));
        }
        let warning = |path: &String| {
            Problem::warning("this file could not travel without a secret")
                .at(Place { file: path.clone(), line: 0, path: String::new() })
                .hint(hint)
        };
        Ok(self.lost.iter().map(warning).collect())
    }

    pub fn sources(&self, carried: &Carried) -> Result<Vec<Source>> {
        let source = |File { path, role, url, partial, missing }: &File| {
            check_relative(path)?;
            let bytes = carried
                .documents
                .get(path)
                .ok_or_else(|| Error::failed(format!("the bundle lacks {path}")))?;
            let mut source =
                Source::new(url.as_ref().unwrap_or(path).clone(), path.clone(), *role, bytes.clone());
            source.is_copy = true;
            source.missing = missing.clone();
            if *partial && missing.is_empty() {
                source.missing.push(Missing { line: 0, path: String::new(), what: Cut::Unneeded });
            }
            Ok(source)
        };
        self.files.iter().map(source).collect()
    }
}

/// One document is of use only together with another.
pub(super) struct Link {
    pub from: Id,
    pub to: Id,
    /// If set, only when a reference was read from inside one of these.
    pub through: Option<Vec<Node>>,
    /// The value that a substitution takes from `to`.
    pub taken: Option<Node>,
}

#[derive(Clone, Debug)]
pub(super) struct Needed {
    /// The documents, by their roots.
    pub roots: HashSet<Id>,
    /// Those that would be among them if they were not secrets.
    secret: HashSet<Id>,
    /// For each source, its copy if it travels.
    pub copies: Vec<Option<Copy>>,
    carry_secrets: bool,
    /// The tokens in the references' URLs.
    tokens: HashSet<String>,
    withheld_variables: Vec<(String, Cut)>,
    /// Those that references are made of.
    pub variables: BTreeSet<String>,
    /// The templates that will be written out as rendered, which takes every loop's true values. Each has the
    /// spans of its references.
    pub unrolled: BTreeMap<usize, Vec<Edit>>,
    pub reading: Reading,
}

impl Needed {
    pub fn of(reader: &mut Reader, attached: &BTreeMap<String, Vec<Place>>) -> Self {
        let documents = reader.documents;
        // A bundle's own copies have been through this already.
        let carry_secrets = documents.settings.carry_secrets || documents.sources.iter().all(|it| it.is_copy);
        for problem in &mut reader.problems {
            // A message may quote a value that could not be read as a URL.
            problem.message = secrets::without(&problem.message, secrets::url_tokens(&problem.message));
        }
        let mut read: HashSet<Id> = reader.read.iter().map(Node::id).collect();
        let mut links: HashMap<Id, Vec<&Link>> = HashMap::new();
        reader.links.iter().for_each(|link| links.entry(link.from).or_default().push(link));
        let owner = |id: &Id| {
            let roots = &documents.sources[id.file as usize].documents;
            Some(roots.get(roots.partition_point(|(root, _)| root.id() <= *id).checked_sub(1)?)?.0.id())
        };
        let mut roots: HashSet<Id> = read.iter().filter_map(owner).collect();
        // `used` gives nothing for a link that is not, and else whether its far end needs another look.
        let follow = |roots: &mut HashSet<Id>, used: &mut dyn FnMut(&Link) -> Option<bool>| {
            let mut queue: Vec<Id> = roots.iter().copied().collect();
            while let Some(root) = queue.pop() {
                for link in links.get(&root).into_iter().flatten() {
                    if used(link).is_some_and(|again| roots.insert(link.to) || again) {
                        queue.push(link.to);
                    }
                }
            }
        };
        follow(&mut roots, &mut |link| link.through.is_none().then_some(false));
        let (families, mut taken) = (roots.clone(), reader.read.clone());
        let mut references = reader.read.clone();
        follow(&mut roots, &mut |link| {
            link.through.as_ref().is_none_or(|nodes| nodes.iter().any(|node| holds(node, &read))).then(|| {
                link.taken.iter().for_each(|node| scalars(node, &mut taken));
                references.extend(link.taken.iter().filter(|node| node.scalar().is_some()).cloned());
                // The text that was taken may itself be filled from a third document.
                link.taken.as_ref().is_some_and(|node| node.scalar().is_some() && read.insert(node.id()))
            })
        });
        let spot = |node: &Node| (node.id().file, node.position.origin.start);
        let taken: HashSet<_> = taken.iter().map(spot).collect();
        let mut withheld: Vec<_> = reader.withheld.drain(..).map(|node| (node, Cut::Token)).collect();
        for root in documents.sources.iter().flat_map(|source| source.roots()) {
            if roots.contains(&root.id()) && airship::only_supplies(root, families.contains(&root.id())) {
                let mut all = Vec::new();
                root.all("data").for_each(|data| scalars(data, &mut all));
                all.retain(|node| !taken.contains(&spot(node)));
                withheld.extend(all.into_iter().map(|node| (node, Cut::Unneeded)));
            }
        }
        let mut secret = HashSet::new();
        for root in documents.sources.iter().flat_map(|source| source.roots()).filter(|root| is_secret(root))
        {
            if !carry_secrets && roots.remove(&root.id()) {
                secret.insert(root.id());
                let message =
                    "this document is a secret, so the bundle carries what it names but not the document";
                reader.warn(
                    &Cursor::root(root),
                    message,
                    "at the site, give your own copy to `stowage rewrite`",
                );
            }
        }
        let variables = std::mem::take(&mut reader.variables_used);
        let reading = Reading {
            files: Vec::new(),
            lost: Vec::new(),
            environments: std::mem::take(&mut reader.environments_used),
            ignore: documents.settings.ignore.clone(),
            site: documents.settings.site.clone(),
            image_url: documents.settings.image_url.clone().filter(|_| reader.has_fleet),
            variables: documents.variables.subset(&variables, &BTreeSet::new()),
        };
        let mut needed = Self {
            roots,
            secret,
            copies: Vec::new(),
            carry_secrets,
            tokens: lone_tokens(reader),
            withheld_variables: Vec::new(),
            variables,
            unrolled: unrolled(reader),
            reading,
        };
        if carry_secrets {
            withheld.clear();
        }
        needed.copies = needed.copy_all(reader, attached, references, withheld);
        needed
    }

    fn copy_all(
        &self,
        reader: &mut Reader,
        attached: &BTreeMap<String, Vec<Place>>,
        references: Vec<Node>,
        withheld: Vec<(Node, Cut)>,
    ) -> Vec<Option<Copy>> {
        let sources = &reader.documents.sources;
        let mut references_by_file = vec![Vec::new(); sources.len()];
        for node in references.into_iter().filter(|node| node.id().serial > 0) {
            references_by_file[node.id().file as usize].push(node);
        }
        let mut withheld_by_file = vec![Vec::new(); sources.len()];
        for (node, cut) in withheld {
            withheld_by_file[node.id().file as usize].push((node, cut));
        }
        // What choosing the site has to say was said when the documents were read.
        let said = reader.problems.len();
        let elsewhere = self.carry_secrets.then(|| airship::other_sites(reader));
        reader.problems.truncate(said);
        let mut copies = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let is_given =
                source.role == Role::Document && elsewhere.as_ref().is_some_and(|it| !it.contains(&index));
            let whole = is_given
                || matches!(source.role, Role::Remote | Role::Attachment)
                || source.format != Format::Yaml
                || attached.contains_key(&source.path);
            let is_needed = |root: &Node| self.roots.contains(&root.id());
            // A Service beside its Deployment names nothing, but the file is of no use without it.
            let wanted = |root: &Node| {
                (whole || is_needed(root) || !airship::is_deckhand(root))
                    && (self.carry_secrets || !is_secret(root))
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
}

/// The references' tokens, but for any that is also part of a name and so cannot be told from it.
fn lone_tokens(reader: &Reader) -> HashSet<String> {
    let mut tokens = HashSet::new();
    for token in reader.tokens.values().flat_map(SecretUrl::tokens) {
        let is_in_a_name = || reader.needs.keys().any(|want| want.to_string().contains(token));
        // Only a short one can be there by chance.
        if token != secrets::STAND_IN && (token.len() >= 12 || !is_in_a_name()) {
            tokens.insert(token.to_owned());
        }
    }
    tokens
}

fn unrolled(reader: &Reader) -> BTreeMap<usize, Vec<Edit>> {
    let mut unrolled = BTreeMap::new();
    for (index, source) in reader.documents.sources.iter().enumerate() {
        let Some(template) = &source.template else { continue };
        let mut edits = BTreeMap::new();
        for node in reader.read.iter().filter(|node| node.id().file as usize == index && node.id().serial > 0)
        {
            let span = node.position.origin.clone();
            edits.extend(node.text().map(|text| (span.start, (span, text.to_owned()))));
        }
        let edits = Vec::from_iter(edits.into_values());
        if template.edit(source.written(), &edits).is_none() {
            unrolled.insert(index, edits.into_iter().map(|(span, _)| (span, String::new())).collect());
        }
    }
    unrolled
}

fn holds(node: &Node, ids: &HashSet<Id>) -> bool {
    ids.contains(&node.id()) || node.children().any(|child| holds(child, ids))
}

impl Plan {
    /// Does not depend on where the inputs lie on disk.
    pub fn carried(&self) -> Carried {
        let (mut documents, mut reading) = (BTreeMap::new(), self.needed.reading.clone());
        // Remote imports arrive in any order.
        let mut sources: Vec<_> = self.sources.iter().zip(&self.needed.copies).collect();
        sources.sort_by_key(|(source, _)| (source.role == Role::Remote).then_some(&source.path));
        for (source, copy) in sources {
            if let Some(copy) = copy {
                reading.files.push(File {
                    path: source.path.clone(),
                    role: source.role,
                    url: (source.role == Role::Remote).then(|| source.name.clone()),
                    partial: !copy.missing.is_empty(),
                    missing: copy.missing.clone(),
                });
                documents.insert(source.path.clone(), copy.bytes(source));
            } else if source
                .roots()
                .any(|root| self.needed.roots.contains(&root.id()) || self.needed.secret.contains(&root.id()))
            {
                reading.lost.push(source.path.clone());
            }
        }
        Carried { documents, reading: serde_json::to_value(reading).expect("every key is a string") }
    }
}
