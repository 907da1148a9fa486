//! The files that a build can read: the checkout, a fetched folder, or parts of those put together.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    base::{Digest, join_relative, location_path},
    families::reading::{Absent, Content, Reach, Reader, RemoteFolder},
    kinds::{Group, Want},
    text::{
        source::{Role, Source},
        yaml::{Cursor, Node},
    },
};

pub(crate) const KUSTOMIZATION_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(crate) fn is_kustomization(source: &Source) -> bool {
    KUSTOMIZATION_NAMES.contains(&source.path.rsplit('/').next().unwrap_or_default())
}

/// The fields that name a folder or a file of resources.
const RESOURCE_FIELDS: [&str; 5] = ["resources", "bases", "components", "generators", "transformers"];

/// The paths that a kustomization in `folder` takes its resources from.
pub(crate) fn local_references(root: &Node, folder: &str) -> Vec<String> {
    let items = RESOURCE_FIELDS.iter().filter_map(|key| root.get(key)).flat_map(Node::children);
    items.filter_map(|item| join_relative(folder, item.text()?)).collect()
}

#[derive(Clone)]
pub(crate) enum File {
    /// By its index among the inputs.
    Local(usize),
    /// The scalar that holds its text.
    Fetched(Node),
}

#[derive(Default)]
pub(crate) struct Tree {
    /// Its folder in kustomize's scratch copy. No two trees have the same.
    pub name: String,
    pub files: BTreeMap<String, File>,
    /// Each folder of this tree that is one of the checkout, with its path there. More can be loaded from those.
    pub local_folders: Vec<(String, String)>,
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The rest of `path`, if it is `folder` or lies in it.
pub(crate) fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

impl Tree {
    pub(crate) fn checkout(reader: &Reader) -> Rc<Self> {
        let local =
            reader.inputs.sources.iter().enumerate().filter(|(_, source)| source.role != Role::Remote);
        Rc::new(Self {
            name: "checkout".to_owned(),
            files: local.map(|(index, source)| (source.path.clone(), File::Local(index))).collect(),
            local_folders: vec![(String::new(), String::new())],
        })
    }

    /// `None` until it has been fetched, and if it cannot be.
    pub(crate) fn fetched(reader: &mut Reader, at: &Cursor, want: &Want, folder: &str) -> Option<Rc<Self>> {
        let wanted = RemoteFolder { want: want.clone(), folder: folder.to_owned() };
        let remote = reader.inputs.sources.iter().filter(|source| source.role == Role::Remote);
        let fetched = remote
            .filter_map(|source| Some((likeness(&wanted, &RemoteFolder::parse(&source.name)?)?, source)));
        let Some((_, source)) = fetched.max_by_key(|(likeness, _)| *likeness) else {
            reader.includes.remote.insert(wanted.to_string());
            return None;
        };
        let root = source.roots().next()?;
        if let Some(reason) = root.text() {
            let message = format!("what it holds could not be read: {reason}");
            reader.gap(
                at,
                Group::Charts,
                want.to_string(),
                &message,
                "check its address, its revision and the path",
            );
            return None;
        }
        // Each use gets nodes of its own, since each has its own patches.
        let files = root.entries().map(|(path, text)| {
            (path.to_owned(), File::Fetched(reader.new_scalar(text, text.text().unwrap_or_default())))
        });
        let files = files.collect();
        let name = format!("fetched-{}", reader.new_serial());
        Some(Rc::new(Self { name, files, local_folders: Vec::new() }))
    }

    /// A file on the web. After a rewrite its URL is the mirror's, which holds its digest.
    pub(super) fn download(reader: &mut Reader, url: &str) -> Option<File> {
        let sources = reader.inputs.sources;
        let remote = || sources.iter().enumerate().filter(|(_, source)| source.role == Role::Remote);
        let found = remote().find(|(_, source)| source.name == url).or_else(|| {
            remote()
                .find(|(_, source)| url.contains("/files/") && url.contains(&Digest::of(&source.bytes).hex()))
        });
        if found.is_none() {
            reader.includes.remote.insert(url.to_owned());
        }
        let (_, source) = found?;
        Some(File::Fetched(reader.new_scalar(source.roots().next()?, source.written())))
    }

