//! What a bundle keeps of its inputs: the documents that hold a reference or are needed to resolve one.
//! Secrets stay behind.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    Plan, airship,
    jinja::Template,
    reader::Reader,
    source::{Edit, Format, Role, Source, apply, trimmed},
    yaml::{self, Cursor, Id, Node},
};
use crate::{
    artifact::Place,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_url: Option<String>,
    pub variables: serde_json::Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    path: String,
    role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
}

impl Reading {
    pub fn of(carried: &Carried) -> Result<Self> {
        Self::deserialize(&carried.reading)
            .map_err(|cause| Error::failed(cause).about("the bundle's list of documents"))
    }

    pub fn sources(&self, carried: &Carried) -> Result<Vec<Source>> {
        let source = |File { path, role, url }: &File| {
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
}

#[derive(Clone, Debug)]
pub(super) struct Needed {
    /// The documents, by their roots.
    pub roots: HashSet<Id>,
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
        let read: HashSet<Id> = reader.read.iter().map(Node::id).collect();
        let mut links: HashMap<Id, Vec<&Link>> = HashMap::new();
        reader.links.iter().for_each(|link| links.entry(link.from).or_default().push(link));
        let owner = |id: &Id| {
            let roots = &documents.sources[id.file as usize].documents;
            Some(roots.get(roots.partition_point(|(root, _)| root.id() <= *id).checked_sub(1)?)?.0.id())
        };
        let mut roots: HashSet<Id> = read.iter().filter_map(owner).collect();
        let mut queue: Vec<Id> = roots.iter().copied().collect();
        while let Some(root) = queue.pop() {
            for link in links.get(&root).into_iter().flatten() {
                let used =
                    || link.through.as_ref().is_none_or(|nodes| nodes.iter().any(|node| holds(node, &read)));
                if !roots.contains(&link.to) && used() {
                    roots.insert(link.to);
                    queue.push(link.to);
                }
            }
        }
        for root in documents.sources.iter().flat_map(|source| source.roots()).filter(|root| is_secret(root))
        {
            if roots.remove(&root.id()) {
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
            site: documents.settings.site.clone(),
            image_url: documents.settings.image_url.clone().filter(|_| reader.has_fleet),
            variables: documents.variables.subset(&variables, &BTreeSet::new()),
        };
        Self {
            roots,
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

fn is_secret(node: &Node) -> bool {
    let contents = ["data", "stringData", "apiVersion"].iter().any(|key| node.get(key).is_some());
    // A reference to a Secret has a name of its own; a Secret has it in its metadata.
    node.text_at("kind") == Some("Secret") && contents && node.get("name").is_none()
        || airship::is_secret(node)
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
            let withheld = withheld
                .map(|node| (trimmed(source.text(), node.position.origin.clone()), "withheld".to_owned()));
            let mut withheld: Vec<_> = withheld.collect();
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
                    text.map(|text| template_without_secrets(&text).into_bytes())
                }
                None => only(source, wanted, withheld).map(String::into_bytes),
            };
            if let Some(bytes) = bytes {
                let url = (source.role == Role::Remote).then(|| source.name.clone());
                reading.files.push(File { path: source.path.clone(), role: source.role, url });
                documents.insert(source.path.clone(), bytes);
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
    cuts.sort_by_key(|(span, _)| span.start);
    // What is left may alias an anchor that went with a Secret.
    apply(text, &cuts).filter(|left| cuts.is_empty() || yaml::parse(left, 0).is_ok())
}

fn cut_secrets(text: &str, node: &Node, is_item: bool, cuts: &mut Vec<Edit>) {
    if node.anchor.is_some() {
        return;
    }
    if !is_secret(node) {
        let own = node.map().into_iter().flat_map(|map| map.written()).map(|entry| &entry.value);
        let block_list = matches!(node.value, yaml::Value::List { flow: false, .. });
        return node
            .list()
            .unwrap_or_default()
            .iter()
            .chain(own)
            .for_each(|child| cut_secrets(text, child, block_list, cuts));
    }
    let span = node.span();
    let end = trimmed(text, span.clone()).end;
    // The span of a block map runs on to the next token, which may be the next item's dash.
    let end = text[..end]
        .strip_suffix('-')
        .map(str::trim_end)
        .filter(|rest| text[rest.len()..end].contains('\n'))
        .map_or(end, str::len);
    cuts.push(match text[..span.start].trim_end().strip_suffix('-').filter(|_| is_item) {
        Some(before) => (before.trim_end_matches(' ').len()..end, String::new()),
        None => (span.start..end, "{}".to_owned()),
    });
}

/// A branch that was not rendered can hold a secret too, so a template is judged by its text.
fn template_without_secrets(text: &str) -> String {
    static START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^---").expect("a valid pattern"));
    static SECRET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?m)(^["']?kind["']?:\s*["']?Secret\b|\bstringData["']?:|kind["']?:\s*["']?Secret\b(?s:.*)\bdata["']?:|^schema:\s*["']?(deckhand/(Passphrase|Certificate|\w*Key)|pegleg/PeglegManagedDocument)|storagePolicy:\s*["']?encrypted)"#,
        )
        .expect("a valid pattern")
    });
    let starts: Vec<_> =
        [0].into_iter().chain(START.find_iter(text).map(|found| found.start())).chain([text.len()]).collect();
    let parts = starts.windows(2).map(|pair| &text[pair[0]..pair[1]]);
    parts
        .map(|part| if SECRET.is_match(part) { Template::open_tags(part) } else { part.to_owned() })
        .collect()
}
