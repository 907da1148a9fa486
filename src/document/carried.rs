//! What a bundle keeps of its inputs: the documents that hold a reference or are needed to resolve one.
//! Secrets stay behind.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    Plan, airship,
    dotenv::Environments,
    reader::Reader,
    secrets::{cut_secrets, is_secret, scalars, template_without_secrets, withhold},
    source::{Edit, Format, Role, Source, apply},
    yaml::{self, Cursor, Id, Node},
};
use crate::{
    artifact::{Place, Problem},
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    path: String,
    role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// Whether something was cut from it, or withheld.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

impl Reading {
    pub fn of(carried: &Carried) -> Result<Self> {
        Self::deserialize(&carried.reading)
            .map_err(|cause| Error::failed(cause).about("the bundle's list of documents"))
    }

    /// A warning for each file that the bundle does not hold whole.
    pub fn gaps(&self) -> Result<Vec<Problem>> {
        let hint = "pass the site's own copy to `stowage rewrite`";
        if self.files.is_empty() && !self.lost.is_empty() {
            let lost = self.lost.join(", ");
            let message = format!("the bundle carries no document: {lost} could not travel without a secret");
            return Err(Error::input(message).hint(hint));
        }
        let cut = "this is not the whole file: the bundle leaves out secrets, and what no reference needs";
        let partial = self.files.iter().filter(|file| file.partial).map(|file| (&file.path, cut));
        let lost = self.lost.iter().map(|path| (path, "this file could not travel without a secret"));
        let warning = |(path, message): (&String, &str)| {
            Problem::warning(message)
                .at(Place { file: path.clone(), line: 0, path: String::new() })
                .hint(hint)
        };
        Ok(partial.chain(lost).map(warning).collect())
    }

    pub fn sources(&self, carried: &Carried) -> Result<Vec<Source>> {
        let source = |File { path, role, url, .. }: &File| {
            check_relative(path)?;
            let bytes = carried
                .documents
                .get(path)
                .ok_or_else(|| Error::failed(format!("the bundle lacks {path}")))?;
            Ok(Source::new(url.as_ref().unwrap_or(path).clone(), path.clone(), *role, bytes.clone()))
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
    attached: BTreeSet<String>,
    withheld: Vec<Node>,
    /// Those that references are made of.
    pub variables: BTreeSet<String>,
    /// Whether a template will be written out as rendered, which takes every loop's true values.
    pub unrolls: bool,
    pub reading: Reading,
}

impl Needed {
    pub fn of(reader: &mut Reader, attached: &BTreeMap<String, Vec<Place>>) -> Self {
        let documents = reader.documents;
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
        follow(&mut roots, &mut |link| {
            link.through.as_ref().is_none_or(|nodes| nodes.iter().any(|node| holds(node, &read))).then(|| {
                link.taken.iter().for_each(|node| scalars(node, &mut taken));
                // The text that was taken may itself be filled from a third document.
                link.taken.as_ref().is_some_and(|node| node.scalar().is_some() && read.insert(node.id()))
            })
        });
        let spot = |node: &Node| (node.id().file, node.position.origin.start);
        let taken: HashSet<_> = taken.iter().map(spot).collect();
        for root in documents.sources.iter().flat_map(|source| source.roots()) {
            if roots.contains(&root.id()) && airship::only_supplies(root, families.contains(&root.id())) {
                let mut all = Vec::new();
                root.all("data").for_each(|data| scalars(data, &mut all));
                reader.withheld.extend(all.into_iter().filter(|node| !taken.contains(&spot(node))));
            }
        }
        let mut secret = HashSet::new();
        for root in documents.sources.iter().flat_map(|source| source.roots()).filter(|root| is_secret(root))
        {
            if roots.remove(&root.id()) {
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
        let unrolls = (0..).zip(&documents.sources).any(|(file, source)| {
            source.template.as_ref().is_some_and(|template| {
                let own = reader.read.iter().filter(|node| node.id().file == file && node.id().serial > 0);
                let edits: BTreeMap<_, _> = own
                    .filter_map(|node| {
                        Some((
                            node.position.origin.start,
                            (node.position.origin.clone(), node.text()?.to_owned()),
                        ))
                    })
                    .collect();
                template.edit(source.written(), &Vec::from_iter(edits.into_values())).is_none()
            })
        });
        let reading = Reading {
            files: Vec::new(),
            lost: Vec::new(),
            environments: std::mem::take(&mut reader.environments_used),
            site: documents.settings.site.clone(),
            image_url: documents.settings.image_url.clone().filter(|_| reader.has_fleet),
            variables: documents.variables.subset(&variables, &BTreeSet::new()),
        };
        Self {
            roots,
            secret,
            attached: attached.keys().cloned().collect(),
            withheld: std::mem::take(&mut reader.withheld),
            variables,
            unrolls,
            reading,
        }
    }
}

fn holds(node: &Node, ids: &HashSet<Id>) -> bool {
    ids.contains(&node.id()) || node.children().any(|child| holds(child, ids))
}

impl Plan {
    /// Does not depend on where the inputs lie on disk.
    pub fn carried(&self) -> Carried {
        let (mut documents, mut reading) = (BTreeMap::new(), self.needed.reading.clone());
        // Remote imports arrive in any order.
        let mut sources: Vec<_> = (0..).zip(&self.sources).collect();
        sources.sort_by_key(|(_, source)| (source.role == Role::Remote).then_some(&source.path));
        for (file, source) in sources {
            let whole = source.role == Role::Remote || self.needed.attached.contains(&source.path);
            let wanted = |root: &Node| !is_secret(root) && (whole || self.needed.roots.contains(&root.id()));
            let withheld = self.needed.withheld.iter().filter(|node| node.id().file == file);
            let mut withheld: Vec<_> = withheld.map(|node| withhold(source.text(), node)).collect();
            withheld.sort_by_key(|(span, _)| span.start);
            withheld.dedup();
            let bytes = match &source.template {
                _ if source.role == Role::Attachment || source.format != Format::Yaml => {
                    Some(source.bytes.clone())
                }
                _ if !whole && !source.roots().any(wanted) => None,
                Some(template) => {
                    let text = template
                        .edit(source.written(), &withheld)
                        .or_else(|| template.unroll(source.written(), &withheld));
                    let text = text.map(|text| template_without_secrets(&text));
                    text.filter(|text| whole || !text.trim().is_empty()).map(String::into_bytes)
                }
                None => only(source, wanted, withheld).map(String::into_bytes),
            };
            if let Some(bytes) = bytes {
                let url = (source.role == Role::Remote).then(|| source.name.clone());
                let partial = bytes != source.bytes;
                reading.files.push(File { path: source.path.clone(), role: source.role, url, partial });
                documents.insert(source.path.clone(), bytes);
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

/// A stream cut down to the wanted documents, less any Secret inside them.
fn only(source: &Source, wanted: impl Fn(&Node) -> bool, mut cuts: Vec<Edit>) -> Option<String> {
    let text = source.written();
    for (index, (root, span)) in source.documents.iter().enumerate() {
        if wanted(root) {
            cut_secrets(text, root, false, &mut cuts);
        } else {
            let next =
                source.documents.get(index + 1).map(|(next, span)| &text[span.start..next.span().start]);
            let opens = next.is_none_or(|head| head.lines().any(|line| line.starts_with("---")));
            cuts.push((span.clone(), if opens { "" } else { "---\n" }.to_owned()));
        }
    }
    cuts.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    cuts.dedup_by(|(inner, _), (outer, _)| inner.end <= outer.end);
    // What is left may alias an anchor that went with a Secret.
    apply(text, &cuts).filter(|left| cuts.is_empty() || yaml::parse(left, 0).is_ok())
}