    /// The files in and under a folder.
    pub(crate) fn under<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a File)> + use<'a> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let from_there = self.files.range(start.clone()..);
        from_there.take_while(move |(path, _)| path.starts_with(&start)).map(|(path, file)| (&path[..], file))
    }

    pub(crate) fn has_folder(&self, folder: &str) -> bool {
        self.under(folder).next().is_some()
    }

    /// The path of a folder's kustomization.
    pub(crate) fn kustomization(&self, folder: &str) -> Option<String> {
        let mut paths = KUSTOMIZATION_NAMES.iter().filter_map(|name| join_relative(folder, name));
        paths.find(|path| self.files.contains_key(path))
    }

    /// Where a path of this tree is in the checkout.
    pub(crate) fn local_paths<'a>(&'a self, path: &'a str) -> impl Iterator<Item = String> + 'a {
        self.local_folders.iter().filter_map(move |(here, there)| join_relative(there, inside(path, here)?))
    }

    /// Asks for the hidden manifests in a folder that a deployer applies, since loading a checkout passes over them.
    pub(crate) fn ask_for_hidden(&self, reader: &mut Reader, folder: &str, reach: Reach) {
        let is_local =
            |(_, file): (&str, &File)| if let File::Local(index) = file { Some(*index) } else { None };
        let Some(neighbour) = self.under(folder).find_map(is_local) else { return };
        let below = self.local_folders.iter().filter(|(here, _)| inside(here, folder).is_some());
        for path in self.local_paths(folder).chain(below.map(|(_, there)| there.clone())) {
            reader.includes.ask_for_hidden(path, reach, neighbour);
        }
    }

    /// Asks for a file of the checkout that is not loaded. The documents are read again if it exists.
    pub(crate) fn ask_for(&self, reader: &mut Reader, by: &Node, path: &str, role: Role) {
        for path in self.local_paths(path).filter(|_| !reader.is_fetched(by)).collect::<Vec<_>>() {
            reader.includes.absent.entry(path).or_insert(Absent { named_by: by.id().file as usize, role });
        }
    }
}

/// How surely `wanted` is what was `fetched`, though a rewrite may have pointed it at a mirror.
fn likeness(wanted: &RemoteFolder, fetched: &RemoteFolder) -> Option<usize> {
    let (now, then) = match (&wanted.want, &fetched.want) {
        _ if wanted.folder != fetched.folder => return None,
        (now, then) if now == then => return Some(usize::MAX),
        (Want::Git(now), Want::Git(then)) if now.reference == then.reference => {
            (now.location.clone(), location_path(&then.location))
        }
        (Want::Image(now), Want::Image(then)) if now.tag == then.tag => {
            let origin =
                if now.repository.contains(&then.registry) { then.name() } else { then.repository.clone() };
            (now.name(), origin)
        }
        _ => return None,
    };
    now.ends_with(&format!("/{then}")).then_some(then.len())
}

impl File {
    /// Its YAML documents. A local file is taken from the other families, and travels.
    pub(crate) fn documents(&self, reader: &mut Reader) -> Option<Vec<Node>> {
        let index = match self {
            Self::Fetched(text) => return reader.yaml_in(text),
            Self::Local(index) => *index,
        };
        let source = &reader.inputs.sources[index];
        if matches!(source.role, Role::Attachment | Role::Verbatim) {
            let text = reader.text_of_file(index);
            return reader.yaml_in(&text);
        }
        reader.includes.taken.insert(index);
        let open = source
            .roots()
            .filter(|root| root.text_at("kind") != Some("Secret") || root.get("sops").is_some());
        reader.provenance.texts.extend(open.cloned());
        source.problem.is_none().then(|| source.roots().cloned().collect())
    }

    /// Any other local file is left to the other families.
    pub(crate) fn holds_objects(&self, reader: &mut Reader) -> bool {
        let is_object = |root: &Node| root.get("kind").is_some() && root.get("apiVersion").is_some();
        match self {
            Self::Local(index) => reader.inputs.sources[*index].roots().any(is_object),
            Self::Fetched(_) => self.documents(reader).is_some_and(|roots| roots.iter().any(is_object)),
        }
    }

    /// Its whole text. A local file travels as an attachment of `by`.
    pub(crate) fn text(&self, reader: &mut Reader, by: &Cursor) -> Node {
        match self {
            Self::Fetched(text) => text.clone(),
            Self::Local(index) => {
                let path = reader.inputs.sources[*index].path.clone();
                reader.include(by, &[path], Role::Attachment);
                reader.doubt_encoding(by, *index);
                reader.text_of_file(*index)
            }
        }
    }

    pub(super) fn content(&self, reader: &Reader) -> Content {
        match self {
            Self::Local(index) => Content::File(reader.inputs.sources[*index].clone()),
            Self::Fetched(text) => Content::Text(text.clone()),
        }
    }
}
